"""Convex quadratic programs on the simplex, many at a time.

    minimise w' Q w   subject to   w >= 0,  sum w = 1,  lower <= A w <= upper.

Q may be singular, and no ridge is added. Any least-squares objective |B w - y|^2 has this form on
the simplex, with Q = (B - y 1')' (B - y 1').

The pivots in `tableau` propose a solution. A duality gap, computed from Q itself, then accepts it
or sends the lane to another round, on a tableau rebuilt at that point, which clears the rounding
that pivots gather. A step costs O((weights + rows)^2), and there are about two for each positive
weight.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.status import Status
from jaxbern.solvers import tableau

RELATIVE_GAP = 5e-7
ABSOLUTE_GAP = 5e-15
"""An accepted objective is within RELATIVE_GAP times itself, plus this, of the least."""

_WEIGHT_MARGIN = 1e-13
_MAX_ROUNDS = 6
_STEPS_PER_VARIABLE = 10


class Rows(NamedTuple):
    """lower <= matrix @ w <= upper, each row to within three times its tolerance."""

    matrix: Array
    lower: Array
    upper: Array
    tolerance: Array


class Solution(NamedTuple):
    """`status` is OK, INFEASIBLE or NOT_CONVERGED; the rest has a meaning only if it is OK."""

    weights: Array
    objective: Array
    multipliers: Array
    """The objective's derivative in each row's active bound."""
    status: Array


class _Round(NamedTuple):
    weights: Array
    product: Array
    multipliers: Array
    widened: Array
    finished: Array
    status: Array


def tableau_size(weights: int, rows: int) -> int:
    """The side of a lane's tableau: padded to whole vector registers, which halves a step's time."""
    return -(-(weights + rows) // 8) * 8


def solve_simplex_qp(
    gram: Array, rows: Rows, *, allowed: Array | None = None, start: Array | None = None
) -> Solution:
    """Solve one program for each lane, in float64: call this from a `lanewise` function.

    Args:
        gram: Q, with shape (lanes, m, m) and entries of at most about 1.
        rows: a matrix of shape (lanes, r, m), with entries of at most about 1; r may be 0.
        allowed: (lanes, m), false for weights that must stay zero.
        start: (lanes, m), weights on the simplex, which need not meet the rows. A step is spent
            on each that is positive. The default is the best vertex.
    """
    lanes, slacks, count = rows.matrix.shape
    size = tableau_size(count, slacks)

    def pad(array: Array, width: int = size) -> Array:
        return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])])

    usable = pad(jnp.ones((lanes, count), bool) if allowed is None else allowed)
    matrix = pad(rows.matrix)
    system = jnp.pad(gram, [(0, 0), (0, size - count), (0, size - count)])
    system += jnp.pad(matrix, [(0, 0), (size - slacks, 0), (0, 0)])
    system += jnp.pad(matrix.mT, [(0, 0), (0, 0), (size - slacks, 0)])
    if start is None:
        weights, product = jax.vmap(_best_vertex)(system, usable)
    else:
        weights = pad(start)
        product = jnp.matvec(system, weights)

    def one_round(carry: tuple[_Round, Array]) -> tuple[_Round, Array]:
        last, number = carry
        bounds = jax.vmap(_bounds)(rows, usable, last.widened)
        state = jax.vmap(tableau.start, (0, 0, 0, None, 0))(
            system, last.weights, last.product, slacks, ~last.finished
        )
        state = _pivot_until_still(state, bounds, slacks)
        return jax.vmap(_judge)(last, state, system, bounds, usable), number + 1

    no = jnp.zeros(lanes, bool)
    status = jnp.full(lanes, Status.NOT_CONVERGED, jnp.int32)
    first = _Round(weights, product, jnp.zeros((lanes, slacks)), no, no, status)
    last, _ = lax.while_loop(
        lambda carry: ~carry[0].finished.all() & (carry[1] < _MAX_ROUNDS),
        one_round,
        (first, jnp.int32(0)),
    )
    objective = jnp.maximum(jnp.sum(last.weights * last.product, axis=1), 0.0)
    return Solution(last.weights[:, :count], objective, 2 * last.multipliers, last.status)


def _best_vertex(system: Array, usable: Array) -> tuple[Array, Array]:
    index = jnp.arange(len(usable))
    best, _ = tableau.largest(jnp.where(usable, 1 / (1 + jnp.abs(system[index, index])), 0.0))
    return (index == best).astype(float), system[best]


def _bounds(rows: Rows, usable: Array, widened: Array) -> tableau.Bounds:
    count = len(usable) - len(rows.lower)
    slack = widened * rows.tolerance
    return tableau.Bounds(
        lower=jnp.concatenate([jnp.zeros(count), rows.lower - slack]),
        upper=jnp.concatenate([jnp.where(usable[:count], jnp.inf, 0.0), rows.upper + slack]),
        margin=jnp.concatenate([jnp.full(count, _WEIGHT_MARGIN), rows.tolerance / 2]),
    )


def _pivot_until_still(state: tableau.State, bounds: tableau.Bounds, slacks: int) -> tableau.State:
    limit = _STEPS_PER_VARIABLE * state.values.shape[1]
    step = jax.vmap(tableau.step, (0, 0, None))
    return lax.while_loop(
        lambda carry: carry[0].moving.any() & (carry[1] < limit),
        lambda carry: (step(carry[0], bounds, slacks), carry[1] + 1),
        (state, jnp.int32(0)),
    )[0]


def _judge(
    last: _Round, state: tableau.State, system: Array, bounds: tableau.Bounds, usable: Array
) -> _Round:
    """Check a round's result against the program itself, trusting nothing in the tableau.

    For any multipliers y, let r = Q w - A' y. By convexity, no feasible point is better than w by
    more than twice  r' w - min r + sum_k max_(a within bounds) y_k (A_k w - a).
    """
    slacks = slice(len(usable) - len(last.multipliers), None)
    weights = jnp.where(usable, jnp.maximum(state.values, 0.0), 0.0)
    weights /= weights.sum()
    product = system @ weights
    levels = product[slacks]
    own = tableau.Bounds(*(bound[slacks] for bound in bounds))
    feasible = jnp.all(tableau.violations(levels, own) == 0)

    multipliers = jnp.where(state.free[slacks], 0.0, state.residual[slacks])
    room = jnp.where(multipliers > 0, levels - own.lower, own.upper - levels)
    multipliers = jnp.where(room < jnp.inf, multipliers, 0.0)
    reduced = product - multipliers @ system[slacks]
    gap = weights @ (reduced - jnp.min(reduced, where=usable, initial=jnp.inf))
    gap += jnp.sum(jnp.abs(multipliers) * jnp.where(room < jnp.inf, jnp.maximum(room, 0.0), 0.0))
    objective = weights @ product
    allowance = RELATIVE_GAP * jnp.maximum(objective, 0.0) + ABSOLUTE_GAP
    solved = feasible & (jnp.minimum(2 * gap, objective) <= allowance)

    # A target on the edge can miss by rounding, so a lane is infeasible only if it stalls again
    # with its bounds widened.
    stalled = ~state.moving & jnp.any(tableau.violations(state.values[slacks], own) != 0)
    infeasible = stalled & last.widened & ~feasible
    failure = jnp.where(infeasible, np.int32(Status.INFEASIBLE), np.int32(Status.NOT_CONVERGED))
    this = _Round(
        weights=weights,
        product=product,
        multipliers=multipliers,
        widened=last.widened | stalled,
        finished=solved | infeasible | jnp.isnan(objective),
        status=jnp.where(solved, np.int32(Status.OK), failure),
    )
    return jax.tree.map(lambda old, new: jnp.where(last.finished, old, new), last, this)
