"""Sorting floats by way of integers, which XLA sorts seven times as fast on a CPU."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.entry import entry_point


@jax.custom_jvp
def sort_floats(values: Array) -> Array:
    """Of a vector. A NaN goes to one end."""
    return from_keys(lax.sort(to_keys(values), is_stable=False), values.dtype)


def to_keys(values: Array) -> Array:
    """Integers that are in the order of these floats."""
    return _mirrored(lax.bitcast_convert_type(values, f"int{8 * values.dtype.itemsize}"))


def from_keys(keys: Array, dtype: np.dtype) -> Array:
    return lax.bitcast_convert_type(_mirrored(keys), dtype)


def _mirrored(bits: Array) -> Array:
    """The bits of negative floats descend. This makes them ascend, and is its own inverse."""
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@sort_floats.defjvp
@entry_point
def _sort_floats_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return jax.jvp(jnp.sort, primals, tangents)
