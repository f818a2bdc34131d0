"""One step of a primal active-set method, by principal pivots on a symmetric tableau.

The variables are the weights, then one slack for each row, equal to that row times the weights.
Each has bounds, and is either *free* or *fixed* at its present value. With the equalities
(sum of weights, slack definitions) eliminated, the tableau T holds

    T[fixed, fixed]   the Hessian left after minimising over the free variables,
    T[free, fixed]    how that minimiser moves with each fixed variable,
    T[free, free]     minus the inverse Hessian of the free variables.

A step frees the fixed variable that promises most, moves toward the new minimiser until a bound
blocks the way, and fixes the variable that blocked. Both changes are made in one 2 x 2 pivot. Its
determinant T_jj T_ii - T_ij^2 is a sum of two terms of one sign, so it is safe where either
1 x 1 pivot is zero: along a flat direction of a singular Hessian, and at a vertex. While a slack is
out of bounds, the same step is the simplex method on the total violation.

Every function here handles one lane, in float64.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_LEAST_GRADIENT = 1e-15
_LEAST_CURVATURE = 1e-15
_UNBOUNDED_STEP = 1e3
_INTERIOR_PRIORITY = 1e40


class Bounds(NamedTuple):
    """Each variable's bounds, and how far it may pass them rather than force a tiny pivot."""

    lower: Array
    upper: Array
    margin: Array


class Pivot(NamedTuple):
    """The update T <- T * keep keep' - first first_factor' - second second_factor'."""

    keep: Array
    first: Array
    first_factor: Array
    second: Array
    second_factor: Array


class State(NamedTuple):
    """A point and its tableau.

    `pending` is applied to `matrix` at the start of the next step, and is already part of all
    else. Crossing the loop's boundary makes XLA store its vectors; otherwise it recomputes them
    for every entry of the matrix, at ten times the cost.
    """

    matrix: Array
    pending: Pivot
    diagonal: Array
    values: Array
    residual: Array
    """For a free variable, its distance to the minimiser; for a fixed one, the gradient there."""
    free: Array
    moving: Array


def start(system: Array, weights: Array, product: Array, slacks: int, moving: Array) -> State:
    """The state at `weights`, with the slacks and the largest weight free.

    `system` is [[Q, A'], [A, 0]], `weights` has zeros in the slacks' places, and `product` is
    `system @ weights`.
    """
    index = jnp.arange(len(weights))
    is_weight = index < len(weights) - slacks
    anchor, _ = largest(weights)
    at_anchor = index == anchor
    # Eliminate the anchor, as 1 minus the other weights.
    column = _entry(system, anchor)
    column = jnp.where(at_anchor, 1.0, column - is_weight * _entry(column, anchor) / 2)
    others = (is_weight & ~at_anchor).astype(float)
    pending = Pivot((~at_anchor).astype(float), others, column, column, others)
    return State(
        matrix=system,
        pending=pending,
        diagonal=system[index, index] * pending.keep - 2 * others * column,
        values=jnp.where(is_weight, weights, product),
        residual=others * (product - _entry(product, anchor)),
        free=at_anchor | ~is_weight,
        moving=moving,
    )


def step(state: State, bounds: Bounds, slacks: int) -> State:
    """Free one variable, move, and fix the one that blocks. A finished lane stays as it is."""
    matrix = _apply(state.pending, state.matrix)
    _, _, diagonal, values, residual, free, moving = state
    lower, upper, margin = bounds
    index = jnp.arange(len(values))

    # Only the total violation counts while there is one.
    excess = violations(values, bounds)
    violated, violation_gradient = _violation_gradient(matrix, excess, slacks)
    gradient = jnp.where(violated, violation_gradient, residual)
    curvature = jnp.where(violated, 1.0, jnp.maximum(diagonal, _LEAST_CURVATURE))

    # The gain of a full Newton step picks better than the gradient: a quarter fewer steps.
    can_rise, can_fall = values < upper - margin, values > lower + margin
    wanted = (can_rise & (gradient < -_LEAST_GRADIENT)) | (can_fall & (gradient > _LEAST_GRADIENT))
    gain = gradient**2 / curvature * jnp.where(can_rise & can_fall, _INTERIOR_PRIORITY, 1.0)
    entering, best_gain = largest(jnp.where(wanted & ~free & moving, gain, 0.0))
    found = best_gain > 0
    column = _entry(matrix, entering)
    pivot = jnp.maximum(_entry(diagonal, entering), _LEAST_CURVATURE)
    slope = jnp.where(found, _entry(gradient, entering), 0.0)
    stride = -jnp.where(violated, jnp.sign(slope) * _UNBOUNDED_STEP, slope / pivot)
    newton = (moving & ~violated).astype(float)
    direction = jnp.where(free, newton * residual + stride * column, (index == entering) * stride)

    # A slack out of bounds stops on reaching them. Of near ties, the margin picks the fastest.
    rising = direction > 0
    floor = jnp.where(excess > 0, upper, jnp.where(excess < 0, -jnp.inf, lower))
    ceiling = jnp.where(excess < 0, lower, jnp.where(excess > 0, jnp.inf, upper))
    room = jnp.where(rising, ceiling - values, values - floor)
    leaving, speed = largest(jnp.abs(direction) / jnp.maximum(room + margin, margin / 64))
    blocked = speed > 1
    distance = jnp.maximum(_entry(room, leaving), 0.0)
    share = jnp.where(blocked, distance, 1.0) / jnp.where(
        blocked, jnp.abs(_entry(direction, leaving)), 1.0
    )
    arrived = blocked & (index == leaving) & (room > 0)
    values = jnp.where(arrived, jnp.where(rising, ceiling, floor), values + share * direction)
    residual = jnp.where(free, residual * (1 - share * newton), residual + share * stride * column)

    # A variable that runs into its own other bound stays fixed.
    swaps = ~(found & blocked & (entering == leaving))
    enters, leaves = found & swaps, blocked & swaps
    is_entering, is_leaving = enters & (index == entering), leaves & (index == leaving)
    keep = ~(is_entering | is_leaving)
    first = jnp.where(keep & enters, column, is_entering.astype(float))
    second = jnp.where(keep & leaves, _entry(matrix, leaving), -is_leaving.astype(float))
    top = jnp.where(enters, pivot, 1.0)
    bottom = jnp.where(leaves, jnp.minimum(_entry(diagonal, leaving), 0.0), -1.0)
    corner = jnp.where(enters & leaves, _entry(column, leaving), 0.0)
    determinant = top * bottom - corner**2
    first_factor = (bottom / determinant) * first - (corner / determinant) * second
    second_factor = (top / determinant) * second - (corner / determinant) * first
    return State(
        matrix=matrix,
        pending=Pivot(keep.astype(float), first, first_factor, second, second_factor),
        diagonal=jnp.where(keep, diagonal, 0.0) - first * first_factor - second * second_factor,
        values=values,
        residual=jnp.where(keep, residual, 0.0)
        - first_factor * jnp.where(enters, _entry(residual, entering), 0.0)
        - second_factor * jnp.where(leaves, _entry(residual, leaving), 0.0),
        free=free == keep,
        moving=found | blocked,
    )


def violations(values: Array, bounds: Bounds) -> Array:
    """1 or -1 where a value is above or below its bounds by more than twice the margin, else 0."""
    above = values > bounds.upper + 2 * bounds.margin
    return jnp.where(above, 1.0, jnp.where(values < bounds.lower - 2 * bounds.margin, -1.0, 0.0))


def largest(scores: Array) -> tuple[Array, Array]:
    """The index and value of the largest of scores that are not negative, to about 12 digits.

    Such floats order as their bits do, so one integer maximum with the index in the lowest bits
    does the work of `argmax`, which is slower and fails in local float64.
    """
    low_bits = np.int64(2 ** len(scores).bit_length() - 1)
    keys = lax.bitcast_convert_type(scores, jnp.int64) & ~low_bits | jnp.arange(len(scores))
    # XLA splits a reduction of more than 32 entries into two slower kernels.
    if 32 < len(keys) <= 64:
        half = (len(keys) + 1) // 2
        keys = jnp.maximum(keys[:half], keys[-half:])
    key = keys.max()
    return key & low_bits, lax.bitcast_convert_type(key & ~low_bits, jnp.float64)


def _entry(array: Array, index: Array) -> Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _apply(pivot: Pivot, matrix: Array) -> Array:
    # Zeroing the pivots' rows and columns first writes them afresh, with no cancellation.
    kept = matrix * pivot.keep[:, None] * pivot.keep
    kept -= pivot.first[:, None] * pivot.first_factor
    return kept - pivot.second[:, None] * pivot.second_factor


def _violation_gradient(matrix: Array, excess: Array, slacks: int) -> tuple[Array, Array]:
    """Whether any slack is out of bounds, and the gradient of their total violation."""
    first = len(excess) - slacks
    if slacks > 8:
        return jnp.any(excess[first:] != 0), excess[first:] @ matrix[first:]
    # Written out, a few rows fuse into their consumers.
    violated, gradient = jnp.bool_(False), jnp.zeros_like(excess)
    for k in range(first, len(excess)):
        violated, gradient = violated | (excess[k] != 0), gradient + excess[k] * matrix[k]
    return violated, gradient
