"""The samplers against posteriors that are known."""

import dataclasses
import functools
import math

import jax
import numpy as np
import numpyro
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import special, stats

import jaxbern as jb
from jaxbern.bayes.diagnostics import effective_size
from jaxbern.bayes.gibbs.fitted_base import fit_base
from jaxbern.data.shares import Shares
from tests.likelihood_problems import all_alphas, log_dirichlets

pytestmark = pytest.mark.optimised

PAIRS = np.array([[0, 1], [0.1, 0.9], [0.15, 0.85], [0.7, 0.3], [0.8, 0.2]])
TRIPLES = np.array(
    [[0, 0.3, 0.7], [0.1, 0.2, 0.7], [0.6, 0.4, 0], [0.5, 0.3, 0.2], [0.7, 0.2, 0.1]]
)
FITTED_ORDER = 25


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [items[:1], *rest]
        for k in range(len(rest)):
            yield [*rest[:k], items[:1] + rest[k], *rest[k + 1 :]]


@functools.cache
def fitted_shares():
    """A million draws from the base that is fitted to TRIPLES, by NumPy."""
    fitted, flat = dataclasses.astuple(fit_base(Shares(TRIPLES, np.ones(5), 0, 0), FITTED_ORDER))
    rng, size = np.random.default_rng(0), 10**6
    t = stats.multivariate_t(np.zeros(2), df=8).rvs(size, rng)
    shares = special.softmax(fitted.centre + t @ fitted.spread, axis=1)
    return np.where(rng.random((size, 1)) < flat, rng.dirichlet(np.ones(3), size), shares)


@functools.cache
def fitted_masses(order):
    """The cells leave out the second part, whose geometric mean is the largest."""
    cells = np.floor(order * fitted_shares()[:, ::2] * (1 - 1e-12)).astype(int) @ [order, 1]
    return np.bincount(cells, minlength=order**2).reshape(order, order) / len(cells)


def base_masses(base, alpha, order):
    if base == "fitted":
        return fitted_masses(order)[*(alpha[:, ::2].T.astype(int) - 1)]
    if callable(base):
        return np.diff(base(np.arange(order + 1) / order))
    # On three parts, a cell that the last face cuts has half its area inside.
    masses = np.where((base == "cells") & (alpha[:, -1] == 1), 0.5, 1.0)
    return masses / masses.sum()


def evidence(y, orders, prior, concentration):
    """The joint density of the rows and each order, summed over partitions and lattices."""
    log_prior = -np.log(orders) * (prior.order_prior != "uniform") / (1 + (prior.base == "fitted"))
    rho = np.exp(log_prior) / np.exp(log_prior).sum()
    tables = [
        (base_masses(prior.base, alpha, k), np.exp(log_dirichlets(y, alpha)))
        for k in orders
        for alpha in [all_alphas(k, y.shape[1])]
    ]
    total = 0
    for blocks in partitions(list(range(len(y)))):
        each = np.array([[mass @ t[block].prod(axis=0) for mass, t in tables] for block in blocks])
        chance = math.prod(concentration * math.factorial(len(block) - 1) for block in blocks)
        chance /= math.prod(concentration + i for i in range(len(y)))
        total += chance * (
            rho * each.prod(axis=0) if prior.shared_order else rho * (each @ rho).prod()
        )
    return total


def assert_mean(draws, expected):
    draws = np.asarray(draws, float)
    assert abs(draws.mean() - expected) <= 4 * draws.std() / np.sqrt(effective_size(draws)) + 1e-9
    assert effective_size(draws) > 500


CASES = {
    "gibbs, shared": (PAIRS, "gibbs", None, jb.Prior(1.0, 12, "uniform", True)),
    "gibbs, cdf": (PAIRS, "gibbs", None, jb.Prior(0.5, 30, base=stats.beta(2, 1).cdf)),
    "gibbs, own orders": (TRIPLES, "gibbs", None, jb.Prior(max_order=20, base="symmetric")),
    "gibbs, fitted": (TRIPLES, "gibbs", None, jb.Prior(max_order=FITTED_ORDER, base="fitted")),
    "gibbs, fixed": (TRIPLES, "gibbs", 5, jb.Prior(2.0)),
    "nuts, cells": (TRIPLES, "nuts", None, jb.Prior(1.0, 7, "uniform", True, "cells")),
    "nuts, fixed": (TRIPLES, "nuts", 5, jb.Prior(base="cells")),
}


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[pytest.mark.slow] * (case != "gibbs, fitted")) for case in CASES],
)
def test_tiny_problems_match_their_enumerated_posterior(case):
    y, sampler, order, prior = CASES[case]
    interval = y.shape[1] == 2
    post = jb.sample_posterior(
        jax.random.key(0),
        y[:, 0] if interval else y,
        (0, 1) if interval else None,
        order,
        prior,
        sampler=sampler,
        draws=5000,
        progress=False,
    )
    orders = np.array([order]) if order else np.arange(1, prior.max_order + 1)
    # Gauss-Laguerre nodes integrate over the Gamma(2, 1) prior of a learned concentration.
    values, weights = np.polynomial.laguerre.laggauss(12)
    grid = (
        [(prior.concentration, 1)]
        if prior.concentration
        else [*zip(values, values * weights, strict=True)]
    )

    def joint(y, power=0):
        return sum(w * m**power * evidence(y, orders, prior, m) for m, w in grid)

    total = joint(y).sum()
    assert_mean(post.concentration, joint(y, 1).sum() / total)
    if prior.shared_order:
        assert_mean(post.order, orders @ joint(y) / total)
    for point in [y[0], y[3], np.full(y.shape[1], 1 / y.shape[1])]:
        heights = post.pdf(point[0] if interval else point)
        assert_mean(heights, joint(np.vstack([y, point])).sum() / total)


@pytest.mark.slow
def test_old_faithful_matches_dppackage(eruptions):
    prior = jb.Prior(1.0, 150, "uniform", shared_order=True)
    post = jb.sample_posterior(
        jax.random.key(0), eruptions, (1, 6), None, prior, draws=4000, progress=False
    )
    # The reference's order has an effective size of 127, and so a standard error of 1.6.
    assert_allclose([post.order.mean(), post.order.std()], [80.0, 18.1], atol=4.5)
    heights = 5 * post.density.pdf([1.8, 2.2, 3.0, 3.8, 4.4, 4.9])
    assert_allclose(heights, [2.207, 1.870, 0.136, 1.334, 3.172, 1.117], atol=0.03)


@pytest.mark.standard_promotion
def test_nuts_samples_the_prior_alone_in_float32():
    def model():
        jb.sample_logits("w", np.full(50, 0.02))

    mcmc = MCMC(
        NUTS(model, target_accept_prob=0.9), num_warmup=500, num_samples=6000, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    forward = Predictive(model, num_samples=6000)(jax.random.key(1))
    for weights in [mcmc.get_samples()["w"], forward["w"]]:
        assert_mean(weights[None, :, :25].sum(axis=-1) / 25, 0.02)
        assert_mean(np.sum(weights**2, axis=-1)[None], 0.51)


@pytest.mark.standard_promotion
def test_the_public_model_after_one_observation_at_zero():
    def model():
        density = jb.model([0.0], (0, 1), 50, jb.Prior(1.0))
        numpyro.deterministic("height", density.pdf(0.0))

    mcmc = MCMC(
        NUTS(model, target_accept_prob=0.9), num_warmup=500, num_samples=6000, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    assert_mean(mcmc.get_samples()["weights"][None, :, 0], 0.51)
    assert_mean(mcmc.get_samples()["height"][None], 50 * 0.51)


def test_the_order_keeps_moving_under_a_huge_likelihood(rng):
    prior = jb.Prior(1.0, 150, "uniform", shared_order=True)
    post = jb.sample_posterior(
        jax.random.key(0), rng.beta(20, 20, 1000), (0, 1), None, prior, sweeps=4, progress=False
    )
    assert post.log_likelihood.min() > 709
    assert all(len(np.unique(chain)) > 3 for chain in post.order)
    assert 33 < np.median(post.order) < 60


@pytest.mark.slow
def test_permuting_the_columns_permutes_the_posterior(skye):
    rows, columns = skye.to_numpy(), [2, 0, 1]
    one, other = (
        jb.sample_posterior(jax.random.key(0), x, progress=False) for x in (rows, rows[:, columns])
    )
    assert one.max_order == other.max_order
    for row in rows[::6]:
        heights = np.asarray(one.pdf(row)), np.asarray(other.pdf(row[columns]))
        error = math.hypot(*(h.std() / np.sqrt(effective_size(h)) for h in heights))
        assert abs(heights[0].mean() - heights[1].mean()) < 4 * error
