"""`fit` and `fit_path`."""

import itertools
from collections.abc import Iterable

import numpy as np

from jaxbern.constraints.constraint import Constraints
from jaxbern.data.observed.observations import Observations
from jaxbern.data.ties import MassChoice, read_named_masses
from jaxbern.domains.reading import BaseChoice, Support
from jaxbern.fitting.orders import choose_order
from jaxbern.fitting.reading import read_problem, ready_for_order
from jaxbern.methods.compositions.estimator import fit_compositions
from jaxbern.methods.problem import (
    DEFAULT_KINDS,
    IntervalProblem,
    Problem,
    SimplexProblem,
    require_exact,
)
from jaxbern.methods.result import Fit, Plan
from jaxbern.methods.smooth.estimator import HIGHEST_ORDER, DefaultFit
from jaxbern.methods.table import Method, MethodName, read_method
from jaxbern.numerics.arrays import as_order, as_size, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.status import Status

MAX_ORDERS = 1000


@entry_point
def fit(
    x: Table | Observations,
    support: Support = None,
    order: int | None = None,
    method: MethodName = "likelihood",
    constraints: Constraints = (),
    counts: Table | None = None,
    sample_weight: Table | None = None,
    *,
    base: BaseChoice = None,
    max_order: int | None = None,
    point_masses: MassChoice = "auto",
) -> Fit:
    """Estimate a Bernstein density from one variable, or from compositions.

    With no `order`, one variable gets the default fit. It is a weighted average of small families,
    normal mixtures and Gaussian processes, fitted on cells that follow the data, with point masses
    where many rows share a value. The result is a spline of Bernstein pieces, held as the base of a
    `Bernstein` with equal weights. Compositions get an average of mixtures of Dirichlet and
    logistic-normal atoms, with zeros as masses on faces. Both are the same under `jit` and `vmap`.

    Args:
        x: an array, a list, or a pandas or polars object. Shape `(n,)` or `(n, 1)` for one
            variable; `(n, parts)` for compositions, whose rows share one total to within 3%. Or
            `Censored`, `Binned`, `Counts` or `BelowLimit`, by `"likelihood"`.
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

    Example:
        >>> x = np.random.default_rng(0).gamma(3, size=300)
        >>> density = jb.fit(x, support=(0, np.inf)).density
        >>> density.mean, density.icdf(0.9)
        (Array(2.91, dtype=float32), Array(5.09, dtype=float32))
    """
    estimator = read_method(method)
    problem = read_problem(x, support, constraints, counts, sample_weight, base)
    estimator.check(problem)
    default = default_estimator(problem, order, estimator, max_order, point_masses)
    if default is not None:
        return _settled(default.fit(), problem, 0)
    problem, limit = ready_for_order(problem, base), estimator.limit(problem)
    if order is not None:
        plan = Plan((as_order(order, limit),), ())
        return _settled(estimator.fit(problem, plan), problem, plan.top)
    most = None if max_order is None else as_size(max_order, "max_order", 1, limit)
    if method == "likelihood" and isinstance(problem, SimplexProblem):
        return fit_compositions(problem, most)
    result = choose_order(problem, estimator, most)
    return _settled(result, problem, getattr(result.density, "order", limit))


@entry_point
def fit_path(
    x: Table | Observations,
    orders: Iterable[int],
    support: Support = None,
    method: MethodName = "likelihood",
    constraints: Constraints = (),
    counts: Table | None = None,
    sample_weight: Table | None = None,
    *,
    base: BaseChoice = None,
) -> Fit:
    """`fit` at each of `orders`, with one compilation.

    Returns:
        One `Fit` with a leading axis over `orders`, each density in the form of the largest.
        Infeasible orders have `ok = False`; a plain call raises only if all are.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> path = jb.fit_path(x, [2, 3, 4], (0, 1), "wls")
        >>> print(path.order, path.density.batch_shape)
        [2 3 4] (3,)
    """
    if not isinstance(orders, Iterable):
        raise ValueError(f"orders must be several integers, such as range(3, 41), not {orders!r}.")
    listed = tuple(itertools.islice(orders, MAX_ORDERS + 1))
    if not listed:
        raise ValueError("orders is empty.")
    if len(listed) > MAX_ORDERS:
        raise ValueError(f"A path takes at most {MAX_ORDERS:,} orders. Space them out.")
    estimator = read_method(method)
    problem = read_problem(x, support, constraints, counts, sample_weight, base)
    estimator.check(problem)
    plan = Plan(tuple(as_order(each, estimator.limit(problem)) for each in listed), (len(listed),))
    problem = ready_for_order(problem, base)
    return _settled(estimator.fit(problem, plan), problem, plan.top)


def default_estimator(
    problem: Problem,
    order: int | None,
    method: Method,
    max_order: int | None,
    point_masses: MassChoice,
) -> DefaultFit | None:
    """The default fit of one variable, if the arguments ask for that."""
    if order is not None and max_order is not None:
        raise ValueError("Give an order, or a max_order under which the data choose one; not both.")
    if order is None:
        require_exact(problem, "A fit with no order", *DEFAULT_KINDS)
    if isinstance(problem, IntervalProblem) and max_order is not None:
        max_order = as_size(max_order, "max_order", 1, HIGHEST_ORDER)
    if isinstance(problem, IntervalProblem) and order is None and method.name == "likelihood":
        return DefaultFit(problem, max_order, read_named_masses(point_masses, problem.sample))
    read_named_masses(point_masses, None)
    return None


def _settled(result: Fit, problem: Problem, top: int) -> Fit:
    """A plain call raises if no fit succeeded. `top` is the highest order that was tried."""
    if is_traced(result.status):
        return result
    statuses = np.asarray(result.status)
    if np.any(statuses == Status.OK):
        return result
    if np.ptp(statuses) == 0 and statuses.flat[0] != Status.MISFIT:
        raise ValueError(problem.constraint_set.explain(Status(statuses.flat[0]), top))
    raise ValueError(f"The fit failed: {result.message}.")
