"""The default fit and posterior of compositions that are counted, or below a limit."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbern as jb
from jaxbern.distributions.log_ratios.densities import make_normals
from jaxbern.distributions.log_ratios.multinomial import given_counts
from jaxbern.methods.compositions.hidden import under_dirichlet

TRUTH = stats.dirichlet([12, 6, 2])
LIMIT = stats.beta(2, 18).ppf(1 / 3)


def counted(rng, shares):
    return jb.Counts(rng.multinomial(rng.integers(5, 31, len(shares)), shares))


def with_a_trace_part(rng, n):
    """The last part is a 300th of the whole, and follows the first closely."""
    spread = np.diag([0.1, 0.1, 0.15, 0.1]) + np.outer([1, 0, 0, 0], [0.4, -0.5, 0, 0.45])
    return special.softmax(rng.normal(size=(n, 4)) @ spread + np.array([0, 0, -1, -5]), axis=1)


def assert_describes(density, shares):
    draws = np.asarray(density.sample(jax.random.key(0), (20_000,)))
    assert_allclose(draws.std(axis=0), shares.std(axis=0), rtol=0.15)
    assert_allclose(np.corrcoef(draws.T), np.corrcoef(shares.T), atol=0.1)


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


def test_large_counts_keep_a_trace_part_and_its_correlations(rng):
    shares = with_a_trace_part(rng, 300)
    table = rng.multinomial(rng.integers(2000, 6000, 300), shares)
    # Rows with no counts must change nothing.
    rows = jb.Counts(np.vstack([table, np.zeros((60, 4), int)]))
    density = jb.fit(rows).density
    assert_describes(density, shares)
    means, raw = np.asarray(rows.posterior_mean(density)), table / table.sum(axis=1, keepdims=True)
    assert np.std((means[:300] - shares)[:, 3]) < 0.6 * np.std((raw - shares)[:, 3])
    assert_allclose(means[-1], density.mean, rtol=1e-4)


@pytest.mark.standard_promotion
def test_a_normal_atom_matches_quadrature():
    table, logits = np.array([[0, 4], [3, 9], [40, 2], [700, 900]]), np.linspace(-9, 9, 20_001)
    joint = stats.binom.pmf(table[:, :1], table.sum(1, keepdims=True), special.expit(logits))
    joint *= stats.norm.pdf(logits, -1, 0.8) * (logits[1] - logits[0])
    with jax.enable_x64():
        atom = make_normals(jnp.array([-1.0, 0]), jnp.diag(jnp.array([0.64, 0])))
        found = given_counts(atom, jnp.array(table, float))
    assert_allclose(found.log_likelihood, np.log(joint.sum(axis=1)), atol=0.02)
    assert_allclose(found.shares[:, 0], joint @ special.expit(logits) / joint.sum(1), atol=0.005)


def test_a_part_below_its_limit_keeps_its_mean_and_has_no_zeros(rng):
    samples = TRUTH.rvs((10, 300), rng)
    fits = [jb.fit(below_limit(shares)) for shares in samples]
    means = np.mean([fit.density.mean for fit in fits], axis=0)
    assert_allclose(means, samples.mean(axis=(0, 1)), rtol=0.03)
    draws = np.asarray(fits[0].density.sample(jax.random.key(0), (4000,)))
    assert draws.min() > 0
    assert_allclose(np.mean(draws[:, 2] < LIMIT), np.mean(samples[0, :, 2] < LIMIT), atol=0.05)
    assert fits[0].density.labels == ("a", "b", "c")


@pytest.mark.parametrize(
    ("alpha", "hidden"), [([8, 0.7, 0.6], [0, 0.4, 0.5]), ([12, 6, 2], [0, 0, 0.9])]
)
def test_much_may_be_hidden_of_a_tail_that_is_not_lognormal(rng, alpha, hidden):
    samples, alpha = rng.dirichlet(alpha, (20, 300)), np.array(alpha)
    limits = stats.beta(alpha, alpha.sum() - alpha).ppf(hidden)
    fits = [jb.fit(jb.BelowLimit(np.where(y < limits, 0, y), limits)).density for y in samples]
    means, variances = np.mean([(each.mean, each.variance) for each in fits], axis=0)
    assert_allclose(means, samples.mean(axis=(0, 1)), rtol=0.08)
    assert_allclose(np.sqrt(variances), samples.std(axis=(0, 1)), rtol=0.1)


def test_a_part_that_is_never_measured_stays_below_its_limit(rng):
    rows = jb.BelowLimit(np.c_[rng.dirichlet([5, 3], 300), np.zeros(300)], 0.01)
    density = jb.fit(rows).density
    assert density.marginal(2).cdf(0.01) > 0.95
    assert_allclose(density.mean[0], 5 / 8, atol=0.03)


@pytest.mark.standard_promotion
def test_a_dirichlet_s_hidden_amount_matches_quadrature(x64):
    alpha, row, limit = np.array([5, 3, 0.4]), np.array([0.6, 0.39, 0.01]), 0.03
    found = under_dirichlet(alpha, jnp.log(row)[None], jnp.log(np.array([[np.inf, np.inf, limit]])))
    ratio, most = stats.betaprime(0.4, 8), limit / 0.99
    mean = ratio.expect(np.log, ub=most, conditional=True)
    variance = ratio.expect(lambda r: (np.log(r) - mean) ** 2, ub=most, conditional=True)
    gain = np.log(ratio.cdf(most) / (ratio.pdf(0.01 / 0.99) * 0.01 / 0.99))
    expected = mean + np.log(0.99), variance, gain
    assert_allclose([found[0][0, 2], found[1][0, 2, 2], found[2][0]], expected, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["counted", "below"])
@pytest.mark.optimised
def test_the_posterior_describes_the_hidden_rows(kind, rng):
    shares = TRUTH.rvs(150, rng)
    rows = counted(rng, shares) if kind == "counted" else below_limit(shares)
    post = jb.sample_posterior(jax.random.key(0), rows, progress=False)
    assert_allclose(post.density.mean, shares.mean(axis=0), atol=0.02)
    assert_allclose(np.sqrt(post.density.variance), shares.std(axis=0), rtol=0.2)


@pytest.mark.slow
@pytest.mark.optimised
def test_the_posterior_of_large_counts_keeps_a_trace_part(rng):
    shares = with_a_trace_part(rng, 150)
    rows = jb.Counts(rng.multinomial(4000, shares))
    assert_describes(jb.sample_posterior(jax.random.key(0), rows, progress=False).density, shares)


@pytest.mark.slow
def test_jit_gives_the_plain_fit(rng):
    rows = counted(rng, TRUTH.rvs(300, rng))
    plain, traced = jb.fit(rows), jax.jit(jb.fit)(rows)
    assert_allclose(traced.density.variance, plain.density.variance, rtol=1e-4)
    assert_allclose(traced.objective, plain.objective, rtol=1e-5)
