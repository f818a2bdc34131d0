import gc
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

# Tracing makes many objects that live on in JAX's caches, so frequent collections are wasted.
gc.set_threshold(200_000, 50, 100)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The quick tests run under strict promotion, and the slow ones under JAX's defaults.

    Most tests spend their time in compiling, which takes a third less without optimisation.
    """
    jax.config.update("jax_disable_most_optimizations", not item.get_closest_marker("optimised"))
    strict = not any(map(item.get_closest_marker, ["slow", "standard_promotion"]))
    with (
        jax.numpy_rank_promotion("raise" if strict else "allow"),
        jax.numpy_dtype_promotion("strict" if strict else "standard"),
    ):
        return (yield)


@pytest.fixture(autouse=True)
def room_to_compile():
    """Linux allows a process 65,530 memory maps, and each compiled kernel holds several."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(
    params=[np.float32, pytest.param(np.float64, marks=pytest.mark.slow)],
    ids=["float32", "float64"],
)
def dtype(request):
    """Run the test in JAX's default precision, and with jax_enable_x64."""
    with jax.enable_x64(request.param == np.float64):
        yield request.param


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def tol(dtype):
    return 1e-5 if dtype == np.float32 else 1e-11


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def eruptions():
    path = Path(__file__).parents[1] / "experiments" / "data" / "faithful.csv"
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=0)


@pytest.fixture
def compilations():
    """A list that grows by one for each XLA compilation."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(scope="session")
def skye():
    return pd.read_csv(Path(__file__).parents[1] / "experiments" / "data" / "skye_afm.csv")


@pytest.fixture(scope="session")
def real_folder():
    """That of the data that the project may not carry. Set JAXBERN_DATA to it."""
    folder = Path(os.environ.get("JAXBERN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data are absent")
    return folder


@pytest.fixture(scope="session")
def real_data(real_folder):
    return lambda name: pd.read_csv(real_folder / f"{name}.csv")
