"""The lattice of a simplex: every vector of `parts` exponents with one sum, the degree.

A component of order m has exponents a = alpha - 1 of degree m - 1. They are listed in ascending
lexicographic order, which for two parts is the order of `basis`.
"""

import bisect
import functools
import math
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

from jaxbern.numerics.arrays import Numbers, as_order, as_size
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import fori_loop
from jaxbern.numerics.precision import at_largest
from jaxbern.polynomials.binomials import MAX_ORDER

MAX_PARTS = 100
MAX_COMPONENTS = 1_000_000
"""The largest lattice that is ever listed."""

MAX_SIMPLEX_ORDER = 1_000_000


@entry_point
def lattice(order: int, parts: int) -> Array:
    """Every vector alpha of `parts` positive integers that sums to order + parts - 1.

    The shape is `(components, parts)`, and the rows are in the order of the weights.

    Example:
        >>> jb.lattice(2, 3).tolist()
        [[1, 1, 2], [1, 2, 1], [2, 1, 1]]
    """
    return jnp.asarray(exponents(as_order(order, MAX_SIMPLEX_ORDER), as_parts(parts)) + 1, int)


def as_parts(value: Any) -> int:
    """`value` as a number of parts."""
    return as_size(value, "number of parts", 2, MAX_PARTS)


def count_components(order: int, parts: int) -> int:
    return math.comb(order + parts - 2, parts - 1)


def order_with(components: int, parts: int) -> int:
    """The least order with at least so many components."""
    orders = range(1, components + 1)
    return orders[bisect.bisect_left(orders, components, key=lambda m: count_components(m, parts))]


def order_of(components: int, parts: int) -> int:
    """The order of the listable lattice that has exactly so many points."""
    order = order_with(max(components, 1), parts)
    if count_components(order, parts) != components:
        raise ValueError(
            f"No order has {components:,} components with {parts} parts. The next is "
            f"{count_components(order, parts):,}, at order {order:,}; see jb.lattice."
        )
    require_listable(as_order(order, MAX_ORDER), parts)
    return order


def require_listable(order: int, parts: int) -> None:
    """Refuse a lattice that is too large to list."""
    count = count_components(order, parts)
    if count > MAX_COMPONENTS:
        shown = f"{count:,}" if count < 10**40 else f"about 1e{math.log10(count):.0f}"
        raise ValueError(
            f"Order {order:,} with {parts} parts has {shown} components, and at most "
            f"{MAX_COMPONENTS:,} can be listed. Lower the order to "
            f"{order_with(MAX_COMPONENTS + 1, parts) - 1:,}, or use a DirichletMixture of a few "
            'atoms, as fit(..., method="likelihood") does.'
        )


@functools.lru_cache(maxsize=32)
def exponents(order: int, parts: int) -> np.ndarray:
    """`lattice` minus 1, as a NumPy array that must not be changed."""
    require_listable(order, parts)
    listed, left = np.zeros((1, 0), np.int32), np.array([order - 1])
    for _ in range(parts - 1):
        parent = np.repeat(np.arange(len(left)), left + 1)
        taken = np.arange(len(parent)) - (np.cumsum(left + 1) - (left + 1))[parent]
        listed = np.column_stack([listed[parent], taken.astype(np.int32)])
        left = left[parent] - taken
    return np.column_stack([listed, left.astype(np.int32)])


@functools.lru_cache(maxsize=32)
def log_heights(order: int, parts: int) -> np.ndarray:
    """The logarithm of each Dirichlet density's constant factor."""
    log_factorials = gammaln(np.arange(1, order + parts))
    return log_factorials[-1] - log_factorials[exponents(order, parts)].sum(axis=1)


def position(xp: ModuleType, powers: Numbers, order: int) -> Numbers:
    """Where `powers` stands in `exponents`. Its last part is taken to be what the others leave.

    That also gives each point of a lower order a place of its own.
    """
    parts = powers.shape[-1]
    # ways[r] counts the ways to share r among the parts from this one on.
    ways = np.ones(order, np.int32)
    tables = [ways := np.cumsum(ways, dtype=np.int32) for _ in range(parts - 1)]
    place, left = np.int32(0), np.int32(order - 1)
    for part, table in enumerate(tables[::-1]):
        after = xp.clip(left - powers[..., part].astype(np.int32), 0, order - 1)
        place, left = place + xp.asarray(table)[left] - xp.asarray(table)[after], after
    return place


@functools.lru_cache(maxsize=256)
def neighbours(order: int, parts: int, giver: int, taker: int) -> np.ndarray:
    """Where each point lands if one part gives another a unit; past the end if it has none."""
    moved = exponents(order, parts).copy()
    moved[:, giver] -= 1
    moved[:, taker] += 1
    return np.where(moved[:, giver] < 0, np.int32(len(moved)), position(np, moved, order))


def look_up(values: Array, places: Numbers, missing: float = 0.0) -> Array:
    """`values` at `places` on the last axis, and `missing` for a place past the end."""
    return values.at[..., places].get(mode="fill", fill_value=missing)


def accumulate(values: Array, order: int, parts: int) -> Array:
    """At each point, the sum of `values` over the points not above it in any part but the last."""
    for part in range(parts - 1):
        below = jnp.asarray(neighbours(order, parts, part, parts - 1))
        # Each round doubles the stretch that has been summed.
        for _ in range((order - 1).bit_length()):
            values, below = values + look_up(values, below), look_up(below, below, len(below))
    return values


def nearest(shares: Array, degree: Array) -> Array:
    """The exponents of the component that is highest at `shares`: a multinomial's mode."""
    parts = shares.shape[-1]

    def give_one(_: int, powers: Array) -> Array:
        short = powers.sum(axis=-1, keepdims=True) < degree
        return powers + (short & at_largest(shares / (powers + 1)))

    # Rounding can put every part just below a whole number, so each may be one short.
    return fori_loop(0, parts, give_one, jnp.floor(degree * shares))
