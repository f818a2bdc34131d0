import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxbern.numerics.status import Status
from jaxbern.solvers import simplex_qp
from jaxbern.solvers.simplex_qp import Rows, solve_simplex_qp
from tests import reference

pytestmark = pytest.mark.usefixtures("x64")
solve = jax.jit(solve_simplex_qp)


def rows_of(matrix, lower, upper):
    return Rows(matrix, lower, upper, np.full(lower.shape, 1e-10))


def no_rows(lanes, count):
    return rows_of(np.zeros((lanes, 0, count)), np.zeros((lanes, 0)), np.zeros((lanes, 0)))


def projection_gram(points):
    residuals = np.eye(points.shape[1]) - points[:, :, None]
    return residuals.mT @ residuals


@pytest.mark.parametrize("count", [5, 300])
@pytest.mark.standard_promotion
def test_projection_matches_the_sorting_formula(rng, count):
    points = rng.normal(1, [[0.2], [3]], (2, count)) / count
    solution = solve(projection_gram(points), no_rows(2, count))
    for point, weights in zip(points, solution.weights, strict=True):
        shift = np.max((np.cumsum(np.sort(point)[::-1]) - 1) / np.arange(1, count + 1))
        assert_allclose(weights, np.maximum(point - shift, 0), atol=1e-12)


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize(("rank", "count", "slacks"), [(2, 12, 3), (30, 20, 12), (40, 1000, 2)])
@pytest.mark.standard_promotion
def test_singular_programs_match_nnls(rng, rank, count, slacks, warm):
    lanes = 2 if count > 100 else 30
    factors = (rng.random((lanes, rank, count)) - 0.3) / np.sqrt(rank)
    matrix = rng.random((lanes, slacks, count))
    levels = np.matvec(matrix, rng.dirichlet(np.full(count, 0.3), lanes))
    kinds = np.array([[0, 0], [-np.inf, 0], [0, np.inf], [-0.01, 0.01]])
    lower, upper = levels + np.moveaxis(kinds[rng.integers(4, size=levels.shape)], -1, 0)
    start = np.pad(rng.dirichlet(np.ones(8), lanes), [(0, 0), (0, count - 8)]) if warm else None
    solution = solve(factors.mT @ factors, rows_of(matrix, lower, upper), start=start)
    assert (solution.status == Status.OK).all()
    for lane, weights in enumerate(np.asarray(solution.weights)):
        own = matrix[lane], lower[lane], upper[lane]
        least = np.sum((factors[lane] @ reference.least_squares(factors[lane], *own)) ** 2)
        assert reference.violation(weights, *own) < 1e-9
        assert_allclose(np.sum((factors[lane] @ weights) ** 2), least, rtol=1e-6, atol=1e-14)
        assert_allclose(solution.objective[lane], least, rtol=1e-6, atol=1e-14)


@pytest.mark.standard_promotion
def test_a_row_between_every_pair_of_weights():
    # Isotonic regression: pooling adjacent violators gives the answer.
    point = np.array([[1, 3, 2, 4, 6, 5, 4, 7, 9, 8, 11, 10]]) / 70
    rises = np.diff(np.eye(12), axis=0)[None]
    solution = solve(
        projection_gram(point), rows_of(rises, np.zeros((1, 11)), np.full((1, 11), np.inf))
    )
    assert_allclose(solution.weights[0] * 70, [1, 2.5, 2.5, 4, 5, 5, 5, 7, 8.5, 8.5, 10.5, 10.5])


@pytest.mark.standard_promotion
def test_each_lane_has_its_own_verdict_and_multiplier():
    # |w|^2 with w_2 = t has the least value t^2 + (1 - t)^2 / 2, with slope 3 t - 1.
    targets = np.array([[0.8], [1.5], [np.nan], [1 + 1e-11], [1 + 1e-7]])
    rows = rows_of(np.tile([[[0.0, 0, 1]]], (5, 1, 1)), targets, targets)
    solution = solve(np.tile(np.eye(3), (5, 1, 1)), rows)
    assert (solution.status == Status.OK).tolist() == [True, False, False, True, False]
    assert solution.status[1] == solution.status[4] == Status.INFEASIBLE
    assert_allclose(solution.weights[0], [0.1, 0.1, 0.8])
    assert_allclose(solution.multipliers[0], [1.4])


@pytest.mark.standard_promotion
def test_weights_that_are_not_allowed_stay_zero():
    allowed = np.array([[False, True, True]])
    assert_allclose(solve(np.eye(3)[None], no_rows(1, 3), allowed=allowed).weights, [[0, 0.5, 0.5]])


@pytest.mark.standard_promotion
def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(simplex_qp, "_STEPS_PER_VARIABLE", 0)
    assert solve_simplex_qp(np.eye(3)[None], no_rows(1, 3)).status[0] == Status.NOT_CONVERGED
