import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb

pytestmark = pytest.mark.optimised

X = np.array([0.1, 0.15, 0.5, 0.55, 0.9])


def test_the_posterior_is_that_of_tilted_dirichlet_draws(rng):
    """At order 3 the tilt to a mean of 1/2 makes the outer weights equal, in closed form."""
    free = rng.dirichlet([1, 1, 1], 400_000)
    outer = np.sqrt(free[:, 0] * free[:, 2])
    prior = np.stack([outer, free[:, 1], outer], axis=1) / (2 * outer + free[:, 1])[:, None]
    likelihood = np.prod(prior @ stats.beta.pdf(X[:, None], [1, 2, 3], [3, 2, 1]).T, axis=1)
    post = jb.sample_posterior(
        jax.random.key(0), X, (0, 1), 3, jb.Prior(3.0), jb.Mean(0.5), warmup=200, progress=False
    )
    assert_allclose(post.draws.mean, 0.5, atol=1e-6)
    assert_allclose(post.density.weights, likelihood @ prior / likelihood.sum(), atol=0.02)


def test_what_cannot_be_met_is_refused():
    with pytest.raises(ValueError, match="least feasible order is 9"):
        jb.sample_posterior(jax.random.key(0), X, (0, 1), 3, constraints=jb.Mean(0.9))
    with pytest.raises(ValueError, match="Constraints need"):
        jb.sample_posterior(
            jax.random.key(0), X, (0, 1), 3, jb.Prior(), jb.Mean(0.5), sampler="gibbs"
        )


@pytest.mark.slow
def test_the_whole_line_with_a_known_mean_and_no_order(rng):
    x = rng.normal(0.1, 1, 60)
    post = jb.sample_posterior(
        jax.random.key(1),
        x,
        None,
        None,
        jb.Prior(base="symmetric"),
        jb.Mean(0.0),
        warmup=300,
        draws=300,
    )
    # The fitted base is nearly normal, so a polynomial of order 1 to 3 is enough for the fit.
    assert post.max_order in (6, 8, 10)
    assert_allclose(post.draws.mean, 0, atol=1e-5)
    assert_allclose(post.pointwise_log_likelihood().sum(axis=-1), post.log_likelihood, rtol=1e-4)


@pytest.mark.slow
def test_a_random_order_on_a_half_line(rng):
    x = rng.gamma(3, size=200)
    post = jb.sample_posterior(jax.random.key(1), x, (0, np.inf), progress=False)
    assert_allclose(post.density.cdf([1, 3, 6]), stats.gamma(3).cdf([1, 3, 6]), atol=0.06)
    assert_allclose(post.apply(lambda d: d.mean).mean(), post.density.mean, rtol=1e-3)


@pytest.mark.slow
def test_the_default_prior_meets_constraints_and_is_the_same_under_jit(rng):
    x = np.r_[rng.normal(0, 0.1, 120), rng.normal(5, 1, 80)].astype(np.float32)

    def sample(x):
        options = {"chains": 2, "warmup": 150, "draws": 125, "progress": False}
        return jb.sample_posterior(jax.random.key(1), x, constraints=jb.Mean(2.2), **options)

    post, points = sample(x), np.array([-0.1, 0.1, 2, 5])
    assert_allclose(post.draws.mean, 2.2, 1e-4)
    assert_allclose(post.density.mean, 2.2, 1e-3)
    assert_allclose(post.density.cdf(points), np.mean(x[:, None] < points, axis=0), atol=0.06)
    assert_allclose(post.pointwise_log_likelihood().sum(axis=-1), post.log_likelihood, rtol=1e-3)
    traced = jax.jit(sample)(x)
    assert_allclose(traced.density.cdf(points), post.density.cdf(points), atol=0.005)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_the_default_prior_of_compositions_meets_a_mean(rng):
    y, mean = rng.dirichlet([300, 200, 1], 100), np.array([0.602, 0.396, 0.002])
    options = {"chains": 1, "warmup": 50, "draws": 50, "progress": False}
    post = jb.sample_posterior(jax.random.key(1), y, constraints=jb.Mean(mean), **options)
    assert_allclose(post.draws.mean, np.broadcast_to(mean, (1, 50, 3)), 1e-3)
    assert_allclose(np.sqrt(post.density.variance), y.std(axis=0), 0.2)
