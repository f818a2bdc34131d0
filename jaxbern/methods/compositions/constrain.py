"""Constraints on a mixture of atoms, by exponential tilting.

The nearest distribution that meets them, in Kullback-Leibler divergence, is a tilt of the fit. A
few broad atoms cannot give it by their weights alone. So their nodes are tilted and each atom is
fitted to its own again, in rounds. A last tilt of the weights makes the constraints exact.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma

from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.atoms import Atoms, absence_for
from jaxbern.distributions.log_ratios.nodes import Nodes, over_atoms
from jaxbern.methods.compositions.clusters import likeliest_dirichlet, looseness
from jaxbern.numerics.lanes import when
from jaxbern.numerics.status import Status
from jaxbern.numerics.sweep import factorise
from jaxbern.solvers.simplex_qp import Rows
from jaxbern.solvers.tilt import tilt

_NODES = 512
_ROUNDS = 24
_STRIDE = 1.0
"""One round moves at most so many deviations, which keeps it well inside the nodes."""

_CLOSE = 0.003
"""In deviations. The weights are left to do the rest."""

_SPARE, _MOST_SPARE = 5.0, 0.1
"""The spare atoms start with so much weight for each deviation that is left, up to a limit."""

_OWN_NODES = 0.02
"""An atom is fitted again with this share of its nodes untilted, so that it cannot collapse."""

Measure = Callable[[Array], Array]
"""From points, with shape (nodes, parts), to the constraints' functions there."""


def constrain(atoms: Atoms, measure: Measure, bounds: Rows, nodes: int) -> tuple[Atoms, Array]:
    """The atoms, with two more for each row of the constraints, and a status.

    The constraints then hold exactly under the rule with so many `nodes`.
    """

    def at_nodes(atoms: Atoms) -> tuple[Nodes, Array]:
        return over_atoms(lambda each: (each, measure(each.points())), atoms, _NODES)

    def one_round(atoms: Atoms) -> tuple[Atoms, Array, tuple[Array, Array, Array]]:
        each, values = at_nodes(atoms)
        weights, matrix = (
            (atoms.weights[:, None] * each.weights).ravel(),
            lax.collapse(values, 0, 2),
        )
        gap, distance = _shortfall(weights, matrix, bounds)
        spared = gap * jnp.maximum(1 - _STRIDE / distance, 0)
        rows = Rows(matrix.T, bounds.lower - spared, bounds.upper - spared, bounds.tolerance)
        logits, status = tilt(jnp.log(weights + 1e-300), rows)
        moved = _refit(atoms, each, logits.reshape(each.weights.shape))
        goes_on = (status == Status.OK) & (distance > _CLOSE)
        atoms = jax.tree.map(lambda *pair: jnp.where(goes_on, *pair), moved, atoms)
        return atoms, goes_on, _spare_atoms(atoms.weights, each, values)

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        return when(state[1], lambda: one_round(state[0]), state), None

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_round, atoms)[2])
    atoms, _, (absence, location, spread) = lax.scan(
        jax.checkpoint(step), (atoms, jnp.array(True), blank), length=_ROUNDS
    )[0]
    atoms = Atoms(
        jnp.pad(atoms.weights, (0, len(absence))),
        jnp.concatenate([atoms.absence, absence]),
        atoms.concentration,
        jnp.concatenate([atoms.location, location]),
        jnp.concatenate([atoms.spread, spread]),
    )

    def moments(each: Nodes) -> tuple[Array, Array]:
        values = jnp.where(each.weights[:, None] > 0, measure(each.points()), 0)
        return each.weights @ values, each.weights @ values**2

    means, squares = over_atoms(moments, atoms, nodes)
    levels = atoms.weights @ means
    gap = jnp.clip(levels, bounds.lower, bounds.upper) - levels
    left = jnp.max(abs(gap) / jnp.sqrt(abs(atoms.weights @ squares - levels**2) + 1e-100))
    spare = jnp.clip(_SPARE * left, 1e-9, _MOST_SPARE) / len(absence)
    logits = jnp.log(atoms.weights.at[-len(absence) :].set(spare) + 1e-300)
    logits, status = tilt(logits, bounds._replace(matrix=means.T))
    status = jnp.where(jnp.isfinite(means).all(), status, np.int32(Status.BAD_TARGET))
    return atoms._replace(weights=jnp.exp(logits)), status


def _shortfall(weights: Array, values: Array, bounds: Rows) -> tuple[Array, Array]:
    """From the rows' levels to their bounds, and Mahalanobis's length of that."""
    levels = weights @ values
    gap = jnp.clip(levels, bounds.lower, bounds.upper) - levels
    deviations = jnp.where(gap != 0, values - levels, 0)
    covariance = (deviations.T * weights) @ deviations
    # The means of all the parts sum to 1, so one of their rows is redundant.
    inverse = factorise(covariance + jnp.diag(1e-6 * jnp.diag(covariance) + 1e-60)).inverse
    return gap, jnp.sqrt(gap @ inverse @ gap + 1e-100)


def _moments(each: Nodes, weights: Array) -> tuple[Array, Array, Array]:
    """The shares of zeros, and the mean and covariance of the log-amounts."""
    mean = jnp.matvec(each.logs, weights)
    gaps = each.logs - mean[..., None]
    return jnp.matvec(1.0 * ~each.present, weights), mean, (gaps * weights[:, None]) @ gaps.mT


def _refit(atoms: Atoms, each: Nodes, logits: Array) -> Atoms:
    """Each atom changes as its nodes' moments do, so that no tilt makes no change."""
    weights = (1 - _OWN_NODES) * jax.nn.softmax(logits) + _OWN_NODES * each.weights
    zeros, mean, covariance = _moments(each, weights)
    count, alpha = atoms.dirichlets, atoms.concentration
    logs = digamma(alpha) - digamma(alpha.sum(axis=1, keepdims=True))
    logs += jnp.matvec(
        jax.nn.log_softmax(each.logs[:count], axis=1), (weights - each.weights)[:count]
    )
    gaps = jnp.maximum(looseness(logs), (atoms.parts - 1) / (8 * alpha.sum(axis=1) + 8))
    empty = atoms.absence.prod(axis=1, keepdims=True)
    zeros += (atoms.absence - empty) / atoms.not_empty()[:, None] - _moments(each, each.weights)[0]
    return Atoms(
        jnp.exp(jax.nn.logsumexp(logits, axis=1)),
        absence_for(zeros.clip(0, 1)),
        likeliest_dirichlet(logs, gaps),
        mean[count:],
        densities.to_spread(covariance[count:]),
    )


def _spare_atoms(weights: Array, each: Nodes, values: Array) -> tuple[Array, Array, Array]:
    """For each row, the atom on which it varies most, tilted down and up by about a deviation."""
    gaps = values - jnp.sum(each.weights[..., None] * values, axis=1, keepdims=True)
    variances = jnp.sum(each.weights[..., None] * gaps**2, axis=1) + 1e-100
    chosen, rows = jnp.argmax(weights[:, None] * variances, axis=0), np.arange(values.shape[-1])
    scores = (gaps[chosen, :, rows] / jnp.sqrt(variances[chosen, rows, None])).clip(-2, 2)
    each = jax.tree.map(lambda array: array[jnp.tile(chosen, 2)], each)
    tilted = each.weights * jnp.exp(jnp.concatenate([scores, -scores]))
    zeros, mean, covariance = _moments(each, tilted / tilted.sum(axis=1, keepdims=True))
    return absence_for(zeros), mean, densities.to_spread(covariance)
