import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb


def against_differences(function, at=0.3, step=1e-5):
    both = jax.jit(jax.value_and_grad(function))
    expected = (both(at + step)[0] - both(at - step)[0]) / (2 * step)
    assert abs(expected) > 1e-4
    assert_allclose(both(at)[1], expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["wls", "likelihood"])
def test_failed_lanes_leave_a_shared_gradient_alone(method, rng):
    def loss(shared, x, means):
        def one(x, mean):
            fit = jb.fit(x + shared[0], (0, shared[1]), 8, method, jb.Mean(mean + shared[2] - 1))
            return jnp.where(fit.ok, fit.density.log_prob(shared[2] / 3) + fit.objective, 0.0)

        return jax.vmap(one)(x, means).sum()

    shared, gradient = jnp.array([0.01, 1.1, 1.0]), jax.jit(jax.grad(loss))
    x = np.tile(rng.beta(2, 3, 30), (5, 1))
    expected = gradient(shared, x, np.full(5, 0.4)) / 5
    x[1, 0], x[2, 0] = np.nan, 7
    result = gradient(shared, x, np.array([0.4, 0.4, 0.4, 1.09, np.nan]))
    assert_allclose(result, expected, rtol=1e-5)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("method", ["wls", "likelihood"])
@pytest.mark.slow
def test_a_path_with_an_infeasible_order_and_many_rows(method, rng):
    x, noise = rng.beta(4, 4, 700) * 0.9, rng.random(700)

    def function(t):
        known = [jb.Mean(0.45), jb.Expectation(lambda x: (x - t) ** 2, 0.05)]
        weights = 1 + t * noise
        path = jb.fit_path(x + 0.01 * t * noise, [2, 9, 14], (0, 1), method, known, None, weights)
        return jnp.sum(path.density.pdf(0.3) + path.objective / 100, where=path.ok)

    against_differences(function)


@pytest.mark.usefixtures("x64")
@pytest.mark.slow
def test_a_lattice_too_large_to_list(rng):
    y, noise = rng.dirichlet([40, 30, 20, 30, 25], 12), rng.normal(size=(12, 5))

    def function(t):
        return jb.fit(jb.close(y * jnp.exp(0.05 * t * noise)), order=100).density.log_prob(y[0])

    against_differences(function)
