"""The empirical cdf at a sample's own points."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.sorting import from_keys, to_keys

_MOST_ROWS_FOR_PAIRS = 640
_PAIRS_UNROLLED = 20


class Ecdf(NamedTuple):
    """float64 vectors of one length, in no particular order. Equal points may be merged."""

    points: Numbers
    """On the unit scale."""
    mass: Numbers
    share: Numbers
    """The share of the mass at or below each point."""


def empirical_cdf(xp: ModuleType, sample: Sample) -> Ecdf:
    """One sample's empirical cdf, by the quickest route for NumPy or for XLA."""
    values, mass = sample.values, sample.mass
    if xp is np:
        values, mass, below = _by_merging(values, mass)
    elif len(values) <= _MOST_ROWS_FOR_PAIRS:
        below = _by_pairs(values, mass)
    else:
        values, mass, below = _by_sorting(values, mass)
    low, high = sample.low.astype(np.float64), sample.high.astype(np.float64)
    points = (xp.asarray(values, np.float64) - low) / (high - low)
    # Unlike clip, this keeps the whole derivative of a point on a bound.
    points = xp.where(points < 0, 0.0, xp.where(points > 1, 1.0, points))
    return Ecdf(points, xp.ones(len(points)) if mass is None else mass, below / sample.size)


def _same_width_integer(values: Array) -> np.dtype:
    return np.dtype(f"i{values.dtype.itemsize}")


def _by_merging(values: np.ndarray, mass: np.ndarray | None) -> tuple[Numbers, ...]:
    if mass is None:
        values, counts = np.unique(values, return_counts=True)
        merged: Numbers = counts
    else:
        values, position = np.unique(values, return_inverse=True)
        merged = np.bincount(position, mass)
    return values, merged, np.cumsum(merged)


def _by_pairs(values: Array, mass: Array | None) -> Array:
    """Comparing all pairs vectorises; at 200 rows it is several times quicker than XLA's sort."""
    blocks = -(-len(values) // _PAIRS_UNROLLED)

    def in_blocks(array: Array, fill: float) -> Array:
        padding = blocks * _PAIRS_UNROLLED - len(array)
        return jnp.pad(array, (0, padding), constant_values=fill).reshape(blocks, -1)

    def add_block(below: Array, block: tuple[Array, Array | None]) -> tuple[Array, None]:
        others, masses = block
        for k in range(_PAIRS_UNROLLED):
            counted = others[k] <= values
            below += counted if masses is None else jnp.where(counted, masses[k], 0.0)
        return below, None

    start = jnp.zeros(len(values), _same_width_integer(values) if mass is None else mass.dtype)
    columns = in_blocks(values, np.inf), None if mass is None else in_blocks(mass, 0.0)
    return lax.scan(add_block, start, columns)[0]


@jax.custom_jvp
def _by_sorting(values: Array, mass: Array | None) -> tuple[Array, Array | None, Array]:
    keys = to_keys(values)
    if mass is None:
        keys, running = lax.sort(keys, is_stable=False), jnp.arange(1.0, len(keys) + 1)
    else:
        keys, mass = lax.sort((keys, mass), is_stable=False)
        running = jnp.cumsum(mass)
    values = from_keys(keys, values.dtype)
    last_of_ties = jnp.append(values[1:] != values[:-1], True)
    return values, mass, lax.cummin(jnp.where(last_of_ties, running, jnp.inf), reverse=True)


@_by_sorting.defjvp
@entry_point
def _by_sorting_jvp(primals: Any, tangents: Any) -> Any:
    """Bits have no derivative, so this sorts once and then only looks up."""
    order = jnp.argsort(primals[0])
    ordered = primals[0][order]
    last_of_ties = jnp.searchsorted(ordered, ordered, side="right") - 1

    def look_up(values: Array, mass: Array | None) -> tuple[Array, Array | None, Array]:
        if mass is None:
            return values[order], None, last_of_ties + 1.0
        return values[order], mass[order], jnp.cumsum(mass[order])[last_of_ties]

    return jax.jvp(look_up, primals, tangents)
