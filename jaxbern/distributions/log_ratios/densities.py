"""The atoms' log-densities, for one lane and in float64.

They are with respect to log-ratios. Both kinds of atom are then linear in a row's features: 1, the
logarithms of its parts, and their products. So a table of atoms by rows is one matrix product.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxbern.distributions.log_ratios.atoms import UNSEEN, Atoms
from jaxbern.numerics.chunks import rows_per_chunk
from jaxbern.numerics.lanes import when
from jaxbern.numerics.sweep import factorise, sweep

LOG_TAU = np.log(2 * np.pi)


class Normals(NamedTuple):
    """Of log-amounts, of which only the differences matter."""

    location: Array
    precision: Array
    """Its rows sum to 0."""
    log_height: Array

    def log_density(self, features: Array) -> Array:
        return self.log_height[:, None] - self.distances(features) / 2

    def distances(self, features: Array) -> Array:
        """Mahalanobis's, squared."""
        return quadratic_form(self.precision, self.location) @ features


def make_normals(location: Array, covariance: Array) -> Normals:
    parts = location.shape[-1]
    covariance = centred(covariance)
    # Noise that is common to all the parts makes the matrix invertible, and changes no ratio.
    common = jnp.trace(covariance, axis1=-2, axis2=-1) / parts
    inverse, _, logs = factorise(covariance + common[..., None, None] / parts)
    logs += (parts - 1) * LOG_TAU + np.log(parts) - jnp.log(common)
    return Normals(location, centred(inverse), -logs / 2)


def to_spread(covariance: Array) -> Array:
    """A square root of a covariance that gives the same log-ratios."""
    covariance = centred(covariance)
    common = jnp.trace(covariance, axis1=-2, axis2=-1) / covariance.shape[-1] ** 2
    return factorise(covariance + common[..., None, None]).root


def centred(matrices: Array) -> Array:
    """With rows and columns that sum to 0."""
    matrices = matrices - matrices.mean(axis=-1, keepdims=True)
    return matrices - matrices.mean(axis=-2, keepdims=True)


def to_features(logs: Array) -> Array:
    """From shape (parts, rows) to (features, rows)."""
    first, second = np.triu_indices(len(logs))
    return jnp.concatenate([jnp.ones_like(logs[:1]), logs, logs[first] * logs[second]])


def quadratic_form(matrices: Array, centres: Array) -> Array:
    """The features' coefficients in (logs - centre)' matrix (logs - centre)."""
    first, second = np.triu_indices(centres.shape[-1])
    pull = jnp.sum(matrices * centres[:, None], axis=-1)
    products = matrices[:, first, second] * np.where(first == second, 1.0, 2.0)
    return jnp.column_stack([jnp.sum(pull * centres, axis=-1), -2 * pull, products])


def from_sums(sums: Array, parts: int) -> tuple[Array, Array, Array]:
    """The size, mean and scatter matrix of each group, from its sums of the features."""
    places = np.zeros((parts, parts), int)
    places[np.triu_indices(parts)] = np.arange(parts + 1, sums.shape[-1])
    size, total = sums[:, 0], sums[:, 1 : parts + 1]
    mean = total / (size[:, None] + 1e-100)
    return size, mean, sums[:, np.maximum(places, places.T)] - total[..., None] * mean[:, None]


def log_dirichlet_height(concentration: Array) -> Array:
    return gammaln(concentration.sum(axis=-1)) - gammaln(concentration).sum(axis=-1)


def log_patterns(absence: Array, absent: Array) -> Array:
    """The log-probability of each row's zeros, if all the parts could be absent together."""
    lacking, having = (jnp.log(jnp.maximum(each, UNSEEN)) for each in (absence, 1 - absence))
    return having.sum(axis=-1, keepdims=True) + (lacking - having) @ absent


class Missing(NamedTuple):
    """The absent parts' log-amounts, given the others."""

    shift: Array
    """From their stand-ins to their means."""
    covariance: Array
    log_gain: Array
    """What integrating over them adds to the log-density at the stand-ins."""


def find_missing(precision: Array, residuals: Array, absent: Array) -> Missing:
    """Under normal distributions. The arguments' leading axes broadcast."""
    pull = jnp.sum(precision * residuals[..., None, :], axis=-1)
    precision = jnp.broadcast_to(precision, (*pull.shape, pull.shape[-1]))
    corner = jnp.concatenate([pull, jnp.zeros_like(pull[..., :1])], axis=-1)[..., None, :]
    bordered = jnp.concatenate([jnp.concatenate([precision, pull[..., None]], -1), corner], -2)
    swept, logs = sweep(bordered, absent)
    return Missing(
        jnp.where(absent, -swept[..., :-1, -1], 0),
        jnp.where(absent[..., None] & absent[..., None, :], -swept[..., :-1, :-1], 0),
        (absent.sum(axis=-1) * LOG_TAU - logs - swept[..., -1, -1]) / 2,
    )


def log_density(atoms: Atoms, rows: Array) -> Array:
    """At closed rows, each on its own face and with respect to all its parts there but one."""
    alpha, count = atoms.concentration, atoms.dirichlets
    normals = make_normals(atoms.location, atoms.spread @ atoms.spread.mT)
    logits = jnp.log(atoms.weights / atoms.not_empty() + 1e-300)[:, None]
    height = log_dirichlet_height(alpha)[:, None]

    def onto_faces(logs: Array, absent: Array) -> Array:
        own = gammaln(alpha @ (1.0 - absent)) - gammaln(alpha.sum(axis=1, keepdims=True))
        residuals = logs.T - normals.location[:, None]
        others = find_missing(normals.precision[:, None], residuals, absent.T).log_gain
        return jnp.concatenate([own + gammaln(alpha) @ (1.0 * absent), others])

    def of_chunk(with_zeros: bool, rows: Array) -> Array:
        absent = rows.T == 0
        logs = jnp.log(jnp.where(absent, 1.0, rows.T))
        table = jnp.concatenate([height + alpha @ logs, normals.log_density(to_features(logs))])
        if with_zeros:
            table += log_patterns(atoms.absence, 1.0 * absent) + onto_faces(logs, absent)
        else:
            table += log_patterns(atoms.absence, jnp.zeros((atoms.parts, 1)))
        return jax.nn.logsumexp(logits + table, axis=0) - logs.sum(axis=0)

    def of_block(rows: Array) -> Array:
        """Only the rows that have zeros, which come first, take the slow way."""
        inside, lacking = of_chunk(False, rows), jnp.any(rows == 0, axis=1)

        def with_zeros() -> Array:
            order = jnp.argsort(~lacking)
            found = over_rows(if_any_zero, rows[order], (len(logits) - count) * atoms.parts**2)
            return jnp.where(lacking, jnp.zeros_like(found).at[order].set(found), inside)

        return when(lacking.any(), with_zeros, inside)

    def if_any_zero(rows: Array) -> Array:
        return when(jnp.any(rows == 0), functools.partial(of_chunk, True, rows), 0 * rows[:, 0])

    return over_rows(of_block, rows, len(logits) + atoms.parts**2)


def over_rows(function: Callable[[Array], Array], rows: Array, elements: int) -> Array:
    """`function` of a few rows at a time, each of which needs arrays of so many `elements`."""
    count = max(-(-len(rows) // rows_per_chunk(elements)), 1)
    size = -(-len(rows) // count)
    if count == 1:
        return function(rows)
    padded = jnp.pad(rows, [(0, count * size - len(rows)), (0, 0)], "edge")
    results = lax.map(jax.checkpoint(function), padded.reshape(count, size, -1))
    return lax.collapse(results, 0, 2)[: len(rows)]
