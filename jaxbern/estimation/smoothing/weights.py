"""From the bins' probabilities to the weights of a Bernstein density that meets the constraints."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import betainc

from jaxbern.estimation.smoothing.grid import unit_bins, unit_edges
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import each_lane, numpy_or_lanes
from jaxbern.polynomials.binomials import log_binomials
from jaxbern.polynomials.points import Point
from jaxbern.solvers.projection import project
from jaxbern.solvers.simplex_qp import Rows
from jaxbern.solvers.tilt import tilt

_FLOOR = 0.02
"""This many observations are spread as the base is, so that no point has a density of 0."""

_SPIKE = 8.0


class Written(NamedTuple):
    weights: Array
    misfit: Array
    """The chi-square distance from the probabilities that the weights were to give, and that of
    any one bin which holds far more of the data than they allow."""


@functools.lru_cache(maxsize=16)
def bin_masses(bins: int, order: int) -> np.ndarray:
    """Each component's expected share of each bin, with shape (order, bins)."""
    j, edges = np.arange(1, order + 1)[:, None], unit_edges(bins)
    masses = np.diff(betainc(j, order + 1 - j, edges), axis=1)
    # An observation covers a bin's width, which adds a twelfth of its square to the variance.
    return masses + np.diff(np.pad(masses, [(0, 0), (1, 1)], "edge"), 2, axis=1) / 24


@functools.partial(jax.jit, static_argnums=(2, 3))
def write(probabilities: Array, counts: Array, order: int, steps: int) -> Written:
    """The weights of greatest likelihood for the bins' probabilities, by over-relaxed EM."""

    def one_lane(target: Array, counts: Array) -> Written:
        masses, widths = bin_masses(len(target), order), unit_bins(len(target))[1]
        floor = _FLOOR / (counts.sum() + 1)
        target = (1 - floor) * target + floor * widths

        def step(weights: Array, _: None) -> tuple[Array, None]:
            ratios = masses @ (target / (weights @ masses))
            return weights * ratios * jnp.sqrt(ratios), None

        weights = lax.scan(step, masses @ (target / widths) / order, length=steps)[0]
        weights = jnp.maximum(weights / weights.sum(), floor / order / 2)
        weights /= weights.sum()
        fitted = weights @ masses
        size, seen = counts.sum(), counts / counts.sum()
        spike = jnp.max(jnp.maximum(seen - fitted, 0) ** 2 / (seen + fitted)) - _SPIKE / size
        distance = jnp.sum(2 * (fitted - target) ** 2 / (fitted + target))
        return Written(weights, distance + jnp.maximum(spike, 0))

    return each_lane(one_lane, order)(probabilities, counts)


@functools.partial(jax.jit, static_argnums=(2, 3))
def constrain(weights: Array, rows: Rows, bins: int, shaped: bool) -> tuple[Array, Array]:
    """The nearest weights that meet the rows, and a status.

    Moments alone are met by an exponential tilt. Shapes take a projection of the density in squared
    distance, which leaves a little of the base in.
    """

    def one_lane(weights: Array, rows: Rows) -> tuple[Array, Array]:
        if not shaped:
            logits, status = tilt(jnp.log(weights), rows)
            return jnp.maximum(jnp.exp(logits), 1e-30), status
        order, floor = len(weights), 1e-7
        design = bin_masses(bins, order) / np.sqrt(unit_bins(bins)[1] * order)
        matrix = (1 - floor) * rows.matrix + floor * rows.matrix.mean(axis=1, keepdims=True)
        metric = design @ design.T + 1e-4 * np.eye(order)
        nearest, status = project(weights, rows._replace(matrix=matrix), metric)
        return (1 - floor) * nearest + floor / order, status

    return each_lane(one_lane, rows.matrix.size + len(weights))(weights, rows)


@numpy_or_lanes
def describe(xp: Any, weights: Numbers, points: Point, observed: Numbers, *, bins: int) -> Any:
    """The effective order, and the log-likelihood on the unit scale.

    Each component of order m has Fisher information 4 (m - 1) about a shift of the angle
    arcsin sqrt(u), and mixing never adds any. So the density's own gives the order that it needs.
    """
    order, widths = len(weights), unit_bins(bins)[1]
    roots = xp.sqrt(xp.einsum("k,kb", weights, bin_masses(bins, order)) / widths)
    information = xp.diff(roots) ** 2 @ (widths[1:] + widths[:-1]) / 2 * (4 * bins / np.pi) ** 2
    effective = xp.clip(xp.ceil(0.9 + information / 4), 1, order).astype(np.int32)
    return effective, observed @ xp.log(_heights(xp, weights, points))


def _heights(xp: Any, weights: Numbers, points: Point) -> Numbers:
    """The density, with nothing to compile. A run of terms shares one exponential."""
    order, run = len(weights), math.gcd(len(weights), 16)
    lower, upper = (xp.log(each) for each in points)
    binomials = log_binomials(order - 1).reshape(-1, run)
    steps, starts = np.arange(run)[:, None], np.arange(0, order, run)[:, None]
    within = xp.exp(xp.maximum(steps * lower + (run - 1 - steps) * upper, -400))
    shared = xp.exp(
        xp.maximum(starts * lower + (order - run - starts) * upper + binomials[:, :1], -200)
    )
    scaled = weights.reshape(-1, run) * np.exp(binomials - binomials[:, :1])
    return order * xp.sum(shared * xp.einsum("rs,sg->rg", scaled, within), axis=0)
