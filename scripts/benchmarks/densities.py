"""Evaluating and sampling a density."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.interpolate import BPoly

import jaxbern as jb
from scripts.benchmarks.timing import report, side_by_side


def beta_mixture(weights):
    j = jnp.arange(1, len(weights) + 1, dtype=weights.dtype)
    components = dist.Beta(j, j[::-1], validate_args=False)
    mixing = dist.Categorical(weights, validate_args=False)
    return dist.MixtureSameFamily(mixing, components, validate_args=False)


def draw(order, points, dtype):
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(order)).astype(dtype), rng.uniform(1e-6, 1, points).astype(dtype)


def both(operation, *arguments):
    """Calls that apply `operation(build, *arguments)` to jaxbern's and NumPyro's distribution."""
    arguments = jax.device_put(arguments)
    compiled = jax.jit(operation, static_argnums=0)
    builders = {"jaxbern": jb.Bernstein, "NumPyro Beta mixture": beta_mixture}
    return {name: lambda b=build: compiled(b, *arguments) for name, build in builders.items()}


def log_prob(points=10**6):
    for dtype in [np.float64, np.float32]:
        for order in [30, 100]:
            weights, x = draw(order, points, dtype)
            polynomial = BPoly(order * weights.astype(float)[:, None], [0, 1])
            with jax.enable_x64(dtype == np.float64):
                calls = both(lambda build, w, x: build(w).log_prob(x), weights, x)
                calls["SciPy BPoly"] = lambda p=polynomial, x=x: np.log(p(x))
                timings = side_by_side(calls, 3)
            exact = timings["SciPy BPoly"].result
            notes = {
                name: f"differs from BPoly by {np.abs(np.asarray(timing.result) - exact).max():.0e}"
                for name, timing in timings.items()
                if timing.result is not exact
            }
            report(
                f"log_prob of {points:,} points, order {order}, {dtype.__name__}", timings, notes
            )


def other_calls(order=30):
    weights, x = draw(order, 10**5, np.float64)
    many = np.random.default_rng(1).dirichlet(np.ones(order), 1000)

    def gradient(build, w, x):
        return jax.value_and_grad(lambda w: build(w).log_prob(x).sum())(w)

    def mapped(build, many, x):
        return jax.vmap(lambda w: build(w).log_prob(x))(many)

    def sample(build, w, key):
        return build(w).sample(key, (10**5,))

    cases = {
        "Value and gradient in the weights, 100,000 points": both(gradient, weights, x),
        "vmap over 1,000 densities, 200 points": both(mapped, many, x[:200]),
        "log_prob of 100 points": both(lambda b, w, x: b(w).log_prob(x), weights, x[:100]),
        "100,000 draws": both(sample, weights, jax.random.key(0)),
    }
    for title, calls in cases.items():
        report(f"{title}, order {order}", side_by_side(calls, 3))
    with jax.enable_x64(False):
        calls = both(gradient, *draw(order, 10**5, np.float32))
        report("The same value and gradient in float32", side_by_side(calls, 3))
