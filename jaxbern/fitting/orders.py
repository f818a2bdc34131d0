"""`order=None`, for `"wls"` and `"histogram"`: the order that comes nearest the default fit."""

import dataclasses
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.methods.compositions.estimator import fit_compositions
from jaxbern.methods.likelihood.estimator import MAX_LISTED
from jaxbern.methods.problem import Problem, SimplexProblem
from jaxbern.methods.result import Fit, Plan, select_best
from jaxbern.methods.smooth.estimator import USUAL_ORDER, DefaultFit
from jaxbern.methods.smooth.polynomial import EDGES, bin_masses, order_needed
from jaxbern.methods.table import Method
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import numpy_or_lanes
from jaxbern.polynomials.lattices import order_with

_RUNGS = 24


def choose_order(problem: Problem, method: Method, max_order: int | None) -> Fit:
    top = max_order or USUAL_ORDER
    if isinstance(problem, SimplexProblem):
        default = fit_compositions(problem)
        path = method.fit(
            problem, _ladder(max(min(top, order_with(MAX_LISTED, problem.domain.parts) - 1), 1))
        )
        scores = abs(jnp.log(path.order / default.order))
    else:
        default = DefaultFit(problem.unconstrained()).fit()
        path, edges = method.fit(problem, _ladder(top)), problem.domain.from_unit(EDGES)
        arrays = path.density.weights, default.density.continuous.cdf(edges), edges
        scores = _distances(*jax.lax.stop_gradient(arrays))
    return dataclasses.replace(select_best(path, scores)[0], boundary_mass=default.boundary_mass)


def order_of_default(problem: Problem) -> Array:
    """The order that the default fit needs, over the base that `problem` has."""
    if isinstance(problem, SimplexProblem):
        return fit_compositions(problem.unconstrained()).order
    cdf = (
        DefaultFit(problem.unconstrained())
        .fit()
        .density.continuous.cdf(problem.domain.from_unit(EDGES))
    )
    masses = jnp.maximum(jnp.diff(cdf), np.finfo(cdf.dtype).eps)
    return order_needed((EDGES[1:] + EDGES[:-1]) / 2, jnp.log(masses / np.diff(EDGES)), masses)


def _ladder(top: int) -> Plan:
    orders = np.unique(np.geomspace(1, top, _RUNGS).round().astype(int)).tolist()
    return Plan(tuple(orders), (len(orders),))


@numpy_or_lanes
def _distances(xp: ModuleType, weights: Numbers, cdf: Numbers, edges: Numbers) -> Array:
    """The integrated squared difference of each density from the one with this cdf."""
    gaps, widths = weights @ bin_masses(weights.shape[-1]) - xp.diff(cdf), xp.diff(edges)
    distances = gaps**2 @ (1 / xp.where(widths > 0, widths, np.inf).astype(float))
    return xp.log(distances + 1e-300).astype(weights.dtype)
