"""A study's work, cut into chunks that fit the devices."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import subjaxprs
from jax.sharding import Mesh

from jaxbern.numerics.arrays import as_numbers, as_size, is_traced
from jaxbern.numerics.precision import float_dtype
from jaxbern.studies import stages
from jaxbern.studies.checkpoints import Arrays
from jaxbern.studies.rules import make_rule
from jaxbern.studies.tally import is_sum
from jaxbern.studies.untraced import Untraced, judge_on_host

_CPU_BYTES, _CPU_REPETITIONS, _ACCELERATOR_REPETITIONS = 2**26, 4096, 2**17
_UNTRACED_REPETITIONS = 256


class Run:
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
                own = judge_on_host(estimator, *arguments)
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
        given |= {f"first repetition ({k})": v[0] for k, v in first.items() if not is_sum(k)}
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

    return _largest_array(pointwise, jax.ShapeDtypeStruct(key.shape, key.dtype), sample)


def _to_host(tree: Any) -> Any:
    """Arrays of which every device holds a whole copy."""
    return jax.tree.map(
        lambda a: np.asarray(a.addressable_data(0) if isinstance(a, Array) else a), tree
    )


def _largest_array(function: Callable[..., Any], *args: Any) -> int:
    """The most bytes that any one array takes inside `function`."""

    def within(program: Any) -> int:
        shapes = (getattr(each.aval, "shape", ()) for step in program.eqns for each in step.outvars)
        return max(
            [0, *(8 * math.prod(shape) for shape in shapes), *map(within, subjaxprs(program))]
        )

    return within(jax.make_jaxpr(function)(*args).jaxpr)
