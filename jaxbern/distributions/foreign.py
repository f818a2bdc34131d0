"""What plots and studies ask of a density, which may be any NumPyro distribution."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbern.distributions.bases import ends_of
from jaxbern.distributions.interval import IntervalMixture
from jaxbern.numerics.arrays import Numbers


def support_of(density: Any) -> tuple[Any, Any]:
    return (density.low, density.high) if isinstance(density, IntervalMixture) else ends_of(density)


def log_density(density: Any, x: Numbers) -> Array:
    """`log_prob`, and -inf outside the support, where NumPyro's may be anything."""
    if density.event_shape or isinstance(density, IntervalMixture):
        return density.log_prob(x)
    low, high = support_of(density)
    return jnp.where((x < low) | (x > high), -jnp.inf, density.log_prob(x))
