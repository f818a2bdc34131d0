"""`order=None`, for every method.

The likelihood's answer is the smooth estimate itself. The other methods fit a ladder of orders and
take the one that comes nearest that estimate, so they share its handling of ties and bounds.
"""

import dataclasses
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.anchoring import has
from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.domains.simplex import SimplexData
from jaxbern.constraints.moments import Constraint
from jaxbern.estimation.likelihood.driver import MAX_LISTED
from jaxbern.estimation.methods import fit_at
from jaxbern.estimation.result import Fit, Plan, select_best
from jaxbern.estimation.smoothing import interval, simplex
from jaxbern.estimation.smoothing.weights import bin_masses
from jaxbern.estimation.wls import MAX_FIT_ORDER
from jaxbern.numerics.arrays import Numbers, as_order, is_traced
from jaxbern.numerics.lanes import numpy_or_lanes
from jaxbern.polynomials.lattices import order_with

_RUNGS = 24
_MANY = 0.15


def choose_order(
    data: IntervalData | SimplexData, method: str, max_order: int | None
) -> tuple[Fit, IntervalData | SimplexData]:
    """The fit, and the data as it saw them: they may have gained a base."""
    if isinstance(data, SimplexData):
        fit = simplex.fit_smoothly(data, max_order)
        on_bounds: Numbers = fit.boundary_mass
        if method != "likelihood":
            top = min(max_order or interval.USUAL_ORDER, order_with(MAX_LISTED, data.parts) - 1)
            path = fit_at(data, method, _ladder(max(top, 1)))
            fit = select_best(path, abs(jnp.log(path.order / fit.order)))[0]
    else:
        estimate = interval.smooth(data, max_order and as_order(max_order, interval.HIGHEST_ORDER))
        data, on_bounds = estimate.data, data.groups.on_bounds
        _warn_of_ambiguity(data)
        if method == "likelihood":
            fit = interval.fit_smoothly(estimate, may_grow=max_order is None)
        else:
            top = len(estimate.weights)
            path = fit_at(
                data, method, _ladder(min(top, MAX_FIT_ORDER) if method == "wls" else top)
            )
            arrays = path.density.weights, estimate.probabilities, estimate.grid.log_widths
            fit = select_best(path, _distances(*jax.lax.stop_gradient(arrays)))[0]
    if fit.boundary_mass is None:
        fit = dataclasses.replace(fit, boundary_mass=jnp.asarray(on_bounds, fit.objective.dtype))
    return fit, data


def _warn_of_ambiguity(data: IntervalData) -> None:
    shares = data.groups.on_bounds
    if has(data.constraints, Constraint) and not is_traced(shares) and shares.sum() > _MANY:
        warnings.warn(
            f"{shares.sum():.0%} of x lies exactly on a bound. The density describes the rest, and "
            "it is the density that meets the constraints: state them for the rest.",
            RuntimeWarning,
            stacklevel=5,
        )


def _ladder(top: int) -> Plan:
    orders = np.unique(np.geomspace(1, top, _RUNGS).round().astype(int)).tolist()
    return Plan(tuple(orders), (len(orders),))


@numpy_or_lanes
def _distances(xp: Any, weights: Numbers, probabilities: Numbers, log_widths: Numbers) -> Array:
    """The integrated squared difference of each density from the smooth estimate."""
    fitted = weights @ bin_masses(len(probabilities), weights.shape[-1])
    distances = (fitted - probabilities) ** 2 @ xp.exp(log_widths.min() - log_widths)
    return xp.log(distances + 1e-300).astype(weights.dtype)
