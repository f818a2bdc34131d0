import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb


def test_a_uniform_through_the_inverse_is_the_density():
    transform = jb.CdfTransform(jb.Bernstein([1, 2, 3, 4]))
    pushed, x = dist.TransformedDistribution(dist.Uniform(), transform.inv), np.float32([0.2, 0.5])
    assert_allclose(pushed.log_prob(x), np.log(0.4 + 1.2 * x), atol=1e-6)
    assert_allclose(jax.jit(lambda t: t(x))(transform), 0.4 * x + 0.6 * x**2, rtol=1e-6)
    assert_allclose(pushed.sample(jax.random.key(0), (20_000,)).mean(), 0.6, atol=0.006)
    with pytest.raises(ValueError, match="one variable"):
        jb.CdfTransform(jb.SimplexBernstein([1, 1, 1], 3))


def test_point_masses_are_left_out():
    density = jb.Bernstein([1, 2, 3, 4]).with_point_masses([0.0, 0.5], [0.2, 0.1])
    transform, x = jb.CdfTransform(density), np.float32([0.2, 0.5])
    assert_allclose(transform(x), 0.4 * x + 0.6 * x**2, rtol=1e-6)
    assert_allclose(transform.inv(transform(x)), x, rtol=1e-5)
    assert_allclose(transform.log_abs_det_jacobian(x, None), np.log(0.4 + 1.2 * x), atol=1e-6)
