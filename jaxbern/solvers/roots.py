"""Elementwise roots of increasing functions."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbern.numerics.meshes import while_loop

_MAX_STEPS = 150


class _Search(NamedTuple):
    guess: Array
    below: Array
    above: Array
    last_step: Array
    earlier_step: Array
    done: Array
    steps: Array


def increasing_root(
    function: Callable[[Array], tuple[Array, Array]], start: Array, below: Array, above: Array
) -> Array:
    """Where `function`, which returns its value and slope, crosses zero in [below, above].

    Newton's method, with a bisection wherever its step leaves the bracket or fails to shrink.
    """
    eps = float(jnp.finfo(start.dtype).eps)

    def advance(search: _Search) -> _Search:
        guess = search.guess
        value, slope = function(guess)
        below = jnp.where(value < 0, guess, search.below)
        above = jnp.where(value > 0, guess, search.above)
        newton = guess - value / slope
        # The error after a Newton step is about the square of the step.
        converged = jnp.abs(newton - guess) <= eps**0.7 * (1 + jnp.abs(guess))
        shrinks = jnp.abs(newton - guess) <= search.earlier_step / 2
        trusted = converged | ((newton >= below) & (newton <= above) & shrinks)
        following = jnp.where(trusted, newton, (below + above) / 2)
        stuck = jnp.isnan(value) | (above - below <= 2 * eps * (1 + jnp.abs(guess)))
        return _Search(
            guess=jnp.where(search.done, guess, jnp.where(jnp.isnan(value), value, following)),
            below=below,
            above=above,
            last_step=jnp.abs(following - guess),
            earlier_step=search.last_step,
            done=search.done | converged | stuck,
            steps=search.steps + 1,
        )

    width = 2 * (above - below)
    done = jnp.zeros(start.shape, bool)
    first = _Search(jnp.clip(start, below, above), below, above, width, width, done, jnp.int32(0))
    return while_loop(lambda s: ~s.done.all() & (s.steps < _MAX_STEPS), advance, first).guess
