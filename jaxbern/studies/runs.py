"""A study's work, cut into chunks that fit the devices."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from jaxbern.numerics.arrays import as_numbers, as_size
from jaxbern.numerics.precision import float_dtype
from jaxbern.studies import stages
from jaxbern.studies.estimators import Traced
from jaxbern.studies.rules import make_rule
from jaxbern.studies.tally import Arrays
from jaxbern.studies.untraced import Untraced, judge_on_host

_CPU_BYTES, _CPU_REPETITIONS, _ACCELERATOR_REPETITIONS = 2**26, 4096, 2**17
_UNTRACED_REPETITIONS = 256

_ARRAYS_AT_ONCE = 16
"""An estimator holds up to about so many arrays of its largest size."""

_SMALL_CARD = 2**32
"""The bytes assumed of a device that does not report its memory."""


class Run:
    """A study's fixed parts, and the work on one chunk of it."""

    def __init__(
        self, key: Array, truth: Any, n: int, repetitions: int, estimators: list[Any], record: Any
    ) -> None:
        self.key, self.truth, self.n, self.repetitions = key, truth, n, repetitions
        sample = jax.ShapeDtypeStruct((n, *truth.event_shape), float_dtype())
        self.record, self.estimators = (
            record,
            [
                each if isinstance(each, Untraced) else Traced(each, record, key, sample)
                for each in estimators
            ],
        )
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
        traced = (each for each in self.estimators if isinstance(each, Traced))
        self.estimations = {each: stages.estimation(self.mesh, each) for each in traced}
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
                density, ok, kept = self.estimations[estimator](*drawn[1:])
                own = kept | stages.judge(mesh, self.truth, self.rule, end, drawn[0], density, ok)
            results |= {f"{number}/{name}": array for name, array in own.items()}
        return _to_host(results)

    def identity(self, names: list[Any]) -> Arrays:
        """What must agree for a checkpoint to be this study's."""
        given = {
            "key": self.words,
            "sample size": self.n,
            "number of repetitions": self.repetitions,
        }
        given |= {"list of estimators": list(map(str, names)), "set of points": self.rule.points}
        return {name: np.asarray(value) for name, value in given.items()}

    def _fitting_chunk(self) -> int:
        room, most = chunk_limits(self.mesh.local_devices)
        sizes = [self.n * math.prod(self.truth.event_shape)]
        for each in self.estimators:
            if isinstance(each, Untraced):
                most = _UNTRACED_REPETITIONS
            else:
                sizes += [
                    each.program.largest_array(),
                    each.program.shapes[1].size * len(self.rule.points),
                ]
        own = max(1, min(most, room // (8 * max(sizes))))
        # Every host must take the same steps, whatever its own memory.
        return int(multihost_utils.process_allgather(np.int32(own)).min())


def chunk_limits(devices: Sequence[Any]) -> tuple[int, int]:
    """The bytes that a chunk's largest array may have on all of `devices`, and its repetitions."""
    if devices[0].platform == "cpu":
        return _CPU_BYTES, _CPU_REPETITIONS
    memory = min((each.memory_stats() or {}).get("bytes_limit", _SMALL_CARD) for each in devices)
    return memory // _ARRAYS_AT_ONCE, _ACCELERATOR_REPETITIONS


def _to_host(tree: Any) -> Any:
    """Arrays of which every device holds a whole copy."""
    return jax.tree.map(
        lambda a: np.asarray(a.addressable_data(0) if isinstance(a, Array) else a), tree
    )
