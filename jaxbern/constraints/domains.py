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
from jaxbern.inputs.compositions import Simplex, read_compositions
from jaxbern.inputs.sample import read_sample, read_support
from jaxbern.numerics.arrays import namespace
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.status import Status
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER, exponents
from jaxbern.solvers.simplex_qp import Rows

_ORDERS_SEARCHED = 500
"""How far an error message looks for a feasible order."""


class Domain:
    """Checked data and their constraints."""

    parts: int
    largest_order: int
    constraints: list[Constraint]
    sample: Any

    def template(self, listed: bool) -> Mixture:
        """The fitted density, without its components."""
        raise NotImplementedError

    def rows(self, order: int, listed: bool) -> tuple[Rows, Array | Measure, Array]:
        """The rows' bounds, their entries, and whether each constraint makes sense."""
        raise NotImplementedError

    def listed_rows(self, order: int) -> tuple[Rows, Array]:
        """The rows on the whole lattice, and whether each constraint makes sense."""
        bounds, matrix, valid = self.rows(order, listed=True)
        return bounds._replace(matrix=matrix), valid  # type: ignore[arg-type]

    def explain(self, status: Status, order: int) -> str:
        """The error message for a failure on concrete arguments."""
        if status == Status.BAD_TARGET:
            return self._explain_bad_target(order)
        if status == Status.INFEASIBLE:
            return self._explain_infeasible(order)
        return f"The fit failed: {status.message}."

    def _explain_bad_target(self, order: int) -> str:
        raise NotImplementedError

    def _explain_infeasible(self, order: int) -> str:
        raise NotImplementedError


class IntervalData(Domain):
    """One variable on an interval, with its constraints."""

    parts = 2
    largest_order = MAX_ORDER

    def __init__(self, x: Any, support: Any, constraints: list[Constraint], *weights: Any) -> None:
        self.constraints = constraints
        self.sample = read_sample(x, support, *weights)
        self.targets = read_targets(constraints, self.sample)
        self.frame = Frame(self.sample.low, self.sample.high, self.sample.rounding)

    def template(self, listed: bool) -> Mixture:
        fields = {"_values": None, "low": self.sample.low, "high": self.sample.high}
        if listed:
            return Bernstein._from_fields(**fields)
        return BetaMixture._from_fields(**fields, concentration=None)

    def rows(self, order: int, listed: bool) -> tuple[Rows, Array | Measure, Array]:
        with jax.enable_x64():
            rows, valid = rows_in_lanes(self.targets, self.frame, order)
        return rows._replace(matrix=None), rows.matrix, valid

    def _explain_bad_target(self, order: int) -> str:
        return explain_bad_target(self.constraints, self.targets, self.frame)

    def _explain_infeasible(self, order: int) -> str:
        limit = max(order, _ORDERS_SEARCHED)
        return explain_infeasible(self.constraints, self.targets, self.frame, order, limit)


class SimplexData(Domain):
    """Compositions, with their constraints."""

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


def read_data(
    x: Any,
    support: Any,
    constraints: list[Constraint],
    counts: Any = None,
    sample_weight: Any = None,
) -> IntervalData | SimplexData:
    kind = SimplexData if support is None or isinstance(support, Simplex) else IntervalData
    return kind(x, support, constraints, counts, sample_weight)


def read_domain(support: Any, constraints: list[Constraint], dtype: np.dtype) -> Domain:
    """A support with no data: one point on it stands in for them."""
    if isinstance(support, Simplex):
        return SimplexData(np.eye(1, support.parts, dtype=dtype), support, constraints, None, None)
    ends = None if support is None else read_support(support)
    if ends is None:
        raise ValueError(
            f"Without data the support must be (low, high) or jb.Simplex(parts), not {support!r}."
        )
    xp = namespace(ends[0])
    point = xp.where(xp.isfinite(ends[0]), ends[0], 0).astype(dtype)
    return IntervalData(point[None], ends, constraints, None, None)


@jax.jit
def _on_lattice(measure: Measure, powers: Array) -> Array:
    return each_lane(lambda measure, powers: measure(powers + 1.0).T, powers.size)(measure, powers)
