"""The Bernstein basis b_k term by term, differentiable to any order, at the ends too.

Each function takes a `shift` and divides its result by exp(shift) before leaving log space. All
arrays of one call share one dtype.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.arrays import dense, moves
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import saturating_exp
from jaxbern.polynomials.binomials import log_binomials
from jaxbern.polynomials.horner import working_dtype
from jaxbern.polynomials.points import AnyPoint


def terms(log_scales: Array, point: AnyPoint, shift: Array) -> Array:
    """b_k(u) exp(log_scales_k - shift) on a new last axis, for k = 0..N."""
    degree = log_scales.shape[-1] - 1
    point, shift = jax.tree.map(lambda array: array[..., None], (point, shift))
    return chosen_terms(degree, range(degree + 1), 0, log_scales, point, shift)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def chosen_terms(
    degree: int, chosen: Any, trailing: int, log_scales: Array, point: AnyPoint, shift: Array
) -> Array:
    """The terms for the `chosen` k, which run along the axis that has `trailing` axes after it."""
    dtype = point.lower.dtype
    work = working_dtype(degree, dtype)
    k = np.reshape(chosen, (-1, *[1] * trailing))
    inside = np.clip(k, 0, degree)
    binomials = np.where(k == inside, log_binomials(degree)[inside], -np.inf).astype(work)
    with jax.enable_x64():
        log_scales, point, shift = jax.tree.map(
            lambda array: array.astype(work), (log_scales, point, shift)
        )
        # A finite stand-in for log 0 makes 0^0 equal 1.
        floor = -float(np.finfo(work).max) / (4 * degree + 4)
        log_lower, log_upper = (jnp.maximum(log, floor) for log in point.logs())
        logs = inside.astype(work) * log_lower + (degree - inside).astype(work) * log_upper
        logs = binomials + logs + (log_scales - shift)
        return saturating_exp(logs, dtype)


def _chosen_terms_jvp(
    degree: int, chosen: Any, trailing: int, primals: Any, tangents: Any
) -> tuple[Array, Array]:
    """db_k = N (b_(k-1) - b_k) du, with those two of degree N - 1."""
    (log_scales, point, shift), (d_scales, d_point, d_shift) = primals, tangents
    result = chosen_terms(degree, chosen, trailing, *primals)
    tangent = jnp.zeros_like(result)
    if moves(d_scales, d_shift):
        tangent += result * (dense(d_scales) - dense(d_shift))
    if degree and moves(d_point):
        step, log_step = point.motion(dense(d_point))
        rise, fall = (
            chosen_terms(degree - 1, each, trailing, log_scales, point, shift - log_step)
            for each in (tuple(k - 1 for k in chosen), chosen)
        )
        tangent += degree * (rise - fall) * step
    return result, tangent


chosen_terms.defjvp(entry_point(_chosen_terms_jvp), symbolic_zeros=True)
