import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import jaxbern as jb
from tests import reference

STANDARD = [jb.Mean(0.0), jb.Variance(1.0)]


@pytest.fixture
def normal(rng):
    return np.clip(rng.normal(size=100), -3, 3)


@pytest.fixture
def fit(eruptions):
    return lambda *constraints: jb.fit(eruptions, (1.5, 5.5), 20, "wls", constraints)


def test_the_least_feasible_order_is_named(dtype, normal):
    with pytest.raises(ValueError, match=r"Variance\(1\.0\) cannot .* least feasible order is 7\."):
        jb.fit(normal, (-3, 3), 6, "wls", STANDARD)
    with pytest.raises(ValueError, match=r"least feasible order is 7\."):
        jb.fit_path(normal, [2, 6], (-3, 3), "wls", STANDARD)


@pytest.mark.parametrize("expected", [[0, 0, 0, 1, 0, 0, 0], [0, 0, 0, 0.5, 0.5, 0, 0, 0]])
def test_targets_that_leave_one_density(dtype, tol, normal, expected):
    result = jb.fit(normal, (-3, 3), len(expected), "wls", STANDARD)
    assert_allclose(result.density.weights, expected, atol=tol)


def test_each_kind_holds_as_an_equality(dtype, tol, fit):
    result = fit(jb.Mean(3.4), jb.Variance(1.2), jb.Quantile(0.5, 3.8))
    weights, (a, _) = np.asarray(result.density.weights, float), reference.beta_shapes(20)
    mean, square = weights @ a / 21, weights @ (a * (a + 1)) / (21 * 22)
    assert_allclose([1.5 + 4 * mean, 16 * (square - mean**2)], [3.4, 1.2], rtol=tol)
    assert_allclose(reference.mixture("cdf", weights, 2.3 / 4), 0.5, rtol=tol)
    weights = fit(jb.Expectation(lambda x: jnp.log(x - 1.5), 0.5)).density.weights
    logs = np.log(4) + special.digamma(a) - special.digamma(21)
    assert_allclose(np.asarray(weights) @ logs, 0.5, atol=max(tol, 1e-10))


@pytest.mark.parametrize(
    ("build", "free"), [(jb.Mean, 3.5), (lambda *a, **k: jb.Quantile(0.5, *a, **k), 4.0)]
)
def test_bounds_bind_only_when_they_must(dtype, tol, fit, build, free):
    def same(first, *second):
        assert_allclose(fit(first).objective, fit(*second).objective, rtol=tol)

    same(build(at_least=free - 0.5, at_most=free + 0.5))
    same(build(at_least=free + 0.2), build(free + 0.2))
    same(build(at_most=free - 0.2), build(free - 0.2))
    same(build(at_least=free - 0.5, at_most=free - 0.2), build(free - 0.2))


def test_a_repeated_constraint_counts_once(dtype, tol, fit):
    once = fit(jb.Mean(3.4)).density.weights
    for again in [jb.Mean(3.4), jb.Expectation(lambda x: x, 3.4), jb.Expectation(jnp.ones_like, 1)]:
        assert_allclose(fit(jb.Mean(3.4), again).density.weights, once, atol=tol)


def test_vmap_over_targets(dtype, tol, rng):
    x = rng.random(30)

    def fit(constraint):
        return jb.fit(x, (0, 1), 4, "wls", constraint)

    fits = jax.vmap(fit)(jb.Mean(jnp.array([0.5, 0.8, 0.9, np.nan])))
    assert fits.status.tolist() == [0, 0, jb.Status.INFEASIBLE, jb.Status.BAD_TARGET]
    assert_allclose(fits.density.weights[0], fit(jb.Mean(0.5)).density.weights, atol=tol)
    assert_allclose(fits.density.weights[1], [0, 0, 0, 1], atol=tol)
    assert np.isnan(fits.density.weights[2:]).all()


@pytest.mark.parametrize("side", ["value", "at_most"])
def test_a_function_of_wide_range_meets_a_small_target(dtype, tol, rng, side):
    x, a = 10 * rng.beta(2, 4, 200), np.arange(1, 41)
    constraint = jb.Expectation(jnp.exp, **{side: 100.0})
    weights = jb.fit(x, (0, 30), 40, "wls", constraint).density.weights
    assert_allclose(np.asarray(weights) @ special.hyp1f1(a, 41, 30), 100, rtol=max(tol, 1e-9))
    with pytest.raises(ValueError, match="nor at any up to 500"):
        jb.fit(x, (0, 30), 40, "wls", jb.Expectation(jnp.exp, **{side: -1.0}))


@pytest.mark.parametrize("side", ["value", "at_most"])
def test_a_far_quantile_holds_relative_to_its_tail(dtype, tol, rng, side):
    x, probability = rng.beta(2, 4, 200), 1 - 2.0**-30
    fit = jb.fit(x, (0, 1), 40, "wls", jb.Quantile(probability, **{side: 0.875}))
    tail = reference.mixture("sf", np.asarray(fit.density.weights, float), 0.875)
    assert_allclose(tail, 2.0**-30, rtol=max(tol, 1e-9))


@pytest.mark.parametrize(
    "constraints",
    [
        [jb.Mean(1000.02), jb.Variance(2e-5)],
        [jb.Quantile(0.9999, 5000)],
        [jb.Quantile(1e-12, 5)],
    ],
)
def test_rounding_does_not_excuse_an_impossible_target(dtype, rng, constraints):
    with pytest.raises(ValueError, match="cannot be met"):
        jb.fit(1000 + rng.beta(2, 4, 200), (1000, 1001), 200, "wls", constraints)


def test_a_numpy_function_on_a_concrete_support_under_jit(eruptions):
    constraint = jb.Expectation(np.log, 1.2)
    fit = jax.jit(lambda x: jb.fit(x, (1.5, 5.5), 20, "wls", constraint))(eruptions)
    assert_allclose(fit.density.expect(jnp.log), 1.2, rtol=1e-5)


def test_a_function_may_close_over_traced_values(dtype, tol, eruptions):
    @jax.jit
    def fit(centre):
        constraint = jb.Expectation(lambda x: (x - centre) ** 2, 1.5)
        return jb.fit(eruptions, (1.5, 5.5), 20, "wls", constraint).density

    centres = jnp.array([3.0, 3.5])
    densities = jax.vmap(fit)(centres)
    assert_allclose(densities.variance + (densities.mean - centres) ** 2, 1.5, rtol=tol)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([jb.Variance(1)], "without a known mean is not linear"),
        ([jb.Mean(at_least=3), jb.Variance(1)], "without a known mean is not linear"),
        ([jb.Mean()], "needs either a value"),
        ([jb.Mean(3, at_most=4)], "needs either a value"),
        ([jb.Mean([3, 4])], "one number"),
        ([jb.Mean("3")], "text"),
        ([jb.Mean], r"must be Mean\(\.\.\.\)"),
        ([jb.Variance(1), jb.Mean(np.nan)], r"Mean\(nan\) is not valid"),
        ([jb.Mean(at_least=4, at_most=3)], "at_least must not exceed"),
        ([jb.Mean(3), jb.Variance(-1)], "must be positive"),
        ([jb.Quantile(50, 3)], "between 0 and 1"),
        ([jb.Expectation(lambda x: np.log(x - 3), 0)], "finite inside the support"),
        ([jb.Expectation(np.sum, 0)], "one value for each point"),
        ([jb.Expectation(3, 0)], "must be a function"),
        ([jb.Mean(70)], "nor at any up to 500"),
        ([jb.Mean(3), jb.Mean(4)], "agree with each other"),
        ([jb.Expectation(np.ones_like, 2)], "infeasible"),
    ],
)
def test_bad_constraints_name_their_cause(fit, constraints, message):
    with pytest.raises(ValueError, match=message):
        fit(*constraints)
