"""Sums of groups of parts, perhaps given the shares of other parts. For one lane, in float64.

A Dirichlet atom gives a Dirichlet exactly, wherever its groups lack no member. All else has no
closed form. There each atom's nodes are summed in the groups, and a few normal atoms are fitted to
them.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.atoms import Atoms, absence_for
from jaxbern.distributions.log_ratios.densities import LOG_TAU
from jaxbern.distributions.log_ratios.nodes import (
    Rule,
    choose_present,
    dirichlet_logs,
    make_rule,
    over_kinds,
)
from jaxbern.numerics.meshes import scan
from jaxbern.numerics.sweep import factorise, sweep

MOST_NODES = 2048
_NODES_PER_PIECE, _MOST_PIECES = 64, 8
_EM_STEPS = 3

_OVERLAP = 0.45
"""The share of an atom's variance that each of its pieces starts with."""

_PULL = 1e-3
"""So much of each node's weight goes to every piece, so that none is left without."""

_LINEARISATIONS = 4
_WIDENING = 1.15
"""Nodes for a conditional are drawn this much wider than its normal approximation."""


class _Piece(NamedTuple):
    """What becomes of one atom."""

    log_weight: Array
    absence: Array
    intact: Array
    """The share of it in which no group lacks a member."""
    weights: Array
    location: Array
    spread: Array


def regroup(atoms: Atoms, members: Array, given: Array | None, nodes: int) -> Atoms:
    """`members` has shape (groups, parts). The parts in no group have the shares `given`."""
    rule = make_rule(atoms.parts, min(nodes, MOST_NODES))
    rest = members.any(axis=0)
    first, second = (
        functools.partial(_of_atom, kind, members, given, rule)
        for kind in (_dirichlet_nodes, _normal_nodes)
    )
    piece = over_kinds(first, second, atoms, rule.normal.size * (len(members) + _MOST_PIECES))
    logits = jnp.log(atoms.weights + 1e-300)
    if given is not None:
        pattern = densities.log_patterns(
            atoms.absence * ~rest, 1.0 * (~rest & (given == 0))[:, None]
        )
        any_left = atoms._replace(absence=jnp.where(rest, atoms.absence, 1.0)).not_empty()
        logits += piece.log_weight + pattern[:, 0] + jnp.log(any_left / atoms.not_empty())
    weights, count = jax.nn.softmax(logits), atoms.dirichlets
    shared = (weights * (1 - piece.intact))[:, None] * piece.weights
    return Atoms(
        jnp.append(weights[:count] * piece.intact[:count], shared),
        jnp.concatenate([piece.absence[:count], jnp.repeat(piece.absence, shared.shape[1], 0)]),
        atoms.concentration @ (1.0 * members.T),
        lax.collapse(piece.location, 0, 2),
        lax.collapse(piece.spread, 0, 2),
    )


def _of_atom(
    kind: Callable[..., tuple],
    members: Array,
    given: Array | None,
    rule: Rule,
    presence: Array,
    *rest: Array,
) -> _Piece:
    shared = jnp.where(members.any(axis=0), presence, 0)
    logs, log_weights, likelihood = kind(shared, given, rule, *rest)
    within = jax.vmap(choose_present, (0, None))(
        (members * presence)[..., None], jnp.asarray(rule.for_parts)
    )
    sums = jax.nn.logsumexp(jnp.where(within, logs, -np.inf), axis=1)
    absence = jnp.prod(1 - members * presence, axis=1)
    total = jnp.zeros(())
    if given is not None:
        groups = choose_present(1 - absence[:, None], jnp.asarray(rule.for_groups[: len(members)]))
        drawn = log_weights + likelihood(within & groups[:, None])
        total = jax.nn.logsumexp(drawn)
        absence = absence_for(1.0 * ~groups @ jnp.exp(drawn - total))
        log_weights += likelihood(within)
    weights = jax.nn.softmax(log_weights)
    is_exact = jnp.all(within == members[..., None], axis=(0, 1)) & (kind is _dirichlet_nodes)
    intact = jnp.where(is_exact.all(), 1.0, weights @ is_exact)
    weights = jnp.where(is_exact, 1e-12 * weights, weights)
    return _Piece(total, absence, intact, *fit_pieces(sums, weights / weights.sum()))


def _dirichlet_nodes(presence: Array, given: Array | None, rule: Rule, alpha: Array) -> tuple:
    """The log-amounts, their log-weights, and the likelihood of `given` by who is present."""
    logs, log_weights = dirichlet_logs(alpha, rule)
    log_weights = jax.nn.log_softmax(log_weights.sum(axis=0, where=presence[:, None] > 0))
    if given is None:
        return logs, log_weights, None
    known = (presence == 0) & (given > 0)
    own = jnp.sum(alpha * jnp.log(jnp.where(known, given, 1)) - gammaln(alpha), where=known)

    def likelihood(present: Array) -> Array:
        left = alpha @ present.any(axis=0)
        return own + gammaln(left + alpha @ known) - gammaln(left) + left * jnp.log1p(-given.sum())

    return logs, log_weights, likelihood


def _normal_nodes(
    presence: Array, given: Array | None, rule: Rule, location: Array, spread: Array
) -> tuple:
    """The same. Given some shares, they come from a normal approximation to the conditional."""
    count = rule.normal.shape[1]
    if given is None:
        return location[:, None] + spread @ rule.normal, jnp.full(count, -np.log(count)), None
    rest, covariance = presence > 0, spread @ spread.T
    known = ~rest & (given > 0)
    # Each known part's logarithm, less that of the sum of the rest.
    ratios = jnp.log(jnp.where(known, given, 1)) - jnp.log1p(-given.sum())
    mean, left, slope = _linearised(location, covariance, presence, known, ratios)
    left = jnp.where(rest[:, None] & rest, _WIDENING**2 * left, 0)
    common = jnp.trace(left) / rest.sum() ** 2
    _, root, volume = factorise(left + common * (rest[:, None] & rest) + jnp.diag(1.0 * ~rest))
    z = jnp.where(rest[:, None], rule.normal, 0)
    noise = root @ z
    volume += (rest.sum() - 1) * LOG_TAU - jnp.log(common)
    log_weights = (jnp.sum(z**2, axis=0) - (slope @ noise) ** 2 / common + volume) / 2
    logs = mean[:, None] + noise

    # A part that is given as 0 is integrated out.
    normal, absent = densities.make_normals(location, covariance), ~rest & ~known
    precision, pivots = sweep(normal.precision, absent)
    height = normal.log_height + (absent.sum() * LOG_TAU - pivots) / 2

    def likelihood(present: Array) -> Array:
        total = jax.nn.logsumexp(jnp.where(present.any(axis=0), logs, -np.inf), axis=0)
        gaps = jnp.where(known[:, None], ratios[:, None] + total, logs) - location[:, None]
        gaps = jnp.where(absent[:, None], 0, gaps)
        return height - jnp.sum(gaps * (precision @ gaps), axis=0) / 2

    return logs, log_weights - np.log(count), likelihood


def _linearised(
    location: Array, covariance: Array, presence: Array, known: Array, ratios: Array
) -> tuple[Array, Array, Array]:
    """The conditional mean and covariance, if the logarithm of the rest's sum were linear in their
    own logarithms; and its slope."""

    def step(mean: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        total, slope = jax.value_and_grad(lambda x: jax.nn.logsumexp(x, b=presence))(mean)
        relative = jnp.eye(len(mean)) - slope
        swept = sweep(relative @ covariance @ relative.T, known)[0]
        start = relative @ location
        gaps = jnp.where(known, ratios + total - slope @ mean - start, 0)
        return jnp.where(presence > 0, start + swept @ gaps, 0), (swept, slope)

    mean, (swept, slopes) = scan(step, location, length=_LINEARISATIONS)
    return mean, swept[-1], slopes[-1]


def fit_pieces(logs: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The weights, locations and spreads of normal atoms, by EM from a split of one.

    Together they have the nodes' mean and covariance.
    """
    parts, count = logs.shape
    pieces = min(count // _NODES_PER_PIECE, _MOST_PIECES)
    centre = logs @ weights
    logs = logs - centre[:, None]
    features = densities.to_features(logs - logs.mean(axis=0))
    whole = densities.from_sums((features @ weights)[None], parts)[2] + 1e-14 * np.eye(parts)
    places = _places(parts, pieces) @ densities.to_spread(whole)[0].T

    def step(state: tuple[Array, Array, Array], _: None) -> tuple[tuple, None]:
        table = jnp.log(state[0])[:, None] + densities.make_normals(*state[1:]).log_density(
            features
        )
        shares = (1 - _PULL) * jax.nn.softmax(table, axis=0) + _PULL / pieces
        size, mean, scatter = densities.from_sums((shares * weights) @ features.T, parts)
        return (size, mean, scatter / size[:, None, None] + 1e-6 * whole), None

    first = jnp.full(pieces, 1 / pieces), places, jnp.repeat(_OVERLAP * whole, pieces, axis=0)
    size, mean, covariance = scan(step, first, length=_EM_STEPS)[0]
    return size, centre + mean, densities.to_spread(covariance)


@functools.cache
def _places(parts: int, pieces: int) -> np.ndarray:
    """Where the pieces of a standard normal start: on a line, or else on a circle."""
    turns = np.arange(pieces)
    places = np.zeros((pieces, parts))
    if parts == 2:
        places[:, 0] = turns - turns.mean()
    else:
        angles = 2 * np.pi * turns / pieces
        places[:, :2] = np.column_stack([np.cos(angles), np.sin(angles)])
    return places * np.sqrt(1 - _OVERLAP) / (places.std(axis=0) + 1e-100)
