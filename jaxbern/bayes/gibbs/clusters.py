"""A cluster of rows, which matters to its atom only through its size and its sums of log y."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbern.bayes.base import Atoms
from jaxbern.bayes.gibbs.setting import Setting
from jaxbern.numerics.arrays import over_parts
from jaxbern.numerics.precision import at_largest

LOG_ZERO = -1e6
"""Stands in for log 0. A start that misses a row's zero can then find its way out."""


class Clusters(NamedTuple):
    """Any leading axes, and for `sums` a last one over the parts."""

    size: Array
    sums: Array

    def centre(self) -> tuple[Array, Array]:
        """The closed geometric mean, and minus the logarithm of its sum: the spread."""
        means = self.sums / jnp.maximum(self.size, 1e-9)[..., None]
        log_total = jax.nn.logsumexp(means, axis=-1)
        return jnp.exp(means - log_total[..., None]), -log_total

    def likely_order(self, top: Array) -> Array:
        """About the order of greatest likelihood."""
        parts = self.sums.shape[-1]
        freedom = jnp.maximum(self.size - 1, 0) * (parts - 1)
        scatter = 2 * jnp.maximum(self.size * self.centre()[1], 0)
        return jnp.clip((freedom + 0.5) / (scatter + 0.5 / jnp.sqrt(top)) - parts / 2, 1, top)


def row_logs(setting: Setting) -> Array:
    return jnp.maximum(jnp.log(setting.points), LOG_ZERO)


def gather_clusters(logs: Array, labels: Array, count: int) -> Clusters:
    totals = jax.ops.segment_sum(jnp.pad(logs, [(0, 0), (1, 0)], constant_values=1), labels, count)
    return Clusters(totals[:, 0], totals[:, 1:])


def log_heights(setting: Setting, powers: Array) -> Array:
    """The logarithm of each Dirichlet's constant factor; -inf if an exponent is negative."""
    whole = jnp.maximum(over_parts(powers), 0) + setting.parts - 1
    return setting.log_factorial(whole) - over_parts(setting.log_factorial(powers))


def log_joint(setting: Setting, clusters: Clusters, atoms: Atoms) -> Array:
    """log of the atom's mass times the rows' density. A shared order's own mass is left out."""
    powers = atoms.powers
    order = over_parts(powers) + 1
    total = jnp.maximum(clusters.size, 1) * log_heights(setting, powers)
    total += over_parts(powers * clusters.sums)
    total += setting.base.log_mass(atoms) + (0.0 if setting.shared else setting.log_order(order))
    return jnp.where(jnp.isnan(total) | (order < 1), -jnp.inf, total)


def real_mode(centre: Array, order: Array) -> Array:
    """The real exponents of greatest likelihood, from digamma(a + 1) = log(a + 1/2) nearly."""
    degree = order[..., None] - 1
    powers = jnp.maximum((degree + centre.shape[-1] / 2) * centre - 0.5, 0)
    return powers * degree / jnp.maximum(over_parts(powers)[..., None], 1e-9)


def complete(powers: Array, centre: Array, order: Array) -> Array:
    """`powers` with its largest part set to what the others leave of the degree."""
    spare = order[..., None] - 1 - over_parts(powers)[..., None]
    return powers + at_largest(centre) * spare
