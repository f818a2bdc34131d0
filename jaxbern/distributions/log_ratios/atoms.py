"""The atoms of a `CompositionMixture`, as arrays.

An atom draws an amount of every part: independent gammas for a Dirichlet atom, and correlated
lognormals for a normal one. Each part is then absent or not, independently, except that some part
is present. The amounts that remain are closed.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import digamma, polygamma

from jaxbern.numerics.meshes import scan

UNSEEN = 1e-7
"""A part's absence, or presence, is scored with at least this probability. So a new pattern of
zeros has a finite score, while data without zeros give draws without them."""

_NEWTON_STEPS = 20
"""Each at least halves the chance of an empty draw's distance from its limit."""

_MOSTLY_EMPTY = 0.999
"""Rows that are all on vertices would take the chance of an empty draw to 1."""


class Atoms(NamedTuple):
    """The Dirichlet atoms come first. Any batch axes lead."""

    weights: Array
    absence: Array
    """Shape (atoms, parts): the chance that each part is absent, if all could be."""
    concentration: Array
    """Shape (Dirichlet atoms, parts)."""
    location: Array
    """Shape (normal atoms, parts). The log-amounts are location + spread @ z, for a standard z."""
    spread: Array

    @property
    def dirichlets(self) -> int:
        return self.concentration.shape[-2]

    @property
    def parts(self) -> int:
        return self.absence.shape[-1]

    def log_moments(self) -> tuple[Array, Array]:
        """Each atom's mean and covariance of the log-amounts."""
        identity = jnp.eye(self.parts, dtype=self.spread.dtype)
        own = polygamma(1, self.concentration)[..., None] * identity
        others = jnp.matmul(self.spread, self.spread.mT, precision="highest")
        means = jnp.concatenate([digamma(self.concentration), self.location], axis=-2)
        return means, jnp.concatenate([own, others], axis=-3)

    def presence(self) -> Array:
        return jnp.maximum(1 - self.absence, UNSEEN)

    def not_empty(self) -> Array:
        """The chance that some part would be present."""
        return jnp.maximum(1 - self.absence.prod(axis=-1), UNSEEN)

    def inside(self) -> Array:
        """The probability of each atom with no part absent."""
        logs = jnp.log(self.presence()).sum(axis=-1)
        return self.weights * jnp.exp(logs) / self.not_empty()

    def pair_moments(self) -> tuple[Array, Array]:
        """The mean and variance of each log(Y_i / Y_j), over the draws that have both parts."""
        (means, covariances), presence = self.log_moments(), self.presence()
        shares = (self.weights / self.not_empty())[..., None, None]
        shares *= presence[..., None] * presence[..., None, :]
        shares /= shares.sum(axis=-3, keepdims=True)
        gaps = means[..., None] - means[..., None, :]
        mean = jnp.sum(shares * gaps, axis=-3, keepdims=True)
        variances = variation(covariances) + (gaps - mean) ** 2
        return mean[..., 0, :, :], jnp.sum(shares * variances, axis=-3)

    def orders(self) -> Array:
        """The order of a Dirichlet that is about as tight as each atom."""
        means, covariances = self.log_moments()
        shares = jnp.exp(means - means.max(axis=-1, keepdims=True))
        shares /= shares.sum(axis=-1, keepdims=True)
        variances = jnp.sum(shares[..., None] * variation(covariances) * shares[..., None, :], -1)
        return (self.parts - 1) / (variances.sum(axis=-1) / 2 + np.finfo(means.dtype).eps)


def variation(covariance: Array) -> Array:
    """The variances of all the log-ratios, from the covariance of the logarithms."""
    own = jnp.diagonal(covariance, axis1=-2, axis2=-1)
    return own[..., None] + own[..., None, :] - 2 * covariance


def own_variances(covariance: Array) -> Array:
    """Variances of independent log-amounts that give about these log-ratios' variances.

    They overstate none by much, so a variable part cannot slack the ratio of two steady ones.
    """
    pairs = jnp.where(np.eye(covariance.shape[-1], dtype=bool), np.inf, variation(covariance))
    return jnp.min(pairs - pairs.min(axis=-1)[..., None, :] / 2, axis=-1)


def absence_for(zeros: Array) -> Array:
    """The `absence` under which each part is 0 in these shares of the draws."""

    def improve(empty: Array, _: None) -> tuple[Array, None]:
        absence = zeros + (1 - zeros) * empty
        product = absence.prod(axis=-1, keepdims=True)
        slope = product * jnp.sum((1 - zeros) / (absence + 1e-30), axis=-1, keepdims=True)
        step = (product - empty) / jnp.maximum(1 - slope, 1e-6)
        return jnp.clip(empty + step, 0, _MOSTLY_EMPTY), None

    empty = scan(improve, jnp.zeros_like(zeros[..., :1]), length=_NEWTON_STEPS)[0]
    return zeros + (1 - zeros) * empty
