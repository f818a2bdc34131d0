"""The shapes, as rows on a spline's weights.

A quadratic spline's slope is linear between the knots. So a sign of the slopes at the knots, or of
their differences, holds everywhere.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.constraints.reading import Target
from jaxbern.constraints.rows import LEAST_TOLERANCE
from jaxbern.constraints.shapes import SIGNS, Symmetric, Unimodal, symmetry_rows
from jaxbern.distributions.spline import Spline
from jaxbern.methods.smooth.estimate import to_spline
from jaxbern.numerics.arrays import SIDES, Numbers
from jaxbern.solvers.simplex_qp import Rows

_THINNING = 4
"""A shape keeps every fourth knot, since a projection's time grows as their number cubed."""


def coarsen(spline: Spline, centre: Array | None) -> Spline:
    """With fewer knots, which are symmetric about `centre` if there is one."""
    knots, scale, index = spline.knots[::_THINNING], spline.tail_scale, spline.tail_index
    if centre is not None:
        half = jnp.append(0.0, jnp.sort(abs(knots - centre))[2::2])
        half = jnp.append(half[:-1], abs(knots[np.array([0, -1])] - centre).max())
        knots = jnp.concatenate([centre - half[:0:-1], centre + half])
        scale, index = jnp.where(scale > 0, half[-1], 0.0), jnp.full(2, index.max())
    below, above = spline.tails(knots)
    masses = jnp.where(below[1:] < 0.5, jnp.diff(below), -jnp.diff(above))
    return to_spline(knots, jnp.maximum(masses, 1e-200), scale, index)


def highest(spline: Spline) -> Array:
    """About where the density peaks. A component with next to no weight is passed over."""
    heights = jnp.where(spline.weights() > 1e-6, spline.log_heights, -np.inf)
    return spline.abscissae()[jnp.argmax(heights)]


def shape_rows(target: Target, spline: Spline, mode: Numbers) -> tuple[Rows, Array]:
    """The rows, and whether the target makes sense."""
    if target.kind is Symmetric:
        return _rows(symmetry_rows(len(spline.log_heights)), 0.0), jnp.array(True)
    to_heights = jnp.diag(jnp.exp(-spline.log_areas()))
    slopes = jnp.diff(to_heights, axis=0) / (jnp.diff(spline.abscissae())[:, None] + 1e-100)
    if target.kind is not Unimodal:
        sign, derivative = SIGNS[target.kind]
        return _rows(sign * jnp.diff(slopes, derivative - 1, axis=0), np.inf), jnp.array(True)
    mode = mode if target.detail is None else target.detail
    knots, ends = spline.knots, spline.knots[np.array([0, -1])]
    place = jnp.interp(mode, knots, np.arange(len(knots), dtype=float))
    past = SIDES * (mode - ends) / (target.rounding * abs(ends) + 1e-300)
    signs = jnp.where(past[0] > -2, -1, jnp.where(past[1] > -2, 1, jnp.sign(mode - knots)))
    at_mode = jnp.maximum(1 - abs(np.arange(len(knots)) - place), 0) @ slopes
    at_mode *= target.exact & (past <= -2).all()
    rows = _rows(
        jnp.vstack([signs[:, None] * slopes, at_mode]), np.append(np.full(len(knots), np.inf), 0)
    )
    return rows, (past <= 2).all()


def _rows(matrix: Array | np.ndarray, upper: float | np.ndarray) -> Rows:
    """Each between 0 and `upper`, and scaled to a greatest entry of 1."""
    scale = lax.stop_gradient(jnp.abs(matrix).max(axis=1, keepdims=True))
    zeros = jnp.zeros(len(matrix))
    return Rows(
        matrix / jnp.where(scale > 0, scale, 1.0), zeros, zeros + upper, zeros + LEAST_TOLERANCE
    )
