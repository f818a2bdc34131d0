"""Differentiable sums of Dirichlet densities, to any order of derivative.

Automatic differentiation in log space gives NaN on a face and at a zero coefficient. With
T = Dirichlet(y | alpha), the rules here use

    dT = T sum_l (psi(sum alpha) - psi(alpha_l) + log y_l) d alpha_l
         + sum_l (alpha_l - 1) (T / y_l) dy_l,

and compute T / y_l by lowering an exponent, which is exact on a face. There, log y_l counts as 0.
Points must sum to 1 within rounding, and all arrays of one call share one dtype.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma

from jaxbern.numerics.arrays import dense, moves
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import scan
from jaxbern.numerics.precision import saturating_exp
from jaxbern.polynomials.dirichlet_sums import log_height, log_parts, log_sum
from jaxbern.polynomials.horner import Polynomial

_TABLE = 2**21


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def mixture(
    order: int | None, in_logs: bool, polynomial: Polynomial, concentration: Array, y: Array
) -> Array:
    """`dirichlet_sums.log_sum`, or its exponential. Where a logarithm is infinite, it is flat."""
    logarithm = log_sum(polynomial, concentration, y, order)
    with jax.enable_x64():
        return (logarithm if in_logs else jnp.exp(logarithm)).astype(y.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def terms(
    lowered: tuple[int, ...], log_scales: Array, concentration: Array, y: Array, shift: Array
) -> Array:
    """Dirichlet(y | alpha) exp(log_scales - shift), divided by each part of y that is `lowered`.

    All broadcast, with the parts on the last axis of `concentration` and `y`.
    """
    dtype = y.dtype
    with jax.enable_x64():
        log_scales, alpha, y, shift = (
            array.astype(jnp.float64) for array in (log_scales, concentration, y, shift)
        )
        logs = log_scales + log_height(alpha) - shift
        for part, log in enumerate(log_parts(y)):
            logs = logs + (alpha[..., part] - (1 + lowered.count(part))) * log
        return saturating_exp(logs, dtype)


def _terms_jvp(lowered: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    (log_scales, alpha, y, shift), (d_scales, d_alpha, d_y, d_shift) = primals, tangents
    result = terms(lowered, *primals)
    tangent = jnp.zeros_like(result)
    if moves(d_scales, d_shift):
        tangent += result * (dense(d_scales) - dense(d_shift))
    if moves(d_alpha):
        own, logs = _concentration_slopes(alpha, y)
        tangent += result * jnp.sum((own + logs) * d_alpha, axis=-1)
    if moves(d_y):
        for part in range(y.shape[-1]):
            power = alpha[..., part] - (1 + lowered.count(part))
            tangent += terms((*lowered, part), log_scales, alpha, y, shift) * power * d_y[..., part]
    return result, tangent


def _mixture_jvp(
    order: int | None, in_logs: bool, primals: Any, tangents: Any
) -> tuple[Array, Array]:
    result = mixture(order, in_logs, *primals)
    shift = jnp.where(jnp.isinf(result), jnp.inf, result) if in_logs else jnp.zeros_like(result)
    ratio, tangent = _differential(primals, tangents, shift)
    if in_logs and result.dtype == jnp.float32:
        # A log-value of -10^5 is rounded by 10^-2 in float32; this ratio takes that back out.
        tangent /= jnp.where(ratio > 0, ratio, 1.0)
    return result, tangent


terms.defjvp(entry_point(_terms_jvp), symbolic_zeros=True)
mixture.defjvp(entry_point(_mixture_jvp), symbolic_zeros=True)


def _concentration_slopes(alpha: Array, y: Array) -> tuple[Array, Array]:
    """d log T / d alpha, as a part that depends on alpha and one that depends on y."""
    own = digamma(alpha.sum(axis=-1, keepdims=True)) - digamma(alpha)
    return own, jnp.log(jnp.where(y > 0, y, 1.0))


def _differential(primals: Any, tangents: Any, shift: Array) -> tuple[Array, Array]:
    """f exp(-shift), as a constant, and df exp(-shift), a block of components at a time.

    Each sum over a block is a matrix product, and no gradient holds more than one block's table.
    """
    ((coefficients, log_scales), alpha, y), (d_polynomial, d_alpha, d_y) = primals, tangents
    count, parts = alpha.shape[-2:]
    most = int(np.clip(_TABLE // max(shift.size, 1), 8, 64))
    block = -(-count // -(-count // most))

    def in_blocks(array: Array, fill: float = 0.0) -> Array:
        """From (..., count, c) to (blocks, block, ..., c), with as many axes as the points."""
        array = jnp.moveaxis(jnp.expand_dims(array, range(shift.ndim + 2 - array.ndim)), -2, 0)
        padding = [(0, -count % block)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding, constant_values=fill).reshape(-1, block, *array.shape[1:])

    change, d_scales = dense(d_polynomial)
    change = change if log_scales is None else change + coefficients * d_scales
    columns = {"value": coefficients[..., None]}
    if moves(d_polynomial):
        columns["change"] = change[..., None]
    if moves(d_alpha):
        own, logs = _concentration_slopes(alpha, y)
        columns["by logs"] = coefficients[..., None] * d_alpha
        columns["change"] = (change + jnp.sum(own * columns["by logs"], axis=-1))[..., None]

    @jax.checkpoint
    def add_block(carry: Any, inputs: Any) -> tuple[Any, None]:
        (value, tangent, (log_scales, alpha)), (following, columns) = carry, inputs
        # Tied to the block, the points are not hoisted, which would drop the rule of `terms`.
        arguments = lax.optimization_barrier((log_scales[..., 0], alpha, y, shift))

        def weigh(lowered: tuple[int, ...], column: Array, arguments: Any = arguments) -> Array:
            table = terms(lowered, *arguments)
            return jnp.einsum("k...,k...c->...c", table, column, precision="highest")

        if "change" in columns:
            tangent += weigh((), columns["change"])[..., 0]
        if "by logs" in columns:
            tangent += jnp.sum(weigh((), columns["by logs"]) * logs, axis=-1)
        for part in range(parts) if moves(d_y) else ():
            slope = weigh((part,), columns["value"] * (alpha[..., part, None] - 1))
            tangent += slope[..., 0] * d_y[..., part]
        value += weigh((), *lax.stop_gradient((columns["value"], arguments)))[..., 0]
        return (value, tangent, following), None

    log_scales = jnp.zeros(count, y.dtype) if log_scales is None else log_scales
    blocks = in_blocks(log_scales[..., None], -np.inf), in_blocks(alpha, 1.0)
    # Each block is fetched a step ahead: XLA does not vectorise exp fused with a slice.
    first = jnp.zeros_like(shift), jnp.zeros_like(shift), tuple(array[0] for array in blocks)
    following = tuple(jnp.roll(array, -1, axis=0) for array in blocks)
    return scan(add_block, first, (following, jax.tree.map(in_blocks, columns)))[0][:2]
