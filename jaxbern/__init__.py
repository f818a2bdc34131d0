"""Density estimation with Bernstein polynomials, on JAX."""

from jaxbern.constraints.moments import Expectation, Mean, Quantile, Variance
from jaxbern.distributions.bernstein import Bernstein
from jaxbern.estimation.fitting import fit, fit_path
from jaxbern.estimation.pdca import pdca
from jaxbern.estimation.result import Fit
from jaxbern.numerics.status import Status
from jaxbern.polynomials.bases import basis, cdf_basis
from jaxbern.polynomials.elevation import elevate

__all__ = [
    "Bernstein",
    "Expectation",
    "Fit",
    "Mean",
    "Quantile",
    "Status",
    "Variance",
    "basis",
    "cdf_basis",
    "elevate",
    "fit",
    "fit_path",
    "pdca",
]
