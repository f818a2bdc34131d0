"""A sample in bins, with the functions of x from which its smooth estimates are built.

The bins are equal in the angle arcsin sqrt(u), on which all the components of an order have one
width.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from jaxbern.distributions.bases import Cut
from jaxbern.distributions.sinh_logistic import SinhLogistic
from jaxbern.inputs.fitted_base import middle_spread
from jaxbern.inputs.groups import Groups
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import numpy_or_lanes
from jaxbern.polynomials.points import Point

_NEAR = 8.0
"""A bound within so many interquartile ranges of the median shapes the density."""


class Terms(NamedTuple):
    """Functions of x at the bins, for a density with two near bounds, one or none."""

    linear: Numbers
    """x. With its square, it gives the normal family."""
    first: Numbers
    second: Numbers
    """These two give the beta, gamma or hyperbolic family."""
    third: Numbers
    fourth: Numbers
    """These widen that family toward the normal, or the inverse Gaussian."""
    warped: Numbers
    """With its square, the logit-normal, lognormal or Johnson family."""
    log_warp: Numbers
    """The logarithm of that one's slope."""
    gentle: Numbers
    """A scale that is nearly x, but draws in the tails."""
    strong: Numbers
    """A scale that opens up the ends or the peak."""


class Grid(NamedTuple):
    counts: Numbers
    x: Numbers
    log_widths: Numbers
    """In units of x."""
    terms: Numbers
    """The `Terms`, stacked."""
    points: Point
    """The groups on the unit scale."""
    log_base: Numbers
    """The base's log-density, summed over the observations."""


def angles(bins: int) -> np.ndarray:
    """The bins' centres, from 0 to 1."""
    return (np.arange(bins) + 0.5) / bins


def unit_edges(bins: int) -> np.ndarray:
    return np.sin(np.linspace(0, np.pi / 2, bins + 1)) ** 2


@functools.cache
def unit_bins(bins: int) -> tuple[Point, np.ndarray]:
    """The bins' centres and widths on the unit scale."""
    lower = np.sin(angles(bins) * np.pi / 2) ** 2
    widths = np.sin(angles(bins) * np.pi)
    return Point(lower, lower[::-1]), widths / widths.sum()


@numpy_or_lanes
def make_grid(
    xp: Any, groups: Groups, low: Numbers, high: Numbers, base: SinhLogistic | None, *, bins: int
) -> Grid:
    low, high = (xp.asarray(end, np.float64) for end in (low, high))
    centres, widths = unit_bins(bins)
    spans = xp.clip(groups.values + np.array([[0], [-1], [1]]) * groups.reach, low, high)
    if base is None:
        points = Point((spans - low) / (high - low), (high - spans) / (high - low))
        x, log_slopes = low + (high - low) * centres.lower, xp.log(high - low)
        log_base, terms = -groups.observed.sum() * log_slopes, _between_bounds(xp, centres.lower)
    else:
        cut = Cut(jax.tree.map(lambda leaf: leaf.astype(np.float64), base), low, high)
        points, x = cut.locate(spans), cut.place(centres)
        logs = cut.log_prob(xp.concatenate([x, spans[0]]))
        log_slopes, log_base = -logs[:bins], groups.observed @ logs[bins:]
        terms = _by_nearness(xp, groups, x, low, high)
    points = Point(*(xp.maximum(each, 1e-300) for each in points))
    # Each group covers its span, and at least a bin's width.
    angle = xp.arctan2(xp.sqrt(points.lower[0]), xp.sqrt(points.upper[0]))
    least = xp.sin(xp.clip(angle + np.array([[-1], [1]]) * np.pi / 4 / bins, 0, np.pi / 2)) ** 2
    start, end = xp.minimum(points.lower[1], least[0]), xp.maximum(points.lower[2], least[1])
    covered = xp.minimum(xp.maximum(unit_edges(bins)[:, None], start), end)
    # Not a BLAS product, whose threads would spin on and slow the compiled code that follows.
    counts = xp.maximum(xp.diff(xp.einsum("kg,g", covered, groups.mass / (end - start))), 0)
    own = Point(points.lower[0], points.upper[0])
    return Grid(counts, x, np.log(widths) + log_slopes, terms, own, log_base)


def _by_nearness(xp: Any, groups: Groups, x: Numbers, low: Numbers, high: Numbers) -> Numbers:
    median, spread = groups.quantiles(xp, 0.5), middle_spread(xp, groups, low, high)
    near_low, near_high = median - low < _NEAR * spread, high - median < _NEAR * spread
    low, high = xp.where(near_low, low, x[0] - spread), xp.where(near_high, high, x[-1] + spread)
    bound = xp.where(near_low, low, high)
    kinds = [
        lambda: _on_line(xp, (x - median) / spread),
        lambda: _beside_bound(xp, abs(x - bound) / (abs(median - bound) + spread / 100) + 1e-12),
        lambda: _between_bounds(xp, xp.clip((x - low) / (high - low), 1e-12, 1 - 1e-12)),
    ]
    kind = near_low.astype(np.int32) + near_high
    return kinds[kind]() if xp is np else lax.switch(kind, kinds)


def _between_bounds(xp: Any, u: Numbers) -> Numbers:
    lower, upper = xp.log(u + 0.02), xp.log(1.02 - u)
    angle = xp.arcsin(xp.sqrt(u))
    return xp.stack(
        Terms(u, xp.log(u), xp.log1p(-u), u**2, u**3, lower - upper, -lower - upper, u, angle)
    )


def _beside_bound(xp: Any, y: Numbers) -> Numbers:
    warped, strong = xp.log(y + 0.01), xp.log(y + 0.15)
    return xp.stack(
        Terms(y, xp.log(y), y, 1 / (y + 0.05), y**2, warped, -warped, xp.arcsinh(y / 3), strong)
    )


def _on_line(xp: Any, y: Numbers) -> Numbers:
    gentle, log_warp = xp.arcsinh(y / 3), -xp.log(xp.hypot(y, 1.0))
    strong = xp.asarray(angles(len(y)))
    return xp.stack(
        Terms(y, y, xp.hypot(y, 0.8), y**2, gentle**3, xp.arcsinh(y), log_warp, gentle, strong)
    )
