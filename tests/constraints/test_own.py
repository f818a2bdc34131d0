"""Constraints that a user writes."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb

X = np.random.default_rng(0).beta(2, 5, 200)


class Between(jb.Constraint):
    low: float
    high: float
    probability: float

    def rows(self, components):
        inside = components.cdf(self.high) - components.cdf(self.low)
        return components.require(inside, self.probability)


class Product(jb.Constraint):
    least: float

    def rows(self, components):
        entries = components.expectation(lambda y: y[0] * y[1])
        return components.require(entries, at_least=self.least)


class Square(jb.Constraint):
    value: float

    def rows(self, components):
        return components.require(components.expectation(jnp.square), self.value)


@pytest.mark.parametrize(
    "options",
    [
        {"support": (0, 1), "order": 12},
        {"support": (0, 1), "order": 12, "method": "wls"},
        {"order": 12},
        {"order": 12, "base": dist.Normal(0.3, 0.3)},
        {"support": (0, 1)},
    ],
)
def test_a_probability_is_met(options):
    density = jb.fit(X, constraints=Between(0.1, 0.4, 0.55), **options).density
    assert_allclose(density.cdf(0.4) - density.cdf(0.1), 0.55, atol=2e-6)


@pytest.mark.parametrize("support", [(0, 1), (0, np.inf)])
def test_it_gives_the_fit_of_the_built_in_one(support):
    own, built_in = (
        jb.fit(X, support, 12, "wls", known).density.weights
        for known in (Square(0.12), jb.Expectation(jnp.square, 0.12))
    )
    assert_allclose(own, built_in, atol=2e-5)


def test_it_is_traced_and_differentiated():
    def inside(probability):
        weights = jb.softmax_weights(jnp.zeros(9), (0, 1), Between(0.1, 0.4, probability))
        return jb.Bernstein(weights).cdf(0.4) - jb.Bernstein(weights).cdf(0.1)

    wanted = jnp.array([0.2, 0.5])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(inside)))(wanted)
    assert_allclose(values, wanted, atol=1e-6)
    assert_allclose(slopes, 1, atol=1e-4)


def test_compositions_take_its_expectations():
    weights = jb.softmax_weights(np.zeros(21), jb.Simplex(3), Product(0.12))
    alpha = np.asarray(jb.lattice(6, 3), float)
    assert_allclose(np.asarray(weights) @ (alpha[:, 0] * alpha[:, 1]) / (8 * 9), 0.12, rtol=1e-5)
    with pytest.raises(ValueError, match="Compositions take Mean and Expectation, not Between"):
        jb.softmax_weights(np.zeros(21), jb.Simplex(3), Between(0.1, 0.4, 0.5))


def test_its_faults_are_named():
    with pytest.raises(ValueError, match=r"Between\(0.1, 0.4, nan\) is not valid"):
        jb.fit(X, (0, 1), 12, "wls", Between(0.1, 0.4, np.nan))
    with pytest.raises(ValueError, match="least feasible order"):
        jb.fit(X, (0, 1), 12, "wls", Between(0.1, 0.4, 0.95))
