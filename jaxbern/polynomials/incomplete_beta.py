"""The tails of a Beta distribution with real parameters.

JAX's `betainc` cannot work in float64 for a float32 caller, and has no derivative in a and b.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbern.numerics.arrays import moves
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import while_loop
from jaxbern.polynomials.dirichlet_evaluation import terms
from jaxbern.polynomials.dirichlet_sums import log_height, log_parts

_MAX_STEPS = 10_000


@jax.custom_jvp
def beta_tails(concentration: Array, y: Array) -> tuple[Array, Array]:
    """The probability below and above u, for `concentration` (a, b) and `y` = (u, 1 - u)."""
    with jax.enable_x64():
        below, above = _tails(concentration.astype(jnp.float64), y.astype(jnp.float64))
        return below.astype(y.dtype), above.astype(y.dtype)


def _beta_tails_jvp(primals: Any, tangents: Any) -> Any:
    concentration, y = primals
    below, above = beta_tails(*primals)
    change, zero = jnp.zeros_like(below), jnp.zeros((), y.dtype)
    if moves(tangents[1]):
        change += terms((), zero, concentration, y, zero) * tangents[1][..., 0]
    if moves(tangents[0]):
        change += jnp.sum(_slopes(concentration, y) * tangents[0], axis=-1)
    return (below, above), (change, -change)


beta_tails.defjvp(entry_point(_beta_tails_jvp), symbolic_zeros=True)


def _slopes(concentration: Array, y: Array) -> Array:
    """The lower tail's derivatives in a and b."""
    dtype = y.dtype
    with jax.enable_x64():
        alpha, y = concentration.astype(jnp.float64), y.astype(jnp.float64)
        steps = (jnp.broadcast_to(unit, alpha.shape) for unit in jnp.eye(2))
        slopes = [jax.jvp(lambda a: _tails(a, y)[0], (alpha,), (step,))[1] for step in steps]
        return jnp.stack(slopes, axis=-1).astype(dtype)


def _tails(alpha: Array, y: Array) -> tuple[Array, Array]:
    a, b = jnp.unstack(alpha, axis=-1)
    log_u, log_rest = log_parts(y)
    front = jnp.exp(log_height(alpha) + a * log_u + b * log_rest)
    # The fraction converges quickly below about the mean, so the other side is mirrored.
    direct = y[..., 0] * (a + b + 2) < a + 1
    a, b = jnp.where(direct, a, b), jnp.where(direct, b, a)
    u = jnp.where(direct, y[..., 0], y[..., 1]) / y.sum(axis=-1)
    tail = front / a * _continued_fraction(a, b, u)
    return jnp.where(direct, tail, 1 - tail), jnp.where(direct, 1 - tail, tail)


def _continued_fraction(a: Array, b: Array, u: Array) -> Array:
    """1 / (1 + d_1 / (1 + d_2 / ...)) of DLMF 8.17.22, by Lentz's method."""

    def extend(term: Array, c: Array, d: Array) -> tuple[Array, Array]:
        return 1 + term / c, 1 / (1 + term * d)

    def two_terms(state: Any) -> Any:
        m, c, d, value, _ = state
        c, d = extend(m * (b - m) * u / ((a + 2 * m - 1) * (a + 2 * m)), c, d)
        value *= c * d
        c, d = extend(-(a + m) * (a + b + m) * u / ((a + 2 * m) * (a + 2 * m + 1)), c, d)
        # The fraction ends early at a whole b, but its derivative in b does not.
        unsettled = jnp.any(jnp.abs(c * d - 1) > 1e-15) | (m < 30)
        return m + 1, c, d, value * c * d, unsettled

    first = 1 / (1 - (a + b) * u / (a + 1))
    start = jnp.float64(1), jnp.ones_like(first), first, first, jnp.array(True)
    return while_loop(lambda state: state[4] & (state[0] < _MAX_STEPS), two_terms, start)[3]
