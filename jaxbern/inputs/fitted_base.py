"""A base distribution for a sample: the likeliest of a few that match its moments and tails."""

from typing import Any

import numpy as np

from jaxbern.distributions.bases import Cut, SinhLogistic
from jaxbern.inputs.groups import Groups
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import numpy_or_lanes

_LEVELS = np.linspace(0, 1, 41)
_PEAK = 6
"""The tightest stretch of so many steps of `_LEVELS` is the sample's peak."""

_PEAK_COST = 0.25
"""A base on the peak leaves the rest coarse, so it must be this much likelier for each row."""

_TAIL = 1 / 16
_LOGISTIC_SLOPE = np.sqrt(3) / np.pi


@numpy_or_lanes
def fit_base(
    xp: Any,
    groups: Groups,
    low: Numbers,
    high: Numbers,
    centre: Numbers | None,
    *,
    steepest: float,
    stretch: float,
    on_peak: bool,
) -> SinhLogistic:
    """In the precision of `low`, with a slope of at most `steepest`.

    With a `centre` it is symmetric about that point, and `stretch` times as wide as the data.
    Otherwise it may be centred on the median, on a bound or, if `on_peak`, on the tightest cluster.
    """
    dtype, (low, high) = low.dtype, (xp.asarray(end, np.float64) for end in (low, high))
    quantiles = groups.quantiles(xp, _LEVELS)
    median, spread = quantiles[20], middle_spread(xp, groups, low, high)
    if centre is None:
        widths = quantiles[_PEAK:] - quantiles[:-_PEAK]
        tightest = xp.argmin(widths)
        peak = quantiles[tightest + _PEAK // 2]
        rounded = 4 * xp.interp(peak, groups.values, groups.reach)
        width = xp.maximum(
            widths[tightest] + rounded, spread * (1e-6 + (3 / groups.mass.sum()) ** 3)
        )
        bound = xp.where(median - low < high - median, low, high)
        bound = xp.where(abs(bound - median) < 20 * spread, bound, median)
        distance = (
            abs(bound - median) + spread / 10 + 4 * xp.interp(bound, groups.values, groups.reach)
        )
        centres = xp.stack([median] * 3 + [bound] * 4 + [peak] * 2)
        scales = xp.concatenate(
            [
                spread * np.array([6, 1.5, 0.5]),
                distance * np.array([8, 2, 0.5, 0.1]),
                width * np.array([2, 0.5]),
            ]
        )
    else:
        centres, scales = centre * np.ones(4), spread * np.array([30, 6, 1.5, 0.5])

    shares = groups.mass / groups.mass.sum()
    z = xp.arcsinh((groups.values - centres[:, None]) / scales[:, None])
    shifts = z @ shares * (centre is None)
    slopes = _LOGISTIC_SLOPE * xp.sqrt(
        (z - shifts[:, None]) ** 2 @ shares + (spread / scales / 10) ** 2
    )
    # Hill's estimate keeps each tail at least as heavy as the data's.
    tail, below = xp.clip(5 / groups.mass.sum(), _TAIL, 0.3), xp.cumsum(shares)
    for side, level, beyond in [(-1, tail, below - shares), (1, 1 - tail, 1 - below)]:
        threshold = xp.arcsinh((groups.quantiles(xp, level) - centres) / scales)
        excess = side * (z - threshold[:, None]) @ xp.clip(tail - beyond, 0, shares) / tail
        slopes = xp.maximum(slopes, excess)
    each = SinhLogistic(
        *(a[:, None] for a in (centres, scales, shifts, xp.minimum(slopes, steepest)))
    )
    merits = Cut(each, low, high).log_prob(groups.values) @ shares
    best = xp.argmax(
        merits - np.where(np.arange(len(centres)) < 7, 0, _PEAK_COST if on_peak else np.inf)
    )
    base = SinhLogistic(*(array[best, 0] for array in each))
    return SinhLogistic(*(a.astype(dtype) for a in base._replace(scale=stretch * base.scale)))


def middle_spread(xp: Any, groups: Groups, low: Numbers, high: Numbers) -> Numbers:
    """The interquartile range. For a single value it is a share of the support, or of its size."""
    lower, upper = groups.quantiles(xp, np.array([0.25, 0.75]))
    room = xp.minimum(high - low, 1 + abs(lower))
    return xp.maximum(xp.where(upper > lower, upper - lower, room / 4), groups.resolution)
