"""Weighted sums of the Bernstein monomials over many points, without a table of them all."""

import functools
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import lax

from jaxbern.numerics.arrays import Numbers, moves
from jaxbern.numerics.chunks import lanes_per_chunk
from jaxbern.numerics.entry import entry_point
from jaxbern.polynomials.binomials import halved_binomials

MAX_DEGREE = 1000
"""The sums lie between 1 and 2^degree where they matter, and float64 ends at 2^1024."""

_STRIDE_BITS = 4
_STRIDE = 2**_STRIDE_BITS
_BLOCK = 2048


def power_sums(xp: ModuleType, u: Numbers, weights: Numbers, degree: int) -> Numbers:
    """sum_i weights_ri (2 u_i)^k (2 - 2 u_i)^(degree - k), with shape (r, degree + 1).

    All is float64, in NumPy or JAX, and each row of weights sums to at most 1. Writing k = 16 a + b
    makes the sums one product of two narrow tables, one over a and one over b.
    """
    return _sums(np, u, weights, degree) if xp is np else _xla_sums(u, weights, degree)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _xla_sums(u: Numbers, weights: Numbers, degree: int) -> Numbers:
    return _sums(jnp, u, weights, degree)


def _xla_sums_jvp(degree: int, primals: Any, tangents: Any) -> tuple[Numbers, Numbers]:
    """A monomial's slope is a difference of two monomials of one degree less."""
    (u, weights), (d_u, d_weights), k = primals, tangents, np.arange(degree + 1)
    result = _xla_sums(u, weights, degree)
    tangent = _sums(jnp, u, d_weights, degree, True) if moves(d_weights) else jnp.zeros_like(result)
    if moves(d_u):
        lower = jnp.pad(_sums(jnp, u, 2 * weights * d_u, degree - 1, True), [(0, 0), (1, 1)])
        tangent += k * lower[:, :-1] - k[::-1] * lower[:, 1:]
    return result, tangent


_xla_sums.defjvp(entry_point(_xla_sums_jvp), symbolic_zeros=True)


def _sums(
    xp: ModuleType, u: Numbers, weights: Numbers, degree: int, tangent: bool = False
) -> Numbers:
    strides = degree // _STRIDE + 1
    kinds, count = weights.shape
    tables = _numpy_tables if xp is np else _xla_tables

    def block_sums(u: Numbers, weights: Numbers) -> Numbers:
        coarse, fine = tables(2 * u, 2 - 2 * u, strides)
        if tangent and strides <= 8:
            # Transposed, a broadcast is a reduction of a short axis, which XLA runs slowly.
            scaled = xp.stack([weights * row for row in coarse], axis=1)
        else:
            scaled = weights[:, None] * coarse
        return (scaled.reshape(kinds * strides, -1) @ fine).reshape(kinds, -1)

    if count <= _BLOCK:
        sums = block_sums(u, weights)
    elif xp is np:
        blocks = (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))
        sums = np.stack([block_sums(u[rows], weights[:, rows]) for rows in blocks], -1).sum(-1)
    else:
        # Blocks go through in batches: one at a time would leave a GPU idle.
        batch = min(-(-count // _BLOCK), lanes_per_chunk(_BLOCK * table_rows(degree)))
        padding = (0, -count % (batch * _BLOCK))
        points = jnp.pad(u, padding).reshape(-1, _BLOCK)
        masses = jnp.pad(weights, [(0, 0), padding]).reshape(kinds, -1, _BLOCK).swapaxes(0, 1)
        sums = lax.map(lambda a: block_sums(*a), (points, masses), batch_size=batch).sum(axis=0)
    return sums @ lowering_matrix(strides * _STRIDE - 1, degree)


def table_rows(degree: int) -> int:
    """About how many numbers `power_sums` holds for each point of a block."""
    return max(_STRIDE, 2 * degree // _STRIDE)


@functools.lru_cache(maxsize=32)
def lowering_matrix(degree: int, target: int) -> np.ndarray:
    """The matrix that takes power sums to a lower degree: the binomials are the expansion of 1."""
    return scipy.linalg.convolution_matrix(halved_binomials(degree - target), target + 1)


def _numpy_tables(left: Numbers, right: Numbers, strides: int) -> tuple[Numbers, ...]:
    """left^k right^(last k - k): for k = 0, 16, ... in rows, and for k = 0..15 in columns."""
    pair = np.stack([right, left])
    fine = pair
    for _ in range(_STRIDE_BITS - 1):
        pair = pair * pair
        fine = (pair[:, None] * fine).reshape(-1, len(left))
    pair = pair * pair
    powers = np.empty((strides, *pair.shape))
    powers[0] = 1
    for k in range(1, strides):
        np.multiply(powers[k - 1], pair, out=powers[k])
    return powers[:, 1] * powers[::-1, 0], fine.T


def _xla_tables(left: Numbers, right: Numbers, strides: int) -> tuple[Numbers, ...]:
    return monomials(left**_STRIDE, right**_STRIDE, strides), monomials(left, right, _STRIDE).T


def monomials(left: Numbers, right: Numbers, count: int) -> Numbers:
    """left^k right^(count - 1 - k) in row k. By the bits of k, it is one elementwise kernel."""
    table, k = jnp.ones((count, len(left)), left.dtype), np.arange(count)[:, None]
    for bit in range((count - 1).bit_length()):
        table *= jnp.where(k >> bit & 1, left, 1.0) * jnp.where(k[::-1] >> bit & 1, right, 1.0)
        left, right = left * left, right * right
    return table
