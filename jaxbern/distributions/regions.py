"""Regions of a simplex, measured by a distribution's draws."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.numerics.arrays import as_numbers, is_traced, namespace
from jaxbern.polynomials.cubature import at_each

_PROBES = 20_000
"""So many points show whether a region has any boundary in the unit simplex."""


class Probability(NamedTuple):
    """A Monte Carlo estimate and its standard error."""

    value: Array
    error: Array


def probability(
    region: Callable[[Array], ArrayLike], draws: Array, total: Array, sound: Array
) -> Probability:
    """The share of `draws`, on their first axis, that lie in `region`."""

    def contains(points: Array) -> Array:
        return at_each(region, points.reshape(-1, draws.shape[-1])).reshape(points.shape[:-1])

    inside, count = contains(draws), len(draws)
    if inside.dtype != bool:
        raise ValueError(f"region must return True or False, not {inside.dtype}.")
    value = inside.mean(axis=0, dtype=draws.dtype)
    if is_traced(value) or np.any(value % 1 == 0):
        # The region holds everywhere or nowhere, but would not do so in the data's own units.
        probed = contains(jnp.asarray(_probes(draws.shape[-1]), draws.dtype))
        in_units = contains(draws[:_PROBES] * total[..., None])
        is_trivial = jnp.where(value == 1, probed.all(), (value == 0) & ~probed.any())
        mistaken = sound & is_trivial & (in_units != inside[0]).any(axis=0)
        if not is_traced(mistaken) and mistaken.any():
            raise ValueError(
                "region gets shares that sum to 1, and holds for all of them or for none. Divide "
                f"its limits by the data's total, {float(jnp.nanmax(total)):.4g}."
            )
        value = jnp.where(sound & ~mistaken, value, jnp.nan)
    # One draw's worth of variance keeps the error honest where none, or all, fell inside.
    return Probability(value, jnp.sqrt((value * (1 - value) + 1 / count) / count))


def level(probability: ArrayLike, log_heights: Array, log: bool) -> Array:
    """The density, or its logarithm, that this share of the draws on the first axis exceed."""
    wanted = as_numbers(probability, "probability")
    if not is_traced(wanted) and not np.all((wanted >= 0) & (wanted <= 1)):
        raise ValueError(f"probability must lie between 0 and 1, not {probability}.")
    xp = namespace(log_heights, wanted)
    logs = xp.quantile(log_heights, 1.0 - wanted.ravel(), axis=0, method="lower")
    logs = jnp.asarray(logs, log_heights.dtype).reshape((*wanted.shape, *log_heights.shape[1:]))
    if log:
        return logs
    overflows = jnp.isfinite(logs) & jnp.isinf(jnp.exp(logs))
    if not is_traced(overflows) and overflows.any():
        raise ValueError(
            f"The level is too high for {logs.dtype}. Pass log=True, and compare it with log_prob."
        )
    return jnp.where(overflows, jnp.nan, jnp.exp(logs))


@functools.cache
def _probes(parts: int) -> np.ndarray:
    """The vertices, and points that crowd toward the edges."""
    return np.vstack(
        [np.eye(parts), np.random.default_rng(0).dirichlet([2 / parts] * parts, _PROBES)]
    )
