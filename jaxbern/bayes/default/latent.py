"""The default posterior of compositions: draws of the amounts that were not observed.

All is for one chain, in float64, with the rows on the last axis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.bayes.chance import Uniforms, any_log_gammas, choose, to_normal
from jaxbern.bayes.default.atoms import Known, log_dirichlet_prior
from jaxbern.distributions.log_ratios.densities import Normals, log_dirichlet_height
from jaxbern.methods.compositions.clusters import inverse_digamma
from jaxbern.numerics.lanes import when

_STEP, _FEW_ROWS = 5.0, 20.0
"""A step in an atom's log-order has a deviation of the first / sqrt(its rows + the second)."""


class Rows(NamedTuple):
    values: Array
    """The compositions, or else typical ones."""
    mass: Array
    """1, or 0 for a row that is only there to let nearby sizes share a compilation."""
    ceilings: Array | None = None
    """For `BelowLimit`, of the log-amounts on the scale of `values`. Infinite where measured."""
    counts: Array | None = None
    """For `Counts`."""

    @property
    def absent(self) -> Array:
        return self.values.T == 0

    @property
    def unknown(self) -> Array:
        """Which amounts are drawn."""
        if self.ceilings is not None:
            return jnp.isfinite(self.ceilings.T)
        return self.absent | (self.counts is not None)


def move_counted(
    uniforms: Uniforms, known: Known, rows: Rows, log_weights: Array, logs: Array, labels: Array
) -> tuple[Array, Array]:
    """Metropolis steps for the labels, and then the atoms' `logs`, with the shares summed out.

    A tight atom pins its rows' shares, and they pin it, so draws given those move it only slowly.
    """
    counts: Any = rows.counts

    def of_rows(logs: Array, labels: Array) -> Array:
        alpha = inverse_digamma(logs)
        own = alpha[labels] + counts
        return log_dirichlet_height(alpha)[labels] - log_dirichlet_height(own)

    picks, first, second = uniforms(labels.shape, labels.shape, log_weights.shape)
    others = choose(jnp.broadcast_to(log_weights[:, None], (len(logs), len(labels))), picks)
    now, offered = of_rows(logs, labels), of_rows(logs, others)
    moves = jnp.log(first) < offered - now
    labels, now = jnp.where(moves, others, labels), jnp.where(moves, offered, now)

    members = rows.mass * (np.arange(len(logs))[:, None] == labels)
    common, own = (to_normal(each) for each in uniforms((len(logs), 1), logs.shape))
    steps = _STEP * common + own / np.sqrt(logs.shape[1])
    proposed = logs + steps * lax.rsqrt(members.sum(axis=1, keepdims=True) + _FEW_ROWS)
    gains = members @ (of_rows(proposed, labels) - now)
    gains += log_dirichlet_prior(known, proposed) - log_dirichlet_prior(known, logs)
    return jnp.where((jnp.log(second) < gains)[:, None], proposed, logs), labels


def draw_amounts(
    uniforms: Uniforms,
    rows: Rows,
    is_normal: Array,
    normals: Normals,
    alpha: Array,
    labels: Array,
    logs: Array,
) -> Array:
    """New log-amounts, given each row's atom.

    Counts have only Dirichlet atoms, and so a conjugate draw. Otherwise each unknown amount is
    drawn in turn, given the others. One past its ceiling is refused, which is a Metropolis step.
    """
    if rows.counts is not None:
        return any_log_gammas(uniforms, (alpha[labels] + rows.counts).T)
    unknown = rows.unknown

    def of_part(logs: Array, part: Array, uniforms: Uniforms) -> Array:
        row = normals.precision[:, part][labels].T
        pull = jnp.sum(row * (logs - normals.location[labels].T), axis=0)
        noise = to_normal(*uniforms(labels.shape)) / jnp.sqrt(row[part])
        own, others = alpha[labels, part], jnp.arange(len(logs)) != part
        gammas = any_log_gammas(uniforms, jnp.stack([own, (alpha @ others)[labels]]))
        rest = jax.nn.logsumexp(logs, axis=0, where=others[:, None])
        new = jnp.where(
            is_normal[labels], logs[part] - pull / row[part] + noise, rest + gammas[0] - gammas[1]
        )
        allowed = True if rows.ceilings is None else new < rows.ceilings[:, part]
        return logs.at[part].set(jnp.where(unknown[part] & allowed, new, logs[part]))

    def step(logs: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        part, seed = turn
        return when(unknown[part].any(), lambda: of_part(logs, part, Uniforms(seed)), logs), None

    return lax.scan(step, logs, (jnp.arange(len(logs)), uniforms.seeds(len(logs))))[0]
