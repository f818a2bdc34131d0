"""One simplex QP, solved at several orders.

A density of a lower order is also one of the top order, with weights E' w for the elevation matrix
E. So its Gram matrix is E Q E' and its rows are A E', and nothing is computed from the data again.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.chunks import lanes_per_chunk
from jaxbern.numerics.status import Status
from jaxbern.polynomials.elevation import lower_once, padded_elevation_matrix
from jaxbern.solvers.simplex_qp import Rows, Solution, solve_simplex_qp, tableau_size

_SMALLER_SIZES = (2 / 3, 1 / 2)
"""Shares of the largest tableau at which to compile again. Each costs over a second."""


class _Track(NamedTuple):
    """A program at one order for each lane, padded to a fixed size, and a guess at its solution."""

    order: Array
    elevation: Array
    gram: Array
    matrix: Array
    guess: Array


def solve_orders(
    gram: Array, rows: Rows, orders: tuple[int, ...], *, many: bool
) -> tuple[Solution, Array]:
    """Solutions with shape (lanes, orders, ...), and their weights at the order of `gram`.

    A track goes down through the orders, starting each from the solution before. `many` says that
    the lanes alone keep the processor busy. One track is then enough, and it pays to compile it at
    several sizes. Otherwise the orders are dealt into tracks that run side by side.
    """
    if len(orders) == 1:
        solution = jax.tree.map(lambda array: array[:, None], solve_simplex_qp(gram, rows))
        return solution, solution.weights
    lanes, slacks, top = rows.matrix.shape
    distinct = sorted(set(orders), reverse=True)
    most_tracks = 1 if many else lanes_per_chunk(lanes * tableau_size(top, slacks) ** 2)
    length = -(-len(distinct) // most_tracks)
    # The last track repeats its last order. Row t holds each track's order at time t.
    schedule = np.pad(distinct, (0, -len(distinct) % length), "edge").reshape(-1, length).T
    following = np.concatenate([schedule[1:], schedule[-1:]])

    def begin(order: Array) -> _Track:
        elevation = padded_elevation_matrix(order, top, top)
        lowered = jnp.matmul((gram @ elevation.T).mT, elevation.T)
        return _Track(order, elevation, lowered, rows.matrix @ elevation.T, jnp.zeros((lanes, top)))

    tracks, parts, time = jax.vmap(begin)(jnp.asarray(schedule[0])), [], 0
    for group in _group_by_size(distinct, slacks) if many else [distinct[:length]]:
        tracks, solutions = lax.scan(
            lambda tracks, goals: _solve_and_descend(tracks, goals, rows),
            _shrink(tracks, group[0]),
            jnp.asarray(following[time : time + len(group)]),
        )
        parts.append(solutions)
        time += len(group)
    track, when = np.divmod([distinct.index(order) for order in orders], length)
    return jax.tree.map(lambda *part: jnp.concatenate(part)[when, track].swapaxes(0, 1), *parts)


def _group_by_size(orders: list[int], slacks: int) -> list[list[int]]:
    """Descending orders, split where they fit a smaller tableau."""
    top = tableau_size(orders[0], slacks)
    sizes = [tableau_size(int(top * share), 0) for share in _SMALLER_SIZES]
    groups = itertools.groupby(orders, lambda order: sum(order + slacks <= size for size in sizes))
    return [list(group) for _, group in groups]


def _shrink(tracks: _Track, size: int) -> _Track:
    order, elevation, gram, matrix, guess = tracks
    return _Track(
        order, elevation[:, :size], gram[..., :size, :size], matrix[..., :size], guess[..., :size]
    )


def _solve_and_descend(tracks: _Track, goals: Array, rows: Rows) -> tuple[_Track, tuple]:
    """The tracks at their goals, and the solutions where they were: shape (tracks, lanes, ...)."""
    count, lanes, size = tracks.guess.shape
    solution = solve_simplex_qp(
        lax.collapse(tracks.gram, 0, 2),
        Rows(lax.collapse(tracks.matrix, 0, 2), *(jnp.tile(a, (count, 1)) for a in rows[1:])),
        allowed=jnp.repeat(jnp.arange(size) < tracks.order[:, None], lanes, axis=0),
        start=lax.collapse(tracks.guess, 0, 2),
    )
    solution = jax.tree.map(lambda a: a.reshape(count, lanes, *a.shape[1:]), solution)
    weights = jnp.where((solution.status == Status.OK)[..., None], solution.weights, 0.0)
    descended = lax.while_loop(
        lambda tracks: jnp.any(tracks.order > goals),
        lambda tracks: jax.vmap(_descend)(tracks, goals),
        tracks._replace(guess=weights),
    )
    padded = jnp.pad(weights, [(0, 0), (0, 0), (0, tracks.elevation.shape[-1] - size)])
    return descended, (solution._replace(weights=padded), weights @ tracks.elevation)


def _descend(track: _Track, goal: Array) -> _Track:
    """One order down, at a tenth of the cost of the products with E; no change at the goal."""
    going = track.order > goal
    order = jnp.where(going, track.order, np.inf)
    # Each weight goes to the nearest component, so those in the upper half move down one place.
    moved = jnp.where(2 * jnp.arange(track.guess.shape[1]) >= order - 1, track.guess, 0.0)
    return _Track(
        order=track.order - going,
        elevation=lower_once(track.elevation, order, 0),
        gram=lower_once(lower_once(track.gram, order, 2), order, 1),
        matrix=lower_once(track.matrix, order, 2),
        guess=track.guess - moved + jnp.roll(moved, -1, axis=1),
    )
