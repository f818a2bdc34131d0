"""Differentiable evaluation of Bernstein polynomials, to any order of derivative.

Automatic differentiation of a log-space sum gives NaN at an end of the interval and at a zero
coefficient. With b_k the Bernstein basis of degree N and P = sum_k a_k b_k, the rules here use

    dP = sum_k b_k da_k + N sum_k (a_(k+1) - a_k) b_(k, N-1) du,        d log P = dP / P.

Every function takes a `shift` and divides its result by exp(shift) before leaving log space, so
dP / P is finite even where P itself underflows. All arrays of one call share one dtype.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbern.numerics.arrays import dense, moves
from jaxbern.numerics.entry import entry_point
from jaxbern.polynomials import horner
from jaxbern.polynomials.combinations import combine_terms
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


evaluate.defjvp(entry_point(_evaluate_jvp), symbolic_zeros=True)
log_evaluate.defjvp(entry_point(_log_evaluate_jvp), symbolic_zeros=True)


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
        total += combine_terms(change, log_scales, point, shift)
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
