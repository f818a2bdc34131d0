"""Training every member on each fold's complement, and weighting them by the rows held out."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from tqdm.auto import tqdm

from jaxbern.numerics.arrays import is_traced
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.meshes import fori_loop, scan, while_loop
from jaxbern.numerics.precision import widen
from jaxbern.numerics.records import Record, static
from jaxbern.regression.covariates import Columns
from jaxbern.regression.head import Head, Role
from jaxbern.regression.networks import MEMBERS, Layers, log_prior, start_layers, to_outputs
from jaxbern.regression.scaling import Scaling

FOLDS = 5
S = dict(B=128, lr=0.03, steps=25, rounds=1.0, ema=0.9, wid=(0.8, 1.0, 1.25, 1.6, 2.2), b2=0.99, stack=0.2)
_MOST_HELD_OUT = 1024
_GOLDEN = (5**0.5 - 1) / 2


class Rows(NamedTuple):
    """Each array has a first axis over the rows."""

    response: Any
    covariates: Array
    mean: Array | None
    mass: Array


class Design(Record):
    """What turns covariates into a head's outputs, but for the layers."""

    head: Head
    scaling: Scaling
    columns: Columns = static()

    def outputs(self, layers: Layers, covariates: Array, mean: Array | None) -> Array:
        """For one fold, with shape (outputs, members, rows)."""
        features = self.scaling.features(covariates, self.columns)
        outputs = to_outputs(layers, features, self.head._roles)
        if mean is None:
            return outputs
        places = self.head._places(mean)[:, None]
        return outputs + jnp.pad(places, [(0, len(outputs) - len(places)), (0, 0), (0, 0)])


class Trained(NamedTuple):
    layers: Layers
    """With a first axis over the folds."""
    weights: Array
    """The members'."""
    scores: Array
    """Each member's mean log-likelihood of the rows that it held out."""


class _Folds(NamedTuple):
    order: Array
    """The rows' places, shuffled, and then those of the rows with no mass."""
    running: Array
    """The mass before each, and the total."""
    edges: Array
    rounds: Array


class _State(NamedTuple):
    layers: Layers
    moments: Any
    average: Layers
    best: Layers
    row_scores: Array
    scores: Array
    done: Array


def train(key: Array, design: Design, rows: Rows, progress: bool) -> Trained:
    if is_traced(key, design, rows):
        return _train_lanes(jax.random.key_data(key), design, rows)
    with jax.enable_x64():
        design, rows = jax.device_put((design, rows))
        folds, state = _start(key, design, rows)
        for _ in tqdm(range(int(folds.rounds)), disable=not progress, delay=2, unit="round", leave=False):
            state = jax.block_until_ready(_round(design, rows, folds, state))
        return _finish(rows, folds, state)


@jax.jit
def _train_lanes(key_data: Array, design: Design, rows: Rows) -> Trained:
    def one_lane(key_data: Array, design: Design, rows: Rows) -> Trained:
        folds, state = _start(jax.random.wrap_key_data(key_data), design, rows)
        step = functools.partial(_round, design, rows, folds)
        return _finish(rows, folds, while_loop(lambda s: s.done < folds.rounds, step, state))

    elements = FOLDS * len(MEMBERS) * design.head.size * _MOST_HELD_OUT + rows.covariates.size
    return each_lane(one_lane, elements)(*jax.lax.stop_gradient((key_data, design, rows)))


def _optimizer() -> Any:
    return optax.scale_by_adam(b2=S["b2"])


@jax.jit
def _start(key: Array, design: Design, rows: Rows) -> tuple[_Folds, _State]:
    first, second = jax.random.split(key)
    kept = rows.mass > 0
    order = jnp.argsort(jax.random.uniform(first, kept.shape)[jnp.cumsum(kept) - 1] + ~kept)
    running = jnp.pad(jnp.cumsum(rows.mass[order]), (1, 0))
    rounds = jnp.ceil(S["rounds"] * (30 + 6 * kept.sum() ** (1 / 3))).astype(int)
    folds = _Folds(order, running, kept.sum() * np.arange(FOLDS + 1) // FOLDS, rounds)
    layers = start_layers(second, FOLDS, len(design.scaling.centre), design.head.size)
    row_scores = jnp.zeros((len(MEMBERS), *_held_out(rows, folds)[0].shape))
    scores = jnp.full(len(MEMBERS), -np.inf)
    return folds, _State(layers, _optimizer().init(layers), layers, layers, row_scores, scores, jnp.zeros((), int))


def _held_out(rows: Rows, folds: _Folds) -> tuple[Array, Array]:
    """For each fold, the places of its first rows, and their masses."""
    count = min(-(-len(rows.mass) // FOLDS), _MOST_HELD_OUT)
    ranks = folds.edges[:-1, None] + np.arange(count)
    own = ranks < folds.edges[1:, None]
    places = folds.order[jnp.where(own, ranks, 0)]
    return places, own * rows.mass[places]


def _scores(design: Design, layers: Layers, rows: Rows, places: Array, uniform: Array, widenings=(1.0,)) -> Array:
    """Of one fold, with shape (widenings, members, places)."""
    batch = widen(jax.tree.map(lambda each: each[places], rows))
    outputs = design.outputs(layers, batch.covariates, batch.mean)
    wider = (design.head._roles == Role.WIDTH)[:, None] * np.log(widenings)
    response = design.head._blurred(batch.response, uniform)
    return design.head._score(outputs[:, None] + wider[..., None, None], response)


@jax.jit
def _round(design: Design, rows: Rows, folds: _Folds, state: _State) -> _State:
    design, total, batch = widen(design), folds.running[-1], S["B"]
    starts, sizes = folds.running[folds.edges[1:]], total - jnp.diff(folds.running[folds.edges])

    def loss(layers: Layers, start: Array, size: Array, count: Array) -> Array:
        # One row from each of `batch` equal strata of the mass.
        offsets = (count * _GOLDEN * (1 + 2 * np.arange(batch) * (size > 4 * batch))) % 1
        levels = (start + size * (np.arange(batch) + offsets) / batch) % total
        places = folds.order[jnp.searchsorted(folds.running[1:], levels, side="right")]
        uniform = (count * 2**0.5 + np.arange(batch) * _GOLDEN) % 1
        scores = _scores(design, layers, rows, places, uniform)
        return -scores.sum() / batch - log_prior(layers, design.head._roles) / size

    def step(carry: tuple, count: Array) -> tuple[tuple, None]:
        layers, moments, average = carry
        gradient = jax.vmap(jax.grad(loss), (0, 0, 0, None))(layers, starts, sizes, count)
        updates, moments = _optimizer().update(gradient, moments)
        rate = S["lr"] * jnp.minimum(count / 20, 1) * (1 + jnp.cos(np.pi * count / (folds.rounds * S["steps"] + 1))) / 2
        layers = jax.tree.map(lambda a, b: a - rate * b, layers, updates)
        return (layers, moments, optax.incremental_update(layers, average, 1 - S["ema"])), None

    counts = state.done * S["steps"] + np.arange(1, S["steps"] + 1)
    layers, moments, average = scan(step, state[:3], counts)[0]

    places, mass = _held_out(rows, folds)
    uniform = (np.arange(1, places.shape[1] + 1) * _GOLDEN) % 1
    found = jax.vmap(lambda l, p: _scores(design, l, rows, p, uniform, S["wid"]), out_axes=2)(average, places)
    totals = jnp.sum(found * mass, axis=(2, 3)) / mass.sum()
    chosen, scores = jnp.argmax(totals, axis=0), jnp.max(totals, axis=0)
    better = scores > state.scores
    wider = (design.head._roles == Role.WIDTH) * jnp.log(np.array(S["wid"]))[chosen, None]
    widened = average._replace(constants=average.constants + wider[..., None])
    best = jax.tree.map(lambda new, old: jnp.where(better[-new.shape[1] :, None, None], new, old), widened, state.best)
    row_scores = jnp.where(better[:, None, None], found[chosen, np.arange(len(MEMBERS))], state.row_scores)
    return _State(layers, moments, average, best, row_scores, jnp.where(better, scores, state.scores), state.done + 1)


@jax.jit
def _finish(rows: Rows, folds: _Folds, state: _State) -> Trained:
    """Stacking, by EM."""
    mass = _held_out(rows, folds)[1].ravel()
    scores = state.row_scores.reshape(len(MEMBERS), -1)
    likelihoods = jnp.exp(scores - scores.max(axis=0))

    def improve(_: Array, weights: Array) -> Array:
        counts = weights * (likelihoods @ (mass / (weights @ likelihoods)))
        return counts / counts.sum()

    weights = fori_loop(0, 200, improve, jnp.full(len(MEMBERS), 1 / len(MEMBERS)))
    return Trained(state.best, weights, state.scores)
