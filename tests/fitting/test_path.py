import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbern as jb
from tests import random_problems, reference

STANDARD = [jb.Mean(0.0), jb.Variance(1.0)]


def standard_rows(order):
    a, _ = reference.beta_shapes(order)
    targets = np.array([0.5, 0.25 + 1 / 36])
    return np.stack([a / (order + 1), a * (a + 1) / (order + 1) / (order + 2)]), targets, targets


def check_against_scipy(path, x, orders, tol):
    u, top = (x.astype(float) + 3) / 6, max(orders)
    assert_array_equal(path.order, orders)
    assert_array_equal(path.ok, np.array(orders) >= 7)
    top_factor, total = reference.weighted_residuals(u, top)
    for order, weights, objective in zip(
        orders, np.asarray(path.density.weights, float), np.asarray(path.objective), strict=True
    ):
        if order >= 7:
            factor, _ = reference.weighted_residuals(u, order)
            least = np.sum((factor @ reference.least_squares(factor, *standard_rows(order))) ** 2)
            assert_allclose(
                [np.sum((top_factor @ weights) ** 2), objective / total],
                least,
                rtol=max(10 * tol, 1e-6),
                atol=1e-14,
            )
            assert reference.violation(weights, *standard_rows(top)) < max(tol, 1e-9)


@pytest.mark.parametrize("orders", [range(3, 41), [30, 5, 12, 12, 7], [9], range(5, 160, 7)])
def test_a_path_matches_scipy_at_each_order(dtype, tol, rng, orders):
    x = np.clip(rng.normal(size=150), -3, 3).astype(dtype)
    check_against_scipy(jb.fit_path(x, orders, (-3, 3), "wls", STANDARD), x, list(orders), tol)


def test_many_warm_started_paths_match_scipy(rng):
    orders = [*range(3, 30), 34, 40]
    samples = np.float32([6 * random_problems.draw_data(rng, 60) - 3 for _ in range(300)])
    paths = jax.vmap(jax.jit(lambda x: jb.fit_path(x, orders, (-3, 3), "wls", STANDARD)))(samples)
    assert_array_equal(paths.ok, np.broadcast_to(np.array(orders) >= 7, (300, 29)))
    for lane in range(0, 300, 13):
        check_against_scipy(paths[lane], samples[lane], orders, 1e-5)


@pytest.mark.parametrize(
    ("orders", "message"), [([], "empty"), (10, "several"), ([5, 0], "between")]
)
def test_bad_orders(orders, message):
    with pytest.raises(ValueError, match=message):
        jb.fit_path([1, 2], orders, (0, 3), "wls")


def test_indexing_selection_and_messages(rng):
    path = jb.fit_path(np.clip(rng.normal(size=50), -3, 3), [6, 8, 10], (-3, 3), "wls", STANDARD)
    assert [fit.order for fit in path] == [6, 8, 10]
    assert path[..., 1:].density.batch_shape == (2,)
    assert repr(path) == "Fit(shape=(3,), ok=2 of 3)"
    assert "1 of 3: no density of this order" in path.message
    assert "failed: no density" in repr(path[0])
    assert_array_equal(path.select([0, 2, 1]).density.weights, path.density.weights[2])
    assert path.select([0, 2, np.nan]).order == 8
    with pytest.raises(ValueError, match="finite score"):
        path.select([0, np.inf, np.nan])
    with pytest.raises(ValueError, match="one score for each"):
        path.select([0, 1])
    assert jax.jit(jb.Fit.select)(path, np.full(3, np.inf)).status == jb.Status.NO_SCORE
