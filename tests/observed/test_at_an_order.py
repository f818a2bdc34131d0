"""Fits and posteriors at a given order, against tables that SciPy makes."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import jaxbern as jb

ORDER = 6
BETAS = stats.beta(np.arange(1, ORDER + 1), np.arange(ORDER, 0, -1), scale=10)


def mixed_rows(rng):
    """Exact, left-, right- and interval-censored; and an entry and an exit that hold each."""
    x, kind = 10 * rng.beta(2, 3, 60), np.arange(60) % 4
    lower = np.choose(kind, [x, np.full(60, -inf), 0.7 * x, np.floor(x)])
    upper = np.choose(kind, [x, x + 0.5, np.full(60, inf), np.ceil(x)])
    return lower, upper, rng.uniform(0, np.floor(0.7 * x)), x + rng.uniform(1, 9, 60)


def between(lower, upper):
    table = BETAS.cdf(upper[:, None]) - BETAS.cdf(lower[:, None])
    return np.where((lower == upper)[:, None], BETAS.pdf(lower[:, None]), table)


def slopes(table, weights):
    return np.mean(table / (table @ weights)[:, None], axis=0)


def test_the_chicken_embryos():
    counts = [6, 5, 11, 2, 2, 3, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 1, 5, 1, 4, 1]
    assert_allclose(
        jb.fit(jb.Binned(range(22), counts), (0, 21), 14).objective, -107.318, atol=1e-3
    )


@pytest.mark.usefixtures("x64")
class TestOneVariable:
    def test_exact_rows_give_the_plain_fit(self, rng):
        x = rng.gamma(3, size=60)
        plain, fit = (jb.fit(each, (0, inf), ORDER) for each in (x, jb.Censored(x, x)))
        assert_allclose(fit.density.weights, plain.density.weights, atol=1e-6)
        assert_allclose(fit.objective, plain.objective, rtol=1e-9)

    def test_censored_rows_reach_the_optimum_of_em(self, rng):
        rows = jb.Censored(*mixed_rows(rng)[:2])
        fit, table = jb.fit(rows, (0, 10), ORDER), between(rows.lower, rows.upper)
        weights = np.ones(ORDER) / ORDER
        for _ in range(20_000):
            weights *= slopes(table, weights)
        assert slopes(table, np.asarray(fit.density.weights)).max() < 1 + 1e-6
        assert_allclose(fit.objective, np.log(table @ weights).sum(), atol=1e-5)
        assert_allclose(rows.log_likelihood(fit.density), np.log(table @ weights), atol=1e-4)

    def test_truncated_rows_meet_the_optimality_condition(self, rng):
        lower, upper, *window = mixed_rows(rng)
        fit = jb.fit(jb.Censored(lower, upper, window), (0, 10), ORDER)
        table = between(np.maximum(lower, window[0]), np.minimum(upper, window[1]))
        weights, chances = np.asarray(fit.density.weights), between(*window)
        assert np.max(slopes(table, weights) - slopes(chances, weights)) < 1e-6
        assert_allclose(fit.objective, np.log(table @ weights / (chances @ weights)).sum())

    def test_truncated_rows_with_constraints_match_slsqp(self, rng):
        lower, upper, *window = mixed_rows(rng)
        known = [jb.Mean(4.0), jb.Quantile(0.9, at_most=6.9)]
        fit = jb.fit(jb.Censored(lower, upper, window), (0, 10), ORDER, constraints=known)
        table = between(np.maximum(lower, window[0]), np.minimum(upper, window[1]))
        rows = np.stack([np.ones(ORDER), BETAS.mean(), BETAS.cdf(6.9)])
        best = optimize.minimize(
            lambda w: -np.log(table @ w / (between(*window) @ w)).sum(),
            np.ones(ORDER) / ORDER,
            method="SLSQP",
            bounds=[(0, 1)] * ORDER,
            constraints=[
                optimize.LinearConstraint(rows[:2], [1, 4], [1, 4]),
                optimize.LinearConstraint(rows[2:], 0.9),
            ],
            tol=1e-12,
        )
        assert_allclose(fit.density.weights, best.x, atol=1e-5)

    @pytest.mark.slow
    def test_the_gradient_through_truncation_is_that_of_finite_differences(self, rng):
        lower, upper, entry, _ = mixed_rows(rng)

        def means(share):
            rows = jb.Censored(lower, upper, (share * entry, inf))
            return jb.fit_path(rows, [4, ORDER], (0, 10)).density.mean.sum()

        values, slope = jax.vmap(jax.value_and_grad(means))(jnp.array([0.899, 0.9, 0.901]))
        assert_allclose(slope[1], (values[2] - values[0]) / 0.002, rtol=1e-3)


@pytest.mark.usefixtures("x64")
class TestCompositions:
    def test_counts_meet_the_optimality_condition(self, rng):
        table = rng.multinomial(rng.integers(0, 20, 60), rng.dirichlet([4, 2, 1], 60))
        fit, alpha = jb.fit(jb.Counts(table), order=3), np.asarray(jb.lattice(3, 3))
        masses = np.array(
            [[stats.dirichlet_multinomial.pmf(row, a, row.sum()) for a in alpha] for row in table]
        )
        weights = np.asarray(fit.density.weights)
        assert slopes(masses, weights).max() < 1 + 1e-6
        assert_allclose(fit.objective, np.log(masses @ weights).sum())

    def test_a_rate_has_its_posterior_mean(self):
        prior = jb.DirichletMixture([0.3, 0.7], [[2, 9], [8, 3]], labels=["hits", "misses"])
        found = jb.Counts({"misses": [5, 0], "hits": [2, 0]}).posterior_mean(prior)

        def moment(power):
            def joint(p):
                heights = 0.3 * stats.beta.pdf(p, 2, 9) + 0.7 * stats.beta.pdf(p, 8, 3)
                return heights * p ** (2 + power) * (1 - p) ** 5

            return integrate.quad(joint, 0, 1)[0]

        assert_allclose(found[:, 0], [moment(1) / moment(0), prior.mean[0]])

    def test_rows_below_limits_have_the_probabilities_of_draws(self, rng):
        weights, alpha = rng.dirichlet(np.ones(6)), np.asarray(jb.lattice(3, 3), float)
        rows = jb.BelowLimit([[20, 30, 50], [0, 36, 54], [0, 0, 100]], [20, 30, 1])
        found = np.exp(rows.log_likelihood(jb.SimplexBernstein(weights, 3)))
        inside = [stats.dirichlet.pdf([0.2, 0.3, 0.5], a) for a in alpha]
        first, second, third = alpha.T
        one = stats.beta.cdf(0.2, first, second + third) * stats.beta.pdf(0.4, second, third)
        amounts = rng.gamma(alpha[rng.choice(6, 10**6, p=weights)])
        shares = amounts[:, :2] / (amounts[:, :2] + amounts[:, 2:])
        assert_allclose(found[:2], [weights @ inside, weights @ one])
        assert_allclose(found[2], np.mean(np.all(shares < [0.2, 0.3], axis=1)), atol=1e-3)


def enumerated_mean(table, concentration):
    """Of the weights, over every allocation of the rows to the components."""
    rows, size = table.shape
    total, mean = 0, 0
    for labels in itertools.product(range(size), repeat=rows):
        after = concentration + np.bincount(labels, minlength=size)
        chance = table[range(rows), labels].prod() * special.gamma(after).prod()
        total, mean = total + chance, mean + chance * after / after.sum()
    return mean / total


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["censored", "counted", "repeated"])
def test_the_posterior_matches_enumeration(kind):
    lower, upper = np.array([1.0, -inf, 2, 7]), np.array([1.0, 3, 4, inf])
    table = np.array([[5, 0, 1], [2, 2, 0], [9, 1, 1], [0, 0, 1]])
    if kind == "counted":
        x, support, order, alpha = jb.Counts(table), None, 3, np.asarray(jb.lattice(3, 3))
        each = [[stats.dirichlet_multinomial.pmf(r, a, r.sum()) for a in alpha] for r in table]
    else:
        upper = upper if kind == "censored" else (lower := np.array([1.0, 2, 3, 9]))
        x, support, order = (
            jb.Censored(lower, upper) if kind == "censored" else lower,
            (0, 10),
            ORDER,
        )
        each = between(lower, upper)
    counts, prior = [2, 1, 0, 2], jb.Prior(concentration=3.0, base="symmetric")
    post = jb.sample_posterior(
        jax.random.key(0), x, support, order, prior, counts=counts, draws=2000, progress=False
    )
    expected = enumerated_mean(np.repeat(each, counts, axis=0), 0.5)
    assert_allclose(post.density.weights, expected, atol=0.012)
    logs = np.log(np.asarray(post.draws.weights) @ np.transpose(each))
    assert_allclose(post.log_likelihood, logs @ counts, rtol=1e-4, atol=1e-4)
    assert_allclose(
        post.pointwise_log_likelihood()[..., [0, 1, 3]], logs[..., [0, 1, 3]], atol=1e-4
    )
