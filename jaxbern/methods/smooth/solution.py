"""A summary of a sample as a whole distribution, before and after the constraints. For one lane."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.constraint import Target
from jaxbern.data.intervals import Intervals, Summary
from jaxbern.data.observed.spans import Incomplete, Spans
from jaxbern.distributions import unit
from jaxbern.distributions.bases import Cut
from jaxbern.distributions.point_masses import PointMasses
from jaxbern.distributions.spline import Spline
from jaxbern.domains.components import between
from jaxbern.methods.smooth import polynomial, shapes
from jaxbern.methods.smooth.check import Misfit, find_misfit
from jaxbern.methods.smooth.constrain import constrain
from jaxbern.methods.smooth.evidence import self_consistent
from jaxbern.methods.smooth.mesh import Support
from jaxbern.methods.smooth.open_tails import Openness
from jaxbern.methods.smooth.rows import SmoothRows
from jaxbern.methods.smooth.steps import FLOOR, Recipe, estimate, gather
from jaxbern.numerics.arrays import library, on_host, without_derivative
from jaxbern.numerics.precision import widen
from jaxbern.numerics.sorting import interpolate
from jaxbern.polynomials.evaluation import log_evaluate
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.points import Point

_TAIL_MARGIN = 0.7
"""A constrained moment keeps a tail's index to this share of that at which it would be infinite."""


class Settings(NamedTuple):
    """What fixes the arrays' shapes, and the program."""

    dtype: np.dtype
    polynomial_order: int | None
    """Over a user's base, the number of weights. None for a spline."""
    shaped: bool
    symmetric: bool
    recipe: Recipe = Recipe()
    refit: bool = False


class Inputs(NamedTuple):
    summary: Summary
    support: Support
    powers: list[Array]
    """Of x, whose moments are constrained."""
    centre: Array | None
    """Of symmetry, or a mode, where the constraints settle it."""
    unit_ends: Array | None
    """Over a user's base, the intervals' ends on its unit scale, with shape (2, intervals)."""
    base_logs: Array | None
    """And its log-density at their centres."""
    incomplete: Incomplete | None
    """The censored and truncated rows. Over a user's base, their ends are on its unit scale."""


class Solution(NamedTuple):
    """In the result's precision."""

    continuous: Spline | Array
    """A spline, or a polynomial's weights."""
    masses: PointMasses
    log_likelihood: Array
    order: Array
    freedom: Array | None = None
    """The effective number of parameters, before the constraints."""
    openness: Openness | None = None


def solve(inputs: Inputs, settings: Settings) -> tuple[Solution, Misfit]:
    """Without the constraints; and where that contradicts the sample."""
    xp = library(inputs.summary)
    (data, atoms, rest, _), support = inputs.summary, widen(inputs.support)
    incomplete = widen(inputs.incomplete)
    continuous: Spline | Array
    if settings.polynomial_order is None:
        gathered = gather(inputs.summary, incomplete, support)
        spline, freedom = estimate(gathered, support, settings.recipe, settings.refit)
        pieces, ends = spline.pieces(spline.weights())
        at_knots = xp.cumsum(xp.append(ends[0], sum(pieces.T)))
        cdf = interpolate(data.centres, spline.knots, at_knots)
        continuous = _fit_for_constraints(spline, gathered.layout, inputs, settings)
    else:
        lower, upper = widen(inputs.unit_ends)
        support = support._replace(low=xp.zeros(()), high=xp.ones(()))
        on_unit = inputs.summary._replace(intervals=data._replace(lower=lower, upper=upper))
        gathered = gather(on_unit, incomplete, support)
        spline, freedom = estimate(gathered, support, settings.recipe, settings.refit)
        probabilities = xp.diff(spline.cdf(xp.asarray(polynomial.EDGES)))
        continuous = polynomial.nearest_weights(probabilities, settings.polynomial_order)
        cdf = on_host(unit.tails(continuous, _unit_centres(inputs))[0])
    held = xp.append(atoms.mass, xp.where(rest > 0, rest, FLOOR))
    misfit = find_misfit(*without_derivative((data, cdf)))
    if incomplete is not None:
        cover = xp.column_stack(
            [incomplete.holds * (atoms.mass > 0), _within(continuous, incomplete.spans)]
        )
        held = self_consistent(held, cover, incomplete.spans.mass)
        misfit = Misfit(*(xp.where(incomplete.matters, 0, each) for each in misfit))
    masses = PointMasses(atoms.values, held[:-1] / held.sum(), held[-1] / held.sum())
    solution = _described(continuous, masses, inputs, settings.dtype)
    openness = gathered.pilot and Openness(gathered.pilot.open_starts, gathered.layout.size)
    freedom, openness, misfit = _narrow((freedom, openness, misfit), settings.dtype)
    return solution._replace(freedom=freedom, openness=openness), misfit


def meet(
    free: Solution,
    inputs: Inputs,
    targets: list[Target],
    points: Array,
    places: Array,
    cut: Cut | None,
) -> tuple[Solution, Array, Array]:
    """With the constraints; the solver's status; and whether each target makes sense.

    `points` holds the nodes of the density's quadrature rule, and then the point masses' values.
    `places` has those values on the scale of the targets' quantiles.
    """
    dtype = points.dtype
    continuous, masses, targets, points = widen((free.continuous, free.masses, targets, points))
    spline, own, mode = None, continuous, None
    if isinstance(continuous, Spline):
        spline, own = continuous, continuous.weights()
        mode = shapes.highest(spline) if inputs.centre is None else widen(inputs.centre)
    weights = jnp.append(own / own.sum() * masses.rest, masses.probabilities)
    components = SmoothRows(weights, points, widen(places), spline, widen(cut), mode)
    weights, status, valid = constrain(targets, components, widen(free.openness))
    own, held = jnp.maximum(weights[: len(own)], 1e-250), weights[len(own) :]
    continuous = own / own.sum() if spline is None else spline.with_weights(own)
    masses = PointMasses(masses.values, held, own.sum())
    return _described(continuous, masses, inputs, dtype), status, valid


def _fit_for_constraints(
    spline: Spline, layout: Intervals, inputs: Inputs, settings: Settings
) -> Spline:
    """With the knots and tails that they need, and with the knots in the result's precision."""
    xp = library(spline)
    if settings.shaped:
        centre = widen(inputs.centre)
        if centre is None:
            centre = layout.quantiles(0.5)
        spline = shapes.coarsen(spline, centre if settings.symmetric else None)
    index = xp.minimum(spline.tail_index, _TAIL_MARGIN / xp.array([1e-9, *inputs.powers]).max())
    spline = spline._replace(knots=widen(_narrow(spline.knots, settings.dtype)), tail_index=index)
    return spline._replace(log_heights=spline.log_heights - xp.log(spline.weights().sum()))


def _described(
    continuous: Spline | Array, masses: PointMasses, inputs: Inputs, dtype: np.dtype
) -> Solution:
    xp = library(continuous)
    data, atoms, rest, _ = inputs.summary
    if isinstance(continuous, Spline):
        logs = continuous.log_prob(data.centres)
        ends = xp.where(
            continuous.tail_scale > 0,
            data.centres[np.array([0, -1])],
            continuous.knots[np.array([0, -1])],
        )
        places = (continuous.abscissae() - ends[0]) / (ends[1] - ends[0] + 1e-300)
        order = polynomial.order_needed(places, continuous.log_heights, continuous.weights())
    else:
        count = len(continuous)
        logs = on_host(log_evaluate(Polynomial(continuous * count), _unit_centres(inputs)))
        logs = logs + widen(inputs.base_logs)
        order = polynomial.order_needed(np.linspace(0, 1, count), xp.log(continuous), continuous)
    total = xp.where(rest > 0, data.mass @ (logs + xp.log(masses.rest)), 0.0)
    total += atoms.mass @ xp.log(xp.where(atoms.mass > 0, masses.probabilities, 1.0))
    if inputs.incomplete is not None:
        total += log_likelihood_of_spans(continuous, masses, widen(inputs.incomplete))
    return _narrow(Solution(continuous, masses, total, order), dtype)._replace(order=order)


def log_likelihood_of_spans(
    continuous: Spline | Array, masses: PointMasses, incomplete: Incomplete
) -> Array:
    xp = library(continuous)
    spans, holds, _ = incomplete
    chances = xp.sum(holds * masses.probabilities, 1) + masses.rest * _within(continuous, spans)
    return xp.sum(spans.mass * xp.log(chances + np.finfo(chances.dtype).tiny))


def _within(continuous: Spline | Array, spans: Spans) -> Array:
    """The spans' probabilities."""
    xp = library(continuous)
    ends = xp.stack([spans.lower, spans.upper])
    finite = xp.where(xp.isinf(ends), 0, ends)
    if isinstance(continuous, Spline):
        tails = continuous.tails(finite)
    else:
        tails = unit.tails(continuous, Point(finite.clip(0, 1), 1 - finite.clip(0, 1)))
    limits = zip((ends > 0, ends < 0), tails, strict=True)
    return between(*(xp.where(xp.isinf(ends), *pair) for pair in limits))


def _unit_centres(inputs: Inputs) -> Point:
    centres = widen(inputs.unit_ends).mean(axis=0)
    return Point(centres, 1 - centres)


def _narrow(tree: Any, dtype: np.dtype) -> Any:
    return jax.tree.map(lambda leaf: leaf.astype(dtype), tree)
