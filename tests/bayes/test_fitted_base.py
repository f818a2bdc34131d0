"""The parts of the sampler that follow the data, and its random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import jaxbern as jb
from jaxbern.bayes.chance import Uniforms
from jaxbern.distributions.logistic_t import fit_logistic_t

pytestmark = pytest.mark.optimised


def test_the_words_are_those_of_splitmix64(x64):
    uniforms = Uniforms(jnp.uint64(1234567))
    words = [*uniforms.seeds(2).tolist(), *uniforms.seeds(1).tolist()]
    assert words == [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert stats.kstest(uniforms((10**5,))[0], "uniform").pvalue > 0.01


def test_the_fitted_distribution_is_student_s_on_the_log_ratios(x64, rng):
    contrasts, covariance = linalg.helmert(4), 0.2 * np.eye(3) + 0.15
    ratios = rng.multivariate_normal([0.3, -0.2, 0.5], covariance, 20_000)
    rows = special.softmax(ratios @ contrasts, axis=1)
    fitted = fit_logistic_t(rows, np.ones(len(rows)), np.float64(1e9))
    student = stats.multivariate_t(ratios.mean(axis=0), 0.8 * np.cov(ratios.T), df=8)
    expected = student.logpdf(ratios[:50]) - np.log(2 * rows[:50].prod(axis=1))
    assert_allclose(fitted.log_prob(rows[:50].T), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("prior", "parts", "fitted"),
    [
        (jb.Prior(), 3, True),
        (jb.Prior(), 2, False),
        (jb.Prior(1.0), 3, False),
        (jb.Prior(shared_order=True), 3, False),
        (jb.Prior(base="symmetric"), 3, False),
        (jb.Prior(1.0, base="fitted"), 3, True),
    ],
)
def test_the_base_is_fitted_only_if_the_prior_is_left_to_the_data(prior, parts, fitted):
    assert prior.fits_base(parts) == fitted


@pytest.mark.slow
def test_awkward_rows_under_vmap_give_densities_and_a_bad_lane_stays_apart(rng):
    rows = rng.dirichlet([4, 2, 6], 6)
    batch = np.array(
        [rows, rows[[0] * 6], rows * [1, 0, 1], np.eye(3)[[0, 1, 2] * 2], rows * np.nan]
    )
    batch /= batch.sum(axis=2, keepdims=True)
    posts = jax.vmap(
        lambda y: jb.sample_posterior(
            jax.random.key(0), y, prior=jb.Prior(base="fitted"), chains=1, warmup=100, draws=100
        )
    )(batch)
    assert posts.ok.tolist() == [True] * 4 + [False]
    assert np.isfinite(posts.log_likelihood[:4]).all()
    for lane in range(4):
        assert posts[lane].draws.concentration.min() >= 1
        assert_allclose(posts[lane].density.mean, batch[lane].mean(axis=0), atol=0.12)


@pytest.mark.slow
def test_a_thin_slanted_cloud_is_predicted_better_than_under_the_symmetric_base(rng):
    ratios = rng.multivariate_normal([0, 0], [[1, 0.98], [0.98, 1]], 530)
    train, test = np.split(special.softmax(ratios @ linalg.helmert(3), axis=1), [30])
    fitted, symmetric = (
        jb.sample_posterior(jax.random.key(0), train, prior=prior, progress=False)
        .density.log_prob(test)
        .mean()
        for prior in (jb.Prior(base="fitted"), jb.Prior(base="symmetric"))
    )
    assert fitted > symmetric + 0.1
