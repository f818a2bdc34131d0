"""A Metropolis move that splits one cluster in two, or merges two (after Jain & Neal 2007).

Two rows are picked. If they share a cluster, a few steps of EM that start from them give each other
member a chance of following either, and new atoms are drawn near the two groups' modes. If they do
not, the reverse move is proposed. The weights are summed out.
"""

import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxbern.bayes.base import Atoms
from jaxbern.bayes.chance import Uniforms
from jaxbern.bayes.gibbs.clusters import Clusters, complete, log_joint, real_mode
from jaxbern.bayes.gibbs.setting import Setting
from jaxbern.numerics.precision import at_largest, first_true
from jaxbern.polynomials.dirichlet_sums import log_height

_EM_STEPS = 3


def split_or_merge(
    uniforms: Uniforms,
    setting: Setting,
    logs: Array,
    labels: Array,
    atoms: Atoms,
    concentration: Array,
) -> tuple[Array, Atoms]:
    """The new labels and atoms."""
    (rows, parts), count = logs.shape, len(atoms.powers)
    pick, follow, noise, accept = uniforms((2,), (rows,), (3, parts + 1), ())
    first = jnp.floor(pick[0] * rows).astype(jnp.int32)
    second = (first + 1 + jnp.floor(pick[1] * (rows - 1)).astype(jnp.int32)) % rows
    kept, other = labels[first], labels[second]
    splitting = kept == other
    members = (labels == kept) | (labels == other)
    free = first_true(jnp.ones(count, bool).at[labels].set(False))
    order = atoms.powers[kept].sum() + 1

    odds = _odds_of_leaving(setting, members, first, second, order)
    anchors = (np.arange(rows) == first) | (np.arange(rows) == second)
    leaves = jnp.where(anchors, np.arange(rows) == second, follow < jax.nn.sigmoid(odds))
    leaves = members & jnp.where(splitting, leaves, labels == other)
    # Single precision is enough here, and its logarithm vectorises.
    surprise = jax.nn.softplus(jnp.where(leaves, -odds, odds).astype(jnp.float32))
    log_chance = -jnp.sum(surprise.astype(float), where=members & ~anchors)

    # The whole, those that stay, and those that leave.
    masks = 1.0 * jnp.stack([members, members & ~leaves, leaves])
    clusters = Clusters(masks.sum(axis=1), masks @ logs)
    present = jax.tree.map(lambda each: each[jnp.stack([kept, kept, other])], atoms)
    fresh = splitting != (np.arange(3) == 0)
    powers, log_proposal = _propose(setting, clusters, order, present.powers, fresh, noise)
    three = setting.base.propose(uniforms, powers).where(fresh, present)
    worth = log_joint(setting, clusters, three) - log_proposal + gammaln(clusters.size)
    gain = worth[1] + worth[2] - worth[0] + jnp.log(concentration) - log_chance
    taken = jnp.log(accept) < jnp.where(splitting, jnp.where(free < count, gain, -jnp.inf), -gain)

    whole, staying, leaving = (jax.tree.map(operator.itemgetter(k), three) for k in range(3))
    atoms = staying.where(splitting, whole).where(taken & (np.arange(count) == kept), atoms)
    atoms = leaving.where(taken & splitting & (np.arange(count) == free), atoms)
    labels = jnp.where(taken & leaves, jnp.where(splitting, free, kept), labels)
    return labels, atoms


def _odds_of_leaving(
    setting: Setting, members: Array, first: Array, second: Array, order: Array
) -> Array:
    """Each member's log-odds of following the second row. They do not depend on the labels."""
    top = setting.top
    roots, logs = jnp.sqrt(setting.points), jnp.log(setting.points + 0.1 / top)
    anchors = 1.0 * (np.arange(len(roots)) == jnp.stack([first, second])[:, None])

    def improve(_: Array, odds: Array) -> Array:
        shares = jnp.where(anchors.any(axis=0), anchors, jax.nn.sigmoid(jnp.stack([-odds, odds])))
        shares *= members
        halves = Clusters(shares.sum(axis=1), shares @ logs)
        orders = jnp.full(2, order) if setting.shared else halves.likely_order(top)
        powers = real_mode(halves.centre()[0], orders)
        constants = jnp.log(halves.size) + log_height(powers + 1)
        return logs @ (powers[1] - powers[0]) + (constants[1] - constants[0])

    nearer = jnp.sign(roots @ (roots[second] - roots[first]))
    return lax.fori_loop(0, _EM_STEPS, improve, 5 * nearer)


def _propose(
    setting: Setting, clusters: Clusters, order: Array, present: Array, fresh: Array, noise: Array
) -> tuple[Array, Array]:
    """New atoms where `fresh` and the `present` ones elsewhere, with each one's log-chance.

    The order and all the exponents but the largest are rounded logistic variates.
    """
    noise = jax.scipy.special.logit(noise)
    centre, size = clusters.centre()[0], clusters.size
    orders, log_chance = jnp.full(len(size), order), jnp.zeros(())
    if not setting.shared:
        middle = jnp.log(clusters.likely_order(setting.top))
        scale = jnp.sqrt(1 / ((size - 1) * (setting.parts - 1) + 0.5) + 0.05 * jnp.exp(-2 * middle))
        drawn = jnp.round(jnp.exp(jnp.minimum(middle + scale * noise[:, 0], 30)))
        orders = jnp.where(fresh, drawn, present.sum(axis=1) + 1)
        edges = ((jnp.log(orders + half) - middle) / scale for half in (-0.5, 0.5))
        log_chance = _log_between(*edges)

    mode = real_mode(centre, orders)
    scale = 0.6 * jnp.sqrt((mode + 0.5) * (1 - centre) / size[:, None] + 0.03)
    drawn = complete(jnp.maximum(jnp.round(mode + scale * noise[:, 1:]), 0), centre, orders)
    atoms = jnp.where(fresh[:, None], drawn, present)
    below = jnp.where(atoms == 0, -jnp.inf, (atoms - 0.5 - mode) / scale)
    each = _log_between(below, (atoms + 0.5 - mode) / scale)
    return atoms, log_chance + jnp.sum(each, axis=1, where=~at_largest(centre))


def _log_between(low: Array, high: Array) -> Array:
    """The log-probability that a standard logistic variate lies between the two."""
    return jax.nn.log_sigmoid(high) + jax.nn.log_sigmoid(-low) + jnp.log(-jnp.expm1(low - high))
