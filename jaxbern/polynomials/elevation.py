"""Elevation: the same density, written at a higher order."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from scipy.special import gammaln

from jaxbern.numerics.arrays import as_numbers, as_order
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials.binomials import MAX_ORDER


@entry_point
def elevate(weights: ArrayLike, order: int) -> Array:
    """The weights, with shape `(..., order)`, of the density that `weights` describe.

    Example:
        >>> jb.elevate([0, 1], 3)
        Array([0.  , 0.33, 0.67], dtype=float32)
    """
    values = as_numbers(weights, "weights")
    if values.ndim == 0 or values.shape[-1] == 0:
        raise ValueError(f"weights need a last axis over the components, not {values.shape}.")
    return _elevate(jnp.asarray(values, float_dtype(values)), as_order(order, MAX_ORDER))


@functools.partial(jax.jit, static_argnums=1)
def _elevate(weights: Array, order: int) -> Array:
    matrix = elevation_matrix(weights.shape[-1], order, weights.dtype)
    return jnp.matmul(weights, matrix, precision="highest")


def elevation_matrix(order: int, target: int, dtype: np.dtype) -> Array:
    """The `(order, target)` matrix whose row j holds component j's weights at order `target`."""
    if target < order:
        raise ValueError(f"Elevation cannot lower the order from {order} to {target}.")
    with jax.enable_x64():
        return padded_elevation_matrix(np.int32(order), order, target).astype(dtype)


def padded_elevation_matrix(order: ArrayLike, rows: int, target: int) -> Array:
    """`elevation_matrix` for a traced order, in float64, with zero rows from `order` to `rows`.

    With n = order - 1 and N = target - 1, entry (j, k) is proportional along its row to
    C(n, j) C(N - n, k - j) / C(N, k).
    """
    log_factorials = jnp.asarray(gammaln(np.arange(1, target + 1)))
    j, k = (lax.broadcasted_iota(jnp.int32, (rows, target), axis) for axis in (0, 1))
    added = target - jnp.asarray(order, jnp.int32)

    def log_factorial(n: Array) -> Array:
        return log_factorials.at[n].get(mode="clip")

    used = (j < order) & (j <= k) & (k - j <= added)
    logs = log_factorial(k) + log_factorial(target - 1 - k)
    logs -= log_factorial(k - j) + log_factorial(added - (k - j))
    top = jnp.max(logs, axis=1, where=used, initial=-jnp.inf, keepdims=True)
    entries = jnp.where(used, jnp.exp(logs - top), 0.0)
    return entries / jnp.maximum(entries.sum(axis=1, keepdims=True), 1.0)


def lower_once(values: Array, order: Array, axis: int) -> Array:
    """From a linear functional's values on the components of `order`, those of `order - 1`.

    The shape is kept: entries from `order - 1` on are finite and mean nothing. An infinite order
    changes nothing.
    """
    count = values.shape[axis]
    share = jnp.minimum(jnp.arange(1.0, count + 1) / order, 1.0)
    share = share.reshape(count, *[1] * (values.ndim - 1 - axis))
    following = lax.pad(
        values, 0.0, [(-1, 1, 0) if a == axis else (0, 0, 0) for a in range(values.ndim)]
    )
    return values * (1 - share) + following * share
