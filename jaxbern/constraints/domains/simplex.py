"""Compositions and their constraints."""

import copy
import math
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jaxbern.constraints.composition_rows import Measure, composition_rows, least_order
from jaxbern.constraints.domains.domain import Domain
from jaxbern.constraints.moments import Mean
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.mixture import Mixture
from jaxbern.distributions.simplex_bernstein import SimplexBernstein
from jaxbern.inputs.compositions import read_compositions
from jaxbern.numerics.lanes import each_lane
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER, exponents
from jaxbern.solvers.simplex_qp import Rows


class SimplexData(Domain):
    """Compositions, with their constraints."""

    largest_order = MAX_SIMPLEX_ORDER

    def __init__(self, x: Any, support: Any, constraints: list[Any], *weights: Any) -> None:
        self.constraints = constraints
        self.sample, self.labels = read_compositions(x, support, *weights)
        self.given, self.parts = self.sample, self.sample.values.shape[1]

    def unconstrained(self) -> Self:
        free = copy.copy(self)
        free.constraints = []
        return free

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

    def _explain_bad_target(self, order: int) -> str:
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

    def _explain_infeasible(self, order: int) -> str:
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


@jax.jit
def _on_lattice(measure: Measure, powers: Array) -> Array:
    return each_lane(lambda measure, powers: measure(powers + 1.0).T, powers.size)(measure, powers)
