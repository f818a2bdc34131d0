"""A list of constraints on a domain: its rows at any order, and why it cannot be met."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterable

import jax
import numpy as np
from jax import Array

from jaxbern.constraints.anchoring import has
from jaxbern.constraints.beta_rows import BetaRows, rows_in_lanes
from jaxbern.constraints.composition_rows import Measure, composition_rows, least_order
from jaxbern.constraints.constraint import Constraint, Constraints, Context, Target
from jaxbern.constraints.diagnosis import explain_infeasible, explain_invalid
from jaxbern.constraints.moments import Mean
from jaxbern.constraints.shapes import MAX_SHAPE_ORDER, Shape
from jaxbern.domains.interval import Interval
from jaxbern.domains.reading import Domain
from jaxbern.domains.simplex import LabelledSimplex
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import rounding
from jaxbern.numerics.status import Status
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER, exponents
from jaxbern.solvers.simplex_qp import Rows


def list_constraints(constraints: Constraints, shapes: bool = False) -> list[Constraint]:
    """One constraint or several, as a list. Only a caller that takes `shapes` may be given them."""
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for constraint in listed:
        if not isinstance(constraint, Constraint):
            raise ValueError(
                "constraints must be Mean(...), Variance(...), Expectation(...), Quantile(...), a "
                "shape such as Decreasing(), with its parentheses, or your own jb.Constraint, not "
                f"{constraint!r}."
            )
        if isinstance(constraint, Shape) and not shapes:
            raise ValueError(
                f"{constraint} is a shape, which only fit, fit_path and bootstrap take."
            )
    return listed


def read_targets(context: Context) -> list[Target]:
    """One for each constraint. Their numbers are judged later, with the rows."""
    with np.errstate(all="ignore"):
        read = [constraint.read(context) for constraint in context.constraints]
    return [Target(each, rounding(context.domain.dtype, *jax.tree.leaves(each))) for each in read]


class ConstraintSet(abc.ABC):
    """What a method needs of the constraints, on either kind of domain."""

    @property
    @abc.abstractmethod
    def largest_order(self) -> int: ...

    @abc.abstractmethod
    def rows(self, order: int) -> tuple[Rows, Array]:
        """The rows on the whole lattice, and whether each constraint makes sense."""

    def explain(self, status: Status, order: int) -> str:
        """The error message for a failure on concrete arguments."""
        if status == Status.BAD_TARGET:
            return self._explain_invalid(order)
        if status == Status.INFEASIBLE:
            return self._explain_infeasible(order)
        return f"The fit failed: {status.message}."

    @abc.abstractmethod
    def _explain_invalid(self, order: int) -> str: ...

    @abc.abstractmethod
    def _explain_infeasible(self, order: int) -> str: ...


@dataclasses.dataclass(frozen=True)
class OnInterval(ConstraintSet):
    context: Context

    @property
    def largest_order(self) -> int:
        return MAX_SHAPE_ORDER if has(self.context.constraints, Shape) else MAX_ORDER

    @functools.cached_property
    def targets(self) -> list[Target]:
        return read_targets(self.context)

    def rows(self, order: int) -> tuple[Rows, Array]:
        targets, components = self.targets, BetaRows.on(self.context.domain, order)
        with jax.enable_x64():
            return rows_in_lanes(targets, components)

    def _explain_invalid(self, order: int) -> str:
        message = explain_invalid(self.context.constraints, self.targets, self.rows(1)[1])
        if self.context.domain.base is None:
            return message
        return f"{message} A fitted base has power tails, under which exp has no expectation."

    def _explain_infeasible(self, order: int) -> str:
        domain = self.context.domain
        message = explain_infeasible(self.context, lambda top: self.rows(top)[0], order)
        if domain.base is None or domain.own_base:
            return message
        return f"{message} For targets far from the data, give a finite support or your own base."


@dataclasses.dataclass(frozen=True)
class OnSimplex(ConstraintSet):
    domain: LabelledSimplex
    constraints: list[Constraint]

    @property
    def largest_order(self) -> int:
        return MAX_SIMPLEX_ORDER

    def rows(self, order: int) -> tuple[Rows, Array]:
        measure, bounds, valid = composition_rows(self.constraints, self.domain, order)
        with jax.enable_x64():
            matrix = _on_lattice(measure, exponents(order, self.domain.parts))
        return bounds._replace(matrix=matrix), valid

    def _explain_invalid(self, order: int) -> str:
        constraint = next(
            each
            for each in self.constraints
            if not np.all(composition_rows([each], self.domain, order).valid)
        )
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
        least = max((least_order(mean, self.domain) for mean in means), default=1)
        if least == math.inf:
            return f"{problem}, nor at any other: a mean has positive parts that sum to 1."
        if least > order:
            return f"{problem}. The least order that reaches the mean is {least:,}."
        return (
            f"{problem}: infeasible. Raise the order, and check that the targets agree with each "
            "other. A function gets shares that sum to 1, whatever the data's total."
        )


def on_domain(
    domain: Domain, constraints: list[Constraint], centre: Numbers | None = None
) -> ConstraintSet:
    if isinstance(domain, Interval):
        return OnInterval(Context(domain, constraints, centre))
    return OnSimplex(domain, constraints)


@jax.jit
def _on_lattice(measure: Measure, powers: Array) -> Array:
    return each_lane(lambda measure, powers: measure(powers + 1.0).T, powers.size)(measure, powers)
