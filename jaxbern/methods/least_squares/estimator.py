"""The fit by weighted least squares."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.beta_rows import BetaRows, rows_in_lanes
from jaxbern.constraints.constraint import Target
from jaxbern.distributions.mixture import Mixture
from jaxbern.methods.least_squares.objective import Sums, gram_matrix, summarise
from jaxbern.methods.least_squares.path import solve_orders
from jaxbern.methods.problem import IntervalProblem
from jaxbern.methods.result import Fit, Plan, assemble_fit
from jaxbern.numerics.chunks import in_chunks, lanes_per_chunk
from jaxbern.numerics.compiling import jit_recent
from jaxbern.numerics.derivatives import gate, with_derivative
from jaxbern.numerics.lanes import lanewise
from jaxbern.numerics.status import Status, first_failure, judge_targets
from jaxbern.polynomials.elevation import padded_elevation_matrix
from jaxbern.solvers.implicit import stationary
from jaxbern.solvers.simplex_qp import Rows, Solution, tableau_size


def fit_least_squares(problem: IntervalProblem, plan: Plan) -> Fit:
    sums = summarise(problem.unit_sample, order=plan.top)
    targets, template = problem.constraint_set.targets, problem.domain.template(listed=True)
    components = BetaRows.on(problem.domain, plan.top)
    with jax.enable_x64():
        return _solve(sums, targets, components, template, problem.sample.status, plan)


@jit_recent(first_static=5)
def _solve(
    sums: Sums,
    targets: list[Target],
    components: BetaRows,
    template: Mixture,
    status: Array,
    plan: Plan,
) -> Fit:
    @lanewise
    def solve(sums: Sums, rows: Rows) -> tuple[Solution, Array]:
        elements = tableau_size(plan.top, rows.matrix.shape[1]) ** 2
        many = max(len(sums.total), len(rows.matrix)) > lanes_per_chunk(2 * elements)

        def solve_chunk(sums: Sums, rows: Rows) -> tuple[Solution, Array]:
            return solve_orders(gram_matrix(sums), rows, plan.orders, many=many)

        return in_chunks(solve_chunk, sums, rows, elements=elements)

    rows, valid = rows_in_lanes(targets, components)
    solution, weights = solve(sums, rows)
    status = first_failure(judge_targets(status, valid), solution.status)
    ok, dtype = status == Status.OK, jax.tree.leaves(template)[0].dtype
    weights, objective = with_derivative(
        (weights.astype(dtype), (solution.objective * sums.total).astype(dtype)),
        ok.any(),
        functools.partial(_optima, plan, dtype),
        *(sums, rows, solution.weights, ok),
        elements=2 * plan.top**2 * len(plan.orders),
    )
    return assemble_fit(template, {"_values": weights}, objective, status, plan)


def _optima(
    plan: Plan, dtype: np.dtype, sums: Sums, rows: Rows, solutions: Array, ok: Array
) -> tuple[Array, Array]:
    """One lane's weights and S at each order, as differentiable functions."""
    gram = gram_matrix(sums)

    def at_order(order: Array, own: Array, ok: Array) -> tuple[Array, Array]:
        def elevate(weights: Array) -> Array:
            if len(plan.orders) == 1:
                return weights
            return weights @ padded_elevation_matrix(order, plan.top, plan.top)

        def lower(values: Array) -> Array:
            return jax.linear_transpose(elevate, own)(values)[0]

        own_gram, own_rows, total = gate(ok, (gram, rows, sums.total))
        own_rows = own_rows._replace(matrix=jax.vmap(lower)(own_rows.matrix))
        weights = elevate(stationary(lambda w: lower(own_gram @ elevate(w)), own, own_rows))
        return gate(
            ok, (weights.astype(dtype), (weights @ own_gram @ weights * total).astype(dtype))
        )

    return jax.vmap(at_order)(jnp.array(plan.orders), solutions, ok)
