"""From a caller's arguments to a problem, with its base."""

import dataclasses

import jax
import numpy as np

from jaxbern.constraints.anchoring import given_centre, has, read_demands, require_possible
from jaxbern.constraints.constraint import Constraints
from jaxbern.constraints.on_domains import list_constraints
from jaxbern.constraints.shapes import Decreasing, Increasing, Symmetric, Unimodal
from jaxbern.data.compositions import has_parts, read_compositions
from jaxbern.data.groups import group_sample, median
from jaxbern.data.observed.observations import Given, Observations
from jaxbern.data.sample import read_sample
from jaxbern.domains.reading import BaseChoice, Support, read_support
from jaxbern.domains.simplex import Simplex
from jaxbern.methods.base_fit import fit_base
from jaxbern.methods.problem import IntervalProblem, Problem, SimplexProblem
from jaxbern.methods.smooth.estimator import DefaultFit
from jaxbern.methods.smooth.shapes import highest
from jaxbern.numerics.arrays import is_traced, on_host
from jaxbern.numerics.frames import Table
from jaxbern.numerics.status import Status, keeping_first

_OUTER_SHARE, _MOST_OUTSIDE = 1e-3, 0.25
"""No order can follow rows in this outer share of a base, so at most so many may lie there."""


def read_problem(
    x: Table | Observations,
    support: Support,
    constraints: Constraints = (),
    counts: Table | None = None,
    sample_weight: Table | None = None,
    base: BaseChoice = None,
    shapes: bool = True,
) -> Problem:
    """Checked input. One variable has the caller's own `base`, but not yet a fitted one."""
    listed, of_parts = list_constraints(constraints, shapes), _has_parts(x, support)
    support, own_base = read_support(support, base, of_parts)
    observations, status, labels = None, np.int32(Status.OK), None
    if isinstance(x, Observations):
        bounds = None if isinstance(support, Simplex) else support
        observations, x, counts, status, labels = x.read(
            Given(bounds, counts, sample_weight, is_sample=True)
        )
    if support is None or isinstance(support, Simplex):
        simplex, rows = read_compositions(x, support, counts, sample_weight)
        simplex = dataclasses.replace(simplex, labels=labels or simplex.labels)
        rows = rows._replace(status=keeping_first(status, rows.status))
        return SimplexProblem(simplex, rows, listed, observations)
    domain, sample = read_sample(x, support, counts, sample_weight, bounded=False)
    sample = sample._replace(status=keeping_first(status, sample.status))
    domain = dataclasses.replace(domain, status=sample.status)
    domain = domain if own_base is None else domain.over(own_base, own=True)
    require_possible(listed, domain, base is not None)
    problem = IntervalProblem(domain, sample, listed, given_centre(listed, domain), observations)
    if own_base is not None:
        _check_own_base(problem)
    return problem


def _has_parts(x: Table | Observations, support: Support) -> bool:
    """Whether `x` says that it holds compositions. Observations must agree with the support."""
    if not isinstance(x, Observations):
        return support is None and has_parts(x)
    if support is not None and x.has_parts != isinstance(support, Simplex):
        wanted = "compositions, which take no support" if x.has_parts else "one variable"
        raise ValueError(f"{type(x).__name__} is for {wanted}, not for the support {support}.")
    return x.has_parts


def ready_for_order(problem: Problem, base: BaseChoice = None) -> Problem:
    """With the mode found and a base fitted, where a polynomial of a given order needs those."""
    if isinstance(problem, SimplexProblem) or problem.domain.base is not None:
        return problem
    constraints = problem.constraints
    if problem.centre is None and has(constraints, Unimodal) and not has(constraints, Symmetric):
        mode = _highest(DefaultFit(problem.unconstrained()).fit().density.base)
        problem = dataclasses.replace(problem, centre=on_host(mode))
    return over_fitted_base(problem) if base or any(problem.domain.opened) else problem


def over_fitted_base(problem: IntervalProblem) -> IntervalProblem:
    domain, constraints, centre = problem.domain, problem.constraints, problem.centre
    require_possible(constraints, domain, has_base=True)
    groups = group_sample(problem.sample)
    if centre is None and has(constraints, Symmetric):
        centre = median(groups)
    demands = read_demands(constraints, centre, domain, problem.sample.values)
    peaked = has(constraints, Increasing, Decreasing, Unimodal)
    base = fit_base(groups, domain.low, domain.high, demands, peaked=peaked)
    centre = None if centre is None else base.centre
    return dataclasses.replace(problem, domain=domain.over(base), centre=centre)


_highest = jax.jit(highest)


def _check_own_base(problem: IntervalProblem) -> None:
    logs, unit, sample = problem.base_log_likelihood(), problem.unit_sample.values, problem.sample
    if is_traced(logs, unit, sample):
        return
    if not np.isfinite(logs):
        raise ValueError(
            "The base's density must be positive and finite at every row of x, and its support "
            "must hold the one given."
        )
    inside = (sample.values > sample.low) & (sample.values < sample.high)
    lost = inside & (abs(unit - 0.5) > 0.5 - _OUTER_SHARE)
    if np.average(lost, weights=sample.mass) > _MOST_OUTSIDE:
        raise ValueError(
            "Much of x lies in the outer thousandth of the base, where no order can follow it. "
            "Move or widen the base, or leave it out."
        )
