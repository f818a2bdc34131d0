"""The Bernstein basis b_k term by term, differentiable to any order, at the ends too.

Each function takes a `shift` and divides its result by exp(shift) before leaving log space. All
arrays of one call share one dtype.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.arrays import dense, moves
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import saturating_exp
from jaxbern.polynomials.binomials import log_binomials
from jaxbern.polynomials.horner import working_dtype
from jaxbern.polynomials.points import AnyPoint, Point

_RUN = 6
_LEAST_POINTS_FOR_RUNS = 4096


def terms(log_scales: Array, point: AnyPoint, shift: Array) -> Array:
    """b_k(u) exp(log_scales_k - shift) on a new last axis, for k = 0..N."""
    degree = log_scales.shape[-1] - 1
    point, shift = jax.tree.map(lambda array: array[..., None], (point, shift))
    return _chosen_terms(degree, range(degree + 1), 0, log_scales, point, shift)


def combine_terms(change: Array, log_scales: Array, point: AnyPoint, shift: Array) -> Array:
    """The sum of `change` times `terms`, as a map that is linear in `change`."""
    size, count = point.lower.size, change.shape[-1]
    one = change.size == log_scales.size == count and isinstance(point, Point)
    if not one or size < _LEAST_POINTS_FOR_RUNS or count < 2 * _RUN:
        table = terms(log_scales, point, shift)
        return jnp.einsum("...k,...k->...", table, change, precision="highest")
    shape = point.lower.shape
    flat = jax.tree.map(jnp.ravel, (change, log_scales, point, jnp.broadcast_to(shift, shape)))
    return each_lane(_combine_in_runs, size * (count // _RUN + _RUN))(*flat).reshape(shape)


def _combine_in_runs(change: Array, log_scales: Array, point: Point, shift: Array) -> Array:
    """A run of terms is one term of a lower degree, times the monomials of the run's own degree.

    So a table of points x runs takes the place of points x terms. A run shares one scale, which is
    exact unless a point lies within about 1e-50 of an end. On an end only one term counts, and it
    is taken alone.
    """
    dtype, degree = change.dtype, len(change) - 1
    change, log_scales, point, shift = jax.tree.map(
        lambda array: array.astype(float), (change, log_scales, point, shift)
    )
    starts = np.minimum(np.arange(1, degree, _RUN), degree - _RUN)
    places = starts[:, None] + np.arange(_RUN)
    repeated = places < np.arange(1, degree, _RUN)[:, None]
    sizes = jnp.where(repeated, -jnp.inf, (log_scales + log_binomials(degree))[places])
    top = lax.stop_gradient(jnp.maximum(sizes.max(axis=1, keepdims=True), -1e300))
    lower = degree - _RUN + 1
    runs = _chosen_terms(
        lower, tuple(starts), 1, top - log_binomials(lower)[starts, None], point, shift
    )
    ends = _chosen_terms(degree, (0, degree), 1, log_scales[::degree, None], point, shift)
    monomials = jnp.stack([point.lower**k * point.upper ** (_RUN - 1 - k) for k in range(_RUN)])
    inner = jnp.sum(runs * ((change[places] * jnp.exp(sizes - top)) @ monomials), axis=0)
    return (inner + change[::degree] @ ends).astype(dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _chosen_terms(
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
    result = _chosen_terms(degree, chosen, trailing, *primals)
    tangent = jnp.zeros_like(result)
    if moves(d_scales, d_shift):
        tangent += result * (dense(d_scales) - dense(d_shift))
    if degree and moves(d_point):
        step, log_step = point.motion(dense(d_point))
        rise, fall = (
            _chosen_terms(degree - 1, each, trailing, log_scales, point, shift - log_step)
            for each in (tuple(k - 1 for k in chosen), chosen)
        )
        tangent += degree * (rise - fall) * step
    return result, tangent


_chosen_terms.defjvp(entry_point(_chosen_terms_jvp), symbolic_zeros=True)
