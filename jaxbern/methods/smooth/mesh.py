"""Cells that are narrow where the data are dense or change quickly, and widen steadily elsewhere.

Each point has a length: the cells there are in proportion to it, and an ordinary sample's whole
range is about one length long. The knots divide the integral of 1 / length equally.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxbern.data.intervals import Intervals
from jaxbern.numerics.arrays import SIDES, Numbers, library, shifted
from jaxbern.numerics.either import scan
from jaxbern.numerics.sorting import search_sorted

CELLS = 512

REACH = 3.0
"""An open end's cells stop so many times as far from the median as the last observation."""

_WINDOWS = 2 ** np.arange(10)
"""Local densities are taken over so many intervals to either side."""

_STEADY = 4
"""The least window that is averaged. Narrower ones are too noisy, and only look for features."""

_CHANCE, _CLEAR = 2.5, 5.0
"""Between so many standard errors, a window's difference in density from the next wider one goes
from nothing to a feature."""

_FEATURE = 0.012
"""Such a window is then so many lengths long, which is about six cells."""

_GRADING = 25.0
"""The greatest slope of the length. Across a gap, each factor of e then takes 1/25 of a length."""

_FLOATS_PER_CELL = 8
"""The narrowest cell holds about so many of the result's floats."""

_TOO_FEW, _VAGUE = 2.5, 100.0
"""So few rows draw no cells to themselves: every length is then so many spreads."""

_SMOOTHING, _ORDINARY = 12, 2.0
"""Knots are averaged with so many to either side, so that the widths change smoothly. A mesh of
more than so many lengths has fewer cells for each feature, and averages fewer in proportion."""

_ROWS_AT_EDGE = 10
"""The density may jump where the sample ends, so a cell there holds at most about so many rows."""


class Support(NamedTuple):
    """Where the density lives, and how finely the result's precision resolves it."""

    low: Array
    high: Array
    targets: list[Array]
    """The values that constraints name, which the cells must reach."""
    rounding: Numbers
    tiny: Numbers

    def resolution(self, x: Array) -> Array:
        return self.rounding * abs(x) + self.tiny


class Extent(NamedTuple):
    """Where the data lie."""

    first: Array
    median: Array
    last: Array
    spread: Array
    """The interquartile range. For one value, a quarter of the support or of its size."""


def find_extent(data: Intervals, support: Support) -> Extent:
    xp = library(data)
    lower, median, upper = data.quantiles(np.array([0.25, 0.5, 0.75]))
    first, last = data.lower[0], data.upper[-1]
    room = xp.minimum(support.high - support.low, 1 + abs(median)) / 4
    spread = xp.where(upper > lower, upper - lower, xp.where(last > first, last - first, room))
    return Extent(first, median, last, spread + 2 * _FLOATS_PER_CELL * support.resolution(median))


def make_knots(data: Intervals, extent: Extent, support: Support, noise: float) -> Array:
    """`noise` multiplies the counts' variances, when a feature is told from chance."""
    xp = library(data)
    first, median, last, spread = extent
    distances = SIDES[:, None] * (xp.stack([first, last, *support.targets]) - median)
    farthest = xp.max(xp.where(xp.isfinite(distances), distances, 0.0), axis=1)
    greatest = 1 / support.tiny
    open_ends = xp.clip(median + SIDES * (REACH * farthest + spread), -greatest, greatest)
    bounds = xp.stack([support.low, support.high])
    start, end = xp.where(xp.isinf(bounds), open_ends, bounds)
    x = xp.concatenate([start[None], data.centres, end[None]])
    too_few = (data.size < _TOO_FEW) | (x[1] == x[-2])
    lengths = xp.where(too_few, _VAGUE * spread, 1 / (_inverse_lengths(data, noise) + 1e-300))
    lengths = xp.pad(lengths, 1, constant_values=np.inf)
    lengths = xp.maximum(lengths, _FLOATS_PER_CELL * CELLS * support.resolution(x))
    knots, total = _divide(x, _graded(x, lengths))
    return _smoothed(xp.hstack([start, knots[1:-1], end]), xp.minimum(_ORDINARY / total, 1))


def _inverse_lengths(data: Intervals, noise: float) -> Array:
    """At each interval."""
    xp = library(data)
    size, count, centres, levels = data.size, len(data.mass), data.centres, data.levels

    def window(reach: Array | int) -> tuple[Array, Array, Array, Array]:
        """Its width, its share of the rows, their density, and its middle level."""
        (left, below), (right, above) = (
            [shifted(each, side * reach) for each in (centres, levels)] for side in (-1, 1)
        )
        wide = right > left
        width, share = xp.where(wide, right - left, 1.0), xp.where(wide, above - below, 1.0)
        return width, share, wide * share / width, (above + below) / 2

    def widen(carry: tuple[Array, Array], reach: Array) -> tuple[tuple[Array, Array], None]:
        (usual, features), (width, share, density, level) = carry, window(reach)
        # Equal steps in arcsin sqrt(level), which keep cells in the tails.
        usual = usual + (reach >= _STEADY) * density / xp.sqrt(level * (1 - level) + 1 / size)
        ratio = xp.sqrt(window(2 * reach)[2] * width / share + 1e-12)
        errors = (density > 0) * 2 * xp.sqrt(size / noise * share) * abs(1 - ratio)
        evidence = xp.clip((errors - _CHANCE) / (_CLEAR - _CHANCE), 0, 1) ** 2
        return (usual, xp.maximum(features, _FEATURE * evidence / width)), None

    usual, features = scan(widen, (xp.zeros(count),) * 2, xp.asarray(_WINDOWS))[0]
    usual /= np.pi * np.sum(_WINDOWS >= _STEADY)
    outermost = (centres == centres[0]) | (centres == centres[-1])
    edges = outermost * window(_STEADY)[2] * size / (_ROWS_AT_EDGE * CELLS)
    return xp.where(data.mass > 0, xp.maximum(usual + features, edges), 0.0)


def _graded(x: Array, lengths: Array) -> Array:
    """The greatest lengths, up to these, whose slope is at most `_GRADING`."""
    xp = library(x)

    def widen(lengths: Array, reach: Array) -> tuple[Array, None]:
        others = xp.clip(np.arange(len(x)) + SIDES[:, None] * reach, 0, len(x) - 1)
        offers = lengths[others] + _GRADING * SIDES[:, None] * (x[others] - x)
        return xp.minimum(lengths, xp.minimum(*offers)), None

    return scan(widen, lengths, 2 ** xp.arange((len(x) - 1).bit_length()))[0]


def _divide(x: Array, lengths: Array) -> tuple[Array, Array]:
    """The knots, and how many lengths they span.

    Between two points the length rises from each to a ridge, steeply if they are far apart.
    """
    xp = library(x)
    left, right, gaps = lengths[:-1], lengths[1:], xp.diff(x)
    needed = xp.sqrt(((right - left) / xp.where(gaps > 0, gaps, 1.0)) ** 2 + 1e-6)
    slope = xp.minimum(needed + 0.4 * _GRADING * gaps / xp.minimum(left, right), _GRADING)
    ridge = (left + right + slope * gaps) / 2
    up, down = (xp.log(ridge / each) / slope for each in (left, right))
    running = xp.cumsum(up + down)
    goals = np.linspace(0, 1, CELLS + 1) * running[-1]
    k = xp.minimum(search_sorted(running, goals), len(running) - 1)
    remaining = running[k] - goals
    from_left = x[k] + left[k] * xp.expm1(slope[k] * (up[k] + down[k] - remaining)) / slope[k]
    from_right = x[k + 1] - right[k] * xp.expm1(slope[k] * remaining) / slope[k]
    return xp.where(remaining > down[k], from_left, from_right), running[-1]


def _smoothed(knots: Array, share: Array) -> Array:
    """By this share of the full Hann window. They are reflected in the ends, which stay."""
    xp = library(knots)
    distances = abs(np.arange(-_SMOOTHING, _SMOOTHING + 1)) / (_SMOOTHING + 1)
    weights = 1 + xp.cos(np.pi * xp.minimum(distances / share, 1))
    padded = xp.pad(knots, _SMOOTHING, "reflect", reflect_type="odd")
    pulls = (weight * (padded[k : k + len(knots)] - knots) for k, weight in enumerate(weights))
    return knots + sum(pulls) / weights.sum() * (np.arange(len(knots)) % CELLS > 0)
