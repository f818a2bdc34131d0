"""Values of P(u) = sum_k c_k exp(s_k) C(N, k) u^k (1 - u)^(N - k), for any N and any scale.

With t = u / (1 - u), P is (1 - u)^N times a power series in t, which Horner's rule sums in two
operations a term. The upper half of the interval uses the mirror image, so that t <= 1. A plain
Horner sum overflows with the binomials and underflows in the tails, so the terms are taken in
passes. A pass takes nearby terms whose sizes fit the floating-point range together, scales them,
and factors out the power of t of the first. Its sum then cannot overflow, and underflows only where
that is lost in rounding anyway. Ordinary weights up to order 128 need a single pass.

Nothing here is differentiable: `evaluation` adds the derivatives.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.meshes import while_loop
from jaxbern.polynomials.binomials import log_binomials
from jaxbern.polynomials.points import AnyPoint

_TERMS_PER_PASS = 128
_LARGEST_FLOAT32_DEGREE = 64

_SPAN = {"float32": 140.0, "float64": 1240.0}
"""The range of logarithms in a pass, centred on 0. The least term stays a rounding error clear of
underflow, even after a `Folded.factor` of 2^-64."""


class Polynomial(NamedTuple):
    """Bernstein coefficients c_k exp(s_k) on the last axis; other axes broadcast with points."""

    coefficients: Array
    log_scales: Array | None = None


def working_dtype(degree: int, dtype: np.dtype) -> np.dtype:
    """Rounding errors grow with the degree, so float32 serves low degrees only."""
    return np.dtype(dtype if degree <= _LARGEST_FLOAT32_DEGREE else np.float64)


def value(polynomial: Polynomial, point: AnyPoint, shift: Array) -> Array:
    """P(u) exp(-shift), saturating at the largest float."""

    def finish(total: Array, log_scale: Array) -> Array:
        # In halves, because the scale alone may be out of range where the product is not.
        half = jnp.exp((log_scale - shift.astype(total.dtype)) / 2)
        half = jnp.minimum(half, jnp.finfo(total.dtype).max)
        largest = float(jnp.finfo(shift.dtype).max)
        return jnp.clip(total * half * half, -largest, largest)

    return _sum_in_passes(polynomial, point, finish, jnp.add)


def log_value(polynomial: Polynomial, point: AnyPoint) -> Array:
    """log P(u), for coefficients that are not negative."""
    return _sum_in_passes(polynomial, point, lambda t, scale: jnp.log(t) + scale, jnp.logaddexp)


def _sum_in_passes(
    polynomial: Polynomial,
    point: AnyPoint,
    finish: Callable[[Array, Array], Array],
    combine: Callable[[Array, Array], Array],
) -> Array:
    coefficients, log_scales = polynomial
    degree, dtype = coefficients.shape[-1] - 1, point.lower.dtype
    work = working_dtype(degree, dtype)

    with jax.enable_x64():
        sizes = jnp.log(jnp.abs(coefficients).astype(jnp.float64)) + log_binomials(degree)
        if log_scales is not None:
            sizes = sizes + log_scales.astype(jnp.float64)
        signs = jnp.sign(coefficients).astype(jnp.float64)
        valid = jnp.all(sizes < jnp.inf, axis=-1, keepdims=True)

        def one_pass(pending: Array) -> tuple[Array, Array]:
            taken = _choose_terms(pending, _SPAN[work.name])
            top = jnp.max(pending, axis=-1, where=taken, initial=-jnp.inf, keepdims=True)
            bottom = jnp.min(pending, axis=-1, where=taken, initial=jnp.inf, keepdims=True)
            centre = jnp.where(top > -jnp.inf, top / 2 + bottom / 2, 0.0)
            terms = jnp.where(taken, signs * jnp.exp(pending - centre), 0.0).astype(work)
            centre = jnp.where(valid, centre, jnp.nan)[..., 0].astype(work)
            total, log_scale = _horner(terms, taken, jax.tree.map(lambda a: a.astype(work), point))
            return finish(total, log_scale + centre), jnp.where(taken, -jnp.inf, pending)

        def next_pass(state: tuple[Array, Array]) -> tuple[Array, Array]:
            part, pending = one_pass(state[1])
            return combine(state[0], part), pending

        state = one_pass(jnp.where(valid, sizes, -jnp.inf))
        # Unscaled coefficients of a low degree always fit one pass.
        if log_scales is not None or degree >= _TERMS_PER_PASS:
            state = while_loop(lambda state: jnp.any(state[1] > -jnp.inf), next_pass, state)
        return state[0].astype(dtype)


def _choose_terms(sizes: Array, span: float) -> Array:
    """The first run of pending terms, less those more than `span` below its largest."""
    count = sizes.shape[-1]
    k = np.arange(count, dtype=np.int32)
    pending = sizes > -jnp.inf
    start = jnp.min(jnp.where(pending, k, np.int32(count)), axis=-1, keepdims=True)
    run = pending & (k < start + _TERMS_PER_PASS)
    top = jnp.max(sizes, axis=-1, where=run, initial=-jnp.inf, keepdims=True)
    return run & (sizes >= top - span)


def _horner(terms: Array, taken: Array, point: AnyPoint) -> tuple[Array, Array]:
    """(a, b) such that sum_k terms_k u^k (1 - u)^(N - k) = a exp(b)."""
    degree = terms.shape[-1] - 1
    length = min(degree + 1, _TERMS_PER_PASS)

    def without_leading_zeros(terms: Array, taken: Array) -> tuple[Array, Array]:
        k = np.arange(degree + 1, dtype=np.int32)
        first = jnp.min(jnp.where(taken, k, np.int32(degree)), axis=-1, keepdims=True)
        run = jnp.take_along_axis(terms, first + k[:length], axis=-1, mode="fill", fill_value=0)
        return run, first[..., 0].astype(terms.dtype)

    rising, skipped_below = without_leading_zeros(terms, taken)
    falling, skipped_above = without_leading_zeros(terms[..., ::-1], taken[..., ::-1])
    mirrored = point.lower > point.upper
    ratio, log_ratio, factor, log_factor = point.fold(degree)

    total = jnp.where(mirrored, _power_series(falling, ratio), _power_series(rising, ratio))
    skipped = jnp.where(mirrored, skipped_above, skipped_below)
    return total * factor, log_factor + jnp.where(skipped > 0, skipped * log_ratio, 0.0)


def _power_series(terms: Array, t: Array) -> Array:
    """sum_k terms_k t^k, as several short Horner sums: one long one waits on its own latency."""
    each = jnp.unstack(terms, axis=-1)
    half = max(8, -(-len(each) // 8))
    blocks = [each[start : start + 2 * half] for start in range(0, len(each), 2 * half)]
    sums = [functools.reduce(lambda total, term: total * t + term, block[::-1]) for block in blocks]
    # In two factors, because t^(2 half) alone may underflow where its product with a sum does not.
    power = t**half
    return functools.reduce(lambda total, part: total * power * power + part, sums[::-1])
