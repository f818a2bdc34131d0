"""What an optimiser that works through a parametrisation cannot see: the weights themselves.

A weight that a softmax has driven to nothing, or a projection to zero, has no gradient left,
whether or not it is wanted. For one lane, in float64.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.solvers.simplex_qp import Rows, solve_simplex_qp

_LENGTHS = np.append(0.5 ** np.arange(30), 0.0)


class Loss(NamedTuple):
    """A function of the weights, which may be computed in float32."""

    with_gradient: Callable[[Array], tuple[Array, Array]]
    curvature: Callable[[Array, Array], Array]
    """The Hessian at a point, times a direction."""
    rounding: Any


def revive(loss: Loss, weights: Array, rows: Rows) -> tuple[Array, Array]:
    """The optimality gap at `weights`, beyond rounding, and a Newton step from there.

    With g the gradient and any prices of the rows, no feasible v has g'(w - v) above the gap, so it
    bounds how far a convex loss can still fall.
    """
    here, gradient = loss.with_gradient(weights)
    slopes, toward = gradient - gradient @ weights, jnp.eye(len(weights)) - weights
    hessian = lax.map(lambda axis: loss.curvature(weights, axis), jnp.eye(len(weights)))
    sizes, axes = jnp.linalg.eigh(toward @ hessian @ toward.T)
    axes = toward @ axes
    bends = (axes * jnp.abs(sizes)) @ axes.T
    # A constant keeps the model positive, and the median keeps a few steep vertices from ruling.
    gram = bends + slopes[:, None] + slopes - 2 * slopes.min()
    scale = jnp.median(jnp.diag(gram)) + 1e-300
    found = solve_simplex_qp(gram[None] / scale, jax.tree.map(lambda array: array[None], rows))
    step, prices = jnp.nan_to_num(found.weights[0] - weights), found.multipliers[0] * scale / 2

    levels = rows.matrix @ weights
    room = jnp.where(prices > 0, levels - rows.lower, rows.upper - levels)
    prices, room = (jnp.where(room < jnp.inf, array, 0.0) for array in (prices, room))
    reduced = slopes - prices @ rows.matrix
    noise = loss.rounding * (jnp.abs(hessian) @ weights + jnp.abs(gradient))
    gap = weights @ (reduced - noise) - jnp.min(reduced + noise)
    gap += jnp.abs(prices) @ jnp.maximum(room - 4 * rows.tolerance, 0)
    # Where rounding hides the gap, the step may still promise a fall that the loss can show.
    slack = loss.rounding * (abs(here) + jnp.abs(gradient) @ weights)
    gap = jnp.maximum(gap, -reduced @ step - step @ bends @ step / 2 - slack)

    trials = weights + _LENGTHS[:, None] * step
    losses = lax.map(lambda trial: loss.with_gradient(trial)[0], trials)
    losses = jnp.where(jnp.isnan(losses), jnp.inf, losses)
    return gap, trials[jnp.argmax(losses <= losses.min() + slack)]
