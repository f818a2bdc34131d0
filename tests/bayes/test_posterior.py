import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import jaxbern as jb
from jaxbern.bayes.gibbs.setting import choose_max_order
from jaxbern.data.shares import to_shares
from jaxbern.fitting.reading import read_problem

pytestmark = pytest.mark.optimised

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def post(eruptions):
    prior = jb.Prior(base="symmetric")
    return jb.sample_posterior(KEY, eruptions, (1, 6), prior=prior, sweeps=4, progress=False)


@pytest.mark.standard_promotion
def test_the_mean_density_is_the_mean_of_the_draws(post):
    points = np.linspace(1, 6, 9)
    assert_allclose(jax.jit(lambda x: post.density.cdf(x))(6.0), 1)
    assert isinstance(post.density, jb.Bernstein)
    assert post.pdf(points).shape == (4, 1000, 9)
    assert_allclose(post.density.pdf(points), post.pdf(points).mean(axis=(0, 1)), rtol=1e-3)
    assert_allclose(post.density.cdf(points), post.cdf(points).mean(axis=(0, 1)), atol=1e-4)
    assert_allclose(post.sample(KEY, (20_000,)).mean(), post.density.mean, atol=0.03)
    assert_allclose(
        post.order_probabilities() @ np.arange(post.max_order + 1), post.order.mean(), 1e-4
    )


@pytest.mark.standard_promotion
def test_bands_and_intervals_hold_their_share_of_the_draws(post, eruptions):
    points = np.linspace(1.5, 5, 30)
    heights = np.asarray(post.pdf(points))
    low, high = post.band(points, 0.9)
    assert_allclose(((heights >= low) & (heights <= high)).mean(axis=(0, 1)), 0.9, atol=1e-3)
    low, high = post.band(points, 0.9, simultaneous=True)
    assert 0.9 <= ((heights >= low) & (heights <= high)).all(axis=2).mean() < 0.915
    # With many rows, the mean's interval is the usual normal one.
    error = 1.96 * eruptions.std() / np.sqrt(272)
    expected = eruptions.mean() + np.array([-error, error])
    assert_allclose(post.interval(lambda density: density.mean), expected, atol=0.03)


def test_likelihoods_and_the_summary(post):
    logs = np.asarray(post.pointwise_log_likelihood(), float)
    assert_allclose(logs.sum(axis=2), post.log_likelihood, rtol=1e-4)
    assert_allclose(post.lpml(), np.sum(np.log(4000) - logsumexp(-logs, axis=(0, 1))), rtol=1e-4)
    assert post.r_hat["log-likelihood"] < 1.05
    assert not post.problems()
    assert "density at row" in pickle.loads(pickle.dumps(post)).summary()


def test_chains_that_disagree_are_reported_and_arviz_gets_the_labels(skye, capsys):
    with pytest.warns(RuntimeWarning, match="chains disagree"):
        post = jb.sample_posterior(
            KEY, skye, prior=jb.Prior(base="fitted"), warmup=0, draws=6, sweeps=1
        )
    assert "6/6" in capsys.readouterr().err
    assert "chains disagree" in post.summary()
    assert_allclose(post.pdf(skye[["M", "F", "A"]]), post.pdf(skye.to_numpy() / 100), rtol=1e-3)
    exported = post.to_arviz()
    assert_allclose(exported.posterior["mean"].sel(part="F"), post.draws.mean[..., 1])
    assert exported.log_likelihood["x"].shape == (4, 6, 23)


@pytest.mark.parametrize("order", [None, 8])
@pytest.mark.slow
def test_vmap_over_data_sets_isolates_a_bad_one(rng, order):
    samples = rng.beta([[2], [6], [2]], [[6], [2], [2]], (3, 100))
    samples[2, 0] = 1.5

    def run(x):
        post = jb.sample_posterior(KEY, x, (0, 1), order, chains=1, warmup=100, draws=200)
        return post, post.density.mean

    posts, means = jax.jit(jax.vmap(run))(samples)
    assert posts.status.tolist() == [0, 0, jb.Status.OUTSIDE_SUPPORT]
    assert_allclose(means, [*samples[:2].mean(axis=1), np.nan], atol=0.02)
    assert posts[0].max_order == (order or 1000)


def test_the_data_set_the_largest_order_and_ties_and_zeros_never_raise_it(rng):
    def largest(x):
        return choose_max_order(to_shares(read_problem(x, (0, 1)).sample), "interval")

    x = rng.beta(2, 5, 300)
    assert largest(rng.beta(2000, 2000, 300)) > 4000
    assert largest(np.append(x, np.zeros(100))) == largest(np.repeat(x, 3)) == largest(x)
    assert largest(x.round(1)) < 40


@pytest.mark.slow
def test_atoms_double_until_the_truncation_is_harmless(rng):
    x = np.repeat(np.linspace(0.05, 0.95, 30), 3)
    prior = jb.Prior(dist.Gamma(0.3, 0.3), 20_000, lambda k: jnp.where(k > 15_000, 0, -jnp.inf))
    post = jb.sample_posterior(KEY, x, (0, 1), prior=prior, draws=500, progress=False)
    assert post.concentration.mean() > 5
    assert post.unresolved < 0.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.Prior(-1.0), "positive"),
        (lambda: jb.Prior(order_prior="poisson"), r"Poisson\(30\)"),
        (lambda: jb.Prior(base="flat"), "symmetric"),
        (lambda: jb.sample_posterior(KEY, [0.5], (0, 1), prior=jb.Prior(base="fitted")), "random"),
        (lambda: jb.sample_posterior(KEY, [0.5, 2], (0, 1)), r"2.0 \(row 1\)"),
        (lambda: jb.sample_posterior(KEY, [0.5], (0, 1), sampler="hmc"), "sampler"),
        (lambda: jb.sample_posterior(KEY, [0.5], (0, 1), prior=jb.Prior(1e4)), "limit is 1,024"),
        (lambda: jb.sample_posterior(KEY, [0.5], (0, 1), prior=jb.Prior(base=np.cos)), "a cdf"),
        (lambda: jb.sample_posterior(KEY, [[0.5, 0.5]], prior=jb.Prior(base=np.sin)), "interval"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rows_in_several_chunks_keep_their_own_atoms(rng):
    x = np.sort(np.r_[rng.beta(8, 40, 3000), rng.beta(40, 8, 6001)])
    post = jb.sample_posterior(
        KEY,
        x,
        (0, 1),
        prior=jb.Prior(base="symmetric"),
        chains=1,
        warmup=100,
        draws=20,
        sweeps=1,
        progress=False,
    )
    assert_allclose(post.log_likelihood, post.pointwise_log_likelihood().sum(axis=-1), rtol=1e-4)
    assert_allclose(post.density.cdf(0.5), 1 / 3, atol=0.01)
