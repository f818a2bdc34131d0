"""One table of public functions, through every transformation, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb

_RNG = np.random.default_rng(3)


def as_in_float32(values):
    return np.asarray(values, np.float32).astype(float)


X = as_in_float32(_RNG.beta(2, 3, 40))
MANY = as_in_float32(_RNG.beta(2, 3, 5000))
Y = as_in_float32(_RNG.dirichlet([3, 2, 2], 30))
NOISE = as_in_float32(_RNG.normal(size=5000))
POINTS = np.array([0.2, 0.45, 0.7])


def moved(values, t):
    # JAX cannot trace one NumPy array object in both precisions.
    return values.copy() + 0.01 * t * NOISE[: len(values)]


def sizes(t, count):
    return jnp.exp(0.3 * t * NOISE[-count:])


def known(t):
    return [jb.Mean(0.4 + 0.02 * t), jb.Variance(at_most=0.03 + 0.002 * t)]


def summary(fit, points=POINTS):
    return fit.density.log_prob(points).sum() + 0.1 * fit.objective


def interval(t):
    return jb.Bernstein(logits=t[0] * NOISE[:14], low=-0.1 * t[1], high=1 + 0.1 * t[2])


def compositions(t):
    return jb.close(Y.copy() * jnp.exp(0.1 * t * NOISE[:90].reshape(30, 3)))


def weights_of(parametrisation, scale):
    def case(t):
        limits = [*known(t[2]), jb.Quantile(0.9, at_most=0.9)]
        weights = parametrisation(scale * t[0] * NOISE[:9], (-0.1 * t[1], 1), limits)
        return weights @ NOISE[20:29]

    return case


CASES = {
    "basis": lambda t: jb.basis(t / 2, 5).sum(axis=0) @ NOISE[:5] + jb.cdf_basis(t[0] / 2, 4)[1],
    "log_prob": lambda t: interval(t).log_prob(moved(MANY, t[0] / 10)).mean(),
    "cdf and icdf": lambda t: interval(t).cdf(t[0] / 2) + interval(t).icdf(t[1] / 2),
    "transform": lambda t: jb.CdfTransform(interval(t)).inv(t[2] / 3),
    "simplex": lambda t: jb.SimplexBernstein(sizes(t[0], 10), 3).log_prob(compositions(t[1])).sum(),
    "softmax_weights": weights_of(jb.softmax_weights, 1.0),
    "project_weights": weights_of(jb.project_weights, 0.1),
    "softmax_weights on a simplex": lambda t: jb.softmax_weights(
        t[0] * NOISE[:10], jb.Simplex(3), jb.Mean(jb.close(t + 1)), log=True
    )[3],
    "wls_objective": lambda t: jb.wls_objective(
        sizes(t[0], 8), moved(X, t[1]), "range", sample_weight=sizes(t[2], 40)
    ),
    "wls": lambda t: summary(
        jb.fit(moved(X, t[0]), "range", 14, "wls", known(t[1]), sample_weight=sizes(t[2], 40))
    ),
    "likelihood": lambda t: summary(
        jb.fit(
            moved(X, t[0]),
            (-0.1 * t[1], 1),
            12,
            constraints=known(t[1]),
            sample_weight=sizes(t[2], 40),
        )
    ),
    "likelihood on a simplex": lambda t: summary(
        jb.fit(compositions(t[0]), order=5, constraints=jb.Mean(jb.close(t + 1))), Y[:3]
    ),
    "default": lambda t: summary(
        jb.fit(moved(X, t[0]), (-0.1 * t[1], 1), sample_weight=sizes(t[2], 40))
    ),
    "histogram": lambda t: summary(
        jb.fit(moved(X, t[0]), (-0.1 * t[1], 1), 6, "histogram", sample_weight=sizes(t[2], 40))
    ),
}
AT = as_in_float32([[0.9, 0.7, 0.5], [0.6, 0.8, 1.0]])
STEP = 1e-5


SLOW = {
    "likelihood on a simplex",
    "histogram",
    "simplex",
    "transform",
    "project_weights",
    "default",
}


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES],
    scope="module",
)
def case(request):
    """The function, with its values and central differences in float64."""
    function = CASES[request.param]
    shifted = AT[:, None] + STEP * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    with jax.enable_x64():
        values = np.asarray(jax.jit(jax.vmap(jax.vmap(function)))(shifted))
    return function, values[:, 0], (values[:, 1:4] - values[:, 4:]) / (2 * STEP)


def close_to(result, expected, dtype):
    assert result.dtype == dtype
    tolerance = 1e-3 if dtype == np.float32 else 1e-5
    assert_allclose(result, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


def test_nestings_in_both_orders(case, dtype):
    function, values, slopes = case
    at, inner = jnp.asarray(AT), jax.jit(function)

    @jax.jit
    def nestings(at):
        return {
            "vmap(grad(jit))": jax.vmap(jax.grad(inner))(at),
            "grad(vmap(jit))": jax.grad(lambda at: jax.vmap(inner)(at).sum())(at),
            "vmap(vmap(jvp))": jax.vmap(jax.jacfwd(inner))(at),
        }, jax.jvp(jax.vmap(inner), (at,), (jnp.ones_like(at),))

    gradients, (results, changes) = nestings(at)
    for gradient in gradients.values():
        close_to(gradient, slopes, dtype)
    close_to(results, values, dtype)
    close_to(changes, slopes.sum(axis=1), dtype)


@pytest.mark.parametrize("name", ["log_prob", "softmax_weights", "project_weights", "wls"])
@pytest.mark.slow
def test_second_derivatives_in_both_orders(name):
    function, direction = jax.jit(CASES[name]), np.array([1.0, -0.5, 0.25])
    with jax.enable_x64():
        gradient = jax.jit(jax.grad(function))
        ahead, behind = (gradient(AT[0] + side * STEP * direction) for side in (1, -1))
        expected = np.asarray(ahead - behind) / (2 * STEP)
    at, direction = jnp.asarray(AT[0]), jnp.asarray(direction)
    close_to(jax.jvp(jax.grad(function), (at,), (direction,))[1], expected, np.float32)
    along = jax.grad(lambda at: jax.jvp(function, (at,), (direction,))[1])
    close_to(along(at), expected, np.float32)
