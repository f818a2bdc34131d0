"""Density estimation with Bernstein polynomials, on JAX."""

from jaxbern.bayes.nuts.logits import sample_logits
from jaxbern.bayes.nuts.model import model
from jaxbern.bayes.posterior import Posterior
from jaxbern.bayes.prior import Prior
from jaxbern.bayes.sampling import sample_posterior, sample_prior
from jaxbern.constraints.constraint import Constraint
from jaxbern.constraints.moments import Expectation, Mean, Quantile, Variance
from jaxbern.constraints.parametrisations import project_weights, reachable_means, softmax_weights
from jaxbern.constraints.shapes import Concave, Convex, Decreasing, Increasing, Symmetric, Unimodal
from jaxbern.data.observed.below_limit import BelowLimit
from jaxbern.data.observed.censored import Binned, Censored
from jaxbern.data.observed.counts import Counts
from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.distributions.simplex_bernstein import SimplexBernstein
from jaxbern.distributions.transform import CdfTransform
from jaxbern.domains.simplex import Simplex
from jaxbern.fitting.bootstrap import Bootstrap, bootstrap
from jaxbern.fitting.fits import fit, fit_path
from jaxbern.fitting.leave_one_out import leave_one_out
from jaxbern.fitting.minimize import minimize
from jaxbern.fitting.pdca import pdca
from jaxbern.methods.least_squares.objective import wls_objective
from jaxbern.methods.result import Fit
from jaxbern.numerics.status import Status
from jaxbern.plotting.plots import plot
from jaxbern.plotting.simplexes import ternary
from jaxbern.polynomials.bases import basis, cdf_basis, simplex_basis
from jaxbern.polynomials.closure import close
from jaxbern.polynomials.elevation import elevate
from jaxbern.polynomials.lattices import lattice
from jaxbern.polynomials.operators import bernstein_operator, simplex_operator
from jaxbern.regression.head import Head
from jaxbern.regression.model import Regression
from jaxbern.regression.reading import density_head
from jaxbern.regression.regress import regress
from jaxbern.studies.results import Comparison, Study
from jaxbern.studies.simulation import load_study, simulate
from jaxbern.studies.untraced import Untraced

__all__ = [
    "BelowLimit",
    "Bernstein",
    "BetaMixture",
    "Binned",
    "Bootstrap",
    "CdfTransform",
    "Censored",
    "Comparison",
    "CompositionMixture",
    "Concave",
    "Constraint",
    "Convex",
    "Counts",
    "Decreasing",
    "DirichletMixture",
    "Expectation",
    "Fit",
    "Head",
    "Increasing",
    "Mean",
    "Posterior",
    "Prior",
    "Quantile",
    "Regression",
    "Simplex",
    "SimplexBernstein",
    "Status",
    "Study",
    "Symmetric",
    "Unimodal",
    "Untraced",
    "Variance",
    "basis",
    "bernstein_operator",
    "bootstrap",
    "cdf_basis",
    "close",
    "density_head",
    "elevate",
    "fit",
    "fit_path",
    "lattice",
    "leave_one_out",
    "load_study",
    "minimize",
    "model",
    "pdca",
    "plot",
    "project_weights",
    "reachable_means",
    "regress",
    "sample_logits",
    "sample_posterior",
    "sample_prior",
    "simplex_basis",
    "simplex_operator",
    "simulate",
    "softmax_weights",
    "ternary",
    "wls_objective",
]
