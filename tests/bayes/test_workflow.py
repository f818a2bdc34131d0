import arviz
import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb

pytestmark = pytest.mark.optimised

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")


def test_the_prior_at_a_fixed_order_is_dirichlet():
    prior = jb.sample_prior(KEY, None, (0, 1), 50, jb.Prior(1.0), draws=4000)
    assert_allclose(prior.draws.weights.mean(axis=0), 0.02, atol=0.006)
    assert_allclose(np.sum(prior.draws.weights**2, axis=1).mean(), 0.51, atol=0.015)


def test_the_prior_at_a_random_order_has_a_dirichlet_process_mean():
    """An atom's mean has variance (k - 1) / (12 (k + 1)), and G's is 1 / (M + 1) of that."""
    orders, paper = np.arange(1, 21), jb.Prior(2.0, 20, "uniform", shared_order=True)
    means = np.asarray(jb.sample_prior(KEY, None, (0, 1), prior=paper, draws=8000).draws.mean)
    assert_allclose(means.mean(), 0.5, atol=0.006)
    assert_allclose(means.var(), np.mean((orders - 1) / (12 * (orders + 1))) / 3, 0.05)
    with pytest.raises(ValueError, match="depends on the data"):
        jb.sample_prior(KEY, support=(0, 1))


@pytest.mark.slow
def test_the_default_prior_is_about_the_data_and_far_wider_than_the_posterior(rng):
    for x in rng.gamma(3, size=200), rng.dirichlet([8, 3, 2], 200):
        means = np.asarray(jb.sample_prior(KEY, x, draws=250).draws.mean)
        assert np.all(abs(np.median(means, axis=0) - x.mean(axis=0)) < 0.4 * x.std(axis=0))
        assert np.all(stats.iqr(means, axis=0) > 5 * stats.sem(x))


@pytest.mark.parametrize(
    "options",
    [{"order": 6}, pytest.param({"order": 6, "sampler": "gibbs"}, marks=pytest.mark.slow)],
)
def test_a_run_goes_on_from_where_it_stopped(rng, options, compilations):
    x, options = rng.beta(2, 5, 300), options | {"support": (0, 1), "chains": 2, "draws": 200}
    first = jb.sample_posterior(KEY, x, warmup=200, **options)
    compilations.clear()
    jb.sample_posterior(KEY, 1 - x, warmup=200, **options)
    assert not compilations
    second = jb.sample_posterior(jax.random.key(1), x, resume=first, **options)
    # A fresh chain starts dozens of nats lower.
    assert np.all(second.log_likelihood[:, 0] > first.log_likelihood.min() - 3)
    assert not np.isin(second.log_likelihood, first.log_likelihood).all()
    assert_allclose(second.density.cdf(0.3), first.density.cdf(0.3), atol=0.01)
    for other in [{"x": x[::-1]}, {"x": x, "order": 7, "sampler": "nuts"}]:
        with pytest.raises(ValueError, match="same data, by the same model"):
            jb.sample_posterior(KEY, resume=first, **options | other)


@pytest.mark.slow
def test_modes_differences_and_arviz_for_one_variable(rng):
    options = {"chains": 2, "warmup": 150, "draws": 125, "progress": False}
    x, other = np.r_[rng.normal(-2, 0.6, 100), rng.normal(2, 0.6, 100)], rng.normal(size=200)
    post, second = (jb.sample_posterior(KEY, each, **options) for each in (x, other))
    assert post.mode_probabilities().argmax() == 2
    assert second.mode_probabilities().argmax() == 1
    points = np.array([-2, 0, 1.2, 2])
    true = stats.norm([[-2], [2]], 0.6).pdf(points).mean(axis=0) - stats.norm.pdf(points)
    lower, upper = map(np.asarray, post.difference(second, points, simultaneous=True))
    assert np.all((lower < true) & (true < upper) & (upper - lower < 0.4))
    assert np.all(np.ptp(post.difference(post, points), axis=0) > 0.01)
    tree = post.to_arviz(prior=jb.sample_prior(KEY, x, draws=250))
    assert stats.ks_2samp(tree.posterior_predictive.x.values.ravel(), x).statistic < 0.08
    assert tree.prior_predictive.x.shape == (1, 250, 200)
    assert "predictive_dist" in arviz.plot_ppc_dist(tree, backend="matplotlib").viz


@pytest.mark.slow
def test_a_marginal_has_bands_and_a_triangle_shows_the_draws(skye):
    options = {"chains": 2, "warmup": 100, "draws": 100, "progress": False}
    post = jb.sample_posterior(KEY, skye, **options)
    name = skye.columns[0]
    part = post.marginal(name)
    lower, upper = part.interval(lambda density: density.mean)
    assert_allclose(
        [lower, upper],
        stats.t(22, skye[name].mean() / 100, skye[name].sem() / 100).interval(0.95),
        atol=0.025,
    )
    ax = jb.plot(part, skye[name], Figure().subplots())
    assert len(ax.collections) == 2
    assert_allclose(np.trapezoid(*ax.lines[0].get_data()[::-1]), 1, atol=0.03)
    assert ax.get_xlim()[1] > skye[name].max()
    assert len(jb.plot(post, skye, Figure().subplots()).collections) > 20
    assert post.to_arviz().posterior_predictive.x.dims == ("chain", "draw", "row", "part")
