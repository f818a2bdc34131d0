"""The default fit of one variable."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.anchoring import admits_base, has
from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.shapes import Shape
from jaxbern.distributions.mixture import Mixture
from jaxbern.estimation.result import Fit, make_fit
from jaxbern.estimation.smoothing import ensemble, weights
from jaxbern.estimation.smoothing.ensemble import Effort
from jaxbern.estimation.smoothing.grid import Grid, make_grid
from jaxbern.inputs.fitted_base import middle_spread
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.status import Status, first_failure, judge_targets

USUAL_ORDER, HIGHER_ORDER, HIGHEST_ORDER = 256, 1024, 4096
_LEAST_MISFIT = 1e-4
_NARROW = 20
"""An interval of more interquartile ranges than this is better treated as a line or half-line."""


class Smoothed(NamedTuple):
    """A smooth estimate that has not yet met the constraints."""

    data: IntervalData
    grid: Grid
    probabilities: Array
    weights: Array


def smooth(data: IntervalData, max_order: int | None) -> Smoothed:
    """A plain call tries a higher order, and then a base, until the weights can follow the data."""
    if max_order is not None or is_traced(data.groups, data.base):
        return next(_attempts(data, [max_order or USUAL_ORDER]))[0]
    orders = [USUAL_ORDER] if has(data.constraints, Shape) else [USUAL_ORDER, HIGHER_ORDER]
    allowed = max(1.5 / data.groups.mass.sum(), _LEAST_MISFIT)
    tried: list[tuple[float, Smoothed]] = []
    for view in _views(data):
        for attempt, misfit in _attempts(view, orders):
            if is_traced(misfit) or (misfit <= allowed and len(tried) < 2):
                return attempt
            merit = _describe(attempt)[1] + attempt.grid.log_base
            cost = 3 + 0.02 * data.given.size if view.base is not data.base else 0
            tried.append((merit - cost, attempt))
            if misfit <= allowed:
                break
    return max(tried, key=lambda each: each[0])[1]


def _views(data: IntervalData) -> Iterator[IntervalData]:
    """The data as they are, then over each base that might resolve them better."""
    may_change = not data.own_base and admits_base(data.constraints)
    low, high = float(data.given.low), float(data.given.high)
    if (
        data.base is not None
        or not may_change
        or _NARROW * middle_spread(np, data.groups, low, high) >= high - low
    ):
        yield data
    if not may_change:
        return
    last = data.base
    for on_peak in (True, False):
        view = data.on_base("fitted", on_peak)
        if view.base != last:
            yield view
        last = view.base


def _describe(estimate: Smoothed) -> tuple[Numbers, Numbers]:
    data, grid, _, values = estimate
    observed = data.smoothing_view[0].observed
    return weights.describe(values, grid.points, observed, bins=len(grid.counts))


def with_mode(data: IntervalData) -> IntervalData:
    """`data`, knowing where its density is highest, if a `Unimodal` has left that open."""
    if not data.lacks_mode:
        return data
    free = data.without_constraints()
    estimate = smooth(free.on_base("fitted") if any(data.opened) else free, None)
    with jax.enable_x64():
        mode = _highest(estimate.probabilities, estimate.grid)
    return data.with_mode(mode if is_traced(mode) else np.asarray(mode))


@jax.jit
def _highest(probabilities: Array, grid: Grid) -> Array:
    def one_lane(probabilities: Array, log_widths: Array, x: Array) -> Array:
        # A bin with next to no data cannot hold the mode, however narrow it is.
        heights = jnp.log(probabilities) - log_widths
        return x[jnp.argmax(jnp.where(probabilities > 1e-6, heights, -jnp.inf))]

    arrays = jax.lax.stop_gradient((probabilities, grid.log_widths, grid.x))
    return each_lane(one_lane, len(grid.x))(*arrays)


def _effort(data: IntervalData) -> Effort:
    size = len(data.given.values) if is_traced(data.given.size) else data.given.size
    return ensemble.SMALL if size <= ensemble.LARGEST_SMALL_SAMPLE else ensemble.LARGE


def _attempts(data: IntervalData, orders: list[int]) -> Iterator[tuple[Smoothed, Numbers]]:
    effort = _effort(data)
    grid = make_grid(*data.smoothing_view, bins=effort.bins)
    with jax.enable_x64():
        probabilities = ensemble.average(grid.counts, grid.log_widths, grid.terms, effort)
    for order in orders:
        with jax.enable_x64():
            written = weights.write(probabilities, grid.counts, order, effort.sharpening_steps)
        misfit = written.misfit if is_traced(written) else np.asarray(written.misfit)
        yield Smoothed(data, grid, probabilities, written.weights), misfit


def fit_smoothly(estimate: Smoothed, may_grow: bool) -> Fit:
    """Meet the constraints. If `may_grow`, a plain call raises the order until it can."""
    data, grid, probabilities, values = estimate
    status: Numbers = np.int32(Status.OK)
    valid: Numbers = np.ones(0, bool)
    bins = len(grid.counts)
    if data.constraints:
        rows, valid = data.listed_rows(len(values))
        with jax.enable_x64():
            values, status = weights.constrain(values, rows, bins, has(data.constraints, Shape))
        may_grow &= len(values) < HIGHEST_ORDER and not has(data.constraints, Shape)
        if may_grow and not is_traced(status) and status == Status.INFEASIBLE:
            with jax.enable_x64():
                higher = weights.write(probabilities, grid.counts, 4 * len(values), 12).weights
            return fit_smoothly(estimate._replace(weights=higher), may_grow)
    order, log_likelihood = _describe(estimate._replace(weights=values))
    sums = log_likelihood, grid.log_base, data.own_base_log_likelihood()
    with jax.enable_x64():
        statuses = data.given.status, valid, status
        return _assemble(
            data.template(True), (values, sums, data.groups.on_bounds), order, statuses
        )


@jax.jit
def _assemble(template: Mixture, arrays: Any, order: Array, statuses: Any) -> Fit:
    dtype = jax.tree.leaves(template)[0].dtype

    def narrow(values: Array, sums: tuple[Array, ...], on_bounds: Array) -> list[Array]:
        return [each.astype(dtype) for each in (values, jnp.stack(sums).sum(), on_bounds)]

    values, objective, on_bounds = each_lane(narrow, 0)(*arrays)
    status = first_failure(judge_targets(*statuses[:2]), statuses[2])
    status = first_failure(status, ~jnp.isfinite(objective) * np.int32(Status.NOT_CONVERGED))
    fit = make_fit(template._replace(_values=values), order, objective, status)
    return dataclasses.replace(fit, boundary_mass=on_bounds)
