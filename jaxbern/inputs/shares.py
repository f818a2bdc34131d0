"""Data as points of the unit simplex. An interval is the simplex of two parts."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.inputs.compositions import Compositions
from jaxbern.inputs.sample import Sample
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.lanes import each_lane
from jaxbern.polynomials.closure import not_negative


class Shares(NamedTuple):
    """All in float64."""

    values: Numbers
    """Shape (n, parts)."""
    mass: Numbers
    blur: Numbers
    """How far rounding may have moved a share."""
    log_width: Numbers
    """What the data's own units take from a log-density."""


def to_shares(sample: Sample | Compositions) -> Shares:
    with jax.enable_x64():
        return _to_shares_traced(sample) if is_traced(sample) else _to_shares(np, sample)


def _to_shares(xp: Any, sample: Sample | Compositions) -> Shares:
    mass = xp.ones(len(sample.values)) if sample.mass is None else sample.mass
    if isinstance(sample, Compositions):
        return Shares(sample.values, mass, sample.rounding, np.float64(0))
    values, low, high = (
        xp.asarray(a, np.float64) for a in (sample.values, sample.low, sample.high)
    )
    pairs = not_negative(xp, xp.stack([values - low, high - values], axis=1))
    blur = sample.rounding * xp.maximum(abs(low), abs(high)) / (high - low)
    return Shares(pairs / (pairs[:, :1] + pairs[:, 1:]), mass, blur, xp.log(high - low))


@jax.jit
def _to_shares_traced(sample: Sample | Compositions) -> Shares:
    return each_lane(functools.partial(_to_shares, jnp), 2 * sample.values.size)(sample)


def merge_ties(shares: Shares) -> Shares:
    """Concrete rows in ascending order, with equal ones merged and dropped ones left out."""
    (kept,) = np.nonzero(shares.mass)
    kept = kept[np.lexsort(shares.values[kept].T[::-1])]
    values = shares.values[kept]
    (firsts,) = np.nonzero(np.append(True, np.any(values[1:] != values[:-1], axis=1)))
    return shares._replace(values=values[firsts], mass=np.add.reduceat(shares.mass[kept], firsts))
