"""One variable as a short ascending list of distinct values, and what its ties say about it."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import numpy_or_lanes

MOST_GROUPS = 2048
_RANKS = np.sin(np.linspace(0, np.pi / 2, MOST_GROUPS + 1)[1:]) ** 2


class Groups(NamedTuple):
    """In float64. Under a transformation, groups of no mass follow the others."""

    values: Numbers
    mass: Numbers
    """Their observations, less the excess on a bound, scaled to sum to the effective size."""
    reach: Numbers
    """How far to either side a tied group's observations may have come from."""
    resolution: Numbers
    """The least spread that the caller's precision can give a density."""

    def quantiles(self, xp: ModuleType, levels: Numbers) -> Numbers:
        return xp.interp(
            levels * self.mass.sum(), xp.cumsum(self.mass) - self.mass / 2, self.values
        )


@numpy_or_lanes
def group_sample(xp: ModuleType, sample: Sample) -> Groups:
    values, observed = _distinct(xp, sample)
    low, high = (xp.asarray(end, np.float64) for end in (sample.low, sample.high))
    on_bound = [
        (side * (values - xp.where(xp.isinf(end), 0.0, end)) <= sample.rounding * abs(values))
        & xp.isfinite(end)
        for side, end in [(1, low), (-1, high)]
    ]
    # A bound keeps only what the trend of the next two groups leads one to expect there.
    padded, mass = xp.concatenate([xp.zeros(2), observed, xp.zeros(2)]), observed
    for own, near, far in [(0, padded[3:-1], padded[4:]), (1, padded[1:-3], padded[:-4])]:
        expected = xp.maximum(near * xp.clip((near + 5) / (far + 5), 0.5, 3), 1.0)
        mass = xp.where(on_bound[own], xp.minimum(mass, expected), mass)
    ordinary = _ordinary(xp, mass)

    # A tied group stands for the cell that it was rounded from, and a heap for its neighbours too.
    middles, half = (
        xp.cumsum(mass) - mass / 2,
        (mass + xp.minimum(mass - ordinary, mass.sum() / 10)) / 2,
    )
    down, up = (abs(xp.interp(middles + side * half, middles, values) - values) for side in (-1, 1))
    reach = xp.where(down * up > 0, xp.minimum(down, up), down + up)
    reach *= xp.where(on_bound[0] | on_bound[1], 1.0, xp.clip(mass - 1, 0, 1))
    lone = (values[0] == values[-1]) & xp.isfinite(high - low)
    reach = xp.where(lone, xp.where(lone, high - low, 0.0) / 4, reach)
    size = _effective_size(xp, values, mass, ordinary)
    info = np.finfo(sample.low.dtype)
    middle = xp.interp(mass.sum() / 2, middles, values)
    resolution = 16 * float(info.eps) * abs(middle) + float(info.tiny) / float(info.eps)
    reach = xp.maximum(reach, resolution / 2)
    return Groups(values, mass * (size / mass.sum()), reach, resolution)


@numpy_or_lanes
def median(xp: ModuleType, groups: Groups) -> Numbers:
    return groups.quantiles(xp, 0.5)


def _distinct(xp: ModuleType, sample: Sample) -> tuple[Numbers, Numbers]:
    """A large sample is cut at ranks that crowd toward the tails. No cut splits equal values."""
    if sample.mass is None:
        values, running = xp.sort(sample.values), None
    else:
        order = xp.argsort(sample.values)
        values, running = sample.values[order], xp.cumsum(sample.mass[order])
    count = len(values)

    def at_rank(ranks: Numbers) -> Numbers:
        places = xp.ceil(ranks) - 1 if running is None else xp.searchsorted(running, ranks)
        return values[xp.clip(places, 0, count - 1).astype(np.int32)]

    cuts = (
        values
        if count <= MOST_GROUPS
        else at_rank(_RANKS * (count if running is None else running[-1]))
    )
    ends = xp.searchsorted(values, cuts, side="right")
    ends = ends.astype(np.float64) if running is None else running[ends - 1]
    mass = xp.diff(ends, prepend=0.0)
    mass = xp.where(mass > 1e-14 * ends[-1], mass, 0.0)
    middles = (cuts if count <= MOST_GROUPS else at_rank(ends - mass / 2)).astype(np.float64)
    if xp is np:
        return middles[mass > 0], mass[mass > 0]
    order = xp.argsort(mass == 0, stable=True)
    last = xp.max(middles, where=mass > 0, initial=-np.inf)
    return xp.where(mass > 0, middles, last)[order], mass[order]


def _ordinary(xp: ModuleType, mass: Numbers) -> Numbers:
    """The masses, with each heap cut down to what its neighbours make plausible."""
    padded = xp.concatenate([xp.zeros(1), mass, xp.zeros(1)])
    return xp.minimum(mass, 1 + 3 * xp.maximum(padded[:-2], padded[2:]))


def _effective_size(xp: ModuleType, values: Numbers, mass: Numbers, ordinary: Numbers) -> Numbers:
    """Fewer than the observations, if ties are coarse, or rougher than Poisson counts on a grid.

    Any ties cost a little. The steps between g rounded values become significant at about g^3
    observations, which is therefore the most that they count for.
    """
    total = ordinary.sum()
    ties = ordinary @ ordinary / total
    dispersion = xp.clip(ties, 1, 6) ** (1 / 3)
    if len(mass) > 4:
        # A value that is missing from the grid is as rough as one that is heaped.
        gaps = xp.diff(values)
        beside = xp.maximum(gaps[:-2], gaps[2:])
        longer = gaps[1:-1] / xp.where(beside > 0, beside, np.inf)
        missing = xp.clip(longer - 1, 0, 1) * xp.maximum(
            xp.minimum(ordinary[1:-2], ordinary[2:-1]) - 1, 0
        )
        bends = xp.where(mass[4:] > 0, xp.diff(ordinary, 4), 0.0)
        roughness = bends @ bends / 70 + 3 * missing @ missing
        dispersion = xp.maximum(roughness / total, dispersion)
    return xp.minimum(mass.sum() / dispersion, 3 * (total / ties) ** 3)
