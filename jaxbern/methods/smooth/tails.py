"""How the density goes on past the data.

Past the cells, each tail is a power. Its index decides which moments exist, so it makes one
infinite only if the outer quantiles clearly favour that over every lighter tail: a smaller index, a
lognormal's or a Weibull's.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxbern.data.intervals import Intervals
from jaxbern.methods.smooth.mesh import REACH, Extent, Support
from jaxbern.numerics.arrays import SIDES, library
from jaxbern.numerics.either import for_each, softmax, special

_INDICES = np.union1d(np.geomspace(0.1, 4, 20), [0.5, 1.0])[:, None]
"""Those that are weighed. Three times each is the lognormal's sigma, or 1 / the Weibull's shape."""

_LIMITS = np.array([0.5, 1.0])
"""From these indices on, the variance and the mean are infinite."""

_ALLOWED = np.array([[0.0, 0.4], [0.5, 0.8], [1.0, np.inf]])
"""The index when none, one or both of those are clear. The gaps let a quadrature converge."""

_CLEAR = 1.3
"""The log-likelihood ratio that is needed. Of 500 rows, it errs for about 3% of lognormal samples
with sigma 2, and of Pareto samples with index 0.7."""

_LIGHT_PRIOR = 40.0
"""An index is drawn toward 0 as if by so many rows, so that a few cannot claim a long tail."""

_LEEWAY = 1.25
"""Unless a power is clear, the index is at most so many times what the last few rows show."""

_BEYOND = 0.01
"""A curve's index is its slope from the last row's level to this share of it."""

_STEPS = np.linspace(0, 1, 9)
_MOST_SHARE, _GROWTH = 0.75, 6.0
"""The tail is three quarters of a small sample, and 6 n^(2/3) rows of a large one."""

_ONE_SIDED = 1.5
"""If the other end lies within so many interquartile ranges of the median, a tail is measured from
there. Otherwise it is measured from the median, among the rows on its own side."""


class Tails(NamedTuple):
    """For the low and the high end, as in `Spline`."""

    scale: Array
    far_index: Array
    near_index: Array
    """That just past the data, which no moment's existence rests on."""


def find_tails(data: Intervals, knots: Array, extent: Extent, support: Support) -> Tails:
    xp = library(knots)
    opened = xp.isinf(xp.stack([support.low, support.high]))
    scale = xp.where(opened, abs(knots[np.array([0, -1])] - extent.median), 0.0)
    far_ends = SIDES * (xp.stack([extent.last, extent.first]) - extent.median)
    one_sided = far_ends > -_ONE_SIDED * extent.spread
    size = (data.size + 2) * xp.where(one_sided, 1.0, 0.5)
    first = xp.minimum(_MOST_SHARE, _GROWTH * size ** (-1 / 3))[:, None]
    levels = first * (1 / size[:, None] / first) ** _STEPS
    of_all = levels * xp.where(one_sided, 1.0, 0.5)[:, None]
    quantiles = data.quantiles(0.5 + SIDES[:, None] * (0.5 - of_all))
    distances = SIDES[:, None] * (quantiles - extent.median) - (one_sided * far_ends)[:, None]
    logs = xp.log(xp.maximum(distances, 0) + 1e-200)
    return Tails(scale, *for_each(_index, xp.diff(logs), levels, size))


def _index(rises: Array, levels: Array, size: Array) -> tuple[Array, Array]:
    """From the rises of the log-distance between the quantiles at these falling tail `levels`.

    A rise over k rows is a sum of k spacings, and so nearly a gamma variable of shape k (Renyi).
    """
    xp = library(rises)
    rarity = -xp.log(xp.append(levels, levels[-1] * _BEYOND))
    pareto = xp.diff(xp.log(xp.expm1(_INDICES * rarity)))
    lighter = xp.diff(xp.stack([-special(rarity).ndtri(xp.exp(-rarity)), xp.log(rarity)]))[:, None]
    curves = xp.concatenate([pareto[None], 3 * _INDICES * lighter])
    expected, slopes = curves[..., :-1], curves[..., -1] / -np.log(_BEYOND)
    merits = (xp.log(expected) + rises / expected) @ (size * xp.diff(levels))
    heavy = _INDICES[:, 0] >= _LIMITS[:, None]
    best, rival = (xp.max(xp.where(kept, merits[0], -np.inf), axis=1) for kept in (heavy, ~heavy))
    # A far cluster makes one great rise. A power goes on rising among the last rows.
    outermost = rises[-3:].sum() / (rarity[-2] - rarity[-5])
    clear = (outermost > _LIMITS / 4) & (best - xp.maximum(rival, merits[1:].max()) > _CLEAR)
    least, most = xp.asarray(_ALLOWED)[xp.where(clear[1], 2, clear[0])]
    index = xp.sum(softmax(merits.ravel()) * slopes.ravel()) * size / (size + _LIGHT_PRIOR)
    index = xp.where(clear[0], index, xp.minimum(index, _LEEWAY * outermost))
    index = xp.maximum(index, _INDICES[0, 0])
    return xp.clip(index, least, most), index


def starting_heights(outer: Array, heights: Array) -> Array:
    """For each side, the height in the innermost of its `outer` cells."""
    xp = library(outer)
    nearest = outer & ~xp.stack([xp.roll(outer[0], -1), xp.roll(outer[1], 1)])
    return (nearest * 1.0) @ heights


def taper(probabilities: Array, knots: Array, extent: Extent, tails: Tails) -> Array:
    """Past the data, the density falls toward an open end or a far bound.

    It falls at least as fast as the near power, and from where an open end's cells would stop, by
    the tail's own power as well.
    """
    xp = library(probabilities)
    widths, centres = xp.diff(knots), (knots[1:] + knots[:-1]) / 2
    last = abs(xp.stack([extent.first, extent.last]) - extent.median)[:, None]
    last = xp.where(extent.first < extent.last, last, extent.spread)
    distances, reach = SIDES[:, None] * (centres - extent.median), REACH * last + extent.spread
    past = (distances > last) & (distances.max(axis=1, keepdims=True) > (last + reach) / 2)
    height = starting_heights(past, probabilities / widths)

    def own(pair: Array) -> Array:
        """What belongs to each cell's own side."""
        return xp.where(centres < extent.median, pair[0], pair[1])

    distance, offset = own(distances), 2 * extent.spread
    farther = xp.maximum((distance + offset) / (own(last) + offset), 1)
    ceiling = own(height) * widths * xp.exp(-(1 + 1 / own(tails.near_index)) * xp.log(farther))
    falling = xp.exp(-xp.log(xp.maximum(distance / own(reach), 1)) / own(tails.far_index))
    return xp.where(own(past), xp.minimum(probabilities, ceiling) * falling + 1e-200, probabilities)
