"""The exponential tilt w = softmax(logits + A' y) that meets lower <= A w <= upper.

It is the point nearest softmax(logits) in Kullback-Leibler divergence. y minimises the convex
logsumexp(logits + A' y) - y' b, where b_k is the lower bound if y_k > 0 and the upper if y_k < 0.
Newton's method finds it, with a line search on the slope, which also crosses the flat stretches
that widely spread logits make. For one lane, in float64.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.derivatives import with_derivative
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.status import Status
from jaxbern.solvers.implicit import implicit_root
from jaxbern.solvers.simplex_qp import Rows

_MAX_STEPS = 200
_MAX_TRIALS = 100
_FIRST_REACH = 16.0
"""How far a step's first trial may move one logit against another."""

_EXACT = 1e-14
_REDUNDANCY = 1e-13


class Tilt(NamedTuple):
    logits: Array
    """Normalised."""
    prices: Array
    status: Array


def tilt(logits: Array, rows: Rows) -> tuple[Array, Array]:
    """The tilted logits, normalised and differentiable, and OK, INFEASIBLE or NOT_CONVERGED."""
    elements = logits.size + rows.matrix.size
    found = each_lane(solve_tilt, elements)(*lax.stop_gradient((logits, rows)))
    ok = found.status == Status.OK
    with jax.enable_x64():
        result = found.logits.astype(logits.dtype)
    return with_derivative(
        result, ok, _moving, logits, rows, found, elements=elements
    ), found.status


def solve_tilt(logits: Array, rows: Rows) -> Tilt:
    """The tilt, with no derivative. On the edge of what is feasible, some weights are tiny."""
    rows, logits = _centred(rows), jax.nn.log_softmax(logits.astype(float))
    status = jnp.where(jnp.isnan(logits + rows.matrix.sum(axis=0)).any(), np.int32(-1), np.int32(0))
    first = Tilt(logits, jnp.zeros(len(rows.lower)), status)
    if not len(rows.lower):
        return first._replace(status=-status * np.int32(Status.NOT_CONVERGED))

    def miss(state: Tilt) -> Array:
        return jnp.max(jnp.abs(_mismatch(rows, state)[1]) / rows.tolerance)

    def advance(carry: tuple) -> tuple:
        state, last, _, steps = carry
        new = _step(rows, state, polishing=last <= 1)
        now = miss(new)
        kept = jax.tree.map(lambda a, b: jnp.where((last <= 1) & ~(now < last), a, b), state, new)
        settled = (now * rows.tolerance.max() <= _EXACT) | ((last <= 1) & ~(now < 0.6 * last))
        return kept, jnp.where(last <= 1, jnp.fmin(now, last), now), settled, steps + 1

    def is_open(carry: tuple) -> Array:
        state, last, settled, steps = carry
        return (state.status == 0) & (last > 0) & ~settled & (steps < _MAX_STEPS)

    state, last, _, _ = lax.while_loop(is_open, advance, (first, miss(first), False, 0))
    failure = jnp.where(state.status > 0, Status.INFEASIBLE, Status.NOT_CONVERGED)
    return state._replace(status=jnp.where(last <= 1, Status.OK, failure).astype(jnp.int32))


def _centred(rows: Rows) -> Rows:
    """The rows measured from a bound, so that large prices add little to the logits that matter."""
    bound = jnp.where(jnp.isfinite(rows.lower), rows.lower, rows.upper)
    bound = lax.stop_gradient(jnp.where(jnp.isfinite(bound), bound, 0.0))
    return Rows(
        rows.matrix - bound[:, None], rows.lower - bound, rows.upper - bound, rows.tolerance
    )


def _mismatch(rows: Rows, state: Tilt) -> tuple[Array, Array]:
    """The rows' levels, and how far each is above the bound that it must meet."""
    levels = jnp.sum(rows.matrix * jnp.exp(state.logits), axis=1)
    nearest = jnp.where(state.prices < 0, rows.upper, jnp.clip(levels, rows.lower, rows.upper))
    return levels, levels - jnp.where(state.prices > 0, rows.lower, nearest)


def _curvature(rows: Rows, logits: Array, levels: Array) -> tuple[Array, Array]:
    """The rows' covariance under the weights, and a ridge that keeps it invertible."""
    deviations = rows.matrix - levels[:, None]
    covariance = jnp.sum(deviations[:, None] * (deviations * jnp.exp(logits)), axis=-1)
    return covariance, _REDUNDANCY * jnp.diag(covariance) + 1e-40


def _step(rows: Rows, state: Tilt, polishing: Array) -> Tilt:
    """One Newton step. The status becomes positive on finding proof that the rows cannot be met."""
    logits, prices, _ = state
    levels, gradient = _mismatch(rows, state)
    covariance, ridge = _curvature(rows, logits, levels)
    bounded = rows.lower < rows.upper

    def newton(free: Array) -> Array:
        system = jnp.where(free[:, None] & free, covariance, 0.0) + jnp.diag(ridge)
        return -_solve_definite(system, jnp.where(free, gradient, 0.0))

    def backward(direction: Array) -> Array:
        return bounded & (prices == 0) & (direction * gradient > 0)

    free = ~bounded | (prices != 0) | (gradient != 0)
    direction = newton(free & ~backward(newton(free)))
    direction = jnp.where(backward(direction), 0.0, direction)
    # The price of an inequality stops at zero.
    stops = jnp.where(bounded & (direction * prices < 0), -prices / direction, jnp.inf)
    change = jnp.sum(direction[:, None] * (rows.matrix - (levels - gradient)[:, None]), axis=0)
    hopeless = _refutes(rows, logits, direction) | _refutes(rows, logits, prices)
    length = _search(logits, change, direction @ gradient, stops.min(), polishing | hopeless)
    prices = jnp.where(length >= stops, 0.0, prices + length * direction)
    return Tilt(jax.nn.log_softmax(logits + length * change), prices, hopeless.astype(jnp.int32))


def _refutes(rows: Rows, logits: Array, prices: Array) -> Array:
    """Whether no component reaches the bounds, when the rows are combined at these prices."""
    bounds = jnp.where(prices > 0, rows.lower, jnp.where(prices < 0, rows.upper, 0.0))
    each = jnp.sum(prices[:, None] * rows.matrix, axis=0)
    best = jnp.max(each, where=logits > -jnp.inf, initial=-jnp.inf)
    return best < jnp.sum(prices * bounds - jnp.abs(prices) * rows.tolerance)


def _search(logits: Array, change: Array, first_slope: Array, limit: Array, once: Array) -> Array:
    """A length, up to `limit`, where the objective is lower and at most half as steep."""
    reach = jnp.ptp(change)

    def try_length(carry: tuple) -> tuple:
        length, low, high, _, trials = carry
        moved = logits + length * change
        rise = jax.nn.logsumexp(moved)
        slope = jnp.sum(jnp.exp(moved - rise) * change)
        lower = (slope <= 0) | (rise < 0) | (length * reach < 1)
        good = (lower & (abs(slope) <= -first_slope / 2)) | ((slope < 0) & (length >= limit))
        good |= once | jnp.isnan(slope)
        low, high = jnp.where(slope < 0, length, low), jnp.where(slope < 0, high, length)
        following = jnp.where(high < jnp.inf, (low + high) / 2, jnp.minimum(4 * length, limit))
        return jnp.where(good, length, following), low, high, good, trials + 1

    first = jnp.minimum(jnp.minimum(1.0, _FIRST_REACH / reach), limit)
    start = first, jnp.zeros(()), jnp.full((), jnp.inf), False, 0
    return lax.while_loop(lambda c: ~c[3] & (c[4] < _MAX_TRIALS), try_length, start)[0]


def _solve_definite(system: Array, right: Array) -> Array:
    """Written out for a few rows, where a call to LAPACK for each lane costs far more."""
    if len(right) > 4:
        return jnp.linalg.solve(system, right)
    table = jnp.column_stack([system, right])
    for k in range(len(right)):
        row = table[k] / table[k, k]
        table = jnp.where(np.arange(len(right))[:, None] == k, row, table - table[:, k, None] * row)
    return table[:, -1]


def _moving(given: Array, rows: Rows, found: Tilt) -> Array:
    """The tilted logits as a differentiable function: the rows that bind stay at their bounds."""
    rows, finite = _centred(rows), given > -jnp.inf
    drift = jnp.where(finite, given.astype(float), 0.0) + found.prices @ rows.matrix
    logits = found.logits + (drift - lax.stop_gradient(drift))
    if len(rows.lower):
        binds = (found.prices != 0) | (rows.lower == rows.upper)
        bounds = jnp.where(binds, jnp.where(found.prices < 0, rows.upper, rows.lower), 0.0)
        ridge = lax.stop_gradient(_curvature(rows, found.logits, _mismatch(rows, found)[0])[1])

        def residual(extra: Array) -> Array:
            levels = rows.matrix @ jax.nn.softmax(logits + extra @ rows.matrix)
            return jnp.where(binds, levels - bounds + ridge * extra, extra)

        logits += implicit_root(residual, jnp.zeros(len(bounds))) @ rows.matrix
    return jax.nn.log_softmax(logits).astype(given.dtype)
