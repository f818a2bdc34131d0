"""One variable, its support and base, and its constraints."""

import copy
import functools
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jaxbern.constraints.anchoring import given_centre, has, read_demands, require_possible
from jaxbern.constraints.composition_rows import Measure
from jaxbern.constraints.diagnosis import explain_bad_target, explain_infeasible
from jaxbern.constraints.domains.domain import Domain
from jaxbern.constraints.reading import Target, read_targets
from jaxbern.constraints.rows import Frame, rows_in_lanes
from jaxbern.constraints.shapes import (
    MAX_SHAPE_ORDER,
    Decreasing,
    Increasing,
    Shape,
    Symmetric,
    Unimodal,
)
from jaxbern.distributions.bases import Cut
from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.mixture import Mixture
from jaxbern.inputs.fitted_base import fit_base
from jaxbern.inputs.groups import Groups, group_sample, median
from jaxbern.inputs.sample import Sample, open_ends, read_sample
from jaxbern.numerics.arrays import Numbers, namespace
from jaxbern.numerics.lanes import numpy_or_lanes
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.points import Point
from jaxbern.solvers.simplex_qp import Rows

_ORDERS_SEARCHED = 500
"""How far an error message looks for a feasible order."""


class IntervalData(Domain):
    """One variable, with its constraints. Over a base, `sample` is on the unit interval."""

    parts = 2
    base: Any = None
    """A `SinhLogistic` fitted here, or the user's own distribution."""
    own_base = False
    centre: Numbers | None = None
    """The mode, or the centre of symmetry, once it is known."""

    def __init__(self, x: Any, support: Any, constraints: list[Any], *weights: Any) -> None:
        self.constraints, self.opened = constraints, open_ends(support)
        self.given = read_sample(x, support, *weights, opened=self.opened)  # type: ignore[misc]
        self.largest_order = MAX_SHAPE_ORDER if has(constraints, Shape) else MAX_ORDER
        self.centre = given_centre(constraints, self.given, self.opened)

    @functools.cached_property
    def groups(self) -> Groups:
        return group_sample(self.given)

    @functools.cached_property
    def sample(self) -> Sample:
        if self.base is None:
            return self.given
        ends = (np.asarray(end, self.given.low.dtype) for end in (0, 1))
        unit = self._cut.locate(self._inside()).lower.clip(0, 1)
        return self.given._replace(values=unit, **dict(zip(("low", "high"), ends, strict=True)))

    @functools.cached_property
    def targets(self) -> list[Target]:
        return read_targets(
            self.constraints, self.given.low, self.given.high, self.base, self.centre
        )

    @property
    def frame(self) -> Frame:
        ends = (self.given.low, self.given.high) if self.base is None else np.arange(2.0)
        return Frame(ends[0], ends[1], self.given.rounding)

    @property
    def lacks_mode(self) -> bool:
        """Whether the shapes need a mode that the data have yet to give."""
        return (
            self.centre is None
            and has(self.constraints, Unimodal)
            and not has(self.constraints, Symmetric)
        )

    def with_mode(self, mode: Numbers) -> Self:
        return self._with(centre=mode)

    def unconstrained(self) -> Self:
        """With no base either."""
        return self._with(constraints=[], centre=None, base=None, own_base=False)

    def on_base(self, base: Any) -> Self:
        """The same data over `base`, or over one that is `"fitted"` to them."""
        require_possible(self.constraints, self.opened, base)
        if not isinstance(base, str):
            return self._with(base=base, own_base=True)
        centre = self.centre
        if centre is None and has(self.constraints, Symmetric):
            centre = median(self.groups)
        ends = self.given.low, self.given.high
        demands = read_demands(self.constraints, centre, self.given, self.opened)
        peaked = has(self.constraints, Increasing, Decreasing, Unimodal)
        base = fit_base(self.groups, *ends, demands, peaked=peaked)
        return self._with(base=base, centre=None if centre is None else base.centre)

    def from_unit(self, u: np.ndarray) -> Numbers:
        """The points of the support at these points of the unit interval."""
        low, high = self.given.low, self.given.high
        u = u.astype(low.dtype)
        with np.errstate(all="ignore"):
            return low + (high - low) * u if self.base is None else self._cut.place(Point(u, 1 - u))

    def base_log_likelihood(self) -> Numbers:
        if self.base is None:
            return np.float64(0)
        return _total(self._cut.log_prob(self._inside()), self.given.mass)

    def template(self, listed: bool) -> Mixture:
        low, high = self.given.low, self.given.high
        base = jax.tree.map(lambda leaf: namespace(leaf).asarray(leaf, low.dtype), self.base)
        fields = {"_values": None, "low": low, "high": high, "base": base}
        if listed:
            return Bernstein._from_fields(**fields)
        return BetaMixture._from_fields(**fields, concentration=None)

    def rows(self, order: int, listed: bool) -> tuple[Rows, Array | Measure, Array]:
        targets = self.targets
        with jax.enable_x64():
            rows, valid = rows_in_lanes(targets, self.frame, order)
        return rows._replace(matrix=None), rows.matrix, valid

    @property
    def _cut(self) -> Cut:
        return Cut(self.base, self.given.low, self.given.high)

    def _inside(self) -> Numbers:
        values, low, high = self.given.values, self.given.low, self.given.high
        xp = namespace(values, low, high)
        return xp.where(values < low, low, xp.where(values > high, high, values))

    def _with(self, **fields: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(fields)
        for derived in ("sample", "targets"):
            vars(other).pop(derived, None)
        return other

    def _explain_bad_target(self, order: int) -> str:
        hint = " A fitted base has power tails, under which exp, for one, has no expectation."
        return explain_bad_target(self.constraints, self.targets, self.frame) + hint * (
            self.base is not None
        )

    def _explain_infeasible(self, order: int) -> str:
        limit, ends = max(order, _ORDERS_SEARCHED), (self.given.low, self.given.high)
        hint = " For targets far from the data, give a finite support or your own base."
        problem = explain_infeasible(self.constraints, self.targets, self.frame, order, limit, ends)
        return problem + hint * (self.base is not None and not self.own_base)


@numpy_or_lanes
def _total(xp: Any, logs: Numbers, mass: Numbers | None) -> Numbers:
    logs = logs.astype(np.float64)
    return logs.sum() if mass is None else xp.where(mass > 0, logs, 0.0) @ mass
