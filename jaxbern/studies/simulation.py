"""`simulate`."""

import functools
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import Mesh
from numpyro.distributions import Distribution, constraints
from tqdm.auto import tqdm

from jaxbern.numerics.arrays import as_key, as_numbers, as_size, is_traced
from jaxbern.numerics.precision import float_dtype
from jaxbern.studies import checkpoints, stages
from jaxbern.studies.checkpoints import Arrays
from jaxbern.studies.results import Comparison, finish
from jaxbern.studies.rules import make_rule
from jaxbern.studies.stages import Untraced

MAX_RESULTS = 10**9
"""The limit on the numbers that a study keeps."""

_CPU_BYTES, _CPU_REPETITIONS, _ACCELERATOR_REPETITIONS = 2**26, 4096, 2**17
_UNTRACED_REPETITIONS = 256
_SECONDS_BETWEEN_SAVES = 2.0


def simulate(
    key: Array,
    truth: Distribution,
    estimator: Any,
    n: int = 200,
    repetitions: int = 1000,
    *,
    record: Callable[[Any, Array], Mapping[str, Any]] | None = None,
    points: Any = None,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Any:
    """Draw `n` rows from `truth`, estimate their density and measure its error, many times over.

    Args:
        truth: a NumPyro distribution of one variable, or of compositions.
        estimator: `estimator(key, x)` returns a distribution, or anything with `.density`. It is
            traced, unless wrapped in `Untraced`. A dict of several shares the samples.
        record: `record(result, x)` returns a dict of further arrays to keep for each repetition.
        points: where to measure bias and deviation; by default, across the truth.
        chunk: the repetitions that one device takes at once; by default, what its memory holds.
        devices: by default all, on every host of `jax.distributed`.
        checkpoint: a file that saves the progress, and from which the same call resumes.

    Returns:
        A `Study`; for a dict of estimators, a `Comparison`.
    """
    named = _read_estimators(estimator)
    n = as_size(n, "sample size", 1, 10**8)
    repetitions = as_size(repetitions, "number of repetitions", 1, 10**8)
    run = _Run(as_key(key), _read_truth(truth), n, repetitions, list(named.values()), record)
    run.prepare(points, chunk, devices)
    path = None if checkpoint is None else Path(checkpoint)
    if path is not None and not path.parent.is_dir():
        raise ValueError(f"The checkpoint's folder, {path.parent}, does not exist.")

    leads = jax.process_index() == 0
    with tqdm(total=repetitions, disable=not (progress and leads), unit="repetition") as bar:
        first = run.chunk_from(0)
        tally, identity = _Tally(first, repetitions), run.identity(list(named), first)
        if path is not None and path.exists():
            tally.add(*checkpoints.load(path, identity))
        else:
            tally.add(first, run.size)
        if jax.process_count() > 1:
            multihost_utils.assert_equal(tally.done, "Every host must see the same checkpoint.")
        due = 0.0
        while True:
            bar.update(tally.done - bar.n)
            finished, now = tally.done == repetitions, time.monotonic()
            if path is not None and leads and (finished or now >= due):
                checkpoints.save(path, tally.done, identity, tally.so_far())
                due = now + max(_SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - now))
            if finished:
                break
            tally.add(run.chunk_from(tally.done), run.size)
    sample = functools.partial(_sample, truth, n, run.key)
    studies = {name: finish(tally.of(k), run.rule.points, sample) for k, name in enumerate(named)}
    return Comparison(studies) if isinstance(estimator, Mapping) else studies[""]


def _sample(truth: Any, n: int, key: Array, repetition: int) -> np.ndarray:
    return np.asarray(stages.one_sample(truth, n, key, repetition)[1])


def _read_estimators(estimator: Any) -> dict[Any, Any]:
    named = dict(estimator) if isinstance(estimator, Mapping) else {"": estimator}
    if not named or not all(
        callable(each) or isinstance(each, Untraced) for each in named.values()
    ):
        raise ValueError(
            "estimator must be a function such as lambda key, x: jb.fit(x), or a dict of them, "
            f"not {estimator!r}."
        )
    return named


def _read_truth(truth: Any) -> Any:
    if (
        not isinstance(truth, Distribution)
        or truth.batch_shape
        or truth.is_discrete
        or (truth.event_shape and truth.support is not constraints.simplex)
    ):
        raise ValueError(
            "truth must be one continuous NumPyro distribution, of one variable or on a simplex, "
            f"such as numpyro.distributions.Beta(2, 5), not {truth!r}."
        )
    return truth


class _Run:
    """A study's fixed parts, and the work on one chunk of it."""

    def __init__(
        self, key: Array, truth: Any, n: int, repetitions: int, estimators: list[Any], record: Any
    ) -> None:
        if is_traced(key, truth):
            raise ValueError("simulate compiles its own work. Call it outside jit and vmap.")
        self.key, self.truth, self.n, self.repetitions = key, truth, n, repetitions
        self.estimators, self.record = estimators, record
        self.words, self.impl = np.asarray(jax.random.key_data(key)), jax.random.key_impl(key)
        self.rule = make_rule(truth, n, float_dtype())

    def prepare(self, points: Any, chunk: int | None, devices: Sequence[Any] | None) -> None:
        if points is not None:
            points = np.asarray(as_numbers(points, "points"), self.rule.points.dtype)
            if points.ndim == 0 or points.shape[1:] != self.truth.event_shape:
                raise ValueError(
                    f"points must be a list of the truth's values, not of shape {points.shape}."
                )
            self.rule = self.rule._replace(points=points)
        self.mesh = Mesh(np.array(jax.devices() if devices is None else devices), (stages.AXIS,))
        each = -(-self.repetitions // self.mesh.size)
        most = self._fitting_chunk() if chunk is None else as_size(chunk, "chunk", 1, 10**8)
        self.size = self.mesh.size * -(-each // -(-each // most))

    def chunk_from(self, start: int) -> Arrays:
        mesh, size, end = self.mesh, self.size // self.mesh.size, np.int32(self.repetitions)
        drawn = stages.draw(mesh, self.truth, self.n, size, self.impl, self.words, np.int32(start))
        results: dict[str, Any] = {}
        for number, estimator in enumerate(self.estimators):
            if isinstance(estimator, Untraced):
                chunk = _to_host(stages.collect(mesh, *drawn))
                arguments = self.record, self.truth, self.rule, self.impl, self.repetitions, chunk
                own = stages.judge_on_host(estimator, *arguments)
            else:
                density, ok, kept = stages.estimate(mesh, estimator, self.record, *drawn[1:])
                own = kept | stages.judge(mesh, self.truth, self.rule, end, drawn[0], density, ok)
            results |= {f"{number}/{name}": array for name, array in own.items()}
        return _to_host(results)

    def identity(self, names: list[Any], first: Arrays) -> Arrays:
        """What must agree for a checkpoint to be this study's."""
        given = {
            "key": self.words,
            "sample size": self.n,
            "number of repetitions": self.repetitions,
        }
        given |= {"list of estimators": list(map(str, names)), "set of points": self.rule.points}
        given |= {f"first repetition ({k})": v[0] for k, v in first.items() if not _is_sum(k)}
        return {name: np.asarray(value) for name, value in given.items()}

    def _fitting_chunk(self) -> int:
        device = self.mesh.local_devices[0]
        if device.platform == "cpu":
            room, most = _CPU_BYTES, _CPU_REPETITIONS
        else:
            room, most = device.memory_stats()["bytes_limit"] // 16, _ACCELERATOR_REPETITIONS
        sample = jax.ShapeDtypeStruct((self.n, *self.truth.event_shape), self.rule.points.dtype)
        each = [
            room // _UNTRACED_REPETITIONS
            if isinstance(estimator, Untraced)
            else _bytes_needed(
                estimator, self.record, jax.typeof(self.key), sample, len(self.rule.points)
            )
            for estimator in self.estimators
        ]
        return max(1, min(most, room // max(8 * math.prod(sample.shape), *each)))


@functools.lru_cache(maxsize=64)
def _bytes_needed(estimator: Any, record: Any, key: Any, sample: Any, points: int) -> int:
    def pointwise(key: Array, x: Array) -> Array:
        ok = stages.estimate_one(estimator, record, key, x)[1]
        return jax.numpy.zeros((*ok.shape, points))

    return stages.largest_array(pointwise, jax.ShapeDtypeStruct(key.shape, key.dtype), sample)


def _to_host(tree: Any) -> Any:
    """Arrays of which every device holds a whole copy."""
    return jax.tree.map(
        lambda a: np.asarray(a.addressable_data(0) if isinstance(a, Array) else a), tree
    )


def _is_sum(name: str) -> bool:
    return name.partition("/")[2].startswith("total")


class _Tally:
    """The arrays of all the repetitions, and the sums over them, as the chunks come in."""

    def __init__(self, example: Arrays, repetitions: int) -> None:
        self.done, self.repetitions = 0, repetitions
        size = repetitions * sum(v[0].size for k, v in example.items() if not _is_sum(k))
        if size > MAX_RESULTS:
            raise ValueError(
                f"The study would keep {size:,} numbers, and the limit is {MAX_RESULTS:,}. Use "
                "fewer repetitions or orders, or record less."
            )
        self.arrays = {
            k: np.zeros(v.shape) if _is_sum(k) else np.zeros((repetitions, *v.shape[1:]), v.dtype)
            for k, v in example.items()
        }

    def add(self, chunk: Arrays, size: int) -> None:
        count = min(size, self.repetitions - self.done)
        for name, array in self.arrays.items():
            if _is_sum(name):
                array += chunk[name]
            else:
                # A chunk in which a rival always failed has none of its records.
                array[self.done : self.done + count] = (
                    chunk[name][:count] if name in chunk else np.nan
                )
        self.done += count

    def so_far(self) -> Arrays:
        return {k: v if _is_sum(k) else v[: self.done] for k, v in self.arrays.items()}

    def of(self, estimator: int) -> Arrays:
        prefix = f"{estimator}/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}
