import jax
import numpy as np
from numpy.testing import assert_allclose

import jaxbern as jb
from tests.likelihood_problems import all_alphas, log_mixture


def test_cells_are_closed_at_zero_and_on_their_upper_edges(dtype, tol):
    fit = jb.fit(np.arange(26), (0, 25), 25, "histogram")
    assert_allclose(fit.density.weights, np.append(2, np.ones(24)) / 26, rtol=tol)
    assert_allclose(fit.objective, fit.density.log_prob(np.arange(26)).sum(), rtol=1e-4)


def test_percentages_fall_in_the_cells_that_integers_give(dtype, tol, skye):
    order, counts = 25, np.arange(23) % 3
    rows = np.vstack([skye.to_numpy()[3:], 100 * np.eye(3, dtype=int)])
    first = np.maximum(1, -(-order * rows[:, :2] // 100))
    alpha = all_alphas(order, 3)
    expected = counts @ (first[:, None] == alpha[:, :2]).all(axis=2) / counts.sum()
    fit = jb.fit(rows, order=order, method="histogram", counts=counts)
    assert_allclose(fit.density.weights, expected, rtol=tol)
    kept = counts > 0
    assert_allclose(
        fit.objective, counts[kept] @ log_mixture(rows[kept] / 100, expected, alpha), rtol=tol
    )


def test_a_vmapped_path_equals_single_fits_and_marks_a_bad_lane(rng):
    samples = rng.dirichlet([2, 3, 1], (2, 50))
    samples[1, 7] *= 2
    paths = jax.jit(jax.vmap(lambda y: jb.fit_path(y, [5, 2], method="histogram")))(samples)
    single = jb.fit(samples[0], order=2, method="histogram")
    assert_allclose(paths[0, 1].density.weights, single.density.elevate(5).weights, rtol=1e-5)
    assert_allclose(paths.objective[0, 1], single.objective, rtol=1e-5)
    assert paths.status.tolist() == [[0, 0], [jb.Status.UNEQUAL_TOTALS] * 2]
    assert np.isnan(paths.density.weights[1]).all()
