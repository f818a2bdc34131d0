"""Newton's method for the weights of a mixture, on a working set of atoms.

About a density v, log f_i is -(f_i / v_i - 2)^2 / 2 to second order, plus a constant. So a step is
a least-squares problem on the simplex, and its solution meets the constraints. v then moves to the
new f, except that no row falls far at once: the parabola is too flat near zero. That takes the
place of a line search, and needs no feasible start.

Moving weight toward atom k raises the mean log-likelihood at the rate

    score_k = sum_i mass_i Dirichlet(y_i | k) / f_i - 1 + prices' (entries_k - levels),

and the largest score bounds the distance to the optimum. After each step a search puts atoms with
good scores in the places of those with no weight. While the working set cannot meet the
constraints, the score is the rate at which their violation falls.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.methods.likelihood import sums
from jaxbern.methods.likelihood.subproblem import solve_step
from jaxbern.methods.likelihood.sums import Atoms, Data
from jaxbern.numerics.status import Status
from jaxbern.solvers.simplex_qp import Rows, Solution

TOLERANCE = 1e-7
"""The largest score of an accepted fit."""

_MAX_STEPS = 400
_EM_ROUNDS = 3
_FALL = 0.25
"""The least share of v that a step keeps."""

_FIRST_FLOOR = 0.97
"""Squared at each step that holds a row back, it takes over from `_FALL` after six."""

_LAGGING = 1.25
_GREATEST_RISE = 16
_LEAST_DENSITY = 1e-80


class Scorer(NamedTuple):
    """score = feasible * (the sum over the rows, less 1) + prices' (entries - levels)."""

    feasible: Array
    """1 if the working set can meet the constraints, and otherwise 0."""
    prices: Array
    levels: Array

    def __call__(self, gradient: Array, atoms: Atoms) -> Array:
        score = self.feasible * (gradient - 1) + (atoms.entries - self.levels) @ self.prices
        # On the edge of what is feasible the two terms are huge, and cancel.
        score -= 1e-13 * (jnp.abs(atoms.entries) + jnp.abs(self.levels)) @ jnp.abs(self.prices)
        return jnp.where(atoms.log_height > -jnp.inf, score, -jnp.inf)


class Offer(NamedTuple):
    """Atoms for the next working set, including all that have weight now."""

    atoms: Atoms
    weights: Array
    scores: Array
    """-inf for one that must not be chosen."""
    preferred: Array
    """True for those that stand for a peak of their own."""


class Search(Protocol):
    """One lane's source of atoms, as a pytree."""

    def first_atoms(self, data: Data) -> Atoms:
        """Atoms that cover the data, and can meet the constraints if any can."""

    def offer(
        self, data: Data, v: Array, atoms: Atoms, weights: Array, scorer: Scorer
    ) -> Offer: ...


class State(NamedTuple):
    atoms: Atoms
    weights: Array
    v: Array
    """Over each row's peak."""
    floor: Array
    """For each row, the share of v that the next step keeps, once that is below `_FALL`."""
    status: Array
    """TOO_MANY_ATOMS if a larger working set is wanted, and NOT_CONVERGED while there is work."""
    steps: Array


def begin(search: Search, data: Data, capacity: int) -> State:
    """One lane's start: v comes from a few steps of EM, and the atoms are drawn from that fit."""
    atoms = search.first_atoms(data)
    usable = atoms.log_height > -jnp.inf

    def improve(_: Any, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        weights = pair[0] * sums.weighted_sums(data, pair[1], atoms)
        weights /= weights.sum()
        # Without constraints, no row of the optimum is below its own share of its peak.
        return weights, jnp.maximum(sums.mixed(data, atoms, weights), data.mass + _LEAST_DENSITY)

    rounds = 1 if atoms.table is None else _EM_ROUNDS
    weights, v = lax.fori_loop(0, rounds, improve, (usable * 1.0, jnp.ones_like(data.mass)))
    noise = -np.log(np.random.default_rng(0).random(len(weights)))
    scores = jnp.where(usable, weights / noise, -jnp.inf)
    no = jnp.zeros(len(weights))
    chosen = _choose(Offer(atoms, no, scores, no > 0), min(capacity, len(no)))
    status, zero = jnp.int32(Status.NOT_CONVERGED), jnp.int32(0)
    state = State(*chosen, v, jnp.full_like(v, _FIRST_FLOOR), status, zero)
    return widen(state, capacity)


def widen(state: State, capacity: int) -> State:
    """One lane's state with more places, ready to go on if it had run out of them."""

    def pad(array: Array, fill: float = 0.0) -> Array:
        padding = [(0, capacity - len(array))] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding, constant_values=fill)

    atoms = jax.tree.map(pad, state.atoms)
    crowded = state.status == Status.TOO_MANY_ATOMS
    return state._replace(
        atoms=atoms._replace(log_height=pad(state.atoms.log_height, -np.inf)),
        weights=pad(state.weights),
        status=jnp.where(crowded, np.int32(Status.NOT_CONVERGED), state.status),
    )


def maximise(search: Search, data: Data, bounds: Rows, state: State, most_atoms: int) -> State:
    """Step all the lanes until each has a verdict, or more than `most_atoms` with weight.

    Every array has a leading axis over the lanes, except `data.used`. `bounds` has no matrix.
    """

    def is_open(state: State) -> Array:
        return (state.status == Status.NOT_CONVERGED) & (state.steps < _MAX_STEPS)

    def step(state: State) -> State:
        step = solve_step(
            data, state.v, state.atoms, state.weights, bounds, is_open(state), state.steps
        )

        def on_lane(search: Search, data: Data, state: State, step: Any) -> State:
            new = _advance(search, data, state, step[0], step[1], most_atoms)
            return jax.tree.map(lambda new, old: jnp.where(is_open(state), new, old), new, state)

        return jax.vmap(on_lane, (0, sums.LANES, 0, 0))(search, data, state, step)

    return lax.while_loop(lambda state: is_open(state).any(), step, state)


def _advance(
    search: Search, data: Data, state: State, solution: Solution, f: Array, most_atoms: int
) -> State:
    atoms, weights = state.atoms, solution.weights
    infeasible = solution.status == Status.INFEASIBLE
    f = jnp.where(infeasible | (data.mass == 0), state.v, f)
    least = state.v * jnp.minimum(_FALL, state.floor)
    held = f < least
    # A step at most doubles the density of an outlying row, whose optimum is then v / (2 - f / v).
    ratio = f / state.v
    lagging = (ratio > _LAGGING) & (ratio < 2)
    v = jnp.where(
        lagging, state.v / jnp.maximum(2 - ratio, 1 / _GREATEST_RISE), jnp.maximum(f, least)
    )

    scorer = Scorer(1.0 - infeasible, solution.multipliers / 2, weights @ atoms.entries)
    offer = search.offer(data, v, atoms, weights, scorer)
    best = offer.scores.max()
    solved = (solution.status == Status.OK) & (v == f).all() & (best <= TOLERANCE)
    verdicts = {
        Status.ZERO_LIKELIHOOD: v.min() < _LEAST_DENSITY,
        Status.OK: solved,
        Status.INFEASIBLE: infeasible & (best <= 1e-14),
        Status.TOO_MANY_ATOMS: jnp.sum(weights > 0) > most_atoms,
    }
    status = state.status
    for verdict, reached in reversed(verdicts.items()):
        status = jnp.where(reached, np.int32(verdict), status)
    steps = jnp.where(jnp.isnan(best), np.int32(_MAX_STEPS), state.steps + 1)
    floor = jnp.where(held, jnp.maximum(state.floor**2, 1e-20), _FIRST_FLOOR)
    return State(*_choose(offer, len(weights)), v, floor, status, steps)


def _choose(offer: Offer, capacity: int) -> tuple[Atoms, Array]:
    """The atoms with weight, then the preferred ones that would help, then the best of the rest."""
    if len(offer.weights) == capacity:
        return offer.atoms, offer.weights
    bonus = jnp.where(offer.preferred & (offer.scores > 0), 1e3, 0.0)
    chosen, usable = best_places(offer.scores, capacity, bonus + 1e4 * (offer.weights > 0))
    atoms, weights = jax.tree.map(lambda array: array[chosen], offer[:2])
    return atoms._replace(log_height=jnp.where(usable, atoms.log_height, -jnp.inf)), weights


def best_places(scores: Array, count: int, bonus: Array | float = 0.0) -> tuple[Array, Array]:
    """Where the best scores are, and whether each is above -inf. A bonus of 1,000 beats any."""
    # On this scale float32, for which top_k is quick, tells scores of every size apart.
    rank = jnp.sign(scores) * jnp.log1p(1e14 * jnp.abs(scores)) + bonus
    rank, places = lax.top_k(rank.astype(jnp.float32), count)
    return places, rank > -jnp.inf
