"""The next G of one chain, given each row's atom, in float64.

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

from jaxbern.bayes.base import Atoms
from jaxbern.bayes.chance import Uniforms, choose, log_gammas
from jaxbern.bayes.gibbs.atom_moves import move_orders, move_pairs
from jaxbern.bayes.gibbs.clusters import gather_clusters, row_logs
from jaxbern.bayes.gibbs.setting import Setting
from jaxbern.bayes.gibbs.split_merge import split_or_merge
from jaxbern.numerics.precision import first_true
from jaxbern.polynomials.lattices import nearest

_FIRST_CLUSTERS = 8


class Draw(NamedTuple):
    """One draw of G."""

    atoms: Atoms
    log_weights: Array
    concentration: Array
    leftover: Array
    """The weight of the last stick: all that the atoms do not resolve."""


def from_prior(uniforms: Uniforms, setting: Setting) -> Draw:
    """By breaking sticks."""
    pick, levels, sticks = uniforms((), (setting.atoms,), (setting.atoms - 1,))
    concentration = setting.concentrations[choose(setting.log_concentrations, pick)]
    orders = _draw_orders(setting, jnp.where(setting.shared, levels[0], levels))
    passed = jnp.log(sticks) / concentration
    left = jnp.pad(jnp.cumsum(passed), (1, 0))
    log_weights = left + jnp.pad(jnp.log(-jnp.expm1(passed)), (0, 1))
    return Draw(setting.base.draw(uniforms, orders), log_weights, concentration, jnp.exp(left[-1]))


def first_draw(uniforms: Uniforms, setting: Setting) -> Draw:
    """Atoms on a few random rows, at an order that differs from chain to chain."""
    count = setting.atoms
    pick, low = uniforms((count,), ())
    rows = jnp.floor(pick * len(setting.points)).astype(jnp.int32)
    order = _draw_orders(setting, 0.3 + 0.6 * low)
    live = np.arange(count) < min(_FIRST_CLUSTERS, count // 2)
    concentration = setting.concentrations @ jnp.exp(setting.log_concentrations)
    log_weights = jnp.where(live, -np.log(live.sum()), -jnp.inf)
    atoms = setting.base.propose(uniforms, nearest(setting.points[rows], order - 1))
    # The near corner of a cell is always inside the simplex.
    atoms = atoms._replace(offsets=jax.tree.map(lambda a: a / setting.parts, atoms.offsets))
    return Draw(atoms, log_weights, concentration, low * 0)


def update(uniforms: Uniforms, setting: Setting, draw: Draw, labels: Array) -> Draw:
    """The next draw of G, given each row's atom."""
    logs, atoms = row_logs(setting), draw.atoms
    if len(logs) > 1:
        labels, atoms = split_or_merge(uniforms, setting, logs, labels, atoms, draw.concentration)
    clusters = gather_clusters(logs, labels, setting.atoms)
    atoms = move_orders(uniforms, setting, clusters, atoms)
    atoms = move_pairs(uniforms, setting, clusters, atoms)
    return _draw_rest(uniforms, setting, clusters.size, atoms)


def _draw_rest(uniforms: Uniforms, setting: Setting, sizes: Array, atoms: Atoms) -> Draw:
    """M, the weights, and the spare atoms."""
    count, rows, spare = len(sizes), len(setting.points), sizes == 0
    pick, boost, cuts, low = uniforms((), (), (count,), (count,))
    values = setting.concentrations
    fixed = setting.log_concentrations + gammaln(values) - gammaln(values + rows)
    concentration = values[choose(fixed + jnp.sum(~spare) * jnp.log(values), pick)]

    gammas = log_gammas(uniforms, jnp.append(jnp.maximum(sizes, 1), concentration + 1))
    rest = gammas[-1] + jnp.log(boost) / concentration
    last = np.arange(count) == count - 1 - first_true(spare[::-1])
    kept = jnp.where(spare, jnp.log(cuts) / concentration, 0.0)
    before = jnp.cumsum(kept) - kept
    sticks = rest + before + jnp.where(last, 0.0, jnp.log(-jnp.expm1(kept)))
    log_weights = jax.nn.log_softmax(jnp.where(spare, sticks, gammas[:-1]))
    leftover = jnp.where(spare.any(), jnp.sum(jnp.exp(log_weights), where=last), 1.0)

    if setting.shared:
        orders = jnp.full(count, jnp.max(atoms.powers.sum(axis=1), where=~spare, initial=0) + 1)
    else:
        orders = _draw_orders(setting, low)
    atoms = setting.base.draw(uniforms, orders).where(spare, atoms)
    return Draw(atoms, log_weights, concentration, leftover)


def _draw_orders(setting: Setting, uniform: Array) -> Array:
    return jnp.searchsorted(
        setting.below, uniform * setting.below[-1], method="scan_unrolled"
    ).astype(float)
