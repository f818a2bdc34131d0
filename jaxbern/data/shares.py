"""Data as points of the unit simplex. An interval is the simplex of two parts."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from jaxbern.data.compositions import Compositions
from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import numpy_or_lanes
from jaxbern.polynomials.closure import not_negative


class Shares(NamedTuple):
    """All in float64."""

    values: Numbers
    """Shape (n, parts)."""
    mass: Numbers
    resolution: Numbers
    """How far rounding may have moved a share."""
    log_width: Numbers
    """What the data's own units take from a log-density."""


@numpy_or_lanes
def to_shares(xp: ModuleType, sample: Sample | Compositions) -> Shares:
    mass = xp.ones(len(sample.values)) if sample.mass is None else sample.mass
    if isinstance(sample, Compositions):
        return Shares(sample.values, mass, sample.rounding, np.float64(0))
    values, low, high = (
        xp.asarray(a, np.float64) for a in (sample.values, sample.low, sample.high)
    )
    pairs = not_negative(xp, xp.stack([values - low, high - values], axis=1))
    resolution = sample.rounding * xp.maximum(abs(low), abs(high)) / (high - low)
    return Shares(pairs / (pairs[:, :1] + pairs[:, 1:]), mass, resolution, xp.log(high - low))


def merge_ties(shares: Shares) -> Shares:
    """Concrete rows in ascending order, with equal ones merged and dropped ones left out."""
    (kept,) = np.nonzero(shares.mass)
    kept = kept[np.lexsort(shares.values[kept].T[::-1])]
    values = shares.values[kept]
    (firsts,) = np.nonzero(np.append(True, np.any(values[1:] != values[:-1], axis=1)))
    return shares._replace(values=values[firsts], mass=np.add.reduceat(shares.mass[kept], firsts))
