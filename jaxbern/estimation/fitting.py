"""`fit` and `fit_path`."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from jax.typing import ArrayLike

from jaxbern.constraints.domains import SimplexData, read_data
from jaxbern.constraints.moments import Constraints
from jaxbern.constraints.reading import list_constraints
from jaxbern.estimation.histogram import fit_histogram
from jaxbern.estimation.least_squares import fit_least_squares
from jaxbern.estimation.likelihood.driver import fit_likelihood
from jaxbern.estimation.result import Fit, Plan
from jaxbern.estimation.wls import MAX_FIT_ORDER
from jaxbern.inputs.compositions import Simplex
from jaxbern.numerics.arrays import as_order, is_traced
from jaxbern.numerics.status import Status

Support: TypeAlias = tuple[ArrayLike, ArrayLike] | Literal["range"] | Simplex | None
Method: TypeAlias = Literal["likelihood", "histogram", "wls"]

_METHODS: dict[str, Any] = {
    "likelihood": fit_likelihood,
    "histogram": fit_histogram,
    "wls": fit_least_squares,
}


def fit(
    x: Any,
    support: Support = None,
    order: int | None = None,
    method: Method = "likelihood",
    constraints: Constraints = (),
    counts: Any = None,
    sample_weight: Any = None,
) -> Fit:
    """Estimate a Bernstein density from one variable, or from compositions.

    Args:
        x: an array, a list, or a pandas or polars object. Shape `(n,)` or `(n, 1)` for one
            variable; `(n, parts)` for compositions, whose rows share one total to within 3%.
        support: for one variable, `(low, high)`, or `"range"` for the data's range widened at each
            end by s / sqrt(n), with s the sample deviation. For compositions, `Simplex(parts)` or
            nothing.
        order: one more than the degree of the density. It must be given.
        method: `"likelihood"` maximises the log-likelihood. `"histogram"` weights each component
            by the share of the data in its cell (Barrientos, Jara & Quintana). `"wls"`, for one
            variable, minimises S = sum_i n (F_n(x_i) - F(x_i))^2 / ((F_n(x_i) + e)
            (1 + e - F_n(x_i))), with F_n the empirical cdf and e = 3 / (8 n) (Thongjaem & Ghosh).
        constraints: any of `Mean` and `Expectation`; for one variable, `Variance` and `Quantile`.
        counts: how many times each row was observed.
        sample_weight: relative weights. Their scale changes nothing; n is (sum w)^2 / sum w^2.
            A zero here or in `counts` drops the row, whatever it holds.

    Returns:
        A `Fit`, whose `objective` is S for `"wls"` and otherwise the log-likelihood. Its density
        is a `Bernstein` or a `SimplexBernstein`; a likelihood fit whose lattice has more than
        100,000 points gives a `DirichletMixture`.

    Raises:
        ValueError: on bad input or infeasible constraints. Under `jit` or `vmap`, a fault in
            traced values gives `ok = False` and NaN weights in that lane instead.
    """
    return _fit(x, support, (order,), method, constraints, counts, sample_weight, shape=())


def fit_path(
    x: Any,
    orders: Iterable[int],
    support: Support = None,
    method: Method = "likelihood",
    constraints: Constraints = (),
    counts: Any = None,
    sample_weight: Any = None,
) -> Fit:
    """`fit` at each of `orders`, with one compilation.

    Returns:
        One `Fit` with a leading axis over `orders`, each density in the form of the largest.
        Infeasible orders have `ok = False`; a plain call raises only if all are.
    """
    if not isinstance(orders, Iterable):
        raise ValueError(f"orders must be several integers, such as range(3, 41), not {orders!r}.")
    listed = tuple(orders)
    if not listed:
        raise ValueError("orders is empty.")
    return _fit(x, support, listed, method, constraints, counts, sample_weight, (len(listed),))


def _fit(
    x: Any,
    support: Support,
    orders: tuple[Any, ...],
    method: str,
    constraints: Constraints,
    counts: Any,
    sample_weight: Any,
    shape: tuple[int, ...],
) -> Fit:
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(f'method must be "likelihood", "histogram" or "wls", not {method!r}.')
    data = read_data(x, support, list_constraints(constraints), counts, sample_weight)
    if method == "wls" and isinstance(data, SimplexData):
        raise ValueError('"wls" needs the cdf of one variable. Fit compositions by "likelihood".')
    limit = MAX_FIT_ORDER if method == "wls" else data.largest_order
    plan = Plan(tuple(as_order(order, limit) for order in orders), shape)
    result = _METHODS[method](data, plan)
    if is_traced(result.status):
        return result

    statuses = np.asarray(result.status)
    if np.any(statuses == Status.OK):
        return result
    if np.ptp(statuses) == 0:
        raise ValueError(data.explain(Status(statuses.flat[0]), plan.top))
    raise ValueError(f"The fit failed: {result.message}.")
