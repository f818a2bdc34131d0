"""Where the rows leave a tail open, a known moment or quantile says how it goes on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.methods.smooth.pilot import SURPRISE, log_survivals, reshape_tails
from jaxbern.numerics.arrays import SIDES
from jaxbern.numerics.precision import TINY
from jaxbern.solvers.simplex_qp import Rows

_SCORES = np.linspace(-3, 3, 121)
"""The standard normal values over which a tail's hazard is averaged."""


class Openness(NamedTuple):
    starts: Array
    """Of the two open tails. One that is not open has an infinite start."""
    size: Array
    """The number of rows."""


def bend_open_tails(weights: Array, places: Array, rows: Rows, openness: Openness) -> Array:
    """With each tail's hazard changed by the factor that the constraints make likely.

    That costs no likelihood, while a gap that is left to the tilt costs size x gap^2 / 2 variances.
    The first components lie at these `places`, and the rest are point masses.
    """
    levels = rows.matrix @ weights
    variances = (rows.matrix - levels[:, None]) ** 2 @ weights + TINY
    silent = SIDES[:, None] * (places - openness.starts[:, None]) > 0
    silent = jnp.pad(silent, [(0, 0), (0, len(weights) - len(places))])
    for side in np.eye(2, dtype=bool):
        own = silent & side[:, None]
        logs = np.expm1(SURPRISE * _SCORES)[:, None, None] * log_survivals(weights, own)
        each = jax.vmap(reshape_tails, (None, 0, None))(weights, weights * jnp.exp(logs), own)
        levels = each @ rows.matrix.T
        gaps = jnp.clip(levels, rows.lower, rows.upper) - levels
        costs = (_SCORES**2 + openness.size * jnp.sum(gaps**2 / variances, axis=1)) / 2
        bent = jax.nn.softmax(-costs) @ each
        # Constraints that hold already leave the tail as it is.
        weights = jnp.where(gaps[len(_SCORES) // 2].any(), bent, weights)
    return weights
