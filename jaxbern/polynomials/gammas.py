"""Gamma variates, by the cube of a normal one (Marsaglia & Tsang 2000).

On a CPU `jax.random.gamma` draws one value at a time, which is some ten times slower than this.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import while_loop


def cubed_normal(shape: Array, z: Array) -> tuple[Array, Array]:
    """A near-Gamma(shape) variate for shape >= 1, and its log-weight, which is at most 0."""
    centre = shape - 1 / 3
    step = z / jnp.sqrt(9 * centre)
    inside = step > -1
    step = jnp.where(inside, step, 0.0)
    # This is z^2 / 2 + centre (1 - cube + log cube), arranged so that nothing large cancels.
    log_weight = 3 * centre * (jnp.log1p(step) - step + step**2 / 2 - step**3 / 3)
    return centre * (1 + step) ** 3, jnp.where(inside, log_weight, -jnp.inf)


def raised(concentration: Array) -> Array:
    """The shapes to draw: 1 more for those below 1."""
    return concentration + (concentration < 1)


def to_shares(gammas: Array, concentration: Array, log_uniform: Array) -> Array:
    """Dirichlet variates from gammas of `raised` shapes. No part is rounded to zero.

    The parts come on the first axis, where sums over them vectorise, and leave on the last.
    """
    logs = jnp.where(concentration < 1, log_uniform / concentration, 0.0)
    gammas = gammas * jnp.exp(logs - lax.stop_gradient(functools.reduce(jnp.maximum, logs)))
    shares = jnp.maximum(gammas / sum(gammas), 2 * jnp.finfo(gammas.dtype).tiny)
    return jnp.moveaxis(shares, 0, -1)


def draw_dirichlet(key: Array, concentration: Array) -> Array:
    """One draw for each vector on the last axis, differentiable in it."""
    first, second = jax.random.split(key)
    alpha = jnp.moveaxis(concentration, -1, 0)
    log_uniform = -jax.random.exponential(second, alpha.shape, alpha.dtype)
    return to_shares(draw_gamma(first, raised(alpha)), alpha, log_uniform)


@jax.custom_jvp
def draw_gamma(key: Array, shape: Array) -> Array:
    """One draw for each shape, which must be at least 1."""
    # On a short last axis the compiler writes out the generator, which can take it seconds.
    flat = shape.ravel()

    def redraw(state: tuple[Array, Array]) -> tuple[Array, Array]:
        key, first, second = jax.random.split(state[0], 3)
        variate, log_weight = cubed_normal(flat, jax.random.normal(first, flat.shape, flat.dtype))
        rejected = jax.random.uniform(second, flat.shape, flat.dtype) >= jnp.exp(log_weight)
        return key, jnp.where((state[1] < 0) & ~rejected, variate, state[1])

    pending = jnp.where(jnp.isfinite(flat), -jnp.ones_like(flat), jnp.nan)
    drawn = while_loop(lambda state: jnp.any(state[1] < 0), redraw, (key, pending))[1]
    return drawn.reshape(shape.shape)


@draw_gamma.defjvp
@entry_point
def _draw_gamma_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    variate = draw_gamma(*primals)
    return variate, lax.random_gamma_grad(primals[1], variate) * tangents[1]
