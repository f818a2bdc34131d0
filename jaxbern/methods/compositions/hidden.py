"""The log-amounts that lie below their limits: under one normal distribution, or one Dirichlet.

The two differ most in their lower tails, which the rows cannot show. So each infers the amounts,
and they are weighed by their likelihoods of what was observed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr

from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.densities import LOG_TAU, Normals
from jaxbern.methods.compositions import clusters

_EM_STEPS = 300
"""They are cheap, and slow to converge where most of a part is hidden."""

_NODES, _SPACING = (each / 2 for each in np.polynomial.legendre.leggauss(48))
"""Gauss's rule on (-1/2, 1/2). A test holds its moments to 1e-5."""

_DEVIATIONS, _NATS = 6.0, 16.0
"""A quadrature covers so many deviations about the mode, and then a fall of so many nats."""


class Inferred(NamedTuple):
    """Of each row's log-amounts, given what was observed of it."""

    means: Array
    covariances: Array
    log_gain: Array
    """The row's log-likelihood, less the log-density at its stand-ins."""


def under_normal(normal: Normals, logs: Array, ceilings: Array) -> Inferred:
    """The rows are cut off at one ceiling after another (Mendell & Elston 1974)."""
    hidden = jnp.isfinite(ceilings)

    def cut(rows: Inferred, part: Array) -> tuple[Inferred, None]:
        (means, covariances, log_gain), own = rows, hidden[:, part]
        deviations = jnp.sqrt(jnp.where(own, covariances[:, part, part], 1.0))
        slopes = covariances[:, part] * (own / deviations)[:, None]
        z = (jnp.where(own, ceilings[:, part], 0.0) - means[:, part]) / deviations
        log_below = log_ndtr(z)
        mills = jnp.exp(-(z**2 + LOG_TAU) / 2 - log_below)
        lost = jnp.clip(mills * (mills + z), 0, 1 - 1e-6)[:, None, None]
        covariances -= lost * slopes[..., None] * slopes[:, None]
        means -= mills[:, None] * slopes
        return Inferred(means, covariances, log_gain + own * log_below), None

    shift, *rest = densities.find_missing(normal.precision, logs - normal.location, hidden)
    return lax.scan(cut, Inferred(logs + shift, *rest), jnp.arange(logs.shape[1]))[0]


def under_dirichlet(alpha: Array, logs: Array, ceilings: Array) -> Inferred:
    """Several small amounts in one row are taken to be independent, as they nearly are."""
    hidden, ratios, limits = _over_measured(logs, ceilings)
    nodes, terms = _beta_prime_rule(alpha, limits)
    weights = jax.nn.softmax(terms, axis=0)
    mean = jnp.sum(weights * nodes, axis=0)
    variances = hidden * jnp.sum(weights * (nodes - mean) ** 2, axis=0)
    gains = jax.nn.logsumexp(terms, axis=0) - _log_beta_prime(alpha, ratios)
    return Inferred(
        logs + hidden * (mean - ratios),
        variances[..., None] * np.eye(len(alpha)),
        jnp.sum(hidden * gains, axis=1),
    )


def fit_dirichlet(logs: Array, ceilings: Array, mass: Array, distinct: Array) -> Array:
    """By EM, on the parts' mean log-shares."""
    (hidden, ratios, limits), size = _over_measured(logs, ceilings), mass.sum()
    lacking, known = mass @ hidden / size, mass @ (~hidden * ratios) / size

    def likeliest(mean: Array) -> Array:
        return clusters.fit_concentrations(size[None], mean[None], distinct)[0]

    def step(alpha: Array, _: None) -> tuple[Array, None]:
        nodes, terms = _beta_prime_rule(alpha, limits)
        weights = lacking * jax.nn.softmax(terms, axis=0)
        log_total = jnp.sum(weights * jax.nn.softplus(nodes))
        return likeliest(known + jnp.sum(weights * nodes, axis=0) - log_total), None

    return lax.scan(step, likeliest(mass @ logs / size), length=_EM_STEPS)[0]


def dirichlet_share(
    normal: Normals, alpha: Array, logs: Array, ceilings: Array, mass: Array
) -> Array:
    """Its Akaike weight against the normal."""

    def lead(rows: Array) -> Array:
        logs, ceilings = jnp.split(rows, 2, axis=1)
        own = densities.log_dirichlet_height(alpha) + logs @ alpha
        own += under_dirichlet(alpha, logs, ceilings).log_gain
        other = normal.log_density(densities.to_features(logs.T))[0]
        return own - other - under_normal(normal, logs, ceilings).log_gain

    parts = len(alpha)
    leads = densities.over_rows(lead, jnp.hstack([logs, ceilings]), parts**2)
    normals_extra_parameters = parts * (parts - 1) / 2 - 1
    return jax.nn.sigmoid(mass @ leads + normals_extra_parameters)


def _over_measured(logs: Array, ceilings: Array) -> tuple[Array, Array, Array]:
    """Which amounts are hidden; their log-ratios to the measured sum; and each part's limit on
    that ratio, which all the rows share."""
    hidden = jnp.isfinite(ceilings)
    measured = jax.nn.logsumexp(logs, axis=1, where=~hidden, keepdims=True)
    limits = jnp.sum(jnp.where(hidden, ceilings - measured, 0), axis=0)
    return hidden, logs - measured, limits / jnp.maximum(hidden.sum(axis=0), 1)


def _log_beta_prime(alpha: Array, ratios: Array) -> Array:
    """The log-density of each part's log-ratio to the rest, up to a constant."""
    return alpha * ratios - alpha.sum() * jax.nn.softplus(ratios)


def _beta_prime_rule(alpha: Array, limits: Array) -> tuple[Array, Array]:
    """Nodes below the limits, which crowd toward them, and the logarithms of their masses."""
    rest, roots = alpha.sum() - alpha, (_NODES + 0.5)[:, None]
    mode, reach = jnp.log(alpha / rest), _DEVIATIONS * jnp.sqrt(1 / alpha + 1 / rest)
    top = jnp.minimum(limits, mode + reach)
    length = top - jnp.minimum(top, mode) + reach + _NATS / alpha
    nodes = top - length * roots**2
    return nodes, _log_beta_prime(alpha, nodes) + jnp.log(2 * length * roots * _SPACING[:, None])
