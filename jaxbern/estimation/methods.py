"""Data made ready for a fit, and the fit at given orders."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.domains.reading import read_data
from jaxbern.constraints.domains.simplex import SimplexData
from jaxbern.estimation.default import DefaultFit
from jaxbern.estimation.histogram import fit_histogram
from jaxbern.estimation.least_squares import fit_least_squares
from jaxbern.estimation.likelihood.driver import fit_likelihood
from jaxbern.estimation.result import Fit, Plan
from jaxbern.methods.smooth.shapes import highest
from jaxbern.numerics.arrays import is_traced

METHODS: dict[str, Any] = {
    "likelihood": fit_likelihood,
    "histogram": fit_histogram,
    "wls": fit_least_squares,
}


def prepare(
    x: Any, support: Any, constraints: list[Any], *weights: Any, base: Any = None
) -> IntervalData | SimplexData:
    """`read_data`, ready for a fit at a given order."""
    return anchor(read_data(x, support, constraints, *weights, base=base), base)  # type: ignore[misc]


def anchor(data: IntervalData | SimplexData, base: Any) -> IntervalData | SimplexData:
    """With the mode found and the base fitted, where those are wanted."""
    if isinstance(data, SimplexData) or data.base is not None:
        return data
    if data.lacks_mode:
        mode = _highest(DefaultFit(data.unconstrained()).fit().density.base)
        data = data.with_mode(mode if is_traced(mode) else np.asarray(mode))
    return data.on_base("fitted") if base or any(data.opened) else data


_highest = jax.jit(highest)


def fit_at(data: IntervalData | SimplexData, method: str, plan: Plan) -> Fit:
    fit = METHODS[method](data, plan)
    if method == "wls" or isinstance(data, SimplexData) or data.base is None:
        return fit
    with jax.enable_x64():
        extra = data.base_log_likelihood().astype(fit.objective.dtype)
    return dataclasses.replace(fit, objective=fit.objective + extra)
