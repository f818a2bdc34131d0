"""Multinomial counts from an atom's compositions, for one lane and in float64."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxbern.distributions.log_ratios.densities import LOG_TAU, Normals, log_dirichlet_height
from jaxbern.numerics.sweep import factorise

_NEWTON_STEPS = 5
"""The first lands near the optimum, even for a count of 0 in a part that is far rarer than that."""

_LARGEST_RISE = 1.5
"""Of a log-rate in one step. From below, Newton's method overshoots an exponential."""

JEFFREYS = 0.5
"""Added to each count for a first guess at its rate."""


class Amounts(NamedTuple):
    """Each row's log-amounts given its counts, as a normal distribution."""

    mean: Array
    covariance: Array
    shares: Array
    """The mean composition."""
    log_likelihood: Array


def log_dirichlet_sequence(concentration: Array, counts: Array) -> Array:
    """The log-probability of one sequence of draws that has these counts. The two broadcast."""
    return log_dirichlet_height(concentration) - log_dirichlet_height(concentration + counts)


def log_sequences(counts: Array) -> Array:
    """The logarithm of the number of sequences that have these counts."""
    return gammaln(counts.sum(axis=-1) + 1) - gammaln(counts + 1).sum(axis=-1)


def given_counts(normal: Normals, counts: Array) -> Amounts:
    """Under one normal atom, by the variational approximation.

    The counts are Poisson with the amounts as their rates, under a flat prior on their common
    level. The log-likelihood is a lower bound. A row with no counts gets stand-ins, and 0.
    """
    location, precision = normal.location.ravel(), normal.precision.reshape(counts.shape[1], -1)
    is_empty = counts.sum(axis=1) == 0
    counts = jnp.where(is_empty[:, None], 1.0, counts)
    totals, identity = counts.sum(axis=1), np.eye(len(location))

    def at(log_rates: Array) -> tuple[Array, Array, Array, Array]:
        rates = jnp.exp(log_rates)
        covariance, _, volume = factorise(precision + rates[..., None] * identity)
        return rates, log_rates - jnp.diagonal(covariance, 0, 1, 2) / 2, covariance, volume

    def step(log_rates: Array, _: None) -> tuple[Array, None]:
        rates, mean, covariance, _volume = at(log_rates)
        change = jnp.matvec(covariance, counts - rates - (mean - location) @ precision)
        return log_rates + jnp.minimum(change, _LARGEST_RISE), None

    first = jnp.log(counts + JEFFREYS)
    rates, mean, covariance, volume = at(lax.scan(step, first, length=_NEWTON_STEPS)[0])
    gaps = mean - location
    bound = jnp.sum(counts * mean - rates - (gaps @ precision) * gaps / 2, axis=1)
    bound += (len(location) * (1 + LOG_TAU) - volume - jnp.sum(covariance * precision, (1, 2))) / 2
    # The common level adds its own bound, which is Stirling's formula for log Gamma(total).
    bound -= (totals - 0.5) * jnp.log(totals) - totals + LOG_TAU / 2
    bound += normal.log_height.sum() + log_sequences(counts)
    shares = rates / rates.sum(axis=1, keepdims=True)
    return Amounts(mean, covariance, shares, jnp.where(is_empty, 0.0, bound))
