import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import rel_entr, softmax

import jaxbern as jb

BOTH = pytest.mark.parametrize("weights_of", [jb.softmax_weights, jb.project_weights])
MEANS = np.arange(1, 9) / 9


@pytest.mark.usefixtures("x64")
@BOTH
def test_they_are_the_nearest_weights_that_scipy_finds(weights_of, rng):
    values = rng.normal(size=8) * 0.5
    below = np.asarray(jb.cdf_basis(0.7, 8))

    def distance(w):
        if weights_of is jb.project_weights:
            return np.sum((w - values) ** 2)
        return rel_entr(w, softmax(values)).sum()

    rules = [
        {"type": "eq", "fun": lambda w: [w.sum() - 1, w @ MEANS - 0.4]},
        {"type": "ineq", "fun": lambda w: w @ below - 0.9},
    ]
    expected = minimize(
        distance, np.full(8, 1 / 8), bounds=[(1e-12, 1)] * 8, constraints=rules, tol=1e-14
    )
    known = [jb.Mean(0.4), jb.Quantile(0.9, at_most=0.7), jb.Variance(at_most=0.2)]
    assert_allclose(weights_of(values, (0, 1), known), expected.x, atol=1e-6)


def test_widely_spread_logits_get_the_verdict_of_the_projection(rng, dtype):
    logits = rng.normal(size=(200, 30)) * np.geomspace(1, 1e5, 200)[:, None]
    means, variances = rng.uniform(0, 1, 200), rng.uniform(0, 0.1, 200)

    @jax.jit
    def both(logits, means, variances):
        known = [jb.Mean(means), jb.Variance(variances)]
        return [f(logits, (0, 1), known) for f in (jb.softmax_weights, jb.project_weights)]

    tilted, projected = map(np.asarray, both(logits, means, variances))
    met = ~np.isnan(tilted[:, 0])
    assert np.array_equal(met, ~np.isnan(projected[:, 0]))
    assert 100 < met.sum() < 190
    density = jb.Bernstein(tilted[met])
    assert_allclose(density.mean, means[met], atol=1e-6 if dtype == np.float32 else 1e-10)
    assert_allclose(density.variance, variances[met], atol=1e-6 if dtype == np.float32 else 1e-10)


@BOTH
def test_the_edge_is_met_and_past_it_is_named(weights_of):
    low, high = jb.reachable_means(4, (0, 1))
    assert_allclose([low, high], [0.2, 0.8], rtol=1e-6)
    assert_allclose(weights_of(np.zeros(4), (0, 1), jb.Mean(high)), [0, 0, 0, 1], atol=1e-6)
    with pytest.raises(ValueError, match=r"index \[1\].*least feasible order is 9"):
        weights_of(np.zeros(4), (0, 1), jb.Mean([0.5, 0.9]))
    with pytest.raises(ValueError, match=r"NaN|finite"):
        weights_of([0, np.nan, 0, 0], (0, 1), jb.Mean(0.5))
    with pytest.raises(ValueError, match="Without data"):
        weights_of(np.zeros(4), "range")


@BOTH
def test_a_failed_row_leaves_a_shared_gradient_alone(weights_of):
    def loss(shared, means):
        logits = weights_of(shared[:6], (0, shared[6]), jb.Mean(means), log=True)
        logs = jb.Bernstein(logits=logits).log_prob(0.3 * shared[6])
        return jnp.sum(logs, where=jnp.isfinite(logs))

    shared, gradient = jnp.array([0.1, 0.2, 0.1, 0.3, 0.2, 0.1, 1.0]), jax.jit(jax.grad(loss))
    expected = gradient(shared, jnp.full(3, 0.4)) / 3
    assert_allclose(gradient(shared, jnp.array([0.4, 0.99, np.nan])), expected, atol=1e-6)


@BOTH
def test_a_composition_meets_its_mean(weights_of, rng):
    means = np.array([[0.5, 0.3, 0.2], [0.2, 0.2, 0.6]])
    weights = weights_of(rng.normal(size=21), jb.Simplex(3), jb.Mean(means))
    assert_allclose(jb.SimplexBernstein(weights, 3).mean, means, atol=1e-6)
    assert_allclose(jb.reachable_means(6, jb.Simplex(3)), [[1 / 8] * 3, [6 / 8] * 3])


def test_a_logit_of_minus_infinity_stays_out():
    logits = np.array([-np.inf, 0, 0, -np.inf])
    assert_allclose(
        jb.softmax_weights(logits, (0, 1), jb.Mean(0.45)), [0, 0.75, 0.25, 0], atol=1e-6
    )
    with pytest.raises(ValueError, match="finite logits"):
        jb.softmax_weights(logits, (0, 1), jb.Mean(0.3))
