"""Values of f(y) = sum_k c_k exp(s_k) Dirichlet(y | alpha_k), for c >= 0, in float64.

The general sum is a running logsumexp over the components with a positive coefficient, a block at
a time. A small lattice is summed by nested Horner rules first, which is some twenty times quicker,
and falls back on the general sum only if a value comes near underflow.

Nothing here is differentiable: `dirichlet_evaluation` adds the derivatives.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jaxbern.numerics.meshes import while_loop
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.lattices import log_heights

_LOG_ZERO = -1e250
"""A finite stand-in for log 0 makes 0^0 equal 1."""

_LOG_INFINITE = 1e200
_BLOCK = 12
_MOST_HORNER_TERMS = 2048
_LARGEST_HORNER_ORDER = 500
_LEAST_HORNER_SUM = 1e-100
"""A term that underflows is below 2^500 times 1e-308, so it is lost in the rounding of this."""


def log_sum(polynomial: Polynomial, concentration: Array, y: Array, order: int | None) -> Array:
    """log f(y), in float64. `order` says that `concentration` is the whole lattice of that order.

    The shapes are (..., k), (..., k, parts) and (..., parts), and their leading axes broadcast.
    """
    coefficients, log_scales = polynomial
    count, parts = concentration.shape[-2:]
    shape = jnp.broadcast_shapes(coefficients.shape[:-1], concentration.shape[:-2], y.shape[:-1])
    block = -(-count // -(-count // _BLOCK))
    used = (coefficients != 0) & (True if log_scales is None else log_scales != -jnp.inf)
    used = used.reshape(-1, count).any(axis=0)
    (places,) = jnp.nonzero(used, size=-(-count // block) * block, fill_value=count)
    places, needed = places.astype(jnp.int32), used.sum(dtype=jnp.int32)

    with jax.enable_x64():
        alpha, y = concentration.astype(jnp.float64), y.astype(jnp.float64)
        sizes = jnp.log(coefficients.astype(jnp.float64))
        sizes += log_height(alpha) if order is None else log_heights(order, parts)
        if log_scales is not None:
            sizes += log_scales.astype(jnp.float64)
        running_sum = functools.partial(_running_sum, sizes, alpha, places, needed, block, shape)
        if order is None or order > _LARGEST_HORNER_ORDER or count > _MOST_HORNER_TERMS:
            return running_sum(y)
        total = _horner(jnp.exp(sizes), _closed(y), order)

        # A loop that runs at most once, because vmap would run both sides of a branch. Its body
        # reads the flag, or XLA would hoist it.
        def redo(state: tuple[Array, Array]) -> tuple[Array, Array]:
            exact = running_sum(y * state[0])
            return ~state[0], jnp.where(total < _LEAST_HORNER_SUM, exact, state[1])

        first = jnp.any(total < _LEAST_HORNER_SUM), jnp.log(total)
        return while_loop(lambda state: state[0], redo, first)[1]


def log_height(alpha: Array) -> Array:
    """The logarithm of a Dirichlet density's constant factor."""
    return gammaln(alpha.sum(axis=-1)) - gammaln(alpha).sum(axis=-1)


def log_parts(y: Array) -> list[Array]:
    """The logarithm of each part, with a finite stand-in for log 0."""
    return [jnp.maximum(jnp.log(part), _LOG_ZERO) for part in _closed(y)]


def _closed(y: Array) -> list[Array]:
    # Rounding to float32 leaves a sum off 1, and the order would multiply that error.
    parts = jnp.unstack(y, axis=-1)
    scale = 1 / sum(parts)
    return [part * scale for part in parts]


def _running_sum(
    sizes: Array,
    alpha: Array,
    places: Array,
    needed: Array,
    block: int,
    shape: tuple[int, ...],
    y: Array,
) -> Array:
    logs = log_parts(y)

    def add_block(state: Any) -> Any:
        start, top, total = state
        chosen = places.at[start + np.arange(block, dtype=np.int32)].get(mode="clip")
        constants = jnp.take(sizes, chosen, axis=-1, mode="fill", fill_value=-np.inf)
        powers = jnp.take(alpha, chosen, axis=-2, mode="clip") - 1
        # Written out term by term, a block is one vectorised kernel. A reduction is not.
        terms = [
            constants[..., k] + sum(powers[..., k, part] * log for part, log in enumerate(logs))
            for k in range(block)
        ]
        new_top = functools.reduce(jnp.maximum, terms, top)
        total = total * jnp.exp(top - new_top) + sum(jnp.exp(term - new_top) for term in terms)
        return start + block, new_top, total

    first = jnp.int32(0), jnp.full(shape, _LOG_ZERO), jnp.zeros(shape)
    _, top, total = while_loop(lambda state: state[0] < needed, add_block, first)
    return jnp.where(jnp.abs(top) > _LOG_INFINITE, top * jnp.inf, top + jnp.log(total))


def _horner(terms: Array, y: list[Array], order: int) -> Array:
    """sum_k terms_k y^(a_k) over a lattice: a Horner rule in each part but the last."""
    descending = reversed(jnp.unstack(terms, axis=-1))
    # Starting from the last part's zeroth power keeps its shape, and a NaN.
    powers = [y[-1] * 0 + 1]
    for _ in range(order - 1):
        powers.append(powers[-1] * y[-1])

    def from_part(part: int, degree: int) -> Array:
        if part == len(y) - 1:
            return next(descending) * powers[degree]
        total = from_part(part + 1, 0)
        for left in range(1, degree + 1):
            total = total * y[part] + from_part(part + 1, left)
        return total

    return from_part(0, order - 1)
