"""One step of a primal active-set method, by principal pivots on a symmetric tableau.

The variables are the weights, then one slack for each row. Each lies between 0 and its `width`, and
is either *free* or *fixed* at its present value. With the equalities (sum of weights, slack
definitions) eliminated, the tableau T holds

    T[fixed, fixed]   the Hessian left after minimising over the free variables,
    T[free, fixed]    how that minimiser moves with each fixed variable,
    T[free, free]     minus the inverse Hessian of the free variables.

A step frees the fixed variable that promises most, moves toward the new minimiser until a bound
blocks the way, and fixes the variable that blocked. Both changes are made in one 2 x 2 pivot. Its
determinant T_jj T_ii - T_ij^2 is a sum of two terms of one sign, so it is safe where either
1 x 1 pivot is zero: along a flat direction of a singular Hessian, and at a vertex. While a slack is
out of bounds, the same step is the simplex method on the total violation. If nothing blocks, the
pivot's spare half frees one more variable of a warm start.

Arrays are float64 with a leading axis over lanes; a lane's scalar has shape (lanes, 1). On a CPU
the vectors cost more than the matrix, so a step reads and writes as few of them as it can.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MARGIN = 1e-13
"""How far a variable may pass its bound rather than force a tiny pivot."""

_LEAST_GRADIENT = 1e-15
_LEAST_CURVATURE = 1e-15
_LEAST_INDEPENDENCE = 1e-4
_USUAL_STEP = 0.1
_UNBOUNDED_STEP = 1e3
_INTERIOR_PRIORITY = 1e40


class Pivot(NamedTuple):
    """T <- T * keep keep' - [first second] [[top, corner], [corner, bottom]] [first second]'."""

    places: tuple[Array, Array]
    """The indices of the two pivots; -1 for one that is not used."""
    first: Array
    second: Array
    top: Array
    corner: Array
    bottom: Array

    @property
    def keep(self) -> Array:
        """0 at the pivots and 1 elsewhere."""
        index = jnp.arange(self.first.shape[1])
        return ((index != self.places[0]) & (index != self.places[1])).astype(float)

    def factors(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The 2 x 2 matrix times (first, second)."""
        return self.top * first + self.corner * second, self.corner * first + self.bottom * second

    def on_matrix(self, matrix: Array) -> Array:
        # Zeroing the pivots' rows and columns writes them afresh, with no cancellation.
        left, right = self.factors(self.first, self.second)
        kept = matrix * self.keep[:, :, None] * self.keep[:, None]
        kept -= left[:, :, None] * self.first[:, None]
        return kept - right[:, :, None] * self.second[:, None]

    def on_vector(self, vector: Array, first: Array, second: Array) -> Array:
        """The same update of one row, whose entries at the two pivots are given."""
        left, right = self.factors(first, second)
        return vector * self.keep - left * self.first - right * self.second

    def on_diagonal(self, diagonal: Array, free: Array) -> Array:
        """The new diagonal, floored so that it is negative exactly where `free`."""
        diagonal = self.on_vector(diagonal, self.first, self.second)
        tiny = np.finfo(np.float64).tiny
        return jnp.where(
            free, jnp.minimum(diagonal, -tiny), jnp.maximum(diagonal, _LEAST_CURVATURE)
        )


class State(NamedTuple):
    """A point and its tableau.

    `pending` is applied to `matrix` at the start of the next step, and is already part of all
    else. Crossing the loop's boundary makes XLA store its vectors; otherwise it recomputes them
    for every entry of the matrix, at ten times the cost.
    """

    matrix: Array
    pending: Pivot
    diagonal: Array
    """Negative for a free variable, positive for a fixed one."""
    values: Array
    residual: Array
    """For a free variable, its distance to the minimiser; for a fixed one, the gradient there."""
    moving: Array


def start(system: Array, values: Array, gradient: Array, slacks: int, moving: Array) -> State:
    """The state at `values`, with the slacks and the largest weight free.

    `system` is [[Q, A'], [A, 0]], and `gradient` is Q w in the weights' places.
    """
    index = jnp.arange(values.shape[1])
    is_weight = index < len(index) - slacks
    anchor, _ = largest(jnp.where(is_weight, values, 0.0))
    at_anchor = index == anchor
    # Eliminate the anchor, as 1 minus the other weights.
    column = row_of(system, anchor)
    column = jnp.where(at_anchor, 1.0, column - is_weight * _entry(column, anchor) / 2)
    others = (is_weight & ~at_anchor).astype(float)
    zero = jnp.zeros(anchor.shape)
    pending = Pivot((anchor, anchor), others, column, zero, zero + 1, zero)
    diagonal = pending.on_diagonal(diagonal_of(system), at_anchor | ~is_weight)
    residual = others * (gradient - _entry(gradient, anchor))
    return State(system, pending, diagonal, values, residual, moving)


def step(state: State, width: Array, slacks: int, warm: bool) -> State:
    """Free one variable, move, and fix the one that blocks. A finished lane stays as it is."""
    matrix = state.pending.on_matrix(state.matrix)
    _, _, diagonal, values, residual, moving = state
    index, free = jnp.arange(values.shape[1]), diagonal < 0

    # Only the total violation counts while there is one.
    violated, violation_gradient = _violation_gradient(matrix, values, width, slacks)
    gradient = jnp.where(violated, violation_gradient, residual)

    # The gain of a Newton step picks better than the gradient: a fifth fewer steps. Capping that
    # step keeps a weight from creeping through its near-duplicate neighbours one by one.
    can_rise, can_fall = ~free & (values < width - MARGIN), ~free & (values > MARGIN)
    wanted = (can_rise & (gradient < -_LEAST_GRADIENT)) | (can_fall & (gradient > _LEAST_GRADIENT))
    gain = gradient**2 * _rough_reciprocal(diagonal + abs(gradient) / _USUAL_STEP)
    interior = can_rise & can_fall
    gain = jnp.where(wanted, jnp.where(interior, gain * _INTERIOR_PRIORITY, gain), 0.0)
    entering, best_gain = largest(gain)
    found = moving & (best_gain > 0)
    column, curvature = row_of(matrix, entering), _entry(diagonal, entering)
    slope = jnp.where(found, _entry(gradient, entering), 0.0)
    stride = -jnp.where(violated, jnp.sign(slope) * _UNBOUNDED_STEP, slope) / jnp.where(
        violated, 1.0, curvature
    )
    newton = (moving & ~violated).astype(float)

    def direction(index: Array, diagonal: Array, residual: Array, column: Array) -> Array:
        own = jnp.where(index == entering, stride, 0.0)
        return jnp.where(diagonal < 0, newton * residual + stride * column, own)

    # Of variables that block almost at once, the margin picks the fastest: the largest pivot.
    motion = direction(index, diagonal, residual, column)
    _, room = _next_bound(values, width, motion)
    speed = jnp.abs(motion) / jnp.maximum(room + MARGIN, MARGIN / 64)
    if warm:
        waiting = jnp.where(interior & (index != entering), 0.5, 0.0)
        speed = jnp.where(speed > 1, speed, waiting)
    other, speed = largest(speed)
    blocked = speed > 1
    at_other = [_entry(array, other) for array in (diagonal, residual, column, values, width)]
    other_diagonal, other_residual, corner, other_value, other_width = at_other
    other_motion = direction(other, other_diagonal, other_residual, corner)
    bound, room = _next_bound(other_value, other_width, other_motion)
    share = jnp.where(blocked, jnp.maximum(room, 0), 1) / jnp.where(blocked, abs(other_motion), 1)
    values = jnp.where(
        index == jnp.where(blocked & (room > 0), other, -1), bound, values + share * motion
    )

    def moved(diagonal: Array, residual: Array, column: Array) -> Array:
        shrunk = residual * (1 - share * newton)
        return jnp.where(diagonal < 0, shrunk, residual + share * stride * column)

    # A variable that runs into its own other bound stays fixed.
    swaps = ~(found & blocked & (entering == other))
    has_first, has_second = found & swaps, blocked & swaps
    if warm:
        independent = corner**2 < (1 - _LEAST_INDEPENDENCE) * curvature * other_diagonal
        has_second |= found & ~blocked & (speed > 0) & independent
    places = jnp.where(has_first, entering, -1), jnp.where(has_second, other, -1)
    is_first, is_second = (index == place for place in places)
    keep = ~(is_first | is_second)
    top, bottom = jnp.where(has_first, curvature, 1.0), jnp.where(has_second, other_diagonal, -1.0)
    coupling = jnp.where(has_first & has_second, corner, 0.0)
    determinant = top * bottom - coupling**2
    pivot = Pivot(
        places=places,
        first=jnp.where(keep, column, is_first.astype(float)),
        second=jnp.where(keep, row_of(matrix, other), jnp.where(is_second, jnp.sign(bottom), 0.0)),
        top=jnp.where(has_first, bottom, 0.0) / determinant,
        corner=-coupling / determinant,
        bottom=jnp.where(has_second, top, 0.0) / determinant,
    )
    residual = pivot.on_vector(
        moved(diagonal, residual, column),
        moved(curvature, _entry(residual, entering), curvature),
        moved(other_diagonal, other_residual, corner),
    )
    diagonal = pivot.on_diagonal(diagonal, free == keep)
    return State(matrix, pivot, diagonal, values, residual, found | blocked)


def violations(values: Array, width: Array) -> Array:
    """1 or -1 where a value is above or below its bounds by more than twice the margin, else 0."""
    return jnp.where(values > width + 2 * MARGIN, 1.0, jnp.where(values < -2 * MARGIN, -1.0, 0.0))


def violation_prices(state: State, width: Array, slacks: slice) -> Array:
    """For one lane that has stopped, the total violation's derivative in each slack's bound."""
    signs = violations(state.values, width)[slacks]
    return jnp.where(state.diagonal[slacks] < 0, -signs, signs @ state.matrix[slacks, slacks])


def largest(scores: Array) -> tuple[Array, Array]:
    """The index and value of the largest of scores that are not negative, to about 12 digits.

    Such floats order as their bits do, so one integer maximum with the index in the lowest bits
    does the work of `argmax`, which is slower and fails in local float64.
    """
    count = scores.shape[1]
    low_bits = np.int64(2 ** count.bit_length() - 1)
    keys = lax.bitcast_convert_type(scores, jnp.int64) & ~low_bits | jnp.arange(count)
    # XLA splits a reduction of more than 32 entries into two slower kernels.
    if 32 < count <= 64:
        keys = jnp.maximum(keys[:, : (count + 1) // 2], keys[:, count // 2 :])
    key = keys.max(axis=1, keepdims=True)
    return key & low_bits, lax.bitcast_convert_type(key & ~low_bits, jnp.float64)


def row_of(array: Array, index: Array) -> Array:
    """array[lane, index[lane]]. One flat index makes the cheapest gather."""
    lanes, count, *rest = array.shape
    flat = jnp.arange(lanes) * count + index[:, 0]
    rows = array.reshape(lanes * count, *rest).at[flat]
    return rows.get(mode="promise_in_bounds", wrap_negative_indices=False)


def diagonal_of(matrix: Array) -> Array:
    """Each lane's diagonal, as a strided slice."""
    lanes, count, _ = matrix.shape
    return lax.slice_in_dim(matrix.reshape(lanes, -1), 0, None, count + 1, axis=1)


def _entry(vector: Array, index: Array) -> Array:
    return row_of(vector, index)[:, None]


def _rough_reciprocal(positive: Array) -> Array:
    """Within 13%, by negating the exponent. XLA gives a true division a pass of its own."""
    twice_one = 2 * np.float64(1).view(np.int64)
    bits = twice_one - lax.bitcast_convert_type(positive, jnp.int64)
    return lax.bitcast_convert_type(bits, jnp.float64)


def _next_bound(values: Array, width: Array, motion: Array) -> tuple[Array, Array]:
    """The bound ahead and the distance to it. A slack out of bounds stops on reaching them."""
    above, below = values > width + 2 * MARGIN, values < -2 * MARGIN
    floor = jnp.where(above, width, jnp.where(below, -jnp.inf, 0.0))
    ceiling = jnp.where(below, 0.0, jnp.where(above, jnp.inf, width))
    rising = motion > 0
    return jnp.where(rising, ceiling, floor), jnp.where(rising, ceiling - values, values - floor)


def _violation_gradient(
    matrix: Array, values: Array, width: Array, slacks: int
) -> tuple[Array, Array]:
    """Whether any slack is out of bounds, and the gradient of their total violation."""
    first = values.shape[1] - slacks
    signs, rows = violations(values[:, first:], width[:, first:]), matrix[:, first:]
    violated = jnp.any(signs != 0, axis=1, keepdims=True)
    if slacks > 8:
        return violated, jnp.vecmat(signs, rows)
    # Written out, a few rows fuse into their consumers.
    terms = (signs[:, k, None] * rows[:, k] for k in range(slacks))
    return violated, sum(terms, jnp.zeros_like(values))
