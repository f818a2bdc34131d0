import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from jaxbern.polynomials.evaluation import log_evaluate
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.points import LogPoint
from jaxbern.polynomials.power_sums import power_sums
from jaxbern.polynomials.quadrature import unit_rule


@pytest.mark.parametrize("end", ["lower", "upper"])
def test_log_points_reach_past_underflow(dtype, tol, end):
    # P = 3 u^2 (1 - u) / 2 + u^3 / 2, so log P is 2 log u + log 1.5 near 0; or its mirror image.
    coefficients = jnp.array([0, 0, 0.5, 0.5][:: 1 if end == "lower" else -1])

    def log_value(log_near):
        pair = log_near, jnp.log1p(-jnp.exp(log_near))
        return log_evaluate(
            Polynomial(coefficients), LogPoint(*pair[:: 1 if end == "lower" else -1])
        )

    value, slope = jax.value_and_grad(log_value)(dtype(-2000))
    assert_allclose(value, -4000 + np.log(1.5), rtol=tol)
    # The slope is the exponential of a difference of numbers near 4,000.
    assert_allclose(slope, 2, rtol=4000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("xp", [np, jnp], ids=["numpy", "jax"])
@pytest.mark.parametrize(("rows", "degree"), [(7, 2), (50, 16), (5000, 62), (50, 1000)])
@pytest.mark.standard_promotion
def test_power_sums_match_binomial_probabilities(x64, rng, xp, rows, degree):
    u, weights = np.r_[0, 1, rng.random(rows - 2)], rng.dirichlet(np.ones(rows), 2)
    k = np.arange(degree + 1)
    halved = np.array([special.comb(degree, j, exact=True) / 2**degree for j in range(degree + 1)])
    sums = np.asarray(power_sums(xp, xp.asarray(u), xp.asarray(weights), degree))
    assert_allclose(sums * halved, weights @ stats.binom.pmf(k, degree, u[:, None]), rtol=1e-11)


@pytest.mark.parametrize("order", [2, 100, 500])
def test_quadrature_has_its_documented_accuracy(order):
    nodes, weights = unit_rule()
    a, b = np.arange(1, order + 1), np.arange(order, 0, -1)
    rule = weights[:, None] * stats.beta.pdf(nodes[:, None], a, b)
    assert len(nodes) == 1440
    assert_allclose(np.exp(nodes) @ rule, special.hyp1f1(a, order + 1, 1), rtol=1e-12)
    assert_allclose(
        np.log(nodes) @ rule, special.digamma(a) - special.digamma(order + 1), atol=1e-10
    )
    for edge in np.linspace(0.1, 0.9, 17):
        height = stats.beta.pdf(edge, a, b).max()
        assert_allclose((nodes < edge) @ rule, stats.beta.cdf(edge, a, b), atol=1.2e-3 * height)
