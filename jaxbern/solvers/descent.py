"""An optax optimiser on the weights, through a parametrisation. For one lane, in float64."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxbern.numerics.lanes import when
from jaxbern.numerics.progress import advance
from jaxbern.numerics.status import Status, first_failure
from jaxbern.solvers.projection import project
from jaxbern.solvers.revival import Loss, revive
from jaxbern.solvers.simplex_qp import Rows
from jaxbern.solvers.tilt import tilt

_PATIENCE = 20
_STALL = 1e-2
"""The optimiser has stalled if `_PATIENCE` steps add less than this share to its gain so far."""

_MOST_REVIVALS = 100
_LEAST_WEIGHT = 1e-16


class Best(NamedTuple):
    weights: Array
    loss: Array


class _Progress(NamedTuple):
    best: Best
    first_loss: Array
    steps: Array
    status: Array


def descend(
    optimizer: Any,
    softmax: bool,
    loss: Loss,
    rows: Rows,
    start: Array,
    most_steps: Array,
    tolerance: Array,
    bar: Array | None,
) -> tuple[Best, Array]:
    """Let the optimiser run until it stalls, judge its best point and revive it, and repeat.

    `bar` is a ticket from `compiled_progress`.
    """

    def one_round(carry: tuple[Array, _Progress, int]) -> tuple[Array, _Progress, int]:
        weights, last, rounds = carry
        this = _until_stalled(optimizer, softmax, loss, rows, weights, most_steps - last.steps, bar)
        first = jnp.where(rounds == 0, this.first_loss, last.first_loss)
        gap, weights = revive(loss, this.best.weights, rows)
        scale = jnp.minimum(abs(this.best.loss), first - this.best.loss)
        closed = gap <= tolerance * scale + 1e-13 * abs(first)
        status = first_failure(this.status, ~closed * np.int32(Status.NOT_CONVERGED))
        return weights, _Progress(this.best, first, last.steps + this.steps, status), rounds + 1

    def is_open(carry: tuple[Array, _Progress, int]) -> Array:
        _, last, rounds = carry
        has_time = (last.steps < most_steps) & (rounds < _MOST_REVIVALS)
        return has_time & (last.status == Status.NOT_CONVERGED)

    weights = start / start.sum(dtype=float)
    first = _no_progress(weights)._replace(status=jnp.int32(Status.NOT_CONVERGED))
    last = lax.while_loop(is_open, one_round, (weights, first, 0))[1]
    return last.best, last.status


def _no_progress(weights: Array) -> _Progress:
    unknown = jnp.full((), jnp.inf, float)
    return _Progress(Best(weights, unknown), unknown, jnp.zeros((), int), jnp.int32(Status.OK))


def _until_stalled(
    optimizer: Any,
    softmax: bool,
    loss: Loss,
    rows: Rows,
    weights: Array,
    most_steps: Array,
    bar: Array | None,
) -> _Progress:
    optimizer = optax.with_extra_args_support(optimizer)

    @jax.jit
    def evaluate(parameters: Array) -> tuple[Array, ...]:
        def to_weights(parameters: Array) -> tuple[Array, Array]:
            result, status = (tilt if softmax else project)(parameters, rows)
            return jnp.exp(result) if softmax else result, status

        weights, pull_back, status = jax.vjp(to_weights, parameters, has_aux=True)
        here, gradient = loss.with_gradient(weights)
        return jnp.where(status == Status.OK, here, jnp.nan), *pull_back(gradient), weights, status

    def value(parameters: Array) -> Array:
        """For a line search, which wants to differentiate it."""
        here, gradient, _, _ = evaluate(lax.stop_gradient(parameters))
        return here + gradient @ (parameters - lax.stop_gradient(parameters))

    def step(carry: tuple) -> tuple:
        parameters, state, (best, first, steps, status), mark, _ = carry
        here, gradient, weights, solved = evaluate(parameters)
        best = jax.tree.map(
            functools.partial(jnp.where, here < best.loss), Best(weights, here), best
        )
        sound = jnp.isfinite(here + gradient.sum())
        solved = first_failure(solved, ~sound * np.int32(Status.NOT_FINITE))
        first, status = jnp.where(steps == 0, here, first), jnp.where(steps == 0, solved, status)
        update, state = optimizer.update(
            gradient, state, parameters, value=here, grad=gradient, value_fn=value
        )
        judged = steps % _PATIENCE == 0
        if bar is not None:
            when(judged & (steps > 0), lambda: advance(bar, _PATIENCE), None)
        stalled = judged & ~(mark - best.loss > _STALL * (first - best.loss))
        progress = _Progress(best, first, steps + 1, status)
        mark = jnp.where(judged, best.loss, mark)
        return (
            parameters + update,
            state,
            progress,
            mark,
            sound & ~stalled & (steps + 1 < most_steps),
        )

    parameters = jnp.log(weights + _LEAST_WEIGHT) if softmax else weights
    progress = _no_progress(weights)
    carry = parameters, optimizer.init(parameters), progress, progress.first_loss, jnp.array(True)
    return lax.while_loop(lambda carry: carry[-1], step, carry)[2]
