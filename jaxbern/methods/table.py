"""The methods that fit at given orders, and what each can take."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import jax

from jaxbern.methods.histogram import fit_histogram
from jaxbern.methods.least_squares.estimator import fit_least_squares
from jaxbern.methods.least_squares.objective import MAX_FIT_ORDER
from jaxbern.methods.likelihood.estimator import fit_likelihood
from jaxbern.methods.problem import Problem, SimplexProblem, require_exact
from jaxbern.methods.result import Fit, Plan
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER

type MethodName = Literal["likelihood", "histogram", "wls"]


@dataclasses.dataclass(frozen=True)
class Method:
    name: MethodName
    solve: Callable[..., Fit]
    """From a problem and a `Plan` to a `Fit`. It never raises; a failure is a status."""
    largest_order: int = MAX_SIMPLEX_ORDER
    takes_compositions: bool = True
    takes_constraints: bool = True
    takes_inexact_rows: bool = False
    scores_likelihood: bool = True
    """Whether its objective is the log-likelihood of the unit sample, to which a base adds."""

    def check(self, problem: Problem) -> None:
        if isinstance(problem, SimplexProblem) and not self.takes_compositions:
            raise ValueError(
                f'"{self.name}" needs the cdf of one variable. Fit compositions by "likelihood".'
            )
        if problem.constraints and not self.takes_constraints:
            raise ValueError(f'"{self.name}" has no freedom to meet constraints. Use "likelihood".')
        if not self.takes_inexact_rows:
            require_exact(problem, f'"{self.name}"')

    def limit(self, problem: Problem) -> int:
        """The largest order."""
        return min(self.largest_order, problem.constraint_set.largest_order)

    def fit(self, problem: Problem, plan: Plan) -> Fit:
        fit = self.solve(problem, plan)
        has_base = problem.unit_sample is not problem.sample
        if not (self.scores_likelihood and has_base and problem.observations is None):
            return fit
        with jax.enable_x64():
            extra = problem.base_log_likelihood().astype(fit.objective.dtype)
        return dataclasses.replace(fit, objective=fit.objective + extra)


_METHODS = (
    Method("likelihood", fit_likelihood, takes_inexact_rows=True),
    Method("histogram", fit_histogram, takes_constraints=False),
    Method(
        "wls", fit_least_squares, MAX_FIT_ORDER, takes_compositions=False, scores_likelihood=False
    ),
)


def read_method(name: MethodName) -> Method:
    for method in _METHODS:
        if isinstance(name, str) and name == method.name:
            return method
    *others, last = (f'"{method.name}"' for method in _METHODS)
    raise ValueError(f"method must be {', '.join(others)} or {last}, not {name!r}.")
