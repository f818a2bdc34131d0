"""The two kinds of data, behind what the fitting methods need of either."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbern.constraints.composition_rows import Measure, composition_rows, least_order
from jaxbern.constraints.diagnosis import explain_bad_target, explain_infeasible
from jaxbern.constraints.moments import Constraint, Mean
from jaxbern.constraints.reading import read_targets
from jaxbern.constraints.rows import Frame, rows_in_lanes
from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.mixture import Mixture
from jaxbern.distributions.simplex_bernstein import SimplexBernstein
from jaxbern.estimation.wls import MAX_FIT_ORDER
from jaxbern.inputs.compositions import Simplex, read_compositions
from jaxbern.inputs.sample import read_sample
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER, exponents
from jaxbern.solvers.simplex_qp import Rows


class IntervalData:
    """One variable on an interval, with its constraints."""

    parts = 2
    largest_order = MAX_ORDER

    def __init__(self, x: Any, support: Any, constraints: list[Constraint], *weights: Any) -> None:
        self.constraints = constraints
        self.sample = read_sample(x, support, *weights)
        self.targets = read_targets(constraints, self.sample)
        self.frame = Frame(self.sample.low, self.sample.high, self.sample.rounding)

    def template(self, listed: bool) -> Mixture:
        """The fitted density, without its components."""
        fields = {"_values": None, "low": self.sample.low, "high": self.sample.high}
        if listed:
            return Bernstein._from_fields(**fields)
        return BetaMixture._from_fields(**fields, concentration=None)

    def rows(self, order: int, listed: bool) -> tuple[Rows, Array | Measure, Array]:
        """The rows' bounds, their entries, and whether each constraint makes sense."""
        with jax.enable_x64():
            rows, valid = rows_in_lanes(self.targets, self.frame, order)
        return rows._replace(matrix=None), rows.matrix, valid

    def explain_bad_target(self, order: int) -> str:
        return explain_bad_target(self.constraints, self.targets, self.frame)

    def explain_infeasible(self, order: int) -> str:
        limit = max(order, MAX_FIT_ORDER)
        return explain_infeasible(self.constraints, self.targets, self.frame, order, limit)


class SimplexData:
    """Compositions, with their constraints. The methods are those of `IntervalData`."""

    largest_order = MAX_SIMPLEX_ORDER

    def __init__(self, x: Any, support: Any, constraints: list[Constraint], *weights: Any) -> None:
        self.constraints = constraints
        self.sample, self.labels = read_compositions(x, support, *weights)
        self.parts = self.sample.values.shape[1]

    def template(self, listed: bool) -> Mixture:
        fields = {"_values": None, "total": self.sample.total, "labels": self.labels}
        if listed:
            return SimplexBernstein._from_fields(**fields, parts=self.parts)
        return DirichletMixture._from_fields(**fields, concentration=None)

    def rows(self, order: int, listed: bool) -> tuple[Rows, Array | Measure, Array]:
        measure, bounds, valid = composition_rows(self.constraints, self.sample, self.labels, order)
        if not listed:
            return bounds, measure, valid
        with jax.enable_x64():
            return bounds, _on_lattice(measure, exponents(order, self.parts)), valid

    def explain_bad_target(self, order: int) -> str:
        valid = np.asarray(
            composition_rows(self.constraints, self.sample, self.labels, order).valid
        )
        constraint = self.constraints[valid.argmin()]
        rule = (
            "a value must be a composition, which sums to 1 or to the data's total, and at_least "
            "and at_most must be shares of at most 1"
            if isinstance(constraint, Mean)
            else "the target must be finite, and so must the function inside the simplex"
        )
        return f"{constraint} is not valid: {rule}, with at_least not above at_most."

    def explain_infeasible(self, order: int) -> str:
        problem = f"{', '.join(map(str, self.constraints))} cannot be met at order {order:,}"
        means = [each for each in self.constraints if isinstance(each, Mean)]
        least = max((least_order(mean, self.sample, self.labels) for mean in means), default=1)
        if least == math.inf:
            return f"{problem}, nor at any other: a mean has positive parts that sum to 1."
        if least > order:
            return f"{problem}. The least order that reaches the mean is {least:,}."
        return (
            f"{problem}: infeasible. Raise the order, and check that the targets agree with each "
            "other. A function gets shares that sum to 1, whatever the data's total."
        )


def read_data(
    x: Any,
    support: Any,
    constraints: list[Constraint],
    counts: Any = None,
    sample_weight: Any = None,
) -> IntervalData | SimplexData:
    kind = SimplexData if support is None or isinstance(support, Simplex) else IntervalData
    return kind(x, support, constraints, counts, sample_weight)


@jax.jit
def _on_lattice(measure: Measure, powers: Array) -> Array:
    return measure(powers + 1.0).T
