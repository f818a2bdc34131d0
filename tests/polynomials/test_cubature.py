import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbern as jb
from jaxbern.polynomials.cubature import expectation
from jaxbern.polynomials.incomplete_beta import beta_tails


@pytest.mark.parametrize("parts", [3, 5, 11])
@pytest.mark.standard_promotion
def test_expectations_have_the_documented_accuracy(x64, rng, parts):
    alpha = np.exp(rng.uniform(0, 1, (30, 1)) * rng.uniform(0, 8, (30, parts))).round()
    (a, b), total = alpha.T[[0, -1]], alpha.sum(axis=1)

    def each(alpha):
        functions = [lambda y: y[0] * y[-1], lambda y: jnp.log(y[0] / y[-1]), lambda y: y[-1] < 0.2]
        return [expectation(function, alpha) for function in functions]

    product, ratio, jump = jax.jit(jax.vmap(each))(alpha)
    assert_allclose(product, a * b / (total * (total + 1)), atol=1e-10, rtol=0)
    assert_allclose(ratio, special.digamma(a) - special.digamma(b), atol=1e-8, rtol=0)
    assert_allclose(jump, special.betainc(b, total - b, 0.2), atol=6e-3)


@pytest.mark.parametrize(
    ("parts", "function", "message"),
    [
        (14, jnp.sum, "at most 13 parts"),
        (3, lambda y: y[:, 0], "one vector"),
        (3, lambda y: y[3], r"y\[0\] to y\[2\]"),
        (3, jnp.log, "shape"),
    ],
)
def test_an_expectation_that_cannot_be_taken(parts, function, message):
    with pytest.raises(ValueError, match=message):
        jb.DirichletMixture([1], np.ones((1, parts))).expect(function)


@pytest.mark.parametrize("alpha", [[2.0, 2.0], [6.0, 2.0, 2.0, 2.0]])
def test_an_expectation_is_differentiable_where_a_stick_is_symmetric(x64, alpha):
    alpha = np.array(alpha)
    gradient = jax.grad(lambda a: jb.DirichletMixture([1], a[None]).expect(lambda y: y[1]))(alpha)
    assert_allclose(gradient, np.eye(len(alpha))[1] / alpha.sum() - 2 / alpha.sum() ** 2, atol=1e-8)


def test_beta_tails_keep_relative_precision(dtype, rng):
    alpha = np.exp(rng.uniform(-4, 12, (300, 2))).astype(dtype)
    u = stats.beta(*alpha.T.astype(float)).ppf(rng.choice([1e-12, 0.2, 0.6, 0.999], 300))
    # Multiples of 2^-23 have exact complements in float32.
    u = np.clip(np.round(u * 2**23), 1, 2**23 - 1) / 2**23
    below, above = jax.jit(beta_tails)(alpha, np.stack([u, 1 - u], -1).astype(dtype))
    exact = stats.beta(*alpha.T.astype(float))
    close = {"rtol": 1e-6 if dtype == np.float32 else 1e-8, "atol": 1e-37}
    assert_allclose(below, exact.cdf(u), **close)
    assert_allclose(above, exact.sf(u), **close)
