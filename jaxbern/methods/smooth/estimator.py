"""The default fit of one variable: from checked data to a `Fit`."""

import dataclasses
import functools
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.anchoring import has, named_values, read_demands
from jaxbern.constraints.constraint import Context, Target
from jaxbern.constraints.diagnosis import explain_invalid
from jaxbern.constraints.on_domains import read_targets
from jaxbern.constraints.shapes import Shape, Symmetric
from jaxbern.data.intervals import MOST_INTERVALS, Intervals, Summary, summarise
from jaxbern.data.observed.censored import Censored
from jaxbern.data.observed.spans import Incomplete, Spans, summarise_censored
from jaxbern.data.resampling import as_dispersed, reweigh, reweigh_rows
from jaxbern.data.sample import Sample
from jaxbern.distributions.bases import Cut
from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.spline_bernstein import SplineBernstein
from jaxbern.domains.interval import Interval
from jaxbern.methods.problem import IntervalProblem
from jaxbern.methods.result import Fit, make_fit
from jaxbern.methods.smooth.check import Misfit
from jaxbern.methods.smooth.members import LARGE_SAMPLE
from jaxbern.methods.smooth.mesh import CELLS, Support
from jaxbern.methods.smooth.solution import Inputs, Settings, Solution, meet, solve
from jaxbern.methods.smooth.steps import Recipe
from jaxbern.numerics.arrays import Numbers, is_traced, on_host
from jaxbern.numerics.compiling import count_call
from jaxbern.numerics.lanes import each_lane, numpy_or_lanes
from jaxbern.numerics.status import Status, first_failure, judge_targets

USUAL_ORDER, HIGHEST_ORDER = 256, 4096
"""The number of weights over a user's base, and the most that `max_order` may ask for."""

FITS_IN_NUMPY = 500
"""So many plain calls with the same shapes run in NumPy. Compiled, a call is about five times as
fast, but compiling takes as long as some hundreds of calls."""

_ELEMENTS = 50 * CELLS
"""About the size of one lane's largest array."""


@dataclasses.dataclass(frozen=True)
class DefaultFit:
    """The estimator for one sample, which the bootstrap runs again on reweighted copies."""

    problem: IntervalProblem
    max_order: int | None = None
    point_masses: Numbers | None = None
    """Their values, or None for the ties to decide."""
    recipe: Recipe = dataclasses.field(default_factory=Recipe)

    @functools.cached_property
    def summaries(self) -> tuple[Summary, Incomplete | None]:
        """Of the exact rows, and of any others."""
        return self._summarise(self.problem.sample)

    @property
    def rows_per_refit(self) -> int:
        if self.summaries[1] is None:
            return len(self.summaries[0].intervals.mass)
        return len(self.problem.sample.values)

    def _summarise(self, sample: Sample) -> tuple[Summary, Incomplete | None]:
        if isinstance(rows := self.problem.observations, Censored):
            return summarise_censored(sample, rows, self.point_masses)
        return summarise(sample, self.point_masses).padded(), None

    def _reweighted(self, key: Array) -> tuple[Summary, Incomplete | None]:
        (summary, incomplete), sample = self.summaries, self.problem.sample
        if incomplete is None:
            return reweigh(key, summary, self._domain.low, self._domain.high), None
        # A row and its truncation must get the same weight.
        sample, surprise = reweigh_rows(key, sample)
        summary, incomplete = self._summarise(sample)
        assert incomplete is not None
        return as_dispersed(summary, self.summaries[0]), incomplete._replace(surprise=surprise)

    def fit(self, key: Array | None = None) -> Fit:
        """With a `key`, a bootstrap refit. Bad constraints raise if they are concrete."""
        inputs, free, fit = self.unconstrained(key)
        if self.problem.constraints:
            fit = self.constrained(inputs, free, fit)
        # Set last, so that all supports share one compiled program.
        density = fit.density._replace(_known_open=self.problem.domain.opened)
        return dataclasses.replace(fit, density=density)

    def unconstrained(self, key: Array | None = None) -> tuple[Inputs, Solution, Fit]:
        """All that comes before the constraints are met."""
        domain, constraints = self._domain, self.problem.constraints
        ends = domain.low, domain.high
        inputs = self._inputs(*(self.summaries if key is None else self._reweighted(key)))
        order = self.max_order or (USUAL_ORDER if domain.own_base else 1)
        settings = Settings(
            dtype=domain.dtype,
            polynomial_order=order if domain.own_base else None,
            shaped=has(constraints, Shape),
            symmetric=has(constraints, Symmetric),
            recipe=self._recipe(),
            refit=key is not None,
        )
        with jax.enable_x64():
            solution, misfit = _solve(inputs, settings)
            rest = inputs.summary.on_bounds, ends, domain.base, domain.status
            solution, fit = _unconstrained_fit(solution, misfit, *rest, order, settings.refit)
        return inputs, solution, fit

    @functools.cached_property
    def _domain(self) -> Interval:
        """With the caller's base in the result's precision."""
        domain = self.problem.domain
        return domain.over(domain.template(listed=True).base, True) if domain.own_base else domain

    def constrained(self, inputs: Inputs, free: Solution, fit: Fit) -> Fit:
        """From what `unconstrained` returns."""
        points = _points(fit.density)
        context = Context(self._domain, self.problem.constraints, None, on_host(points))
        targets, places = read_targets(context), context.to_unit(free.masses.values)
        with jax.enable_x64():
            fit, valid = _meet(fit, free, inputs, targets, points, places, self._domain.cut)
        if not is_traced(fit.status):
            self._refuse_constraints(Status(int(fit.status)), targets, valid)
        return fit

    def _recipe(self) -> Recipe:
        """The fine members are not compiled for a sample that is known to be too small for them."""
        sample = self.problem.sample
        size = len(sample.values) if sample.mass is None else sample.size
        few_intervals = len(self.summaries[0].intervals.mass) < MOST_INTERVALS
        is_small = few_intervals and not is_traced(size) and size <= LARGE_SAMPLE
        return self.recipe._replace(fine=None) if is_small else self.recipe

    def _inputs(self, summary: Summary, incomplete: Incomplete | None) -> Inputs:
        problem, domain, cut = self.problem, self.problem.domain, self.problem.domain.cut
        info, named = np.finfo(domain.dtype), named_values(problem.constraints)
        powers = read_demands(problem.constraints, None, domain, problem.sample.values).powers
        support = Support(
            domain.low, domain.high, named, np.float64(info.eps), np.float64(info.tiny)
        )
        unit_ends = base_logs = None
        if cut is not None:
            ends, centres = _in_precision(summary.intervals, dtype=domain.dtype)
            unit_ends, base_logs = cut.locate(ends).lower.clip(0, 1), cut.log_prob(centres)
        if cut is not None and incomplete is not None:
            spans = incomplete.spans
            lower, upper = cut.extended_cdf(_in_precision(spans, dtype=domain.dtype)[0])
            incomplete = incomplete._replace(spans=spans._replace(lower=lower, upper=upper))
        return Inputs(summary, support, powers, problem.centre, unit_ends, base_logs, incomplete)

    def _refuse_constraints(self, status: Status, targets: list[Target], valid: Array) -> None:
        constraints, domain = self.problem.constraints, self.problem.domain
        if status == Status.BAD_TARGET:
            raise ValueError(explain_invalid(constraints, targets, valid) + _BAD_TARGET_HINT)
        if status == Status.INFEASIBLE:
            hint = " Over your own base, a higher max_order reaches further."
            raise ValueError(
                f"{', '.join(map(str, constraints))} cannot be met on the support {domain}: "
                "infeasible. Check that the targets are in the data's units, lie inside the "
                f"support and agree with each other.{hint if domain.own_base else ''}"
            )


_BAD_TARGET_HINT = (
    " It must be finite at any point mass too. An open end has a power tail, under which exp, for "
    "one, has no expectation."
)


@numpy_or_lanes
def _in_precision(
    xp: ModuleType, data: Intervals | Spans, *, dtype: np.dtype
) -> tuple[Numbers, Numbers]:
    """The ends, and the centres."""
    ends = xp.stack([data.lower, data.upper])
    return ends.astype(dtype), ends.mean(axis=0).astype(dtype)


def _solve(inputs: Inputs, settings: Settings) -> tuple[Solution, Misfit]:
    if is_traced(inputs) or count_call(inputs, settings) > FITS_IN_NUMPY:
        return _solve_compiled(inputs, settings)
    with np.errstate(all="ignore"):
        return solve(jax.tree.map(np.asarray, inputs), settings)


@functools.partial(jax.jit, static_argnums=1)
def _solve_compiled(inputs: Inputs, settings: Settings) -> tuple[Solution, Misfit]:
    return each_lane(functools.partial(solve, settings=settings), _ELEMENTS)(inputs)


@functools.partial(jax.jit, static_argnames=("order", "refit"))
def _unconstrained_fit(
    solution: Solution,
    misfit: Misfit,
    on_bounds: Array,
    ends: Any,
    base: Any,
    status: Array,
    order: int,
    refit: bool,
) -> tuple[Solution, Fit]:
    dtype = solution.log_likelihood.dtype
    kind = SplineBernstein if base is None else Bernstein
    equal = jnp.full(order, 1 / order, dtype)
    template = kind._from_fields(_values=equal, low=ends[0], high=ends[1], base=base)
    # A refit's counts are twice as noisy as they seem.
    contradicts = (misfit.observed != misfit.fitted) & (not refit)
    status = first_failure(status, contradicts * np.int32(Status.MISFIT))
    fit = _as_fit(template, solution, status)
    return solution, dataclasses.replace(fit, boundary_mass=on_bounds.astype(dtype), misfit=misfit)


@jax.jit
def _points(density: Bernstein) -> Array:
    """Where the constraints' functions are evaluated."""
    return jnp.append(density._nodes(), density.point_masses[0])


@jax.jit
def _meet(
    fit: Fit,
    free: Solution,
    inputs: Inputs,
    targets: list[Target],
    points: Array,
    places: Array,
    cut: Cut | None,
) -> tuple[Fit, Array]:
    solution, status, valid = each_lane(meet, 8 * _ELEMENTS)(
        free, inputs, targets, points, places, cut
    )
    status = first_failure(judge_targets(fit.status, valid), status)
    template = fit.density._replace(
        _values=jnp.full_like(fit.density._values, 1 / fit.density.order)
    )
    met = _as_fit(template, solution, status)
    return dataclasses.replace(met, boundary_mass=fit.boundary_mass, misfit=fit.misfit), valid


def _as_fit(template: Bernstein, solution: Solution, status: Array) -> Fit:
    continuous, masses, objective, order = solution[:4]
    status = first_failure(status, jnp.isnan(objective) * np.int32(Status.NOT_CONVERGED))
    masses = masses._replace(
        probabilities=jnp.where(status == Status.OK, masses.probabilities, np.nan)
    )
    field = "base" if isinstance(template, SplineBernstein) else "_values"
    return make_fit(
        template._replace(_masses=masses, **{field: continuous}), order, objective, status
    )
