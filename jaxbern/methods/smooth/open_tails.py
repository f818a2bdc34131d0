"""The density where the rows say nothing: past their last finite end, or outside their windows."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.methods.smooth.pilot import Pilot
from jaxbern.methods.smooth.tails import starting_heights
from jaxbern.numerics.arrays import SIDES, library
from jaxbern.numerics.precision import TINY
from jaxbern.solvers.simplex_qp import Rows

_MOST_STRETCH = 5.0
"""Of the pilot's tail. A longer one would run past the cells."""

_SURPRISE = 0.7
"""The deviation of the logarithm of what the data leave open: a tail's hazard, or hidden mass."""

_ONSET = 2.0
"""A change of hazard sets in at this rate, for each unit of cumulative hazard. An exponential tail
then goes on falling for factors up to 2, and can lose over half of its mean."""

_KEPT = 1e-12
"""So much of a tail keeps its hazard, so that the density stays positive."""

_SCORES = np.linspace(-5, 5, 151)
"""The standard normal values over which a tail's hazard is averaged."""


class Openness(NamedTuple):
    starts: Array
    """Of the two open tails. One that is not open has an infinite start."""
    size: Array
    """The number of rows."""


def _past(knots: Array, ends: Array) -> Array:
    """The share of each cell that lies outside each of two ends."""
    xp = library(knots)
    ends = xp.clip(ends, knots[0], knots[-1])[:, None]
    below = xp.clip((ends - knots[:-1]) / (xp.diff(knots) + TINY), 0, 1)
    return xp.stack([below[0], 1 - below[1]])


def silent_cells(knots: Array, pilot: Pilot) -> Array:
    """For each side, the cells of an open tail, and those that truncation hid."""
    hidden = _past(knots, pilot.seen) > 0.5
    return library(knots).stack([(_past(knots, pilot.open_starts) > 0.999) & ~hidden, hidden])


def blend_tails(probabilities: Array, knots: Array, pilot: Pilot, silent: Array) -> Array:
    """In an open tail, the geometric mean of the members' density and a generalised Pareto one.

    Nothing there holds a member back, and one may rise again far out. The Pareto has the pilot's
    index, and the members' mass and starting height.
    """
    xp = library(probabilities)
    heights = starting_heights(silent, probabilities / (xp.diff(knots) + 1e-100))
    scale = ((silent * 1.0) @ probabilities + 1e-100) / (heights + 1e-100)
    tails = pilot.tails._replace(scale=xp.minimum(scale, _MOST_STRETCH * pilot.tails.scale))
    own = abs(xp.diff(tails.survival(SIDES[:, None] * (knots - tails.start[:, None]))))
    return _reshape_tails(probabilities, xp.sqrt(probabilities * own + TINY), silent)


def _reshape_tails(probabilities: Array, shapes: Array, silent: Array) -> Array:
    """Each side's `silent` cells take their shape from `shapes`, and keep their total."""
    xp = library(probabilities)
    shapes = xp.where(silent, shapes, 0)
    totals = xp.where(silent, probabilities, 0).sum(axis=1, keepdims=True)
    shapes *= totals / (shapes.sum(axis=1, keepdims=True) + 1e-30)
    return xp.where(silent.any(axis=0), shapes.sum(axis=0), probabilities)


def _log_survivals(probabilities: Array, silent: Array) -> Array:
    """Within each side's `silent` cells, at their centres, and 0 elsewhere."""
    xp = library(probabilities)
    own = xp.where(silent, probabilities, 0)
    beyond = xp.stack([xp.cumsum(own[0]), xp.cumsum(own[1, ::-1])[::-1]]) - own / 2
    relative = beyond / (own.sum(axis=1, keepdims=True) + 1e-30)
    return xp.log(xp.where(silent, relative + 1e-30, 1))


def _with_hazard(probabilities: Array, silent: Array, factors: Array) -> Array:
    """With the hazard in each side's `silent` cells times a factor, and their total kept."""
    shapes = probabilities * library(probabilities).exp(
        (factors - 1) * _log_survivals(probabilities, silent)
    )
    return _reshape_tails(probabilities, shapes, silent)


def _toward_hazard(probabilities: Array, silent: Array, factor: Array) -> Array:
    """The same with a factor that sets in gradually, so that the density makes no step.

    Bands keep the sudden factor, since this one would leave them too narrow where the tail starts.
    The survival function S becomes (1 + (S^-onset - 1) / factor)^(-factor / onset).
    """
    xp = library(probabilities)
    logs = _log_survivals(probabilities, silent)
    log_rates = xp.log(factor) - xp.log1p((factor - 1) * xp.exp(_ONSET * logs))
    changes = xp.exp((1 + factor / _ONSET) * log_rates + (factor - 1) * logs)
    return _reshape_tails(probabilities, probabilities * (changes + _KEPT), silent)


def surprised(probabilities: Array, quiet: Array, surprise: Array) -> Array:
    """With each open tail's hazard, and the mass that truncation hid, times lognormal factors.

    `quiet` is from `silent_cells`. The likelihood does not change.
    """
    xp = library(probabilities)
    (silent, hidden), factors = quiet, xp.exp(_SURPRISE * surprise)[..., None]
    varied = _with_hazard(probabilities, silent, factors[0])
    return varied * xp.where(hidden, factors[1], 1).prod(0)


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
        vary = functools.partial(_toward_hazard, weights, silent & side[:, None])
        each = jax.vmap(vary)(jnp.exp(_SURPRISE * _SCORES))
        levels = each @ rows.matrix.T
        gaps = jnp.clip(levels, rows.lower, rows.upper) - levels
        costs = (_SCORES**2 + openness.size * jnp.sum(gaps**2 / variances, axis=1)) / 2
        bent = jax.nn.softmax(-costs) @ each
        # Constraints that hold already leave the tail as it is.
        weights = jnp.where(gaps[len(_SCORES) // 2].any(), bent, weights)
    return weights
