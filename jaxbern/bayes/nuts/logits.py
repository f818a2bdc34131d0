"""A Dirichlet prior on weights that NUTS can sample at any concentration.

The weights are g / sum g, for independent Gamma(a) variables g. At a small a, log g spreads over
1 / a, while data pin the largest g to within sqrt(g). So NUTS moves an x with

    log g = 2 log softplus(x) - exp(-x / 2),

on which both scales are near 1. The sum of the g says nothing about the weights, so its own
distribution is free: it is made Gamma(sum a + size), which puts g in units of observations.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike
from jaxtyping import Float
from numpyro.distributions import Distribution, constraints

from jaxbern.distributions.parameters import not_positive, read_values
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype
from jaxbern.solvers.roots import increasing_root

_STRETCH = 2.0
"""Slows the negligible weights, whose U-turns would end a trajectory before the others moved."""


@entry_point
def sample_logits(
    name: str, concentration: ArrayLike, size: ArrayLike = 1.0
) -> Float[Array, "*batch components"]:
    """In a NumPyro model, the logarithms of weights ~ Dirichlet(`concentration`), for `logits=`.

    The weights are recorded under `name`, and the sampled site is `name + "_raw"`. `size` is about
    how many observations will inform them: it changes the geometry for NUTS, and not the prior.

    Example:
        >>> from numpyro import handlers
        >>> with handlers.seed(rng_seed=0), handlers.trace() as sites:
        ...     logits = jb.sample_logits("weights", np.ones(3))
        >>> np.allclose(sites["weights"]["value"], np.exp(logits))
        True
    """
    values = read_values(concentration, logits=False)
    not_positive(values, "concentration")
    raw = numpyro.sample(f"{name}_raw", _Raw(jnp.asarray(values, float_dtype(values)), size))
    logits = jax.nn.log_softmax(log_amounts(raw)[0])
    numpyro.deterministic(name, jnp.exp(logits))
    return logits


@entry_point
class _Raw(Distribution):
    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector
    pytree_data_fields = ("concentration", "size")

    def __init__(self, concentration: Array, size: ArrayLike) -> None:
        self.concentration, self.size = concentration, size
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args=False)

    def log_prob(self, value: Array) -> Array:
        logs, slope = log_amounts(value)
        a, total = self.concentration, self.concentration.sum(axis=-1)
        each = a * logs - gammaln(a) + jnp.log(slope)
        # The sum enters as its distance from its mean, so that float32 sees no large terms cancel.
        shape = total + self.size
        excess = jax.nn.logsumexp(logs, axis=-1) - jnp.log(shape)
        own = self.size * excess - shape * jnp.expm1(excess)
        constant = self.size * jnp.log(shape) - shape + gammaln(total) - gammaln(shape)
        return each.sum(axis=-1) + own + constant

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        a = jnp.broadcast_to(self.concentration, self.shape(sample_shape))
        total = a.sum(axis=-1, keepdims=True) + jnp.asarray(self.size)[..., None]
        logs = jax.nn.log_softmax(jax.random.loggamma(first, a)) + jax.random.loggamma(
            second, total
        )

        def mismatch(x: Array) -> tuple[Array, Array]:
            value, slope = log_amounts(x)
            return value - logs, slope

        below, above = -_STRETCH * jnp.log1p(jnp.abs(logs)) - 1, 2 * jnp.exp(logs / 2) + 2
        return increasing_root(mismatch, below, below, above)


def log_amounts(x: Array) -> tuple[Array, Array]:
    """log g and its slope."""
    # Far to the left softplus underflows, and its logarithm is x.
    near = jnp.maximum(x, -40.0)
    root, tail = jax.nn.softplus(near), jnp.exp(-x / _STRETCH)
    return 2 * (jnp.log(root) + x - near) - tail, 2 * jax.nn.sigmoid(near) / root + tail / _STRETCH
