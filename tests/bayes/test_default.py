"""The posterior under the default prior."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import jaxbern as jb
from jaxbern.bayes.chance import Uniforms
from jaxbern.bayes.default.atoms import Base, Parameters, study_base, update_atoms
from jaxbern.distributions.log_ratios.densities import to_features
from tests.compositions import KINDS, assert_describes

pytestmark = pytest.mark.optimised

KEY = jax.random.key(0)
SHORT = {"chains": 2, "warmup": 200, "draws": 400, "progress": False}


def test_one_variable_with_a_point_mass_and_a_far_cluster(rng):
    x = np.r_[np.zeros(60), rng.gamma(3, size=110), rng.normal(500, 2, 30)]
    post = jb.sample_posterior(KEY, x, (0, np.inf), **SHORT)
    points = np.array([0, 1, 3, 6, 250, 498, 502])
    assert_allclose(post.density.cdf(points), np.mean(x[:, None] <= points, axis=0), atol=0.03)
    assert_allclose(post.density.pdf(points[1:]), post.pdf(points[1:]).mean(axis=(0, 1)), 1e-3)
    assert_allclose(post.density.variance**0.5, x.std(), rtol=0.1)
    assert_allclose(post.pointwise_log_likelihood().sum(axis=-1), post.log_likelihood, rtol=1e-4)
    expected = stats.beta(60, 140).ppf([0.025, 0.975])
    assert_allclose(post.interval(lambda density: density.cdf(0.0)), expected, atol=0.012)


def test_the_interval_for_a_mean_is_the_usual_one(rng):
    x = rng.normal(10, 2, 200)
    post = jb.sample_posterior(KEY, x, (0, np.inf), **SHORT)
    expected = x.mean() + 1.96 * x.std() / np.sqrt(200) * np.array([-1, 1])
    assert_allclose(post.interval(lambda density: density.mean), expected, atol=0.06)


def test_a_large_sample_with_an_open_tail_takes_short_trajectories(rng):
    x = rng.lognormal(size=200_000)
    post = jb.sample_posterior(KEY, x, (0, np.inf), **SHORT)
    assert post._state.num_steps.max() < 32
    share = np.mean(x < 1)
    expected = share + 1.96 * np.sqrt(share * (1 - share) / len(x)) * np.array([-1, 1])
    assert_allclose(post.interval(lambda density: density.cdf(1.0)), expected, atol=0.0015)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_intervals_for_a_far_quantile_of_a_power_tail_hold_it(rng):
    truth, quantile = 1000**0.5 - 1, jax.jit(jax.vmap(jax.vmap(lambda density: density.isf(1e-3))))
    draws = (
        quantile(jb.sample_posterior(KEY, x, (0, np.inf), **SHORT).draws)
        for x in rng.pareto(2, (24, 200))
    )
    low, high = np.transpose([np.quantile(each, [0.025, 0.975]) for each in draws])
    assert np.sum((low <= truth) & (truth <= high)) >= 18
    assert np.median(high) < 10 * truth


@pytest.mark.filterwarnings("ignore:The chains disagree")
@pytest.mark.parametrize("kind", ["trace part", "two groups", "absent parts"])
def test_it_describes_compositions(kind, rng):
    rows = KINDS[kind](rng, 180)
    frame = pd.DataFrame(100 * rows, columns=list("abcd"))
    post = jb.sample_posterior(KEY, frame, **SHORT)
    assert_describes(post.density, rows)
    heights = np.asarray(post.pdf(frame[list("dcba")][:20]))
    errors = np.asarray(post.density.pdf(rows[:20])) - heights.mean(axis=(0, 1))
    assert np.all(abs(errors) < 0.3 * heights.std(axis=(0, 1)))


@pytest.mark.slow
def test_an_atom_s_updates_have_the_posterior_that_draws_of_its_prior_give(x64, rng):
    rows = np.array([[0.5, 0.3, 0.2], [0.3, 0.6, 0.1], [0.45, 0.2, 0.35], [0.6, 0.3, 0.1]])
    centre, reach, shape = np.log([0.4, 0.4, 0.2]), 0.6 * np.eye(3), np.diag([0.3, 0.5, 0.4])
    count, contrasts = 400_000, linalg.helmert(3)

    places = centre + rng.normal(size=(count, 3)) @ reach
    wishart = stats.invwishart(9, 6 * contrasts @ shape**2 @ contrasts.T).rvs(count, rng)
    covariances = wishart * rng.gamma(2, 0.5, (count, 1, 1))
    gaps = (np.log(rows) - places[:, None]) @ contrasts.T
    normal = -np.sum((gaps @ np.linalg.inv(covariances)) * gaps, axis=(1, 2)) / 2
    normal -= (
        2 * np.linalg.slogdet(2 * np.pi * covariances)[1] + np.log(3**0.5 * rows.prod(1)).sum()
    )
    logs = special.log_softmax(places, axis=1) + rng.normal(2.5, 1.5, (count, 1))
    alpha = 1 / np.logaddexp(0, -logs)
    dirichlet = 4 * (special.gammaln(alpha.sum(axis=1)) - special.gammaln(alpha).sum(axis=1))
    dirichlet += (alpha - 1) @ np.log(rows).sum(axis=0)
    weights = special.softmax([normal, dirichlet])

    known = study_base(jax.tree.map(jnp.asarray, Base(centre, reach, shape, 2.5, 0.5, np.zeros(3))))
    sums = to_features(jnp.log(rows.T)).sum(axis=1)[None]

    def step(atoms, seed):
        return (update_atoms(Uniforms(seed), known, atoms, atoms.normals(), sums),) * 2

    first = Parameters(
        jnp.array([True]), centre[None], centre[None], shape[None], jnp.array([True])
    )
    chain = jax.lax.scan(step, first, Uniforms(jnp.uint64(1)).seeds(40_000))[1]
    is_normal, own, location, spread = (np.asarray(each[:, 0]) for each in chain[:4])
    assert_allclose(is_normal.mean(), weights[0].sum(), atol=0.02)
    for drawn, prior, weight in [
        (own[~is_normal], logs, weights[1]),
        (location[is_normal] @ contrasts.T, places @ contrasts.T, weights[0]),
        (
            np.log(np.sum((contrasts @ spread[is_normal]) ** 2, 2)),
            np.log(covariances[:, [0, 1], [0, 1]]),
            weights[0],
        ),
    ]:
        assert_allclose(drawn.mean(axis=0), np.average(prior, 0, weight), atol=0.04)


@pytest.mark.slow
def test_vmap_draws_what_plain_calls_do_and_keeps_a_bad_lane_apart(rng):
    batch = np.stack([KINDS["absent parts"](rng, 180), np.full((180, 4), np.nan)]).astype("f4")
    posts = jax.vmap(lambda rows: jb.sample_posterior(KEY, rows, **SHORT))(batch)
    assert posts.ok.tolist() == [True, False]
    assert np.isnan(posts.log_likelihood[1]).all()
    assert_describes(posts[0].density, batch[0])
