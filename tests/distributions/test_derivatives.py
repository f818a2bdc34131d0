import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbern as jb
from tests import reference


def test_slopes_at_the_bounds(dtype, tol):
    density = jb.Bernstein([0.1, 0.2, 0.3, 0.4])
    methods = density.pdf, density.log_prob, density.cdf, density.icdf
    assert_allclose([jax.grad(f)(0.0) for f in methods], [1.2, 3, 0.4, 2.5], rtol=tol)
    assert_allclose([jax.grad(f)(1.0) for f in methods], [1.2, 0.75, 1.6, 0.625], rtol=tol)


def test_gradient_at_a_zero_weight(dtype, tol):
    gradient = jax.grad(lambda w: jb.Bernstein(w).log_prob(0.25))(jnp.array([0, 0.5, 0.5]))
    assert_allclose(gradient, np.array([11, 5, -5]) / 7, rtol=tol)


@pytest.mark.parametrize(("order", "far"), [(30, 0.02), (30, 1e-12), (100, 0.02), (1100, 0.02)])
@pytest.mark.standard_promotion
def test_derivatives_over_many_points(dtype, tol, rng, order, far):
    """The first weights are tiny, so a point `far` out has a density that plain powers lose."""
    j = np.arange(1, order + 1)
    logits = (rng.normal(size=order) - 300 * (j < 5)).astype(dtype)
    x = np.r_[far, 1, rng.uniform(0.02, 1, 5000)].astype(dtype)
    weights, direction = special.softmax(logits.astype(float)), rng.normal(size=order).astype(dtype)
    terms = logits + stats.beta.logpdf(x.astype(float)[:, None], j, j[::-1])
    shares = special.softmax(terms, axis=1)
    gradient = jax.grad(lambda logits: jb.Bernstein(logits=logits).log_prob(x).mean())
    slope, curvature = jax.jvp(gradient, (logits,), (direction,))
    assert_allclose(slope, shares.mean(axis=0) - weights, atol=tol)
    moved = np.mean(shares * (direction - (shares @ direction)[:, None]), axis=0)
    assert_allclose(curvature, moved - weights * (direction - weights @ direction), atol=tol)


def test_slope_where_the_density_is_zero(dtype, tol):
    assert_allclose(jax.grad(jb.Bernstein([0, 1, 0]).pdf)(0.0), 6, rtol=tol)


@pytest.mark.parametrize("logit", [-100.0, -2000.0])
def test_logits_too_small_for_a_weight(dtype, tol, logit):
    function = jax.value_and_grad(lambda z, x: jb.Bernstein(logits=z).log_prob(x), (0, 1))
    value, (in_logits, in_x) = function(jnp.array([0, logit, logit]), 1.0)
    assert_allclose(value, np.log(3) + logit, rtol=tol)
    assert_allclose(in_logits, [-1, 0, 1], atol=-logit * np.finfo(dtype).eps)
    assert in_x == 0


def test_impossible_points_leave_the_gradient_finite(dtype, tol):
    def total(weights, high):
        values = jb.Bernstein(weights, 0, high).log_prob(jnp.array([0, 0.25, 2, jnp.inf]))
        return jnp.where(jnp.isfinite(values), values, 0).sum()

    in_weights, in_high = jax.grad(total, (0, 1))(jnp.array([0, 0.5, 0.5]), 1.0)
    assert_allclose(in_weights, np.array([11, 5, -5]) / 7, rtol=tol)
    assert_allclose(in_high, -13 / 7, rtol=tol)


def test_slopes_far_in_the_tails_at_order_5000(dtype):
    a, b = 2000, 3001
    density = jb.Bernstein(np.arange(1, 5001) == a)
    x = np.array([1e-20, 0.01, 0.39, 0.9], dtype)
    slopes = jax.vmap(jax.grad(density.log_prob))(x)
    exact = (a - 1) / x.astype(float) - (b - 1) / (1 - x.astype(float))
    assert_allclose(slopes, exact, rtol=1e-5 if dtype == np.float32 else 1e-10)


def test_cdf_slope_is_the_pdf_in_both_tails(dtype, tol):
    density, x = jb.Bernstein(np.arange(1, 41) == 20), np.array([2**-5, 0.5, 1 - 2**-5])
    slopes = jax.vmap(jax.grad(density.cdf))(x)
    assert_allclose(slopes, stats.beta(20, 21).pdf(x), rtol=2 * tol)


@pytest.mark.parametrize("method", ["pdf", "log_prob", "cdf", "icdf"])
@pytest.mark.parametrize("form", ["weights", "logits"])
def test_derivatives_match_finite_differences(x64, rng, method, form):
    @jax.jit
    def function(values, low, high, x):
        return getattr(jb.Bernstein(low=low, high=high, **{form: values}), method)(x)

    arguments = 1 + rng.random(5), np.float64(-0.5), np.float64(1.5), np.array([0.2, 0.7])
    check_grads(function, arguments, order=2 if method == "log_prob" else 1, eps=1e-6)


def test_the_extreme_quantiles_do_not_move_with_the_weights(dtype):
    def ends(weights):
        return jb.Bernstein(weights, 0, 100).icdf(jnp.array([0.0, 1.0])).sum()

    assert_allclose(jax.grad(ends)(jnp.array([0.0, 1, 0])), 0)


def test_samples_are_reparametrised(x64):
    def draws(logits):
        return jb.Bernstein(logits=logits).sample(jax.random.key(0), (50_000,)).mean()

    # The mean is sum_j softmax_j j / 5, here at equal weights.
    assert_allclose(jax.grad(draws)(jnp.zeros(4)), (np.arange(1, 5) / 5 - 0.5) / 4, atol=1e-3)


@pytest.mark.parametrize("order", [10, 140])
def test_transformations_nest_in_either_order(dtype, tol, rng, order):
    weights, u = rng.dirichlet(np.ones(order), 3).astype(dtype), dtype(0.375)
    components = stats.beta(*reference.beta_shapes(order)).pdf(0.375)
    expected = components / (weights @ components)[:, None] - 1

    def log_prob(w):
        return jb.Bernstein(w).log_prob(u)

    for gradient in [
        jax.vmap(jax.jit(jax.grad(log_prob))),
        jax.jit(jax.grad(lambda w: jax.vmap(jax.jit(log_prob))(w).sum())),
        jax.vmap(jax.jacfwd(log_prob)),
    ]:
        result = gradient(weights)
        assert result.dtype == dtype
        assert_allclose(result, expected, rtol=tol, atol=tol)
