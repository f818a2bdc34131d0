"""Differentiable sums of Dirichlet densities, to any order of derivative.

Automatic differentiation in log space gives NaN on a face and at a zero coefficient. With
T = Dirichlet(y | alpha), the rules here use

    dT = T sum_l (psi(sum alpha) - psi(alpha_l) + log y_l) d alpha_l
         + sum_l (alpha_l - 1) (T / y_l) dy_l,

and compute T / y_l by lowering an exponent, which is exact on a face. There, log y_l counts as 0.
Points must sum to 1 within rounding, and all arrays of one call share one dtype.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma

from jaxbern.numerics.arrays import dense, moves
from jaxbern.polynomials.dirichlet_sums import block_size, log_height, log_parts, log_sum
from jaxbern.polynomials.horner import Polynomial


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
        # Saturating with room to spare keeps a sum over many points times a zero tangent at zero.
        ceiling = math.log(np.finfo(dtype).max * np.finfo(dtype).eps)
        return jnp.exp(jnp.minimum(logs, ceiling)).astype(dtype)


def _terms_jvp(lowered: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    (log_scales, alpha, y, shift), (d_scales, d_alpha, d_y, d_shift) = primals, tangents
    result = terms(lowered, *primals)
    tangent = jnp.zeros_like(result)
    if moves(d_scales, d_shift):
        tangent += result * (dense(d_scales) - dense(d_shift))
    if moves(d_alpha):
        centre = digamma(alpha.sum(axis=-1, keepdims=True)) - digamma(alpha)
        logs = jnp.log(jnp.where(y > 0, y, 1.0))
        for part in range(y.shape[-1]):
            tangent += result * ((centre[..., part] + logs[..., part]) * d_alpha[..., part])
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
    leaves, tree = jax.tree.flatten(primals)
    changes = jax.tree.leaves(tangents)
    moving = [k for k, change in enumerate(changes) if moves(change)]

    def shifted_sum(*moved: Array) -> Array:
        new = dict(enumerate(leaves)) | dict(zip(moving, moved, strict=True))
        return _sum_of_terms(*jax.tree.unflatten(tree, new.values()), shift)

    ratio, tangent = jax.jvp(shifted_sum, [leaves[k] for k in moving], [changes[k] for k in moving])
    if in_logs and result.dtype == jnp.float32:
        # A log-value of -10^5 is rounded by 10^-2 in float32; this ratio takes that back out.
        tangent /= jnp.where(ratio > 0, ratio, 1.0)
    return result, tangent


terms.defjvp(_terms_jvp, symbolic_zeros=True)
mixture.defjvp(_mixture_jvp, symbolic_zeros=True)


def _sum_of_terms(polynomial: Polynomial, concentration: Array, y: Array, shift: Array) -> Array:
    """f(y) exp(-shift), a block of components at a time, so that no gradient holds them all."""
    coefficients, log_scales = polynomial
    count = coefficients.shape[-1]
    block = block_size(count, shift.shape)

    def in_blocks(array: Array, axis: int, fill: float) -> Array:
        array = jnp.moveaxis(array, axis, 0)
        array = jnp.expand_dims(array, range(1, 1 + shift.ndim - axis - array.ndim))
        padding = [(0, -count % block)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding, constant_values=fill).reshape(-1, block, *array.shape[1:])

    @jax.checkpoint
    def add_block(total: Array, components: Any) -> tuple[Array, None]:
        coefficients, log_scales, alpha = components
        return total + (coefficients * terms((), log_scales, alpha, y, shift)).sum(axis=0), None

    log_scales = jnp.zeros(count, y.dtype) if log_scales is None else log_scales
    blocks = (
        in_blocks(coefficients, -1, 0.0),
        in_blocks(log_scales, -1, -np.inf),
        in_blocks(concentration, -2, 1.0),
    )
    return lax.scan(add_block, jnp.zeros_like(shift), blocks)[0]
