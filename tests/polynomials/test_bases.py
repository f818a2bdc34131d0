import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb
from tests import reference


@pytest.mark.parametrize("order", [1, 2, 30, 200, 5000])
def test_bases_match_scipy(dtype, tol, order):
    u = np.array([-1, 0, 1e-30, 1e-4, 0.25, 0.5, 0.875, 1, 2], dtype)
    components = stats.beta(*reference.beta_shapes(order))
    exact = u.astype(float)[:, None]
    assert jb.basis(u, order).dtype == jb.cdf_basis(u, order).dtype == dtype
    assert_allclose(jb.basis(u, order), components.pdf(exact), rtol=2 * tol, atol=1e-25)
    assert_allclose(jb.cdf_basis(u, order), components.cdf(exact), rtol=2 * tol, atol=1e-25)


def test_derivatives_at_the_bounds_and_inside(dtype, tol):
    u = np.array([0, 0.25, 1], dtype)

    def derivative(function):
        return jax.vmap(jax.jacfwd(function))(u)

    # The densities are 3 (1 - u)^2, 6 u (1 - u) and 3 u^2.
    slopes = np.stack([-6 * (1 - u), 6 - 12 * u, 6 * u], axis=1)
    assert_allclose(derivative(lambda u: jb.basis(u, 3)), slopes, atol=tol)
    assert_allclose(derivative(jax.jacrev(lambda u: jb.cdf_basis(u, 3))), slopes, atol=tol)
    assert_allclose(derivative(jax.jacrev(lambda u: jb.basis(u, 3))), [[6, -12, 6]] * 3, rtol=tol)


def test_nan_stays_nan():
    assert jnp.isnan(jb.basis(np.nan, 3)).all()
    assert jnp.isnan(jb.cdf_basis(np.nan, 3)).all()


@pytest.mark.parametrize(("order", "target"), [(1, 4), (7, 7), (7, 8), (30, 1500)])
def test_elevation_keeps_the_density(dtype, tol, rng, order, target):
    weights, u = rng.dirichlet(np.ones(order), 2), np.linspace(0, 1, 9)
    for before, after in zip(weights, np.asarray(jb.elevate(weights, target)), strict=True):
        expected = reference.mixture("pdf", before, u)
        assert_allclose(reference.mixture("pdf", after, u), expected, rtol=tol)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.basis(0.5, 0), "between 1 and"),
        (lambda: jb.basis(0.5, 10**9), "between 1 and 20,000"),
        (lambda: jb.cdf_basis(0.5, 2.5), "integer"),
        (lambda: jax.jit(jb.basis)(0.5, 3), "cannot be traced"),
        (lambda: jb.elevate([0.5, 0.25, 0.25], 2), "cannot lower"),
        (lambda: jb.elevate(1.0, 2), "last axis"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
