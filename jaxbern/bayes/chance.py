"""Random choices in float64, from 32-bit words, which is what survives a float32 caller's `jit`."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jaxbern.polynomials.gammas import cubed_normal

_GAMMA_TRIES = 7
"""Each succeeds at least 95 times in 100, so all fail less than once in 10^9."""


class Uniforms:
    """Deals out up to `count` uniforms inside (0, 1). A call to the generator costs far more."""

    def __init__(self, key: Array, count: int) -> None:
        self._words, self._dealt = jax.random.bits(key, (count,), jnp.uint32), 0

    def __call__(self, *shapes: tuple[int, ...]) -> list[Array]:
        dealt = []
        for shape in shapes:
            start, self._dealt = self._dealt, self._dealt + math.prod(shape)
            dealt.append(
                (self._words[start : self._dealt].reshape(shape).astype(float) + 0.5) / 2**32
            )
        return dealt


def log_gammas(uniforms: Uniforms, shapes: Array) -> Array:
    """The logarithms of Gamma variates, for a vector of shapes of at least 1."""
    normal, accept = (a.astype(jnp.float32) for a in uniforms(*[(_GAMMA_TRIES, len(shapes))] * 2))
    variates, log_weights = cubed_normal(
        shapes.astype(jnp.float32), ndtri(jnp.minimum(normal, 1 - 2.0**-24))
    )
    chosen = shapes
    for variate, accepted in zip(variates, jnp.log(accept) < log_weights, strict=True):
        chosen = jnp.where(accepted, variate, chosen)
    return jnp.log(chosen)


def choose(log_weights: Array, uniform: Array) -> Array:
    """An index into the first axis, in proportion to the weights."""
    if len(log_weights) > 32:
        running = jnp.cumsum(jnp.exp(log_weights - log_weights.max(axis=0)), axis=0)
        return jnp.sum(running < uniform * running[-1], axis=0, dtype=jnp.int32)
    weights = jnp.exp(log_weights - functools.reduce(jnp.maximum, log_weights))
    *sums, total = itertools.accumulate(weights)
    return sum(((each < uniform * total).astype(jnp.int32) for each in sums), jnp.int32(0))
