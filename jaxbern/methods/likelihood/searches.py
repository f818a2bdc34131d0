"""Where new atoms come from: the whole lattice if it can be listed, and a climb if it cannot."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.constraints.composition_rows import Measure
from jaxbern.methods.likelihood import sums
from jaxbern.methods.likelihood.newton import Offer, Scorer, best_places
from jaxbern.methods.likelihood.sums import Atoms, Data
from jaxbern.numerics.precision import at_largest
from jaxbern.polynomials.dirichlet_sums import log_height
from jaxbern.polynomials.lattices import look_up, nearest, neighbours, order_with, position

_STRIDES = (1.0, 4.0, 16.0)
_SHIFTS = (0.3, 1.0, 3.0)
_LARGEST_TILT = 1.0


class Listed(NamedTuple):
    """Every point of a lattice, in the places of `exponents_at`."""

    lattice: Atoms

    def first_atoms(self, data: Data) -> Atoms:
        return self.lattice

    def offer(self, data: Data, v: Array, atoms: Atoms, weights: Array, scorer: Scorer) -> Offer:
        count, parts = self.lattice.powers.shape
        scores = scorer(sums.weighted_sums(data, v, self.lattice), self.lattice)
        top, last = order_with(count, parts), parts - 1
        moves = [pair for part in range(last) for pair in [(part, last), (last, part)]]
        beside = look_up(
            scores, np.stack([neighbours(top, parts, *move) for move in moves]), -np.inf
        )
        spread = jnp.zeros(count).at[position(jnp, atoms.powers, top)].add(weights)
        return Offer(self.lattice, spread, scores, scores >= beside.max(axis=0))


class Climb(NamedTuple):
    """Climbs the score from each atom, and from the lattice points nearest some of the rows."""

    degree: Array
    measure: Measure
    restore: Array
    """The permutation that takes the parts back to the order that `measure` expects."""
    seeds: Array
    """Its length is the number of rows to start from."""

    def first_atoms(self, data: Data) -> Atoms:
        scattered = data.mass / -np.log(np.random.default_rng(0).random(data.mass.shape))
        return self._atoms(self._starts(data, scattered))

    def offer(self, data: Data, v: Array, atoms: Atoms, weights: Array, scorer: Scorer) -> Offer:
        neglect = data.mass / v
        starts = jnp.concatenate([atoms.powers, self._starts(data, neglect)])
        powers, scores = self._climb(data, v, starts, scorer)
        # Several starts often arrive at one point, or at an atom that is already in use.
        held = jnp.where(weights > 0, _fingerprints(atoms.powers), -1)
        repeated = _repeats(jnp.concatenate([held, _fingerprints(powers)]))[len(weights) :]
        chosen, usable = best_places(jnp.where(repeated, -jnp.inf, scores), len(weights) // 2)
        new = self._atoms(powers[chosen])
        new = new._replace(log_height=jnp.where(usable, new.log_height, -jnp.inf))
        stale = (
            ~(weights > 0)
            & _repeats(jnp.concatenate([_fingerprints(new.powers), _fingerprints(atoms.powers)]))[
                len(chosen) :
            ]
        )
        atoms = atoms._replace(log_height=jnp.where(stale, -jnp.inf, atoms.log_height))
        atoms = jax.tree.map(lambda *each: jnp.concatenate(each), atoms, new)
        scores = scorer(sums.weighted_sums(data, v, atoms), atoms)
        return Offer(atoms, jnp.pad(weights, (0, len(chosen))), scores, scores > 0)

    def _atoms(self, powers: Array, roughly: bool = False) -> Atoms:
        entries = self.measure(powers[:, self.restore] + 1, roughly)
        return Atoms(powers, log_height(powers + 1), entries)

    def _starts(self, data: Data, priority: Array) -> Array:
        """The points nearest the rows of highest priority, and the vertices."""
        rows = best_places(priority.ravel(), len(self.seeds))[0]
        shares = jnp.exp(lax.collapse(data.logs.mT, 0, 2)[rows])
        vertices = self.degree * jnp.eye(shares.shape[1])
        return jnp.concatenate([nearest(shares, self.degree), vertices])

    def _climb(self, data: Data, v: Array, starts: Array, scorer: Scorer) -> tuple[Array, Array]:
        """The best point found from each start, and roughly its score.

        The sum over the rows is known at every neighbour, from the mean ratios of the parts, and
        the best neighbour gives a direction to stride in. The sum also rises toward the component
        that is highest at the rows' weighted geometric mean, which is the step of mean shift.
        """
        count, parts = starts.shape
        here = self._atoms(starts, roughly=True)
        moments = sums.weighted_sums(data, v, here, _features)
        gradient, logs, ratios = jnp.split(moments, [1, 1 + parts], axis=1)
        beside = ratios.reshape(count, parts, parts) * starts[:, None] / (starts[:, :, None] + 1)
        gain, loss = self._price_changes(here, scorer)
        merit = scorer.feasible * beside + gain[:, :, None] + loss[:, None]
        merit = jnp.where((starts[:, None] > 0) & ~np.eye(parts, dtype=bool), merit, -jnp.inf)
        move = at_largest(merit.reshape(count, -1)).reshape(merit.shape)
        taker, giver = move.sum(axis=2), move.sum(axis=1)
        room = jnp.sum(giver * starts, axis=1, keepdims=True)
        strides = starts + jnp.minimum(np.array(_STRIDES)[:, None, None], room) * (taker - giver)

        gradient = jnp.maximum(gradient, 1e-200)
        slope = jnp.where(starts > 0, (gain - loss) / 2, gain)
        steepest = jnp.abs(slope).max(axis=1, keepdims=True) / _LARGEST_TILT
        own = jnp.log(starts + 0.5)
        pull = jnp.clip(logs / gradient + jnp.log(self.degree + parts / 2) - own, -30, 30)
        pull = scorer.feasible * jnp.where(gradient > 1e-200, pull, 0.0) * gradient + slope
        pull /= jnp.maximum(scorer.feasible * gradient, jnp.maximum(steepest, 1e-200))
        shares = jax.nn.softmax(own + np.array(_SHIFTS)[:, None, None] * pull)
        trials = jnp.concatenate([starts[None], strides, nearest(shares, self.degree)])

        tried = self._atoms(lax.collapse(trials, 0, 2), roughly=True)
        scores = scorer(sums.weighted_sums(data, v, tried), tried).reshape(-1, count)
        # A start is offered as it stands and by its best move, since it may be in use already.
        top = scores[1:].max(axis=0)
        moved = jnp.sum(at_largest(scores[1:].T).T[..., None] * trials[1:], axis=0)
        return jnp.concatenate([moved, trials[1], starts]), jnp.concatenate(
            [top, scores[1], scores[0]]
        )

    def _price_changes(self, here: Atoms, scorer: Scorer) -> tuple[Array, Array]:
        """How the constraints' share of the score changes if a part gains a unit, or loses one."""
        count, parts = here.powers.shape
        partner = at_largest(here.powers)
        steps = np.array([1.0, -1.0])[:, None, None, None] * (np.eye(parts) - partner[:, None])
        moved = jnp.maximum(here.powers[:, None] + steps, 0).reshape(-1, parts)
        entries = self._atoms(moved, roughly=True).entries
        changes = (entries @ scorer.prices).reshape(2, count, parts)
        gain, loss = changes - (here.entries @ scorer.prices)[:, None]
        return gain, loss


def _features(logs: Array) -> Array:
    """1, each log y_l, and each y_i / y_j."""
    parts = jnp.exp(logs)
    ratios = lax.collapse(parts[:, None] * (1 / parts), 0, 2)
    return jnp.concatenate([jnp.ones_like(logs[:1]), logs, ratios])


def _fingerprints(powers: Array) -> Array:
    """One integer for each point, the same for two different points about once in 2^36 pairs."""
    factors = np.random.default_rng(0).integers(2**40, size=powers.shape[1])
    return jnp.sum(powers.astype(jnp.int64) * factors, axis=1)


def _repeats(keys: Array) -> Array:
    """Whether each key has come before."""
    ordered, origin = lax.sort((keys, jnp.arange(len(keys))), is_stable=True)
    return jnp.zeros(len(keys), bool).at[origin[1:]].set(ordered[1:] == ordered[:-1])
