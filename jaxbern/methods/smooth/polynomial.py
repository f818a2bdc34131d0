"""A smooth density on the unit interval as the weights of one Bernstein polynomial."""

import functools

import numpy as np
from jax import Array
from scipy.special import betainc

from jaxbern.numerics.arrays import library, without_derivative
from jaxbern.numerics.either import scan
from jaxbern.polynomials.binomials import MAX_ORDER

EDGES = np.sin(np.linspace(0, np.pi / 2, 257)) ** 2
"""Of bins equal in arcsin sqrt(u), where all the components of an order have one width."""

_EM_STEPS = 30

_FLOOR = 1e-6
"""This share is spread evenly, so that no weight is 0."""


@functools.lru_cache(maxsize=16)
def bin_masses(order: int) -> np.ndarray:
    """Each component's probability of each bin, with shape (order, bins)."""
    j = np.arange(1, order + 1)[:, None]
    return np.diff(betainc(j, order + 1 - j, EDGES), axis=1)


def nearest_weights(probabilities: Array, order: int) -> Array:
    """The weights of greatest likelihood for the bins' probabilities, by over-relaxed EM."""
    xp = library(probabilities)
    masses, widths = bin_masses(order), np.diff(EDGES)
    target = xp.maximum(probabilities, 0) + _FLOOR * widths

    def step(weights: Array, _: None) -> tuple[Array, None]:
        ratios = masses @ (target / (weights @ masses))
        return weights * ratios * xp.sqrt(ratios), None

    weights = scan(step, masses @ (target / widths) / order, length=_EM_STEPS)[0]
    weights = weights / weights.sum() + _FLOOR / order
    return weights / weights.sum()


def order_needed(u: Array | np.ndarray, log_heights: Array, weights: Array) -> Array:
    """The order of a polynomial with so rough a density: 1 + E[u (1 - u) score(u)^2].

    That is what each component of an order gives, and mixing them adds nothing.
    """
    xp = library(weights)
    u, log_heights, weights = without_derivative((xp.asarray(u), log_heights, weights))
    middles, scores = (u[1:] + u[:-1]) / 2, xp.diff(log_heights) / (xp.diff(u) + 1e-100)
    information = (
        xp.maximum(middles * (1 - middles), 0) * scores**2 @ xp.minimum(weights[1:], weights[:-1])
    )
    return xp.clip(xp.round(1 + information), 1, MAX_ORDER).astype(np.int32)
