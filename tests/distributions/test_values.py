import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbern as jb
from tests import reference

LINEAR = [0.1, 0.2, 0.3, 0.4]
"""pdf 0.4 + 1.2 x, cdf 0.4 x + 0.6 x^2."""


def test_pdf_at_the_bounds(dtype, tol):
    assert_allclose(jb.Bernstein(LINEAR).pdf([0, 1]), [0.4, 1.6], rtol=tol)


def test_outside_the_support_and_nan(dtype, tol):
    density, x = jb.Bernstein(LINEAR), [-np.inf, -0.5, 0.5, 1.5, np.inf, np.nan]
    assert_allclose(density.pdf(x), [0, 0, 1, 0, 0, np.nan], rtol=tol)
    assert_allclose(density.cdf(x), [0, 0, 0.35, 1, 1, np.nan], rtol=tol)
    assert_allclose(density.sf(x), [1, 1, 0.65, 0, 0, np.nan], rtol=tol)
    assert_allclose(density.log_prob(x), [-np.inf] * 2 + [0] + [-np.inf] * 2 + [np.nan], atol=tol)


def test_icdf(dtype, tol):
    median = (np.sqrt(1.36) - 0.4) / 1.2
    result = jb.Bernstein(LINEAR).icdf([0, 0.35, 0.5, 1, -0.1, 1.1, np.nan])
    assert_allclose(result, [0, 0.5, median, 1, np.nan, np.nan, np.nan], rtol=tol)


@pytest.mark.parametrize("order", [1, 65, 200, 1100, 5000])
def test_equal_weights_are_uniform(dtype, tol, order):
    density, x = jb.Bernstein(np.ones(order)), np.linspace(0, 1, 41)
    assert_allclose(density.pdf(x), 1, rtol=tol)
    assert_allclose(density.cdf(x), x, rtol=tol)


def test_weights_are_normalised(dtype, tol):
    assert_allclose(jb.Bernstein([1, 2, 3, 4]).weights, LINEAR, rtol=tol)
    assert_allclose(jax.jit(lambda w: jb.Bernstein(w).pdf(0.5))(jnp.arange(1, 5)), 1, rtol=tol)
    assert_allclose(jb.Bernstein(logits=np.log([1, 2, 3, 4]) + 1e3).weights, LINEAR, rtol=tol)


@pytest.mark.parametrize("order", [30, 150])
def test_sparse_weights_match_scipy(dtype, tol, rng, order):
    weights = rng.dirichlet(np.ones(order)) * (rng.random(order) < 0.3)
    weights[[0, 1, -1]] = 0
    weights /= weights.sum()
    u = np.arange(1, 64) / 64
    density, x = jb.Bernstein(weights, -2, 6), 8 * u - 2
    assert_allclose(density.pdf(x), reference.mixture("pdf", weights, u) / 8, rtol=tol)
    assert_allclose(density.cdf(x), reference.mixture("cdf", weights, u), rtol=tol)
    assert_allclose(density.sf(x), reference.mixture("sf", weights, u), rtol=tol)


@pytest.mark.parametrize(("order", "spread"), [(20, 0), (20, 3000), (300, 1000), (5000, 0)])
def test_log_prob_far_in_the_tails(dtype, tol, rng, order, spread):
    used = np.sort(rng.choice(np.arange(order // 4, 3 * order // 4), 8, replace=False))
    logits = np.full(order, -np.inf, dtype)
    logits[used] = -spread * rng.random(8)
    u = np.array([1e-35, 1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 2.0**-23], dtype)
    density = jb.Bernstein(logits=logits) if spread else jb.Bernstein(np.exp(logits))

    def exact(u):
        scales = [mpmath.exp(float(logit)) for logit in logits[used]]
        terms = [
            order * mpmath.binomial(order - 1, k) * u**k * (1 - u) ** (order - 1 - k)
            for k in map(int, used)
        ]
        return float(mpmath.log(mpmath.fdot(scales, terms) / mpmath.fsum(scales)))

    expected = [exact(mpmath.mpf(float(point))) for point in u]
    assert_allclose(density.log_prob(u), expected, rtol=tol, atol=tol)
    assert (density.log_prob([0, 1]) == -np.inf).all()


@pytest.mark.parametrize("order", [12, 400])
def test_quantiles_invert_both_tails_across_a_gap(dtype, tol, order):
    weights = np.zeros(order)
    weights[[2, order - 3]] = 0.3, 0.7
    density = jb.Bernstein(weights)
    q = np.array([1e-30, 1e-9, 0.01, 0.2999, 0.3001, 0.5], dtype)
    u = np.asarray(density.icdf(q), float)
    # A relative error in u is tripled in the tail, and multiplied by the order near 1.
    assert_allclose(reference.mixture("cdf", weights, u), q, rtol=(3 + order / 10) * tol)
    mirrored = jb.Bernstein(weights[::-1], -1, 0)
    assert_allclose(mirrored.isf(q[:3]), -u[:3], rtol=tol)


def test_moments_and_expectations(dtype, tol, rng):
    weights = rng.dirichlet(np.ones(9), 3)
    density = jb.Bernstein(weights, 2, [3, 4, 10])
    a, b = reference.beta_shapes(9)
    first, second = (weights @ stats.beta(a, b).moment(k) for k in (1, 2))
    width = np.array([1, 2, 8])
    assert_allclose(density.mean, 2 + width * first, rtol=tol)
    assert_allclose(density.variance, width**2 * (second - first**2), rtol=tol)
    assert_allclose(density.expect(lambda x: (x - 2) ** 2), width**2 * second, rtol=tol)
    logs = weights @ (special.digamma(a) - special.digamma(10))
    assert_allclose(jb.Bernstein(weights).expect(jnp.log), logs, rtol=tol)
    assert_allclose(density.elevate(40).variance, density.variance, rtol=tol)


def test_samples_follow_the_cdf(dtype):
    weights = np.array([[0, 0.3, 0, 0, 0, 0, 0.7, 0], [0.5, 0, 0, 0, 0, 0, 0, 0.5]])
    draws = jb.Bernstein(weights, 1, 3).sample(jax.random.key(0), (20_000,))
    assert (draws.shape, draws.dtype) == ((20_000, 2), dtype)
    for row, column in zip(weights, np.asarray(draws).T, strict=True):
        assert (
            stats.kstest(reference.mixture("cdf", row, (column - 1) / 2), "uniform").pvalue > 0.01
        )


def test_points_broadcast_against_the_batch(dtype, tol, rng):
    weights, u = rng.dirichlet(np.ones(6), (2, 3)), rng.random(5)
    density = jb.Bernstein(weights)
    expected = np.einsum(
        "abk,nk->nab", weights, stats.beta(*reference.beta_shapes(6)).pdf(u[:, None])
    )
    assert density.batch_shape == (2, 3)
    assert_allclose(density.pdf(u[:, None, None]), expected, rtol=tol)


def test_points_as_users_hold_them(dtype, tol):
    density = jb.Bernstein(LINEAR, 0, 10)
    for points in [[0, 5], np.array([0, 5], np.uint8), pd.Series([0, 5], dtype="Int64")]:
        assert_allclose(density.pdf(points), [0.04, 0.1], rtol=tol)


def test_bounds_are_judged_to_the_callers_rounding(x64):
    density = jb.Bernstein(LINEAR, 0.1, 0.3)
    assert_allclose([density.pdf(np.float32(0.3)), density.pdf(0.1 + 0.2)], 8)
    assert density.pdf(0.3 + 1e-12) == 0


def test_float32_weights_stay_float32(x64):
    density = jb.Bernstein(np.float32(LINEAR), 0, 2.0)
    results = density.pdf(0.5), density.icdf(0.5), density.mean, density.sample(jax.random.key(0))
    assert {result.dtype for result in results} == {np.dtype(np.float32)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either weights or logits"),
        ({"weights": [1], "logits": [0]}, "either weights or logits"),
        ({"weights": [[1, 1], [2, -1]]}, r"not negative.*index \[1\]"),
        ({"weights": [0, 0]}, "not all zero"),
        ({"weights": [1, np.nan]}, "finite"),
        ({"weights": []}, "between 1 and"),
        ({"weights": 1.0}, "last axis"),
        ({"logits": [-np.inf, -np.inf]}, "all -inf"),
        ({"weights": [1], "low": 1, "high": 0}, "low below high"),
        ({"weights": [1], "high": np.inf}, "must be finite"),
        ({"weights": [1], "low": 1.7e9, "high": 1.7e9 + 100}, "jax_enable_x64"),
    ],
)
def test_bad_parameters_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        jb.Bernstein(**arguments)


def test_bad_traced_parameters_give_nan_in_their_lane_alone():
    weights = jnp.array([[1.0, 1], [2, -1], [0, 0], [1, 1]])
    highs = jnp.array([1.0, 1, 1, -1])
    for method in ["pdf", "log_prob", "cdf", "icdf"]:
        result = jax.vmap(lambda w, h, m=method: getattr(jb.Bernstein(w, 0, h), m)(0.5))(
            weights, highs
        )
        assert np.isnan(result).tolist() == [False, True, True, True]
