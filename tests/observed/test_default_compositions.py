"""The default fit and posterior of compositions that are counted, or below a limit."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb

TRUTH = stats.dirichlet([12, 6, 2])
LIMIT = stats.beta(2, 18).ppf(1 / 3)


def counted(rng, shares):
    return jb.Counts(rng.multinomial(rng.integers(5, 31, len(shares)), shares))


def below_limit(shares):
    """In percent, with labels."""
    rows = pd.DataFrame(100 * np.where(shares < [0, 0, LIMIT], 0, shares), columns=list("abc"))
    return jb.BelowLimit(rows, {"c": 100 * LIMIT})


def test_small_counts_do_not_inflate_the_spread(rng):
    fits = [jb.fit(counted(rng, TRUTH.rvs(300, rng))) for _ in range(10)]
    deviations = np.sqrt([fit.density.variance for fit in fits])
    assert_allclose(deviations.mean(axis=0), np.sqrt(TRUTH.var()), rtol=0.1)


def test_two_groups_of_rates_are_told_apart(rng):
    rates = np.r_[rng.beta(8, 40, 200), rng.beta(30, 12, 100)]
    rows = counted(rng, np.c_[rates, 1 - rates])
    density = jb.fit(rows).density
    assert_allclose(density.marginal(0).cdf(np.array([0.35, 0.55])), 2 / 3, atol=0.05)
    truth = jb.DirichletMixture([2, 1], [[8, 40], [30, 12]])
    own, best = (np.asarray(rows.posterior_mean(each))[:, 0] - rates for each in (density, truth))
    assert np.std(own) < 1.05 * np.std(best)


def test_a_part_below_its_limit_keeps_its_mean_and_has_no_zeros(rng):
    samples = TRUTH.rvs((10, 300), rng)
    fits = [jb.fit(below_limit(shares)) for shares in samples]
    means = np.mean([fit.density.mean for fit in fits], axis=0)
    assert_allclose(means, samples.mean(axis=(0, 1)), rtol=0.03)
    draws = np.asarray(fits[0].density.sample(jax.random.key(0), (4000,)))
    assert draws.min() > 0
    assert_allclose(np.mean(draws[:, 2] < LIMIT), np.mean(samples[0, :, 2] < LIMIT), atol=0.05)
    assert fits[0].density.labels == ("a", "b", "c")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["counted", "below"])
def test_the_posterior_describes_the_hidden_rows(kind, rng):
    shares = TRUTH.rvs(150, rng)
    rows = counted(rng, shares) if kind == "counted" else below_limit(shares)
    post = jb.sample_posterior(jax.random.key(0), rows, progress=False)
    assert_allclose(post.density.mean, shares.mean(axis=0), atol=0.02)
    assert_allclose(np.sqrt(post.density.variance), shares.std(axis=0), rtol=0.2)


@pytest.mark.slow
def test_jit_gives_the_plain_fit(rng):
    rows = counted(rng, TRUTH.rvs(300, rng))
    plain, traced = jb.fit(rows), jax.jit(jb.fit)(rows)
    assert_allclose(traced.density.variance, plain.density.variance, rtol=1e-4)
    assert_allclose(traced.objective, plain.objective, rtol=1e-5)
