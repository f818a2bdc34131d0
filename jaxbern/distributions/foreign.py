"""What plots and studies ask of a density, which may be any NumPyro distribution."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbern.distributions.bases import ends_of
from jaxbern.distributions.on_interval import IntervalMixture
from jaxbern.numerics.arrays import Numbers


def support_of(density: Any) -> tuple[Any, Any]:
    return (density.low, density.high) if isinstance(density, IntervalMixture) else ends_of(density)


def continuous_of(density: Any) -> Any:
    return getattr(density, "continuous", density)


def masses_of(density: Any) -> tuple[Array, Array]:
    """The point masses' values and probabilities, on a last axis."""
    none = jnp.zeros(0)
    values, probabilities = getattr(density, "point_masses", (none, none))
    return jnp.asarray(values), jnp.asarray(probabilities)


def log_density(density: Any, x: Numbers) -> Array:
    """That of the continuous part, times its share.

    It is -inf outside the support, where NumPyro's `log_prob` may be anything.
    """
    if density.event_shape:
        return density.log_prob(x)
    continuous, held = continuous_of(density), masses_of(density)[1].sum(axis=-1)
    logs = continuous.log_prob(x)
    logs += jnp.log1p(-held).astype(logs.dtype)
    if isinstance(continuous, IntervalMixture):
        return logs
    low, high = support_of(continuous)
    return jnp.where((x < low) | (x > high), -jnp.inf, logs)
