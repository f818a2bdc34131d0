"""The two kinds of data, behind what the fitting methods need of either."""

import copy
import functools
import math
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jaxbern.constraints.anchoring import base_limits, given_centre, has, require_possible
from jaxbern.constraints.composition_rows import Measure, composition_rows, least_order
from jaxbern.constraints.diagnosis import explain_bad_target, explain_infeasible
from jaxbern.constraints.moments import Mean
from jaxbern.constraints.reading import Target, read_targets
from jaxbern.constraints.rows import Frame, rows_in_lanes
from jaxbern.constraints.shapes import MAX_SHAPE_ORDER, Shape, Symmetric, Unimodal
from jaxbern.distributions.bases import Cut, ends_of, read_base
from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.mixture import Mixture
from jaxbern.distributions.simplex_bernstein import SimplexBernstein
from jaxbern.inputs.compositions import Simplex, has_parts, read_compositions
from jaxbern.inputs.fitted_base import fit_base
from jaxbern.inputs.groups import Groups, group_sample, median
from jaxbern.inputs.sample import Sample, open_ends, read_sample, read_support
from jaxbern.numerics.arrays import Numbers, is_traced, namespace
from jaxbern.numerics.lanes import each_lane, numpy_or_lanes
from jaxbern.numerics.status import Status
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER, exponents
from jaxbern.polynomials.points import Point
from jaxbern.solvers.simplex_qp import Rows

_ORDERS_SEARCHED = 500
"""How far an error message looks for a feasible order."""


class Domain:
    """Checked data and their constraints."""

    parts: int
    largest_order: int
    constraints: list[Any]
    given: Any
    """The data, in their own units."""
    sample: Any
    """The data that a method fits."""

    def base_log_likelihood(self) -> Numbers:
        """What a base adds to the log-likelihood of `sample`."""
        return np.float64(0)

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
    """One variable, with its constraints. Over a base, `sample` is on the unit interval."""

    parts = 2
    base: Any = None
    """A `SinhLogistic` fitted here, or the user's own distribution."""
    own_base = False
    _mode: Numbers | None = None

    def __init__(self, x: Any, support: Any, constraints: list[Any], *weights: Any) -> None:
        self.constraints, self.opened = constraints, open_ends(support)
        self.given = read_sample(x, support, *weights, opened=self.opened)  # type: ignore[misc]
        self.largest_order = MAX_SHAPE_ORDER if has(constraints, Shape) else MAX_ORDER
        self._mode = given_centre(constraints, self.given, self.opened)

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
            self.constraints, self.given.low, self.given.high, self.base, self._mode
        )

    @property
    def frame(self) -> Frame:
        ends = (self.given.low, self.given.high) if self.base is None else np.arange(2.0)
        return Frame(ends[0], ends[1], self.given.rounding)

    @property
    def lacks_mode(self) -> bool:
        """Whether the shapes need a mode that the data have yet to give."""
        return (
            self._mode is None
            and has(self.constraints, Unimodal)
            and not has(self.constraints, Symmetric)
        )

    def with_mode(self, mode: Numbers) -> Self:
        return self._with(_mode=mode)

    def without_constraints(self) -> Self:
        return self._with(constraints=[], _mode=None)

    def on_base(self, base: Any, on_peak: bool = True) -> Self:
        """The same data over `base`, or over one that is `"fitted"` to them."""
        require_possible(self.constraints, self.opened, base)
        if not isinstance(base, str):
            return self._with(base=base, own_base=True)
        centre = self._mode
        if centre is None and has(self.constraints, Symmetric):
            centre = median(self.groups)
        ends = self.given.low, self.given.high
        base = fit_base(
            self.groups, *ends, centre, on_peak=on_peak, **base_limits(self.constraints)
        )
        return self._with(base=base, _mode=None if centre is None else base.centre)

    def from_unit(self, u: np.ndarray) -> Numbers:
        """The points of the support at these points of the unit interval."""
        low, high = self.given.low, self.given.high
        u = u.astype(low.dtype)
        with np.errstate(all="ignore"):
            return low + (high - low) * u if self.base is None else self._cut.place(Point(u, 1 - u))

    def smoothing_view(self) -> tuple[Groups, Numbers, Numbers, Any]:
        """The groups, their support and its base. A user's base has been applied to them."""
        if self.own_base:
            return group_sample(self.sample), self.sample.low, self.sample.high, None
        return self.groups, self.given.low, self.given.high, self.base

    def base_log_likelihood(self) -> Numbers:
        if self.base is None:
            return np.float64(0)
        return _total(self._cut.log_prob(self._inside()), self.given.mass)

    def own_base_log_likelihood(self) -> Numbers:
        return self.base_log_likelihood() if self.own_base else np.float64(0)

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
        return explain_bad_target(self.constraints, self.targets, self.frame)

    def _explain_infeasible(self, order: int) -> str:
        limit, ends = max(order, _ORDERS_SEARCHED), (self.given.low, self.given.high)
        return explain_infeasible(self.constraints, self.targets, self.frame, order, limit, ends)


@numpy_or_lanes
def _total(xp: Any, logs: Numbers, mass: Numbers | None) -> Numbers:
    logs = logs.astype(np.float64)
    return logs.sum() if mass is None else xp.where(mass > 0, logs, 0.0) @ mass


class SimplexData(Domain):
    """Compositions, with their constraints."""

    largest_order = MAX_SIMPLEX_ORDER

    def __init__(self, x: Any, support: Any, constraints: list[Any], *weights: Any) -> None:
        self.constraints = constraints
        self.sample, self.labels = read_compositions(x, support, *weights)
        self.given, self.parts = self.sample, self.sample.values.shape[1]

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
    constraints: list[Any],
    counts: Any = None,
    sample_weight: Any = None,
    base: Any = None,
) -> IntervalData | SimplexData:
    """Checked data. One variable has the user's `base`, but not yet a fitted one."""
    if isinstance(support, Simplex) or (support is None and has_parts(x)):
        if base is not None:
            raise ValueError("A base is for one variable, and not for compositions.")
        return SimplexData(x, support, constraints, counts, sample_weight)
    own = base is not None and not (isinstance(base, str) and base == "fitted")
    base = read_base(base) if own else base
    if support is None:
        support = ends_of(base) if own else (-np.inf, np.inf)
    data = IntervalData(x, support, constraints, counts, sample_weight)
    require_possible(constraints, data.opened, base)
    if not own:
        return data
    data = data.on_base(base)
    logs = data.base_log_likelihood()
    if not is_traced(logs) and not np.isfinite(logs):
        raise ValueError(
            "The base's density must be positive and finite at every row of x, and its support "
            "must hold the one given."
        )
    return data


def read_domain(support: Any, constraints: list[Any], dtype: np.dtype) -> Domain:
    """A support with no data: one point on it stands in for them."""
    if isinstance(support, Simplex):
        return SimplexData(np.eye(1, support.parts, dtype=dtype), support, constraints, None, None)
    ends = None if support is None else read_support(support)
    if ends is None or any(open_ends(ends)):
        raise ValueError(
            "Without data the support must be a finite (low, high) or jb.Simplex(parts), "
            f"not {support!r}."
        )
    xp = namespace(ends[0])
    point = xp.where(xp.isfinite(ends[0]), ends[0], 0).astype(dtype)
    return IntervalData(point[None], ends, constraints, None, None)


@jax.jit
def _on_lattice(measure: Measure, powers: Array) -> Array:
    return each_lane(lambda measure, powers: measure(powers + 1.0).T, powers.size)(measure, powers)
