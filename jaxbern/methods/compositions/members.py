"""Mixtures of more and more atoms, and their average.

There are two ladders of mixtures, one of Dirichlet atoms and one of normal atoms. Each rung splits
the broadest clusters of the last, and takes some steps of EM. There each row is scored by the atoms
as they would be without it, so that no atom can close in on a few rows. Those same scores weigh the
mixtures.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma

from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.atoms import UNSEEN, Atoms, absence_for
from jaxbern.methods.compositions import clusters
from jaxbern.methods.compositions.cells import Cells
from jaxbern.numerics.lanes import when

_LADDER = 1, 2, 3, 4, 6, 9, 14, 24
_MOST_ENTRIES = 14_400
"""Of a mixture's covariances. From 25 parts on, this shortens the ladder."""

_LEAST_RUNGS = 3
_EM_STEPS = 10
_POWER_STEPS = 6

_ZERO_ROWS = 0.5
"""A cluster's shares of zeros are drawn toward the sample's by so many rows."""

_PENALTY = 5.0
"""In nats, times the dimension and the logarithm of the number of atoms. Leaving a row out of the
atoms does not leave it out of the choice of clusters, and this pays for that."""

_IMAGINED_ROWS = 2.0
"""So many are shared among the mixtures that score nearly best, which steadies a small sample."""

_TOLERATED, _MOST_CHARGED = 3.0, 2.0
"""A mixture may overstate a variance by this factor. Each further multiple costs a nat a row."""

_STACKING_STEPS = 60
_WORST = -10.0
"""No row counts against a mixture by more than this many nats in that sharing."""


class Rungs(NamedTuple):
    """Each array begins with the rungs, and then has a place for every atom of the last."""

    shares: Array
    zeros: Array
    """The share of an atom's rows that lack each part."""
    parameters: Any
    """The concentrations; or the locations and covariances."""
    scores: Array
    """For each rung and cell, the log-density with the row left out."""


class Members(NamedTuple):
    weights: Array
    """Shape (2, rungs)."""
    dirichlet: Rungs
    normal: Rungs

    def atoms(self) -> Atoms:
        """Of the average."""
        sizes = np.array(ladder(self.normal.zeros.shape[-1]))
        used = np.nonzero(np.arange(sizes[-1]) < sizes[:, None])
        shares, zeros = (
            jnp.concatenate([each[used] for each in pair])
            for pair in list(zip(self.dirichlet, self.normal, strict=True))[:2]
        )
        location, covariance = (each[used] for each in self.normal.parameters)
        weights = self.weights[:, used[0]].ravel() * shares
        alpha, spread = self.dirichlet.parameters[used], densities.to_spread(covariance)
        return Atoms(weights / weights.sum(), absence_for(zeros), alpha, location, spread)


def ladder(parts: int) -> tuple[int, ...]:
    return _LADDER[: max(sum(size * parts**2 <= _MOST_ENTRIES for size in _LADDER), _LEAST_RUNGS)]


def fit_members(cells: Cells, max_order: Array) -> Members:
    """A finite `max_order` allows only Dirichlet atoms, of at most that order."""
    dirichlet = _climb(cells, functools.partial(_dirichlets, max_order), jnp.exp(cells.logs / 2))
    normal = fit_normals(cells)
    sizes = np.tile(ladder(cells.parts), (2, 1))
    allowed = _has_rows_for(sizes, cells) & jnp.stack([True, max_order == np.inf])[:, None]
    scores = jnp.stack(
        [dirichlet.scores - _overstatement(dirichlet, cells)[:, None], normal.scores]
    )
    scores -= (_PENALTY * (cells.parts - 1) * np.log(sizes) / cells.distinct)[..., None]
    scores = jnp.where(allowed[..., None], scores, -1e100)
    weights = _stack(lax.collapse(scores, 0, 2), cells, allowed.ravel())
    return Members(weights.reshape(sizes.shape), dirichlet, normal)


def fit_normals(cells: Cells) -> Rungs:
    return _climb(cells, _normals, cells.logs - cells.logs.mean(axis=0))


def _overstatement(rungs: Rungs, cells: Cells) -> Array:
    """In nats a row. A Dirichlet's one order may give a trace part far more than its true variance,
    and a likelihood hardly minds that. Normal atoms keep the sample's variances by themselves."""
    alpha, shares = rungs.parameters, rungs.shares[..., None]
    total = alpha.sum(axis=-1, keepdims=True)
    size, mean, scatter = densities.from_sums((cells.features @ cells.mass)[None], cells.parts)
    squares = (digamma(alpha) - digamma(total) - mean) ** 2
    variances = jnp.sum(shares * (squares + clusters.trigamma(alpha) - clusters.trigamma(total)), 1)
    ratios = variances / (jnp.diag(scatter[0]) / size + clusters.least_variance(cells.distinct))
    return jnp.clip(ratios.max(axis=1) / _TOLERATED - 1, 0, _MOST_CHARGED)


def _has_rows_for(size: Array | np.ndarray, cells: Cells) -> Array:
    return jnp.sum(cells.mass > 0) // 2 + 1 >= size


def _stack(scores: Array, cells: Cells, allowed: Array) -> Array:
    """The weights that maximise the average's score, by EM."""
    scores -= scores.max(axis=0)
    table, shares = jnp.exp(scores), cells.mass / cells.mass.sum()
    merits = 2 * jnp.sqrt(cells.distinct) * (jnp.maximum(scores, _WORST) @ shares)
    prior = jax.nn.softmax(jnp.where(allowed, merits, -1e100))

    def step(weights: Array, _: None) -> tuple[Array, None]:
        rows = cells.distinct * weights * (table @ (shares / (weights @ table)))
        return (rows + _IMAGINED_ROWS * prior) / (cells.distinct + _IMAGINED_ROWS), None

    return lax.scan(step, prior + 1e-3 * allowed, length=_STACKING_STEPS)[0]


def _climb(cells: Cells, kind: Callable[..., Any], places: Array) -> Rungs:
    """`places` are the coordinates in which clusters are split."""
    sizes, total = ladder(cells.parts), cells.mass.sum()
    places -= places @ cells.mass[:, None] / total
    unit = 2 * jnp.sqrt(jnp.mean(places**2 @ cells.mass) / total + 1e-30)
    places = jnp.concatenate([places / unit, cells.absent])

    def em(state: tuple[Array, Rungs], live: Array) -> tuple[Array, Rungs]:
        held, own = state[0] * cells.mass, state[0] * cells.together
        size, mean, scatter = densities.from_sums(held @ cells.features.T, cells.parts)
        # A cluster with no rows still needs sound parameters.
        mean = jnp.where(size[:, None] > 1e-30, mean, cells.logs[:, 0])
        others = jnp.maximum(size[:, None] - own, 1e-9)
        parameters, table = kind(cells, size, mean, scatter, own, others)
        zeros, patterns = _zeros(cells, held, own / (others + _ZERO_ROWS))
        table = jnp.where(live[:, None], table + patterns, -1e100)
        top = lax.stop_gradient(table.max(axis=0))
        table = jnp.exp(table - top)
        scores = top + jnp.log(table.sum(axis=0))
        return table / table.sum(axis=0), Rungs(size / total, zeros, parameters, scores)

    def rung(state: tuple[Array, Rungs], counts: Array) -> tuple[tuple[Array, Rungs], Rungs]:
        def work() -> tuple[Array, Rungs]:
            first = split(state[0], places, cells.mass, *counts), state[1]
            step = jax.checkpoint(lambda state, _: (em(state, slots < counts[1]), None))
            return lax.scan(step, first, length=_EM_STEPS)[0]

        state = when(_has_rows_for(counts[1], cells), work, state)
        return state, state[1]

    slots = jnp.arange(sizes[-1])
    whole = jnp.zeros((len(slots), len(cells.mass))).at[0].set(1)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(em, (whole, None), slots < 1)[1])
    return lax.scan(rung, (whole, blank), jnp.array([(1, *sizes[:-1]), sizes]).T)[1]


def _dirichlets(
    max_order: Array, cells: Cells, size: Array, mean: Array, _: Array, own: Array, others: Array
) -> tuple[Array, Array]:
    """The atoms, and their weighted log-densities with each cell's `own` rows left out.

    That takes from a row's log-density about its influence: its score, squared, over the
    information.
    """
    alpha = clusters.fit_concentrations(size, mean, cells.distinct)
    most = jnp.minimum(max_order, 1e100) + cells.parts - 1
    excess = jnp.maximum(alpha - 1, 0)
    room = most - jnp.sum(alpha - excess, axis=1, keepdims=True)
    alpha -= excess * (1 - jnp.minimum(room / (excess.sum(axis=1, keepdims=True) + 1e-9), 1))
    diagonal, common = clusters.inverse_information(alpha)
    influence = densities.quadratic_form(diagonal[..., None] * np.eye(cells.parts), mean)
    along = diagonal @ cells.logs - jnp.sum(diagonal * mean, axis=1, keepdims=True)
    influence = influence @ cells.features + common * along**2
    table = densities.log_dirichlet_height(alpha)[:, None] + alpha @ cells.logs
    return alpha, table + jnp.log(others) - own * influence / (others + 0.03)


def _normals(
    cells: Cells, size: Array, mean: Array, scatter: Array, own: Array, others: Array
) -> tuple[tuple[Array, Array], Array]:
    """The same. Leaving rows out changes a covariance by a matrix of rank one."""
    covariance, leverage = clusters.fit_covariances(size, scatter, cells.distinct)
    # A new row also differs from the cluster's mean by that mean's own error.
    widening = 1 + 1 / (size + 1)
    normals = densities.make_normals(mean, covariance * widening[:, None, None])
    distances, farther = jnp.maximum(normals.distances(cells.features), 0), size[:, None] / others
    removed = own * leverage[:, None]
    along = jnp.maximum(1 - removed * farther * distances * widening[:, None], 1e-3)
    kept = jnp.maximum(1 - removed, 0.05)
    logs = jnp.log(others**2 * kept ** (cells.parts - 1) / along)
    table = normals.log_height[:, None] + (logs - farther**2 * distances * kept / along) / 2
    return (mean, covariance * widening[:, None, None]), table


def _zeros(cells: Cells, held: Array, leverage: Array) -> tuple[Array, Array]:
    """Each atom's shares of zeros, and the log-probabilities of the rows', less their influence."""
    usual = cells.absent @ cells.mass / cells.mass.sum()
    zeros = (held @ cells.absent.T + _ZERO_ROWS * usual) / (held.sum(1, keepdims=True) + _ZERO_ROWS)
    zeros = jnp.where(zeros < 1, zeros, 1.0)
    odds = (zeros + UNSEEN) / (1 - zeros + UNSEEN)
    influence = odds.sum(axis=1, keepdims=True) + (1 / odds - odds) @ cells.absent
    return zeros, densities.log_patterns(zeros, cells.absent) - leverage * influence


def split(shares: Array, places: Array, mass: Array, old: Array, new: Array) -> Array:
    """From `old` clusters to `new`. The broadest are cut across their principal axes."""
    held = shares * mass
    size = held.sum(axis=1, keepdims=True) + 1e-100
    means = held @ places.T / size

    def pull(values: Array) -> Array:
        """The unit vector along the clusters' sums of `values` times the rows' deviations."""
        sums = (held * values) @ places.T - jnp.sum(held * values, axis=1, keepdims=True) * means
        # The slope settles a tie in data that are exactly symmetric.
        sums = sums / size + 1e-9 * np.arange(1, len(places) + 1)
        return sums / jnp.linalg.norm(sums, axis=1, keepdims=True)

    def project(axes: Array) -> Array:
        return axes @ places - jnp.sum(axes * means, axis=1, keepdims=True)

    # Power iteration starts from the direction of skewness, which favours no order of the parts.
    squares = jnp.sum(places**2, axis=0) - 2 * means @ places
    axes = lax.scan(lambda axes, _: (pull(project(axes)), None), pull(squares), length=_POWER_STEPS)
    along = project(axes[0])
    deviation = jnp.sqrt(jnp.sum(held * along**2, axis=1, keepdims=True) / size + 1e-20)
    slots = np.arange(len(shares))
    breadth = jnp.where(slots < old, (size * deviation)[:, 0], -1)
    ranks = jnp.argsort(jnp.argsort(-breadth))
    moves = 1.0 * ((slots[:, None] == old + ranks) & (slots[:, None] < new))
    halves = shares * jax.nn.sigmoid(4 * along / deviation)
    return shares + moves @ halves - moves.sum(axis=0)[:, None] * halves
