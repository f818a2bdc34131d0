"""A spline made ready for a shape."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.distributions.spline import Spline
from jaxbern.methods.smooth.steps import to_spline
from jaxbern.numerics.arrays import library

_THINNING = 4
"""A shape keeps every fourth knot, since a projection's time grows as their number cubed."""


def coarsen(spline: Spline, centre: Array | None) -> Spline:
    """With fewer knots, which are symmetric about `centre` if there is one."""
    xp = library(spline)
    knots, scale, index = spline.knots[::_THINNING], spline.tail_scale, spline.tail_index
    if centre is not None:
        half = xp.append(0.0, xp.sort(abs(knots - centre))[2::2])
        half = xp.append(half[:-1], abs(knots[np.array([0, -1])] - centre).max())
        knots = xp.concatenate([centre - half[:0:-1], centre + half])
        scale, index = xp.where(scale > 0, half[-1], 0.0), xp.full(2, index.max())
    below, above = spline.tails(knots)
    masses = xp.where(below[1:] < 0.5, xp.diff(below), -xp.diff(above))
    return to_spline(knots, xp.maximum(masses, 1e-200), scale, index)


def highest(spline: Spline) -> Array:
    """About where the density peaks. A component with next to no weight is passed over."""
    heights = jnp.where(spline.weights() > 1e-6, spline.log_heights, -np.inf)
    return spline.abscissae()[jnp.argmax(heights)]
