"""The random choices of a sweep, in float64."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.derivatives import constant
from jaxbern.numerics.hashing import words
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import cast_floats
from jaxbern.polynomials.gammas import cubed_normal, raised

_GAMMA_TRIES = 7
"""Each succeeds at least 95 times in 100, so all fail less than once in 10^9."""

_MOST_WRITTEN_OUT = 48


class Uniforms:
    """Deals out uniforms inside (0, 1).

    JAX's generator, which only gives the seed, would take nearly half of a small sweep's time on a
    CPU.
    """

    def __init__(self, seed: Array) -> None:
        self._seed, self._dealt = seed, 0

    def __call__(self, *shapes: tuple[int, ...]) -> list[Array]:
        halves = ((self.seeds(math.prod(shape)) >> 32).reshape(shape) for shape in shapes)
        return [(each.astype(jnp.uint32).astype(float) + 0.5) / 2**32 for each in halves]

    def seeds(self, count: int) -> Array:
        """The next words of 64 bits."""
        start, self._dealt = self._dealt + 1, self._dealt + count
        return words(self._seed, lax.iota(jnp.uint64, count) + start)


def in_float64(
    function: Callable[..., Any], elements: int, key: Array, dtype: np.dtype, *arrays: Any
) -> Any:
    """`function(uniforms, *arrays)` by `each_lane`, with its result in the precision `dtype`."""

    def inner(halves: Array, *arrays: Any) -> Any:
        uniforms = Uniforms(lax.bitcast_convert_type(halves, jnp.uint64))
        return cast_floats(function(uniforms, *cast_floats(arrays, np.float64)), dtype)

    return each_lane(inner, elements)(jax.random.bits(key, (2,), jnp.uint32), *constant(arrays))


def to_normal(uniform: Array) -> Array:
    """In float32, whose logarithms vectorise."""
    return math.sqrt(2) * lax.erf_inv((2 * uniform - 1).astype(jnp.float32) * (1 - 2.0**-24))


def log_gammas(uniforms: Uniforms, shapes: Array) -> Array:
    """The logarithms of Gamma variates, for a vector of shapes of at least 1."""
    uniform, accept = uniforms(*[(_GAMMA_TRIES, len(shapes))] * 2)
    variates, log_weights = cubed_normal(shapes.astype(jnp.float32), to_normal(uniform))
    chosen = shapes
    for variate, accepted in zip(
        variates, jnp.log(accept.astype(jnp.float32)) < log_weights, strict=True
    ):
        chosen = jnp.where(accepted, variate, chosen)
    return jnp.log(chosen)


def any_log_gammas(uniforms: Uniforms, shapes: Array) -> Array:
    """The same for an array of any shapes. A shape of 0 gives a variate of 0."""
    (uniform,) = uniforms(shapes.shape)
    logs = log_gammas(uniforms, raised(shapes).ravel()).reshape(shapes.shape)
    return logs + jnp.where(shapes < 1, jnp.log(uniform) / (shapes + 1e-100), 0)


def choose(log_weights: Array, uniform: Array) -> Array:
    """An index into the first axis, in proportion to the weights."""
    short = len(log_weights) <= _MOST_WRITTEN_OUT
    top = functools.reduce(jnp.maximum, log_weights) if short else log_weights.max(axis=0)
    return choose_by_weight(jnp.exp(log_weights - top), uniform)[0]


def choose_by_weight(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """The same from the weights themselves, and their total."""
    if len(weights) > _MOST_WRITTEN_OUT:
        running = jnp.cumsum(weights, axis=0)
        return jnp.sum(running < uniform * running[-1], axis=0, dtype=jnp.int32), running[-1]
    *sums, total = itertools.accumulate(weights)
    return sum(((each < uniform * total).astype(jnp.int32) for each in sums), jnp.int32(0)), total
