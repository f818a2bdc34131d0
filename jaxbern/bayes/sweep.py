"""One chain's Gibbs sweep, in float64.

Given clusters of sizes n_c, G is Dirichlet(n_1, ..., n_K, M) on their atoms and on a fresh DP(M).
The spare atoms are that process's first sticks, and the last of them takes what is left. The
sampler is exact unless two rows fall on that last atom at once.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jaxbern.bayes.atom_moves import move_orders, move_pairs
from jaxbern.bayes.chance import Uniforms, choose, log_gammas
from jaxbern.bayes.clusters import gather_clusters, log_heights, row_logs
from jaxbern.bayes.setting import Setting
from jaxbern.bayes.split_merge import split_or_merge
from jaxbern.polynomials.lattices import nearest

_FIRST_CLUSTERS = 8


class Draw(NamedTuple):
    """One draw of G."""

    powers: Array
    log_weights: Array
    concentration: Array
    leftover: Array
    """The weight of the last stick: all that the atoms do not resolve."""


def deal(key: Array, setting: Setting) -> Uniforms:
    """Enough uniforms for one `update` and one `allocate`."""
    rows, parts = setting.points.shape
    return Uniforms(key, 2 * rows + setting.atoms * (19 + 3 * parts) + 4 * parts + 26)


def first_draw(uniforms: Uniforms, setting: Setting) -> Draw:
    """Atoms on a few random rows, at an order that differs from chain to chain."""
    count = setting.atoms
    pick, low = uniforms((count,), ())
    rows = jnp.floor(pick * len(setting.points)).astype(jnp.int32)
    order = _draw_orders(setting, 0.3 + 0.6 * low)
    live = np.arange(count) < min(_FIRST_CLUSTERS, count // 2)
    concentration = setting.concentrations @ jnp.exp(setting.log_concentrations)
    log_weights = jnp.where(live, -np.log(live.sum()), -jnp.inf)
    return Draw(nearest(setting.points[rows], order - 1), log_weights, concentration, low * 0)


def log_densities(setting: Setting, powers: Array, log_weights: Array | float = 0.0) -> Array:
    """Shape (n, atoms)."""
    return row_logs(setting) @ powers.T + (log_heights(setting, powers) + log_weights)


def allocate(uniforms: Uniforms, setting: Setting, draw: Draw) -> tuple[Array, Array]:
    """Each row's atom, and the log-likelihood of `draw`."""
    logs = log_densities(setting, draw.powers, draw.log_weights)
    top = logs.max(axis=1, keepdims=True)
    weights = jnp.exp((logs - top).astype(jnp.float32))
    running = jnp.matmul(
        weights, np.triu(np.ones((setting.atoms,) * 2, np.float32)), precision="highest"
    )
    (uniform,) = uniforms((len(logs), 1))
    labels = jnp.sum(running < uniform.astype(jnp.float32) * running[:, -1:], 1, dtype=jnp.int32)
    return labels, jnp.sum(top[:, 0] + jnp.log(running[:, -1]))


def update(uniforms: Uniforms, setting: Setting, draw: Draw, labels: Array) -> Draw:
    """The next draw of G, given each row's atom."""
    logs, powers = row_logs(setting), draw.powers
    if len(logs) > 1:
        labels, powers = split_or_merge(uniforms, setting, logs, labels, powers, draw.concentration)
    clusters = gather_clusters(logs, labels, setting.atoms)
    powers = move_orders(uniforms, setting, clusters, powers)
    powers = move_pairs(uniforms, setting, clusters, powers)
    return _draw_rest(uniforms, setting, clusters.size, powers)


def _draw_rest(uniforms: Uniforms, setting: Setting, sizes: Array, powers: Array) -> Draw:
    """M, the weights, and the spare atoms."""
    (count, parts), rows, spare = powers.shape, len(setting.points), sizes == 0
    pick, boost, cuts, low, place = uniforms((), (), (count,), (count,), (count, parts))
    values = setting.concentrations
    fixed = setting.log_concentrations + gammaln(values) - gammaln(values + rows)
    concentration = values[choose(fixed + jnp.sum(~spare) * jnp.log(values), pick)]

    gammas = log_gammas(uniforms, jnp.append(jnp.maximum(sizes, 1), concentration + 1))
    rest = gammas[-1] + jnp.log(boost) / concentration
    last = spare & (np.triu(np.ones((count, count))) @ spare == 1)
    kept = jnp.where(spare, jnp.log(cuts) / concentration, 0.0)
    before = np.tril(np.ones((count, count)), -1) @ kept
    sticks = rest + before + jnp.where(last, 0.0, jnp.log(-jnp.expm1(kept)))
    log_weights = jax.nn.log_softmax(jnp.where(spare, sticks, gammas[:-1]))
    leftover = jnp.where(spare.any(), jnp.sum(jnp.exp(log_weights), where=last), 1.0)

    if setting.shared:
        orders = jnp.full(count, jnp.max(powers.sum(axis=1), where=~spare, initial=0) + 1)
    else:
        orders = _draw_orders(setting, low)
    powers = jnp.where(spare[:, None], setting.base.draw(orders, place), powers)
    return Draw(powers, log_weights, concentration, leftover)


def _draw_orders(setting: Setting, uniform: Array) -> Array:
    return jnp.searchsorted(
        setting.below, uniform * setting.below[-1], method="scan_unrolled"
    ).astype(float)
