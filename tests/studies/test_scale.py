import os
import shutil
import signal
import socket
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.experimental import multihost_utils
from numpy.testing import assert_allclose, assert_array_equal

import jaxbern as jb
from jaxbern.studies.runs import Run, chunk_limits
from tests.studies import program


@pytest.fixture(scope="module")
def expected():
    return program.numbers(program.study())


def start(folder, name, *arguments, **environment):
    command = [sys.executable, program.__file__, folder / name, folder / "study.npz", *arguments]
    environment = {
        k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")
    } | environment
    return subprocess.Popen(list(map(str, command)), env=environment | {"JAX_PLATFORMS": "cpu"})


def same(path, expected):
    assert_allclose(np.load(path), expected, rtol=2e-5, atol=1e-6)


@pytest.mark.slow
def test_four_devices_give_the_result_of_one(tmp_path, expected):
    assert start(tmp_path, "four.npy", JAX_NUM_CPU_DEVICES="4").wait(300) == 0
    same(tmp_path / "four.npy", expected)


@pytest.mark.slow
def test_two_processes_give_the_result_of_one(tmp_path, expected):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    processes = [start(tmp_path, f"{k}.npy", port, k) for k in range(2)]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    same(tmp_path / "0.npy", expected)
    assert_array_equal(np.load(tmp_path / "0.npy"), np.load(tmp_path / "1.npy"))


def test_a_killed_study_resumes(tmp_path, expected):
    assert start(tmp_path, "killed.npy", KILL_AT="23").wait(300) == -signal.SIGKILL
    with np.load(tmp_path / "study.npz") as saved:
        assert 0 < saved["done"] < 23
    resumed = program.numbers(program.study(checkpoint=tmp_path / "study.npz"))
    assert_allclose(resumed, expected, rtol=2e-5, atol=1e-6)


def shifted(key, x):
    return dist.Normal(x.mean(), 1.0)


def wider(key, x):
    return dist.Normal(x.mean(), 1.1)


NORMAL = dist.Normal()


def small(path, seed=0, estimator=shifted, n=5, repetitions=6):
    key = jax.random.key(seed)
    return jb.simulate(
        key, NORMAL, estimator, n, repetitions, chunk=3, checkpoint=path, progress=False
    )


def test_format_1_opens_and_resumes(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format_1.npz"), tmp_path))
    with np.load(path) as stored:
        first = stored["0/ise"]
    assert len(first) == 3
    resumed = small(path)
    assert_array_equal(resumed.ise[:3], first)
    assert_allclose(resumed.ise, small(None).ise, rtol=1e-4)


def test_a_checkpoint_has_the_permissions_of_any_new_file(tmp_path):
    path, other = tmp_path / "study.npz", tmp_path / "other"
    other.touch()
    truth = dist.Normal()
    jb.simulate(jax.random.key(0), truth, lambda *_: truth, 2, 2, checkpoint=path, progress=False)
    assert path.stat().st_mode == other.stat().st_mode
    assert set(tmp_path.iterdir()) == {path, other}


def test_a_checkpoint_opens_without_its_study(tmp_path):
    stored = jb.load_study(Path(__file__).with_name("format_1.npz"))
    assert_allclose(stored.ise, small(None).ise[:3], rtol=1e-4)
    with pytest.raises(ValueError, match="holds no samples"):
        stored.sample(0)
    path = tmp_path / "two.npz"
    result, opened = small(path, estimator={"a": shifted, 2: wider}), jb.load_study(path)
    assert list(opened) == ["a", "2"]
    for name in ("ise", "kl", "bias", "deviation", "points"):
        assert_array_equal(getattr(opened["2"], name), getattr(result[2], name))


@pytest.mark.slow
def test_the_default_fit_finishes_on_as_many_devices_as_cores():
    code = """
import jax, jaxbern as jb, numpyro.distributions as dist
study = jb.simulate(jax.random.key(0), dist.Normal(), lambda key, x: jb.fit(x), 200, 500)
assert study.ok.all()
"""
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(len(os.sched_getaffinity(0)))}
    subprocess.run([sys.executable, "-c", code], env=os.environ | devices, timeout=600, check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "its key differs"),
        ({"n": 6}, "sample size"),
        ({"repetitions": 9}, "number of repetitions"),
        ({"estimator": wider}, "first repetition"),
        (lambda data: data[:-30], "damaged"),
        (lambda data: data[:190] + bytes([data[190] ^ 1]) + data[191:], "damaged"),
        (lambda data: b"", "damaged"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused_and_untouched(tmp_path, change, message):
    path = tmp_path / "study"
    small(path)
    if callable(change):
        path.write_bytes(change(path.read_bytes()))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        small(path, **({} if callable(change) else change))
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_chunk_suits_the_smallest_device_and_one_that_reports_nothing():
    def card(stats):
        return types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)

    large, small, silent = card({"bytes_limit": 2**36}), card({"bytes_limit": 2**33}), card(None)
    assert chunk_limits([large, small]) == chunk_limits([small]) < chunk_limits([large])
    assert (0, 0) < chunk_limits([large, silent]) < chunk_limits([small])


def test_a_chunk_is_the_least_that_any_host_can_take(monkeypatch):
    def with_a_small_host(own):
        return np.array([own, 3])

    monkeypatch.setattr(multihost_utils, "process_allgather", with_a_small_host)
    run = Run(jax.random.key(0), NORMAL, 10, 12, [shifted], None)
    run.prepare(None, None, jax.devices("cpu")[:1])
    assert run.size == 3
