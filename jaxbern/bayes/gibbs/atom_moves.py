"""Gibbs updates of the occupied atoms and their orders, given the clusters.

Each draws from the exact conditional distribution along a line of evenly spaced states, on which
the present one stands at a random place. The spacing is the same from all of them, so the move
keeps the posterior, and its cost does not grow with the order. The line is the first axis.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.bayes.base import Atoms
from jaxbern.bayes.chance import Uniforms, choose
from jaxbern.bayes.gibbs.clusters import Clusters, complete, log_joint, real_mode
from jaxbern.bayes.gibbs.setting import Setting

_LINE = 8
_SHARED_LINE = 16


def move_orders(uniforms: Uniforms, setting: Setting, clusters: Clusters, atoms: Atoms) -> Atoms:
    """Change the order, while each atom keeps its offset from its cluster's mode at that order."""
    powers = atoms.powers
    count, parts = powers.shape
    place, zoom, pick = uniforms(*[(1 if setting.shared else count,)] * 3)
    centre, spread = clusters.centre()
    occupied = clusters.size > 0
    size, likely = clusters.size, clusters.likely_order(setting.top)
    order = powers.sum(axis=1) + 1
    if setting.shared:
        size, order = size.sum(keepdims=True), jnp.max(order, where=occupied, initial=1)[None]
        scatter = 2 * jnp.sum(clusters.size * jnp.minimum(spread, 1.0), where=occupied)
        freedom = (size - occupied.sum() + 1) * (parts - 1)
        likely = jnp.clip(freedom / (scatter + 1e-9), 1, setting.top)
    spacing = jnp.ceil(likely / jnp.sqrt((size + 1) * (parts - 1)) * jnp.exp(0.7 - 2 * zoom))
    orders = order + spacing * _steps(place, _SHARED_LINE if setting.shared else _LINE)

    def mode(order: Array) -> Array:
        return complete(jnp.round(real_mode(centre, order)), centre, order)

    trials = powers - mode(order) + mode(orders)
    logs = log_joint(setting, clusters, atoms._replace(powers=trials))
    if setting.shared:
        logs = jnp.sum(logs, axis=1, where=occupied, keepdims=True) + setting.log_order(orders)
    chosen = jnp.broadcast_to(choose(logs, pick), (count,))
    return atoms._replace(powers=jnp.take_along_axis(trials, chosen[None, :, None], 0, "clip")[0])


def move_pairs(uniforms: Uniforms, setting: Setting, clusters: Clusters, atoms: Atoms) -> Atoms:
    """Pair the parts at random, and move units between the two of each pair."""
    powers = atoms.powers
    count, parts = powers.shape
    shuffle, place, zoom, pick = uniforms((parts,), *[(parts // 2, count)] * 3)
    one, other = jnp.argsort(shuffle).astype(jnp.int32)[: parts // 2 * 2].reshape(2, -1)
    order, size = powers.sum(axis=1) + 1, jnp.maximum(clusters.size, 1)
    expected = clusters.centre()[0].T * order + 0.5
    deviation = (size * (1 / expected[one] + 1 / expected[other])) ** -0.5
    spacing = jnp.ceil(1.5 * deviation * zoom)
    steps = spacing * _steps(place, _LINE)

    def log_factor(part: Array, steps: Array) -> Array:
        power = powers.T[part] + steps
        total = power * clusters.sums.T[part] - size * setting.log_factorial(power)
        return total + setting.base.log_factor(part[:, None], power, order)

    chosen = choose(log_factor(one, steps) + log_factor(other, -steps), pick)
    index = np.arange(parts)
    direction = 1.0 * (index == one[:, None]) - (index == other[:, None])
    return setting.base.judge(uniforms, atoms, powers + (steps[0] + spacing * chosen).T @ direction)


def _steps(uniform: Array, length: int) -> Array:
    return jnp.arange(length).reshape(-1, *[1] * uniform.ndim) - jnp.floor(uniform * length)
