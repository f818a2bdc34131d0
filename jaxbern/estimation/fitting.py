"""`fit` and `fit_path`."""

import functools
import math
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.constraints.diagnosis import explain_bad_target, explain_infeasible
from jaxbern.constraints.moments import Constraint
from jaxbern.constraints.reading import Target, list_constraints, read_targets
from jaxbern.constraints.rows import Frame, constraint_rows
from jaxbern.estimation.path import solve_orders
from jaxbern.estimation.result import Fit, make_fit
from jaxbern.estimation.wls import MAX_FIT_ORDER, Sums, gram_matrices, summarise
from jaxbern.inputs.sample import read_sample
from jaxbern.numerics.arrays import as_order, is_traced
from jaxbern.numerics.lanes import in_chunks, lanes_per_chunk, lanewise
from jaxbern.numerics.status import Status, first_failure
from jaxbern.solvers.simplex_qp import Rows, Solution, tableau_size

Support: TypeAlias = tuple[ArrayLike, ArrayLike] | Literal["range"]
Constraints: TypeAlias = Constraint | Iterable[Constraint]


def fit(
    x: Any,
    support: Support,
    order: int,
    method: Literal["wls"],
    constraints: Constraints = (),
    counts: Any = None,
    sample_weight: Any = None,
) -> Fit:
    """Estimate a Bernstein density from one variable.

    Args:
        x: shape `(n,)` or `(n, 1)`: an array, a list, or a pandas or polars column.
        support: `(low, high)`, or `"range"` for the data's range widened at each end by
            s / sqrt(n), with s the sample deviation.
        order: the number of components, from 1 to 500.
        method: `"wls"` minimises S = sum_i n (F_n(x_i) - F(x_i))^2 / ((F_n(x_i) + e)
            (1 + e - F_n(x_i))), with F_n the empirical cdf and e = 3 / (8 n) (Thongjaem & Ghosh).
        constraints: any of `Mean`, `Variance`, `Expectation` and `Quantile`.
        counts: how many times each row was observed.
        sample_weight: relative weights. Their scale changes nothing; n is (sum w)^2 / sum w^2.
            A zero here or in `counts` drops the row, whatever it holds.

    Returns:
        A `Fit`, whose `objective` is S.

    Raises:
        ValueError: on bad input or infeasible constraints. Under `jit` or `vmap`, a fault in
            traced values gives `ok = False` and NaN weights in that lane instead.
    """
    orders = (as_order(order, MAX_FIT_ORDER),)
    return _fit(x, support, orders, method, constraints, counts, sample_weight, shape=())


def fit_path(
    x: Any,
    orders: Iterable[int],
    support: Support,
    method: Literal["wls"],
    constraints: Constraints = (),
    counts: Any = None,
    sample_weight: Any = None,
) -> Fit:
    """`fit` at each of `orders`, from one pass over the data.

    Returns:
        One `Fit` with a leading axis over `orders`, each density elevated to the largest.
        Infeasible orders have `ok = False`; a plain call raises only if all are.
    """
    if not isinstance(orders, Iterable):
        raise ValueError(f"orders must be several integers, such as range(3, 41), not {orders!r}.")
    listed = tuple(as_order(order, MAX_FIT_ORDER) for order in orders)
    if not listed:
        raise ValueError("orders is empty.")
    return _fit(x, support, listed, method, constraints, counts, sample_weight, (len(listed),))


def _fit(
    x: Any,
    support: Support,
    orders: tuple[int, ...],
    method: str,
    constraints: Constraints,
    counts: Any,
    sample_weight: Any,
    shape: tuple[int, ...],
) -> Fit:
    if method != "wls":
        raise ValueError(f'method must be "wls", not {method!r}.')
    constraints = list_constraints(constraints)
    sample = read_sample(x, support, counts, sample_weight)
    targets = read_targets(constraints, sample)
    frame = Frame(sample.low, sample.high, sample.rounding)
    sums = summarise(sample, order=max(orders))
    with jax.enable_x64():
        result = _solve(sums, targets, frame, sample.status, orders, shape)
    if is_traced(result.status):
        return result

    statuses = np.asarray(result.status)
    if np.any(statuses == Status.OK):
        return result
    if np.any(statuses == Status.BAD_TARGET):
        raise ValueError(explain_bad_target(constraints, targets, frame))
    if np.all(statuses == Status.INFEASIBLE):
        raise ValueError(
            explain_infeasible(constraints, targets, frame, max(orders), MAX_FIT_ORDER)
        )
    raise ValueError(f"The fit failed: {result.message}.")


@functools.partial(jax.jit, static_argnums=(4, 5))
def _solve(
    sums: Sums,
    targets: list[Target],
    frame: Frame,
    status: Array,
    orders: tuple[int, ...],
    shape: tuple[int, ...],
) -> Fit:
    top = max(orders)

    @lanewise
    def build_rows(targets: list[Target], frame: Frame) -> tuple[Rows, Array]:
        one_lane = functools.partial(constraint_rows, order=top)
        elements = sum(math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(targets)) + top
        return in_chunks(jax.vmap(one_lane), targets, frame, elements=elements)

    @lanewise
    def solve(sums: Sums, rows: Rows) -> Solution:
        elements = tableau_size(top, rows.matrix.shape[1]) ** 2
        many = max(len(sums.total), len(rows.matrix)) > lanes_per_chunk(2 * elements)

        def solve_chunk(sums: Sums, rows: Rows) -> Solution:
            return solve_orders(gram_matrices(sums), rows, orders, many=many)

        return in_chunks(solve_chunk, sums, rows, elements=elements)

    rows, valid = build_rows(targets, frame)
    solution = solve(sums, rows)
    status = first_failure(status, ~valid.all() * np.int32(Status.BAD_TARGET))
    return make_fit(
        solution.weights.reshape(*shape, top),
        frame.low,
        frame.high,
        jnp.asarray(orders, jnp.int32).reshape(shape),
        (solution.objective * sums.total).reshape(shape),
        first_failure(status, solution.status).reshape(shape),
    )
