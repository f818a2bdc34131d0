"""The fit by weighted least squares."""

import functools

import jax
from jax import Array

from jaxbern.constraints.reading import Target
from jaxbern.constraints.rows import Frame, rows_in_lanes
from jaxbern.distributions.mixture import Mixture
from jaxbern.estimation.domains import IntervalData
from jaxbern.estimation.path import solve_orders
from jaxbern.estimation.result import Fit, Plan, assemble_fit
from jaxbern.estimation.wls import Sums, gram_matrices, summarise
from jaxbern.numerics.lanes import in_chunks, lanes_per_chunk, lanewise
from jaxbern.numerics.status import first_failure, judge_targets
from jaxbern.solvers.simplex_qp import Rows, Solution, tableau_size


def fit_least_squares(data: IntervalData, plan: Plan) -> Fit:
    sums = summarise(data.sample, order=plan.top)
    with jax.enable_x64():
        return _solve(sums, data.targets, data.frame, data.template(True), data.sample.status, plan)


@functools.partial(jax.jit, static_argnums=5)
def _solve(
    sums: Sums, targets: list[Target], frame: Frame, template: Mixture, status: Array, plan: Plan
) -> Fit:
    @lanewise
    def solve(sums: Sums, rows: Rows) -> Solution:
        elements = tableau_size(plan.top, rows.matrix.shape[1]) ** 2
        many = max(len(sums.total), len(rows.matrix)) > lanes_per_chunk(2 * elements)

        def solve_chunk(sums: Sums, rows: Rows) -> Solution:
            return solve_orders(gram_matrices(sums), rows, plan.orders, many=many)

        return in_chunks(solve_chunk, sums, rows, elements=elements)

    rows, valid = rows_in_lanes(targets, frame, plan.top)
    solution = solve(sums, rows)
    status = first_failure(judge_targets(status, valid), solution.status)
    objective = solution.objective * sums.total
    return assemble_fit(template, {"_values": solution.weights}, objective, status, plan)
