"""What a tied value is: rounding, a heap or a point mass.

Rounding gives a value about as many rows as its neighbours. A heap has more, as where people prefer
round numbers, and so there are other heaps like it. A point mass stands out from both.
"""

from collections.abc import Collection
from types import ModuleType
from typing import Literal

import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxbern.data.distinct import Neighbours
from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced

type MassChoice = Literal["auto"] | ArrayLike | Collection[float]

MOST_POINT_MASSES = 16
"""More values than this that stand out alike are heaps."""

MOST_NAMED = 256

_LONE_HEAPS = 3
"""So many of the largest heaps may be real peaks, and only the others show a habit of heaping."""

_LEAST_GRID = 4
"""Fewer distinct values than this are no evidence of rounding."""

_HEAP_SPACING = 12
"""Heaps lie up to so many rounding steps apart: 10, or 12 for months and inches."""

_STANDS_OUT = 3.0
"""A point mass has at least so many times the rows of the values that it is compared with."""

_SURPRISE, _SURPRISE_ON_BOUND = 10.0, 3.0
"""Log-likelihood ratios that make a point mass. A bound is where one is expected."""

_LONE_ROW = 0.75
"""A lone row beside a bound is little sign of rounding, so this much of it is not counted."""

_CHANCE_TIES = 0.1
"""The rate of ties that is allowed for where the neighbours have none."""


def read_named_masses(point_masses: MassChoice, sample: Sample | None) -> Numbers | None:
    """Their values, or None for `"auto"`. `sample` is None for a fit that takes no point masses."""
    if isinstance(point_masses, str) and point_masses == "auto":
        return None
    form = 'point_masses must be "auto", their values, or () for none'
    if isinstance(point_masses, str | bool | None):
        raise ValueError(f"{form}, not {point_masses!r}.")
    listed = sorted(point_masses) if isinstance(point_masses, set | frozenset) else point_masses
    values = as_numbers(listed, "point_masses")
    if values.ndim > 1 or values.size > MOST_NAMED:
        raise ValueError(f"{form}: at most {MOST_NAMED} numbers, not shape {values.shape}.")
    if sample is None and values.size:
        raise ValueError(
            "Only the default fit of one variable takes point_masses. Leave out order and method."
        )
    if sample is not None and not is_traced(values, sample.low, sample.high):
        own = np.asarray(values, sample.low.dtype)
        if not np.all(np.isfinite(own) & (sample.low <= own) & (own <= sample.high)):
            raise ValueError(
                f"point_masses must lie in the support ({sample.low:g}, {sample.high:g}), "
                f"not {values}."
            )
    return values.reshape(-1)


def heap_excess(xp: ModuleType, rows: Numbers, neighbours: Neighbours) -> Numbers:
    """The rows beyond what the neighbours' density and a Poisson count's noise explain."""
    expected = neighbours.most_rows(xp, neighbours.step)
    noise = 2 * xp.sqrt(xp.maximum(expected - 0.5, 1e-100))
    return xp.where(rows > 1, xp.maximum(rows - expected - noise, 0), 0.0)


def heap_dispersion(xp: ModuleType, rows: Numbers, excess: Numbers) -> Numbers:
    """A count's variance over its mean, if the excess of a heap is really one observation."""
    excess = xp.minimum(excess, _next_largest(xp, excess, _LONE_HEAPS))
    return 1 + excess * xp.maximum(excess - 1, 0) / xp.maximum(rows, 1)


def find_point_masses(
    xp: ModuleType, rows: Numbers, neighbours: Neighbours, excess: Numbers, on_bound: Numbers
) -> Numbers:
    """`MOST_POINT_MASSES` ascending indices, padded with one past the end.

    `rows` is 0 for a place that holds no value.
    """
    count = xp.sum(rows > 0)
    finest = xp.min(neighbours.step)
    heaps = xp.maximum(
        neighbours.most_rows(xp, xp.maximum(neighbours.step, _HEAP_SPACING * finest), less=1),
        _next_largest(xp, excess, MOST_POINT_MASSES),
    )
    inside = _surprise(xp, rows, _STANDS_OUT * (heaps + _CHANCE_TIES)) > _SURPRISE + xp.log(count)
    expected = neighbours.most_rows(xp, neighbours.step, less=_LONE_ROW) + _CHANCE_TIES
    at_bound = (rows > 2 * expected) & (_surprise(xp, rows, expected) > _SURPRISE_ON_BOUND)
    found = (rows > 1) & (inside | (on_bound & at_bound) | (count < _LEAST_GRID))
    best = _largest(xp, found * rows, MOST_POINT_MASSES)
    spare = np.full(MOST_POINT_MASSES - len(best), len(rows))
    return xp.sort(xp.append(xp.where(found[best], best, len(rows)), spare))


def _surprise(xp: ModuleType, rows: Numbers, rate: Numbers) -> Numbers:
    """The log-likelihood ratio against a Poisson count of at most this rate."""
    rows = xp.maximum(rows, rate)
    return rows * xp.log(rows / rate) - rows + rate


def _largest(xp: ModuleType, scores: Numbers, count: int) -> Numbers:
    """The indices of the `count` highest scores, or of all, in descending order of score."""
    scores = scores.astype(np.float32)
    if xp is np:
        return np.argsort(-scores, kind="stable")[:count]
    return lax.top_k(scores, min(count, len(scores)))[1]


def _next_largest(xp: ModuleType, values: Numbers, passed_over: int) -> Numbers:
    if len(values) <= passed_over:
        return 0.0
    return values[_largest(xp, values, passed_over + 1)[-1]]
