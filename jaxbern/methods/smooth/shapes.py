"""A spline made ready for a shape."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.distributions.spline import Spline
from jaxbern.methods.smooth.steps import to_spline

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
