"""Differentiable evaluation of Bernstein polynomials, to any order of derivative.

Automatic differentiation of a log-space sum gives NaN at an end of the interval and at a zero
coefficient. With b_k the Bernstein basis of degree N and P = sum_k a_k b_k, the rules here use

    dP = sum_k b_k da_k + N sum_k (a_(k+1) - a_k) b_(k, N-1) du,        d log P = dP / P.

Every function takes a `shift` and divides its result by exp(shift) before leaving log space, so
dP / P is finite even where P itself underflows. All arrays of one call share one dtype.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.arrays import dense, moves
from jaxbern.polynomials import horner
from jaxbern.polynomials.binomials import log_binomials
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.points import AnyPoint


@jax.custom_jvp
def evaluate(polynomial: Polynomial, point: AnyPoint, shift: Array) -> Array:
    """P(u) exp(-shift)."""
    return horner.value(polynomial, point, shift)


@jax.custom_jvp
def log_evaluate(polynomial: Polynomial, point: AnyPoint) -> Array:
    """log P(u), for coefficients that are not negative. Where P is 0, so is the derivative."""
    return horner.log_value(polynomial, point)


@jax.custom_jvp
def terms(log_scales: Array, point: AnyPoint, shift: Array) -> Array:
    """b_k(u) exp(log_scales_k - shift) on a new last axis, for k = 0..N."""
    degree, dtype = log_scales.shape[-1] - 1, point.lower.dtype
    work = horner.working_dtype(degree, dtype)
    with jax.enable_x64():
        log_scales, point, shift = jax.tree.map(
            lambda array: array.astype(work), (log_scales, point, shift)
        )
        # A finite stand-in for log 0 makes 0^0 equal 1.
        floor = -float(np.finfo(work).max) / (4 * degree + 4)
        log_lower, log_upper = (jnp.maximum(log, floor)[..., None] for log in point.logs())
        k = np.arange(degree + 1, dtype=work)
        logs = log_binomials(degree).astype(work) + k * log_lower + k[::-1] * log_upper
        logs = logs + (log_scales - shift[..., None])
        # Saturating with room to spare keeps a sum over many points times a zero tangent at zero.
        ceiling = math.log(np.finfo(dtype).max * np.finfo(dtype).eps)
        return jnp.exp(jnp.minimum(logs, ceiling)).astype(dtype)


def _evaluate_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    result = evaluate(*primals)
    tangent = jnp.zeros_like(result) + _differential(*primals, *tangents[:2])
    return result, tangent - result * tangents[2] if moves(tangents[2]) else tangent


def _log_evaluate_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    polynomial, point = primals
    result = log_evaluate(polynomial, point)
    shift = jnp.where(result == -jnp.inf, jnp.inf, result)
    tangent = jnp.zeros_like(result) + _differential(polynomial, point, shift, *tangents)
    if horner.working_dtype(polynomial.coefficients.shape[-1] - 1, result.dtype) != result.dtype:
        # A log-value of -10^5 is rounded by 10^-2 in float32; this ratio takes that back out.
        ratio = evaluate(polynomial, point, shift)
        tangent /= jnp.where(ratio > 0, ratio, 1.0)
    return result, tangent


def _terms_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (log_scales, point, shift), (d_scales, d_point, d_shift) = primals, tangents
    result = terms(*primals)
    tangent = jnp.zeros_like(result)
    if moves(d_scales, d_shift):
        tangent += result * (dense(d_scales) - dense(d_shift)[..., None])
    degree = log_scales.shape[-1] - 1
    if degree and moves(d_point):
        step, log_step = point.motion(dense(d_point))
        rise = terms(log_scales[..., 1:], point, shift - log_step)
        fall = terms(log_scales[..., :-1], point, shift - log_step)
        others = [(0, 0)] * (rise.ndim - 1)
        slope = jnp.pad(rise, [*others, (1, 0)]) - jnp.pad(fall, [*others, (0, 1)])
        tangent += degree * slope * step[..., None]
    return result, tangent


evaluate.defjvp(_evaluate_jvp, symbolic_zeros=True)
log_evaluate.defjvp(_log_evaluate_jvp, symbolic_zeros=True)
terms.defjvp(_terms_jvp, symbolic_zeros=True)


def _differential(
    polynomial: Polynomial, point: AnyPoint, shift: Array, d_polynomial: Any, d_point: Any
) -> Array | float:
    """dP exp(-shift)."""
    coefficients, log_scales = polynomial
    total: Array | float = 0.0
    if moves(d_polynomial):
        change, d_scales = dense(d_polynomial)
        if log_scales is None:
            log_scales = jnp.zeros(coefficients.shape[-1], coefficients.dtype)
        else:
            change = change + coefficients * d_scales
        table = terms(log_scales, point, shift)
        total += jnp.einsum("...k,...k->...", table, change, precision="highest")
    if coefficients.shape[-1] > 1 and moves(d_point):
        step, log_step = point.motion(dense(d_point))
        total += evaluate(_derivative(polynomial), point, shift - log_step) * step
    return total


def _derivative(polynomial: Polynomial) -> Polynomial:
    coefficients, log_scales = polynomial
    degree = coefficients.shape[-1] - 1
    if log_scales is None:
        return Polynomial(degree * jnp.diff(coefficients))
    above, below = log_scales[..., 1:], log_scales[..., :-1]
    top = lax.stop_gradient(jnp.maximum(above, below))
    top = jnp.where(top == -jnp.inf, 0.0, top)
    rise = coefficients[..., 1:] * jnp.exp(above - top)
    return Polynomial(degree * (rise - coefficients[..., :-1] * jnp.exp(below - top)), top)
