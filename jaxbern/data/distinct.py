"""The distinct values of one variable, and sums over runs of them."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.chunks import on_cpu
from jaxbern.numerics.sorting import sort_floats

_NEIGHBOURS = 10
"""On each side. Heaps at multiples of ten then see each other."""

_OFFSETS = np.r_[-_NEIGHBOURS:0, 1 : _NEIGHBOURS + 1].astype(np.int32)


class Neighbours(NamedTuple):
    """The values around some chosen ones."""

    values: Numbers
    rows: Numbers
    """Of each of the `values`."""
    last: Numbers
    chosen: Numbers
    step: Numbers
    """The least gap among them: no rounding can have been coarser."""

    def most_rows(self, xp: ModuleType, reach: Numbers, less: float = 0.0) -> Numbers:
        """The most rows, `less` some, on one neighbour. Past `reach` they are discounted."""
        own = self.values[self.chosen].astype(float)

        def discounted(offset: Numbers) -> Numbers:
            places = xp.clip(self.chosen + offset, 0, self.last)
            distances = abs(self.values[places] - own)
            nearness = xp.minimum(reach / xp.where(distances > 0, distances, np.inf), 1.0)
            return xp.maximum(self.rows[places] - less, 0) * nearness

        return _greatest(xp, discounted, len(own))


def _greatest(xp: ModuleType, function: Callable[[Numbers], Numbers], count: int) -> Numbers:
    """Over the neighbours' offsets. A CPU is five times as fast if it takes them in turn."""
    if xp is np:
        return function(_OFFSETS[:, None]).max(axis=0)

    def step(most: Numbers, offset: Numbers) -> tuple[Numbers, None]:
        return jnp.maximum(most, function(offset)), None

    return lax.scan(step, jnp.full(count, -np.inf), _OFFSETS, unroll=not on_cpu())[0]


class Distinct(NamedTuple):
    """Under a transformation, copies of the last value with no rows follow the others.

    The running sums have an entry before each value, and one after all. A million rows are slow to
    copy, so these share their arrays where they can, and only gathered entries are made float64.
    """

    values: Numbers
    """Ascending."""
    last: Numbers
    """The index of the greatest."""
    starts: Numbers
    """Where each value begins among the sorted rows of `x`."""
    rows: Numbers
    """The running number of observations."""
    mass: Numbers
    """The running sum of their weights, which is `rows` unless there is a `sample_weight`."""
    squares: Numbers
    """The running sum of their weights' squares."""
    terms: Numbers
    """Each sorted row of `x`, times its mass."""

    def at(self, indices: Numbers) -> Numbers:
        return self.values[indices].astype(float)

    def sums(self, xp: ModuleType, first: Numbers, after: Numbers) -> Numbers:
        """The rows, mass and squares, stacked, of the values from index `first` up to `after`."""
        return xp.stack([a[after] - a[first] for a in (self.rows, self.mass, self.squares)]) * 1.0

    def totals(self, xp: ModuleType, after: Numbers) -> Numbers:
        """The sums of `terms` over consecutive runs of values, which end before these indices."""
        starts = xp.append(0, self.starts[after[:-1]])
        if xp is np:
            count = np.searchsorted(starts, len(self.terms))
            sums = np.add.reduceat(self.terms, starts[:count], dtype=float)
            return np.append(sums, np.zeros(len(starts) - count))
        marks = jnp.zeros(len(self.terms), np.int32).at[starts[1:]].add(1, mode="drop")
        return jax.ops.segment_sum(self.terms.astype(float), jnp.cumsum(marks), len(starts))

    def neighbours(self, xp: ModuleType, chosen: Numbers) -> Neighbours:
        """Those of the values at the indices `chosen`."""

        def closeness(offset: Numbers) -> Numbers:
            """Minus the gap on a neighbour's inner side."""
            outer, inner = (
                xp.clip(chosen + each, 0, self.last) for each in (offset, offset - xp.sign(offset))
            )
            gaps = abs(self.at(outer) - self.at(inner))
            return xp.where(gaps > 0, -gaps, -np.inf)

        step = -_greatest(xp, closeness, len(chosen))
        step = xp.where(step < np.inf, step, 0.0)
        return Neighbours(self.values, xp.diff(self.rows), self.last, chosen, step)


def find_distinct(xp: ModuleType, sample: Sample) -> Distinct:
    """In the precision of the result, so that a plain call sees the ties that a traced one does."""
    values = sample.values.astype(sample.low.dtype)
    order = None if sample.mass is None else xp.argsort(values)
    values, starts, last = (_on_host if xp is np else _traced)(values, order, sample)
    distinct = values[starts[:-1]] if xp is np else values.at[starts[:-1]].get(mode="clip")
    if sample.mass is None or sample.repeats is None:
        return Distinct(distinct, last, starts, starts, starts, starts, values)
    repeats, mass = sample.repeats[order], sample.mass[order]
    columns = repeats, mass, mass**2 / xp.maximum(repeats, 1)
    running = (xp.append(0.0, xp.cumsum(column))[starts] for column in columns)
    return Distinct(distinct, last, starts, *running, mass * values)  # type: ignore[call-arg]


def _on_host(values: np.ndarray, order: Any, sample: Sample) -> tuple[Numbers, Numbers, Numbers]:
    """The sorted rows, with those past a bound by rounding on it; `starts`; and `last`."""
    if order is None:
        values.sort()
    else:
        values = values[order]
    # XLA reads a denormal number as 0.
    tiny = np.finfo(values.dtype).tiny
    values[values.searchsorted(-tiny, "right") : values.searchsorted(tiny)] = 0
    values[: values.searchsorted(sample.low)] = sample.low
    values[values.searchsorted(sample.high) :] = sample.high
    changes = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    starts = np.flatnonzero(changes)
    return values, starts, np.int64(len(starts) - 2)


def _traced(values: jax.Array, order: Any, sample: Sample) -> tuple[Numbers, Numbers, Numbers]:
    values = sort_floats(values) if order is None else values[order]
    values = jnp.where(values < sample.low, sample.low, values)
    values = jnp.where(values > sample.high, sample.high, values)
    count, place = len(values), jnp.cumsum(jnp.append(False, values[1:] != values[:-1]))
    return values, jnp.full(count + 1, count).at[place].min(np.arange(count)), place[-1]
