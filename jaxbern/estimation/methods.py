"""Data made ready for a fit, and the fit at given orders."""

import dataclasses
from typing import Any

import jax

from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.domains.reading import read_data
from jaxbern.constraints.domains.simplex import SimplexData
from jaxbern.estimation.histogram import fit_histogram
from jaxbern.estimation.least_squares import fit_least_squares
from jaxbern.estimation.likelihood.driver import fit_likelihood
from jaxbern.estimation.result import Fit, Plan
from jaxbern.estimation.smoothing.interval import with_mode

METHODS: dict[str, Any] = {
    "likelihood": fit_likelihood,
    "histogram": fit_histogram,
    "wls": fit_least_squares,
}


def prepare(
    x: Any, support: Any, constraints: list[Any], *weights: Any, base: Any = None
) -> IntervalData | SimplexData:
    """`read_data`, with the mode found and the base fitted where those are wanted."""
    data = read_data(x, support, constraints, *weights, base=base)  # type: ignore[misc]
    if isinstance(data, SimplexData) or data.base is not None:
        return data
    data = with_mode(data)
    return data.on_base("fitted") if base or any(data.opened) else data


def fit_at(data: IntervalData | SimplexData, method: str, plan: Plan) -> Fit:
    fit = METHODS[method](data, plan)
    if method == "wls" or isinstance(data, SimplexData) or data.base is None:
        return fit
    with jax.enable_x64():
        extra = data.base_log_likelihood().astype(fit.objective.dtype)
    return dataclasses.replace(fit, objective=fit.objective + extra)
