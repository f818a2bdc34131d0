"""Convex quadratic programs on the simplex, many at a time.

    minimise w' Q w   subject to   w >= 0,  sum w = 1,  lower <= A w <= upper.

Q may be singular, and no ridge is added. Any least-squares objective |B w - y|^2 has this form on
the simplex, with Q = (B - y 1')' (B - y 1').

The pivots in `tableau` propose a solution. A duality gap, computed from Q itself, then accepts it
or sends the lane to another round, on a tableau rebuilt at that point, which clears the rounding
that pivots gather. A step costs O((weights + rows)^2), and there are two to four for each positive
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

_CLEAR_MISS = 1e5
_MAX_ROUNDS = 6
_STEPS_PER_VARIABLE = 10


class Rows(NamedTuple):
    """lower <= matrix @ w <= upper, each row to within three times its tolerance."""

    matrix: Array
    lower: Array
    upper: Array
    tolerance: Array


class Solution(NamedTuple):
    """`status` is OK, INFEASIBLE or NOT_CONVERGED.

    If it is INFEASIBLE, the weights and multipliers are those of the least total violation.
    """

    weights: Array
    objective: Array
    multipliers: Array
    """The objective's derivative in each row's active bound."""
    status: Array


class _Program(NamedTuple):
    """The program as the tableau takes it: slack = A w - offset, between 0 and its width."""

    system: Array
    offsets: Array
    width: Array


class _Round(NamedTuple):
    weights: Array
    product: Array
    """The system times the weights: Q w, then A w."""
    multipliers: Array
    widened: Array
    finished: Array
    status: Array


def tableau_size(weights: int, rows: int) -> int:
    """The side of a lane's tableau, padded to whole vector registers for speed."""
    return -(-(weights + rows) // 8) * 8


def solve_simplex_qp(
    gram: Array, rows: Rows, *, allowed: Array | None = None, start: Array | None = None
) -> Solution:
    """Solve one program for each lane, in float64: call this from a `lanewise` function.

    Args:
        gram: Q, with shape (lanes, m, m) and entries of at most about 1.
        rows: a matrix of shape (lanes, r, m), scaled so that 1 is a large miss; r may be 0.
        allowed: (lanes, m), false for weights that must stay zero.
        start: (lanes, m), a guess on the simplex, which need not meet the rows. It saves steps if
            about the right weights are positive. Without one, or where it is all zero, a lane
            starts at its best vertex.
    """
    lanes, slacks, count = rows.matrix.shape
    # Each row is scaled so that its tolerance is twice the tableau's one margin, and turned so
    # that its slack is measured from the bound nearer zero.
    turned = jnp.abs(rows.upper) < jnp.abs(rows.lower)
    scale = jnp.where(turned, -2.0, 2.0) * tableau.MARGIN / rows.tolerance
    program = _as_program(gram, rows, scale, allowed)
    weights = _first_weights(program, slacks, start)

    def one_round(carry: tuple[_Round, Array]) -> tuple[_Round, Array]:
        last, number = carry
        own = _widen(program, slacks, last.widened)
        values = jnp.where(_is_slack(own, slacks), last.product - own.offsets, last.weights)
        state = tableau.start(own.system, values, last.product, slacks, ~last.finished[:, None])
        state = _pivot_until_still(state, own.width, slacks, warm=start is not None)
        return jax.vmap(_judge)(last, state, own), number + 1

    no = jnp.zeros(lanes, bool)
    status = jnp.full(lanes, Status.NOT_CONVERGED, jnp.int32)
    product = jnp.matvec(program.system, weights)
    last, _ = lax.while_loop(
        lambda carry: ~carry[0].finished.all() & (carry[1] < _MAX_ROUNDS),
        one_round,
        (_Round(weights, product, jnp.zeros((lanes, slacks)), no, no, status), jnp.int32(0)),
    )
    objective = jnp.maximum(jnp.vecdot(last.weights, last.product), 0.0)
    return Solution(last.weights[:, :count], objective, 2 * scale * last.multipliers, last.status)


def _as_program(gram: Array, rows: Rows, scale: Array, allowed: Array | None) -> _Program:
    lanes, slacks, count = rows.matrix.shape
    size = tableau_size(count, slacks)

    def join(weights: Array, slack_part: Array) -> Array:
        padding = jnp.zeros((lanes, size - count - slacks))
        return jnp.concatenate([weights, padding, slack_part], axis=1)

    matrix = jnp.pad(rows.matrix * scale[:, :, None], [(0, 0), (0, 0), (0, size - count)])
    system = jnp.pad(gram, [(0, 0), (0, size - count), (0, size - count)])
    system += jnp.pad(matrix, [(0, 0), (size - slacks, 0), (0, 0)])
    system += jnp.pad(matrix.mT, [(0, 0), (0, 0), (size - slacks, 0)])
    lower, upper = rows.lower * scale, rows.upper * scale
    lower, upper = jnp.minimum(lower, upper), jnp.maximum(lower, upper)
    lower = jnp.where(lower == -jnp.inf, matrix.min(axis=2) - 1, lower)
    unlimited = jnp.full((lanes, count), jnp.inf)
    return _Program(
        system=system,
        offsets=join(jnp.zeros((lanes, count)), lower),
        width=join(
            unlimited if allowed is None else jnp.where(allowed, unlimited, 0.0),
            upper - lower,
        ),
    )


def _is_slack(program: _Program, slacks: int) -> np.ndarray:
    size = program.width.shape[-1]
    return np.arange(size) >= size - slacks


def _first_weights(program: _Program, slacks: int, start: Array | None) -> Array:
    usable = (program.width > 0) & ~_is_slack(program, slacks)
    merit = 1 / (1 + jnp.abs(tableau.diagonal_of(program.system)))
    best, _ = tableau.largest(jnp.where(usable, merit, 0.0))
    vertex = (jnp.arange(usable.shape[1]) == best).astype(float)
    if start is None:
        return vertex
    start = jnp.pad(start, [(0, 0), (0, usable.shape[1] - start.shape[1])])
    return jnp.where(jnp.any(start > 0, axis=1, keepdims=True), start, vertex)


def _widen(program: _Program, slacks: int, widened: Array) -> _Program:
    """Move each bound of the widened lanes' rows out by its tolerance."""
    extra = jnp.where(widened[:, None] & _is_slack(program, slacks), 2 * tableau.MARGIN, 0.0)
    return _Program(program.system, program.offsets - extra, program.width + 2 * extra)


def _pivot_until_still(
    state: tableau.State, width: Array, slacks: int, warm: bool
) -> tableau.State:
    limit = _STEPS_PER_VARIABLE * width.shape[1]
    return lax.while_loop(
        lambda carry: carry[0].moving.any() & (carry[1] < limit),
        lambda carry: (tableau.step(carry[0], width, slacks, warm), carry[1] + 1),
        (state, jnp.int32(0)),
    )[0]


def _judge(last: _Round, state: tableau.State, program: _Program) -> _Round:
    """Check one lane's result against the program itself, trusting nothing in the tableau.

    For any multipliers y, let r = Q w - A' y. By convexity, no feasible point is better than w by
    more than twice  r' w - min r + sum_k max_(a within bounds) y_k (A_k w - a).
    """
    system, offsets, width = program
    slacks = slice(len(width) - len(last.multipliers), None)
    usable = (width > 0) & ~_is_slack(program, len(last.multipliers))
    weights = jnp.where(usable, jnp.maximum(state.values, 0.0), 0.0)
    weights /= weights.sum()
    product = system @ weights
    levels = (product - offsets)[slacks]
    feasible = jnp.all(tableau.violations(levels, width[slacks]) == 0)

    multipliers = jnp.where(state.diagonal < 0, 0.0, state.residual)[slacks]
    room = jnp.where(multipliers > 0, levels, width[slacks] - levels)
    multipliers, room = (jnp.where(room < jnp.inf, array, 0.0) for array in (multipliers, room))
    reduced = product - multipliers @ system[slacks]
    gap = weights @ (reduced - jnp.min(reduced, where=usable, initial=jnp.inf))
    gap += jnp.abs(multipliers) @ jnp.maximum(room, 0.0)
    objective = weights @ product
    allowance = RELATIVE_GAP * jnp.maximum(objective, 0.0) + ABSOLUTE_GAP
    broken = jnp.isnan(objective + levels.sum())
    solved = feasible & ~broken & (jnp.minimum(2 * gap, objective) <= allowance)

    # A target on the edge can miss by rounding, so after a near miss a lane is infeasible only if
    # it stalls again with its bounds widened.
    stalled = ~state.moving[0] & jnp.any(tableau.violations(state.values, width)[slacks] != 0)
    miss = jnp.max(jnp.maximum(-levels, levels - width[slacks]), initial=0.0)
    infeasible = stalled & ~feasible & (last.widened | (miss > _CLEAR_MISS * tableau.MARGIN))
    failure = jnp.where(infeasible, np.int32(Status.INFEASIBLE), np.int32(Status.NOT_CONVERGED))
    this = _Round(
        weights=weights,
        product=product,
        multipliers=jnp.where(
            infeasible, tableau.violation_prices(state, width, slacks), multipliers
        ),
        widened=last.widened | stalled,
        finished=solved | infeasible | broken,
        status=jnp.where(solved, np.int32(Status.OK), failure),
    )
    return jax.tree.map(lambda old, new: jnp.where(last.finished, old, new), last, this)
