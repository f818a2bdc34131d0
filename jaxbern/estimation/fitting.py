"""`fit` and `fit_path`."""

import itertools
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from jax.typing import ArrayLike

from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.domains.reading import read_data
from jaxbern.constraints.domains.simplex import SimplexData
from jaxbern.constraints.moments import Constraints
from jaxbern.constraints.reading import list_constraints
from jaxbern.data.ties import read_named_masses
from jaxbern.estimation.default import HIGHEST_ORDER, DefaultFit
from jaxbern.estimation.default_compositions import fit_compositions
from jaxbern.estimation.methods import METHODS, anchor, fit_at
from jaxbern.estimation.orders import choose_order
from jaxbern.estimation.result import Fit, Plan
from jaxbern.estimation.wls import MAX_FIT_ORDER
from jaxbern.inputs.compositions import Simplex
from jaxbern.numerics.arrays import as_order, as_size, is_traced
from jaxbern.numerics.status import Status

Support: TypeAlias = tuple[ArrayLike, ArrayLike] | Literal["range"] | Simplex | None
Method: TypeAlias = Literal["likelihood", "histogram", "wls"]

MAX_ORDERS = 1000


def fit(
    x: Any,
    support: Support = None,
    order: int | None = None,
    method: Method = "likelihood",
    constraints: Constraints = (),
    counts: Any = None,
    sample_weight: Any = None,
    *,
    base: Any = None,
    max_order: int | None = None,
    point_masses: Any = "auto",
) -> Fit:
    """Estimate a Bernstein density from one variable, or from compositions.

    With no `order`, one variable gets the default fit. It is a weighted average of small families,
    normal mixtures and Gaussian processes, fitted on cells that follow the data, with point masses
    where many rows share a value. The result is a spline of Bernstein pieces, held as the base of a
    `Bernstein` with equal weights. Compositions get an average of mixtures of Dirichlet and
    logistic-normal atoms, with zeros as masses on faces. Both are the same under `jit` and `vmap`.

    Args:
        x: an array, a list, or a pandas or polars object. Shape `(n,)` or `(n, 1)` for one
            variable; `(n, parts)` for compositions, whose rows share one total to within 3%.
        support: for one variable, `(low, high)`, where an end may be infinite; None for the whole
            line; or `"range"` for the data's range widened at each end by s / sqrt(n), with s the
            sample deviation. For compositions, `Simplex(parts)` or nothing.
        order: one more than the degree of the density. None lets the data decide.
        method: `"likelihood"` maximises it at a given order. `"histogram"` weights each component
            by the share of the data in its cell (Barrientos, Jara & Quintana). `"wls"`, for one
            variable, minimises S = sum_i n (F_n(x_i) - F(x_i))^2 / ((F_n(x_i) + e)
            (1 + e - F_n(x_i))), with F_n the empirical cdf and e = 3 / (8 n) (Thongjaem & Ghosh).
        constraints: any of `Mean` and `Expectation`; for one variable, `Variance`, `Quantile`
            and the shapes.
        counts: how many times each row was observed.
        sample_weight: relative weights. Their scale changes nothing; n is (sum w)^2 / sum w^2.
            A zero here or in `counts` drops the row, whatever it holds.
        base: a NumPyro distribution f0, to fit f0(x) g(F0(x)), or `"fitted"` for one that follows
            the data. The default fit and an unbounded support have a fitted one already.
        max_order: with no `order`, the number of weights of the default fit, which shape it only
            over your own base; otherwise the largest order that the data may choose.
        point_masses: for the default fit of one variable, `"auto"` to find them, their values, or
            `()` for none.

    Returns:
        A `Fit`, whose `objective` is S for `"wls"` and otherwise the log-likelihood. Its density
        is a `Bernstein` or a `SimplexBernstein`. A likelihood fit to compositions gives a
        `CompositionMixture` with no order, and a `DirichletMixture` past 100,000 lattice points.

    Raises:
        ValueError: on bad input, infeasible constraints, or a fit that contradicts its sample.
            Under `jit` or `vmap`, a fault in traced values gives `ok = False` and NaN weights in
            that lane instead.
    """
    data = read_problem(x, support, method, constraints, counts, sample_weight, base)
    default = default_estimator(data, order, method, max_order, point_masses)
    if default is not None:
        return _settled(default.fit(), data, 0)
    data, limit = anchor(data, base), _limit(data, method)
    if order is not None:
        plan = Plan((as_order(order, limit),), ())
        return _settled(fit_at(data, method, plan), data, plan.top)
    most = None if max_order is None else as_size(max_order, "max_order", 1, limit)
    if method == "likelihood" and isinstance(data, SimplexData):
        return fit_compositions(data, most)
    result = choose_order(data, method, most)
    return _settled(result, data, getattr(result.density, "order", data.largest_order))


def fit_path(
    x: Any,
    orders: Iterable[int],
    support: Support = None,
    method: Method = "likelihood",
    constraints: Constraints = (),
    counts: Any = None,
    sample_weight: Any = None,
    *,
    base: Any = None,
) -> Fit:
    """`fit` at each of `orders`, with one compilation.

    Returns:
        One `Fit` with a leading axis over `orders`, each density in the form of the largest.
        Infeasible orders have `ok = False`; a plain call raises only if all are.
    """
    if not isinstance(orders, Iterable):
        raise ValueError(f"orders must be several integers, such as range(3, 41), not {orders!r}.")
    listed = tuple(itertools.islice(orders, MAX_ORDERS + 1))
    if not listed:
        raise ValueError("orders is empty.")
    if len(listed) > MAX_ORDERS:
        raise ValueError(f"A path takes at most {MAX_ORDERS:,} orders. Space them out.")
    data = anchor(read_problem(x, support, method, constraints, counts, sample_weight, base), base)
    plan = Plan(tuple(as_order(order, _limit(data, method)) for order in listed), (len(listed),))
    return _settled(fit_at(data, method, plan), data, plan.top)


def read_problem(
    x: Any,
    support: Support,
    method: str,
    constraints: Constraints,
    counts: Any,
    sample_weight: Any,
    base: Any,
) -> IntervalData | SimplexData:
    """Checked data and constraints, which `method` can take."""
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f'method must be "likelihood", "histogram" or "wls", not {method!r}.')
    data = read_data(
        x, support, list_constraints(constraints, shapes=True), counts, sample_weight, base
    )
    if method == "wls" and isinstance(data, SimplexData):
        raise ValueError('"wls" needs the cdf of one variable. Fit compositions by "likelihood".')
    if method == "histogram" and data.constraints:
        raise ValueError('"histogram" has no freedom to meet constraints. Use "likelihood".')
    return data


def default_estimator(
    data: IntervalData | SimplexData,
    order: int | None,
    method: str,
    max_order: int | None,
    point_masses: Any,
) -> DefaultFit | None:
    """The default fit of one variable, if the arguments ask for that."""
    if order is not None and max_order is not None:
        raise ValueError("Give an order, or a max_order under which the data choose one; not both.")
    is_interval = isinstance(data, IntervalData)
    if is_interval and max_order is not None:
        max_order = as_size(max_order, "max_order", 1, HIGHEST_ORDER)
    is_default = is_interval and order is None and method == "likelihood"
    named = read_named_masses(point_masses, data.given if is_default else None)
    return DefaultFit(data, max_order, named) if is_default else None  # type: ignore[arg-type]


def _limit(data: IntervalData | SimplexData, method: str) -> int:
    return min(MAX_FIT_ORDER, data.largest_order) if method == "wls" else data.largest_order


def _settled(result: Fit, data: IntervalData | SimplexData, top: int) -> Fit:
    """A plain call raises if no fit succeeded. `top` is the highest order that was tried."""
    if is_traced(result.status):
        return result
    statuses = np.asarray(result.status)
    if np.any(statuses == Status.OK):
        return result
    if np.ptp(statuses) == 0 and statuses.flat[0] != Status.MISFIT:
        raise ValueError(data.explain(Status(statuses.flat[0]), top))
    raise ValueError(f"The fit failed: {result.message}.")
