"""A sum of Bernstein terms as a linear map of its coefficients, whose transpose is a gradient.

For many points it is a product of two narrow tables, and never one of points x terms.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.lanes import each_lane, when
from jaxbern.numerics.precision import cast_floats, widen
from jaxbern.polynomials.binomials import log_binomials
from jaxbern.polynomials.horner import working_dtype
from jaxbern.polynomials.points import AnyPoint, Point
from jaxbern.polynomials.power_sums import lowering_matrix, monomials
from jaxbern.polynomials.terms import chosen_terms, terms

_LEAST_POINTS = 4096
"""For fewer, the whole table is as quick, and compiles sooner."""

_STRIDE, _RUN = 8, 6
"""The terms in each row of the coarse table: of plain powers, and of logarithms."""

_MARGIN = 0.75
"""Plain powers use this share of the range that they could, so that a long sum stays finite."""


def combine_terms(change: Array, log_scales: Array, point: AnyPoint, shift: Array) -> Array:
    """The sum of `change` times `terms`."""
    size, count = point.lower.size, change.shape[-1]
    one = change.size == log_scales.size == count and isinstance(point, Point)
    if not one or size < _LEAST_POINTS or count < 2 * _RUN:
        table = terms(log_scales, point, shift)
        return jnp.einsum("...k,...k->...", table, change, precision="highest")
    shape = point.lower.shape
    flat = jax.tree.map(jnp.ravel, (change, log_scales, point, jnp.broadcast_to(shift, shape)))
    return each_lane(_combine, size * (count // _RUN + _RUN))(*flat).reshape(shape)


def _combine(change: Array, log_scales: Array, point: Point, shift: Array) -> Array:
    """By plain powers, which are four times as fast, unless their underflow could matter."""
    arrays, dtype, degree = (change, log_scales, point, shift), change.dtype, len(change) - 1
    work = working_dtype(degree, dtype)
    room = np.log(np.finfo(work).eps / np.finfo(work).tiny) - (degree + _STRIDE) * np.log(2)
    if room <= 0:
        return _in_runs(*arrays)
    change, log_scales, point, shift = cast_floats(arrays, work)
    top = lax.stop_gradient(log_scales.max())
    in_range = abs(top - shift) < _MARGIN * room
    factors = jnp.exp(jnp.where(in_range, top - shift, 0))
    plain = factors * _by_powers(change * jnp.exp(log_scales - top), point)
    # Without the checkpoint, a gradient would fill the other branch's tables with zeros.
    careful = functools.partial(jax.checkpoint(_in_runs), *arrays)
    return when(~in_range.all(), careful, plain.astype(dtype))


def _by_powers(coefficients: Array, point: Point) -> Array:
    """The degree is first raised, so that the terms fill whole strides."""
    degree = len(coefficients) - 1
    strides = degree // _STRIDE + 1
    raised = strides * _STRIDE - 1
    matrix = (
        lowering_matrix(raised, degree) * 2.0 ** (raised - degree) * np.exp(log_binomials(degree))
    )
    product = functools.partial(jnp.matmul, precision="highest")
    table = product(matrix.astype(coefficients.dtype), coefficients).reshape(strides, _STRIDE)
    coarse = monomials(point.lower**_STRIDE, point.upper**_STRIDE, strides)
    return jnp.sum(coarse * product(table, monomials(point.lower, point.upper, _STRIDE)), axis=0)


def _in_runs(change: Array, log_scales: Array, point: Point, shift: Array) -> Array:
    """A run of terms is one term of a lower degree, times the monomials of the run's own degree.

    So a table of points x runs takes the place of points x terms. A run shares one scale, which is
    exact unless a point lies within about 1e-50 of an end. On an end only one term counts, and it
    is taken alone.
    """
    dtype, degree = change.dtype, len(change) - 1
    change, log_scales, point, shift = widen((change, log_scales, point, shift))
    starts = np.minimum(np.arange(1, degree, _RUN), degree - _RUN)
    places = starts[:, None] + np.arange(_RUN)
    repeated = places < np.arange(1, degree, _RUN)[:, None]
    sizes = jnp.where(repeated, -jnp.inf, (log_scales + log_binomials(degree))[places])
    top = lax.stop_gradient(jnp.maximum(sizes.max(axis=1, keepdims=True), -1e300))
    lower = degree - _RUN + 1
    runs = chosen_terms(
        lower, tuple(starts), 1, top - log_binomials(lower)[starts, None], point, shift
    )
    ends = chosen_terms(degree, (0, degree), 1, log_scales[::degree, None], point, shift)
    fine = monomials(point.lower, point.upper, _RUN)
    inner = jnp.sum(runs * ((change[places] * jnp.exp(sizes - top)) @ fine), axis=0)
    return (inner + change[::degree] @ ends).astype(dtype)
