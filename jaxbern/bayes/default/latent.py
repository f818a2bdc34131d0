"""The default posterior of compositions: draws of the amounts that were not observed.

All is for one chain, in float64, with the rows on the last axis.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.bayes.chance import Uniforms, any_log_gammas, choose, to_normal
from jaxbern.bayes.default.atoms import Known, Parameters, log_dirichlet_prior
from jaxbern.distributions.log_ratios.densities import Normals
from jaxbern.distributions.log_ratios.multinomial import log_dirichlet_sequence
from jaxbern.methods.compositions.clusters import inverse_digamma
from jaxbern.methods.compositions.measurements import Measurements
from jaxbern.numerics.lanes import when

_STEP, _FEW_ROWS = 5.0, 20.0
"""A step in an atom's log-order has a deviation of the first / sqrt(its rows + the second)."""


def move_counted(
    uniforms: Uniforms,
    known: Known,
    rows: Measurements,
    log_weights: Array,
    atoms: Parameters,
    labels: Array,
) -> tuple[Parameters, Array]:
    """Metropolis steps among the Dirichlet atoms, and then of those, with the shares summed out.

    A tight atom pins its rows' shares, and they pin it, so draws given those move it only slowly.
    """
    logs, is_dirichlet = atoms.logs, ~atoms.is_normal

    def of_rows(logs: Array, labels: Array) -> Array:
        return log_dirichlet_sequence(inverse_digamma(logs)[labels], jnp.asarray(rows.counts))

    picks, first, second = uniforms(labels.shape, labels.shape, log_weights.shape)
    others = choose(jnp.broadcast_to(log_weights[:, None], (len(logs), len(labels))), picks)
    now, offered = of_rows(logs, labels), of_rows(logs, others)
    moves = is_dirichlet[labels] & is_dirichlet[others] & (jnp.log(first) < offered - now)
    labels, now = jnp.where(moves, others, labels), jnp.where(moves, offered, now)

    members = rows.mass * (np.arange(len(logs))[:, None] == labels)
    common, own = (to_normal(each) for each in uniforms((len(logs), 1), logs.shape))
    steps = _STEP * common + own / np.sqrt(logs.shape[1])
    proposed = logs + steps * lax.rsqrt(members.sum(axis=1, keepdims=True) + _FEW_ROWS)
    gains = members @ (of_rows(proposed, labels) - now)
    gains += log_dirichlet_prior(known, proposed) - log_dirichlet_prior(known, logs)
    moves = is_dirichlet & (jnp.log(second) < gains)
    return atoms._replace(logs=jnp.where(moves[:, None], proposed, logs)), labels


def draw_counted(
    uniforms: Uniforms,
    rows: Measurements,
    atoms: Parameters,
    normals: Normals,
    labels: Array,
    logs: Array,
) -> Array:
    """New log-amounts, given each row's atom and counts.

    A Dirichlet atom gives a conjugate draw. Under a normal one, the counts are Poisson with the
    amounts as their rates, once those are scaled to a Gamma(total) sum. Each amount in turn is then
    proposed as if its prior were the gamma with the same mode and curvature.
    """
    counts, is_normal = jnp.asarray(rows.counts).T, atoms.is_normal[labels]
    conjugate = any_log_gammas(uniforms, inverse_digamma(atoms.logs)[labels].T + counts)
    totals = counts.sum(axis=0)

    def step(logs: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        part, own = turn[0], Uniforms(turn[1])
        centre, curvature = _conditional(normals, labels, logs, part)
        rate = jnp.logaddexp(jnp.log(curvature) - centre, 0)
        pair = jnp.stack([any_log_gammas(own, counts[part] + curvature) - rate, logs[part]])
        gaps = pair - centre
        ratios = curvature * (jnp.expm1(gaps) - gaps - gaps**2 / 2)
        moves = jnp.log(*own(labels.shape)) < ratios[0] - ratios[1]
        return logs.at[part].set(jnp.where(moves, *pair)), None

    level = any_log_gammas(uniforms, jnp.maximum(totals, 1))
    turns = jnp.arange(len(logs)), uniforms.seeds(len(logs))
    stepped = when(
        is_normal.any(), lambda: lax.scan(step, jax.nn.log_softmax(logs, 0) + level, turns)[0], logs
    )
    return jnp.where(is_normal, stepped, conjugate)


def draw_missing(
    uniforms: Uniforms,
    rows: Measurements,
    atoms: Parameters,
    normals: Normals,
    labels: Array,
    logs: Array,
) -> Array:
    """Each unknown log-amount in turn, given its row's atom and the other amounts.

    One past its ceiling is refused, which is a Metropolis step.
    """
    unknown, alpha = rows.unknown.T, inverse_digamma(atoms.logs)

    def of_part(logs: Array, part: Array, uniforms: Uniforms) -> Array:
        centre, curvature = _conditional(normals, labels, logs, part)
        normal = centre + to_normal(*uniforms(labels.shape)) / jnp.sqrt(curvature)
        own, others = alpha[labels, part], jnp.arange(len(logs)) != part
        gammas = any_log_gammas(uniforms, jnp.stack([own, (alpha @ others)[labels]]))
        rest = jax.nn.logsumexp(logs, axis=0, where=others[:, None])
        new = jnp.where(atoms.is_normal[labels], normal, rest + gammas[0] - gammas[1])
        allowed = True if rows.ceilings is None else new < rows.ceilings[:, part]
        return logs.at[part].set(jnp.where(unknown[part] & allowed, new, logs[part]))

    def step(logs: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        part, seed = turn
        return when(unknown[part].any(), lambda: of_part(logs, part, Uniforms(seed)), logs), None

    return lax.scan(step, logs, (jnp.arange(len(logs)), uniforms.seeds(len(logs))))[0]


def _conditional(normals: Normals, labels: Array, logs: Array, part: Array) -> tuple[Array, Array]:
    """The mean and precision of one log-amount given the others, under each row's normal atom."""
    row = normals.precision[:, part][labels].T
    pull = jnp.sum(row * (logs - normals.location[labels].T), axis=0)
    return logs[part] - pull / row[part], row[part]
