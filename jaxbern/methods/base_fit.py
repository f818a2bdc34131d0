"""A base distribution for a sample: the likeliest of a few that match its moments and tails."""

from types import ModuleType

import jax
import numpy as np

from jaxbern.constraints.anchoring import Demands
from jaxbern.data.groups import Groups
from jaxbern.distributions.bases import Cut
from jaxbern.distributions.sinh_logistic import Bend, SinhLogistic
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import numpy_or_lanes

_LEVELS = np.linspace(0, 1, 41)
_PEAK = 6
"""The tightest stretch of so many steps of `_LEVELS` is the sample's peak."""

_PEAK_COST = 0.25
"""A base on the peak leaves the rest coarse, so it must be this much likelier for each row."""

_TAIL = 1 / 16
_HARMLESS_SLOPE = 0.22
"""A tail this light has four moments, and is left unbent however light the data's is."""

_LOGISTIC_SLOPE = np.sqrt(3) / np.pi
_STRETCH = 4.0
"""A base that peaks at the mode must be flatter than the data, or g would have to rise from it."""


@numpy_or_lanes
def fit_base(
    xp: ModuleType,
    groups: Groups,
    low: Numbers,
    high: Numbers,
    demands: Demands,
    *,
    peaked: bool,
) -> SinhLogistic:
    """In the precision of `low`. If `peaked`, it is wider than the data.

    It may be centred on the median, on a bound or on the tightest cluster.
    """
    dtype, (low, high) = low.dtype, (xp.asarray(end, np.float64) for end in (low, high))
    spread, anchored = middle_spread(xp, groups, low, high), demands.centre is not None
    if anchored:
        centres, scales = xp.full(4, demands.centre, float), spread * np.array([30, 6, 1.5, 0.5])
    else:
        centres, scales = _free_choices(xp, groups, low, high, spread)
        costs = np.r_[np.zeros(7), [_PEAK_COST] * 2]

    def warp(x: Numbers) -> Numbers:
        return xp.arcsinh((x - centres[:, None]) / scales[:, None])

    shares, z = groups.mass / groups.mass.sum(), warp(groups.values)
    shifts = z @ shares * (not anchored)
    slopes = _LOGISTIC_SLOPE * xp.sqrt(
        (z - shifts[:, None]) ** 2 @ shares + (spread / scales / 10) ** 2
    )
    tail, below = xp.clip(5 / groups.mass.sum(), _TAIL, 0.3), xp.cumsum(shares)
    thresholds, indices = warp(groups.quantiles(xp, xp.stack([tail, 1 - tail]))).T, []
    for side, threshold, beyond in zip(
        (-1, 1), thresholds, (below - shares, 1 - below), strict=True
    ):
        # Hill's estimate of the slope of the data's tail.
        index = side * (z - threshold[:, None]) @ xp.clip(tail - beyond, 0, shares) / tail
        for probability, value in demands.quantiles:
            rarity = xp.log(tail / xp.clip(0.5 - side * (probability - 0.5), 1e-20, 1))
            needed = side * (warp(value)[:, 0] - threshold) / xp.maximum(rarity, 1)
            index = xp.where((rarity > 0) & (needed < np.inf), xp.maximum(index, needed), index)
        indices.append(index)
    heaviest = xp.maximum(*indices)
    slopes = xp.maximum(slopes, heaviest)
    # The quadrature needs a margin below the slope at which a moment becomes infinite.
    steepest = 0.7 / xp.max(xp.array([0.25, *demands.powers]))
    if anchored:
        # A bend could make the density rise again, so too heavy a tail is only charged for.
        slopes = xp.minimum(slopes, steepest)
        costs = xp.maximum(slopes - xp.maximum(heaviest, _HARMLESS_SLOPE), 0)
        bends = [Bend(0 * slopes, 1 + 0 * slopes)] * 2
    else:
        bends = []
        for side, threshold, index, end in zip(
            (-1, 1), thresholds, indices, (low, high), strict=True
        ):
            ratio = xp.minimum(xp.maximum(index, _HARMLESS_SLOPE), steepest) / slopes
            near = abs(end - groups.values[min(-side, 0)]) < 20 * spread
            start = xp.clip(side * (threshold - shifts) / slopes, 0.5, 5)
            bends.append(Bend(start, xp.where(near, 1.0, xp.minimum(ratio, 1))))
    each = jax.tree.map(lambda a: a[:, None], SinhLogistic(centres, scales, shifts, slopes, *bends))
    best = xp.argmax(Cut(each, low, high).log_prob(groups.values) @ shares - costs)
    each = each._replace(scale=each.scale * (_STRETCH if peaked else 1))
    return jax.tree.map(lambda array: array[best, 0].astype(dtype), each)


def _free_choices(
    xp: ModuleType, groups: Groups, low: Numbers, high: Numbers, spread: Numbers
) -> tuple[Numbers, Numbers]:
    """Centres and scales: three on the median, four on a near bound, and two on the peak."""
    quantiles = groups.quantiles(xp, _LEVELS)
    median, widths = quantiles[len(_LEVELS) // 2], quantiles[_PEAK:] - quantiles[:-_PEAK]
    tightest = xp.argmin(widths)
    peak, bound = (
        quantiles[tightest + _PEAK // 2],
        xp.where(median - low < high - median, low, high),
    )
    bound = xp.where(abs(bound - median) < 20 * spread, bound, median)
    centres = xp.stack([median] * 3 + [bound] * 4 + [peak] * 2)
    rounded = 4 * xp.interp(centres, groups.values, groups.reach)
    width = xp.maximum(
        widths[tightest] + rounded[-1], spread * (1e-6 + (3 / groups.mass.sum()) ** 3)
    )
    distance = abs(bound - median) + spread / 10 + rounded[3]
    units = xp.stack([spread] * 3 + [distance] * 4 + [width] * 2)
    return centres, units * np.array([6, 1.5, 0.5, 8, 2, 0.5, 0.1, 2, 0.5])


def middle_spread(xp: ModuleType, groups: Groups, low: Numbers, high: Numbers) -> Numbers:
    """The interquartile range. For a single value it is a share of the support, or of its size."""
    lower, upper = groups.quantiles(xp, np.array([0.25, 0.75]))
    room = xp.minimum(high - low, 1 + abs(lower))
    return xp.maximum(xp.where(upper > lower, upper - lower, room / 4), groups.resolution)
