"""Training every member on each fold's complement, and weighting them by the rows held out.

Each array of layers has a first axis over the folds. All the work is in float64.
"""

import functools
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.hashing import uniforms
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.meshes import fori_loop, scan, while_loop
from jaxbern.numerics.precision import TINY, widen
from jaxbern.numerics.progress import progress_bar
from jaxbern.regression.head import Role
from jaxbern.regression.networks import MEMBERS, Design, Layers, log_prior, start_layers

FOLDS = 5

_BATCH, _STEPS = 64, 25
"""The rows in a step, and the steps in a round. The held-out rows are scored after each round."""

_LEAST_ROUNDS, _MORE_ROUNDS = 30.5, 6.0
"""There are the first, and the second times the cube root of the rows: 2,250 steps for 1,000."""

_RATE, _WARMUP = 0.03, 20
"""Adam's rate rises to this over so many steps, and then falls to 0 along a cosine."""

_ADAM = optax.scale_by_adam(b2=0.99, eps=1e-4)
"""It forgets quickly, since gradients grow as the densities narrow. The floor rests a dead unit."""

_AVERAGING = 0.1
"""What is scored is a moving average of the layers, which gives each step this weight."""

_MOST_HELD_OUT = 1024
"""So many rows of each fold tell the members apart well enough."""

_LOG_WIDENINGS = np.log([1.0, 1.25, 1.6, 2.2])
"""A member's atoms grow too narrow long before their places overfit. So it is scored with them
widened by the best of these factors."""

_KEPT_WIDENING = 0.5
"""The share of that logarithm that stays. Mixing the folds' densities supplies the rest."""

_LAYER_STEP, _GRADIENT_STEP, _SQUARE_BITS = 2.0**-13, 2.0**-14, 5
"""The precision of the state between rounds: far coarser than float64, far finer than a step."""

_FAR_BEHIND, _SURELY_BEHIND = 0.2, 4.0
"""A member gets no weight if it trails the best by so many nats a row, and so many standard errors.
A small share of it would insure a few far rows, and spoil the moments at all the others."""

_STACKING_STEPS = 200
"""Of EM. They leave a useless member a weight of about 1 / steps or less."""

_LAYERS, _SHUFFLE, _BATCHES, _BLURS = np.arange(4) * 2**40
"""Where each use of random numbers starts in the key's stream."""


class Rows(NamedTuple):
    """Each array has a first axis over the rows."""

    response: Any
    covariates: Numbers
    mean: Numbers | None
    mass: Numbers


class Trained(NamedTuple):
    layers: Layers
    weights: Array
    """The members'."""
    scores: Array
    """Each member's mean log-likelihood of the rows that it held out."""


class _Plan(NamedTuple):
    key_data: Numbers
    order: Numbers
    """The rows' places, shuffled, and then those of the rows with no mass."""
    running: Numbers
    """The mass before each of those, and the total."""
    edges: Numbers
    """Where each fold starts among them, and where the last ends."""
    held_out: Numbers
    held_mass: Numbers
    """Shape (folds, rows): the places of the rows that are scored, and their shares of mass."""
    rounds: Numbers


class _Best(NamedTuple):
    """Each member, at the round in which it scored best."""

    layers: Layers
    scores: Numbers
    row_scores: Numbers
    """Shape (members, folds, rows)."""


class _State(NamedTuple):
    layers: Layers
    moments: Any
    average: Layers
    best: _Best
    rounds: Numbers


def train(key: Array, design: Design, rows: Rows, progress: bool) -> Trained:
    """A plain call and a traced one take the same rounds."""
    key_data = jax.random.key_data(key)
    with jax.enable_x64():
        if is_traced(key_data, design, rows):
            return _train_lanes(*lax.stop_gradient((key_data, design, rows)))
        start = _start(np, np.asarray(key_data), design, rows)
        design, rows, (plan, state) = jax.device_put((design, rows, start))
        for _ in progress_bar(range(int(plan.rounds)), progress):
            state = jax.block_until_ready(_round(design, rows, plan, state))
        return _stack(plan, state.best)


@jax.jit
def _train_lanes(key_data: Array, design: Design, rows: Rows) -> Trained:
    def one_lane(key_data: Array, design: Design, rows: Rows) -> Trained:
        plan, state = _start(jnp, key_data, design, rows)
        advance = functools.partial(_round, design, rows, plan)
        return _stack(plan, while_loop(lambda s: s.rounds < plan.rounds, advance, state).best)

    outputs = FOLDS * len(MEMBERS) * len(_LOG_WIDENINGS) * design.head.size
    elements = outputs * min(len(rows.mass), _MOST_HELD_OUT) + rows.covariates.size
    return each_lane(one_lane, elements)(key_data, design, rows)


def _start(xp: ModuleType, key_data: Numbers, design: Design, rows: Rows) -> tuple[_Plan, _State]:
    """Rows with no mass change nothing, wherever they lie."""
    kept = rows.mass > 0
    order = xp.argsort(uniforms(key_data, _SHUFFLE + xp.cumsum(kept)) + ~kept)
    running = xp.pad(xp.cumsum(rows.mass[order]), (1, 0))
    edges = kept.sum() * np.arange(FOLDS + 1) // FOLDS
    ranks = edges[:-1, None] + np.arange(min(-(-len(kept) // FOLDS), _MOST_HELD_OUT))
    is_own = ranks < edges[1:, None]
    held_out = order[is_own * ranks]
    held_mass = is_own * rows.mass[held_out]
    rounds = xp.ceil(_LEAST_ROUNDS + _MORE_ROUNDS * kept.sum() ** (1 / 3)).astype(int)
    plan = _Plan(key_data, order, running, edges, held_out, held_mass / held_mass.sum(), rounds)

    layers = start_layers(xp, lambda places: uniforms(key_data, _LAYERS + places), FOLDS, design)
    moments = jax.tree.map(lambda a: xp.zeros(a.shape, a.dtype), jax.eval_shape(_ADAM.init, layers))
    scores = xp.full(len(MEMBERS), -np.inf, float), xp.zeros((len(MEMBERS), *ranks.shape))
    return plan, _State(layers, moments, layers, _Best(layers, *scores), xp.zeros((), int))


@jax.jit
def _round(design: Design, rows: Rows, plan: _Plan, state: _State) -> _State:
    design, total = widen(design), plan.running[-1]
    starts = plan.running[plan.edges[1:]]
    sizes = total - jnp.diff(plan.running[plan.edges])

    def loss(layers: Layers, start: Array, size: Array, noise: Array) -> Array:
        # One row from each of some equal strata of the mass that follows the fold, and wraps round.
        levels = (start + size * (np.arange(_BATCH) + noise[0]) / _BATCH) % total
        places = plan.order[jnp.searchsorted(plan.running[1:], levels, side="right")]
        scores = _score(design, rows, _LOG_WIDENINGS[:1], layers, places, noise[1])
        return -scores.sum() / _BATCH - log_prior(layers, design.head._roles) / size

    def step(carry: tuple, count: Array) -> tuple[tuple, None]:
        layers, moments, average = carry
        noise = uniforms(plan.key_data, _BATCHES + 2 * _BATCH * count + np.arange(2 * _BATCH))
        of_folds = jax.vmap(jax.grad(loss), (0, 0, 0, None))
        gradient = of_folds(layers, starts, sizes, noise.reshape(2, _BATCH))
        updates, moments = _ADAM.update(gradient, moments)
        decay = (1 + jnp.cos(np.pi * count / (plan.rounds * _STEPS + 1))) / 2
        rate = _RATE * jnp.minimum(count / _WARMUP, 1) * decay
        layers = optax.tree.add_scale(layers, -rate, updates)
        return (layers, moments, optax.incremental_update(layers, average, _AVERAGING)), None

    counts = state.rounds * _STEPS + np.arange(1, _STEPS + 1)
    layers, moments, average = scan(step, state[:3], counts)[0]
    best = _keep_best(design, rows, plan, average, state.best)
    return _State(*_coarsened(layers, moments), average, best, state.rounds + 1)


def _score(
    design: Design, rows: Rows, widenings: np.ndarray, layers: Layers, places: Array, noise: Array
) -> Array:
    """Of one fold, with shape (widenings, members, places)."""
    batch, head = widen(jax.tree.map(lambda each: each[places], rows)), design.head
    outputs = design.outputs(layers, batch.covariates, batch.mean)
    wider = (head._roles == Role.WIDTH)[:, None] * widenings
    return head._score(
        outputs[:, None] + wider[..., None, None], head._blurred(batch.response, noise)
    )


def _keep_best(design: Design, rows: Rows, plan: _Plan, layers: Layers, best: _Best) -> _Best:
    """All the folds of a member stop together, since one fold's rows are too few to say when."""
    noise = uniforms(plan.key_data, _BLURS + np.arange(plan.held_out.shape[1]))
    score = functools.partial(_score, design, rows, _LOG_WIDENINGS)
    found = jax.vmap(score, (0, 0, None), 2)(layers, plan.held_out, noise)
    totals = jnp.sum(found * plan.held_mass, axis=(2, 3))
    chosen, scores = jnp.argmax(totals, axis=0), jnp.max(totals, axis=0)
    wider = (design.head._roles == Role.WIDTH) * jnp.asarray(_LOG_WIDENINGS)[chosen, None]
    layers = layers._replace(constants=layers.constants + _KEPT_WIDENING * wider[..., None])
    better = (scores > best.scores)[:, None, None]
    return _Best(
        jax.tree.map(lambda a, b: jnp.where(better[-a.shape[1] :], a, b), layers, best.layers),
        jnp.fmax(scores, best.scores),
        jnp.where(better, found[chosen, np.arange(len(MEMBERS))], best.row_scores),
    )


def _coarsened(layers: Layers, moments: Any) -> tuple[Layers, Any]:
    """Training is chaotic. Without rounding, the last bits by which `vmap` or a GPU differs would
    grow into another fit."""

    def on_grid(tree: Any, step: float) -> Any:
        return jax.tree.map(lambda each: jnp.round(each / step) * step, tree)

    exponent = np.finfo(np.float64).nexp
    squares = jax.tree.map(lambda a: lax.reduce_precision(a, exponent, _SQUARE_BITS), moments.nu)
    moments = moments._replace(mu=on_grid(moments.mu, _GRADIENT_STEP), nu=squares)
    return on_grid(layers, _LAYER_STEP), moments


@jax.jit
def _stack(plan: _Plan, best: _Best) -> Trained:
    """The weights under which the members' mixture best predicts the rows held out."""
    mass, handicaps = plan.held_mass.ravel(), np.array([[each.handicap] for each in MEMBERS])
    scores = best.row_scores.reshape(len(MEMBERS), -1) - handicaps * (mass @ mass)
    likelihoods = jnp.exp(scores - scores.max(axis=0)) + TINY

    def improve(_: Array, weights: Array) -> Array:
        return weights * (likelihoods @ (mass / (weights @ likelihoods)))

    gaps = scores[jnp.argmax(scores @ mass)] - scores
    errors = jnp.sqrt(gaps.var(axis=1, where=mass > 0) * (mass @ mass))
    is_rival = gaps @ mass <= jnp.maximum(_FAR_BEHIND, _SURELY_BEHIND * errors)
    weights = fori_loop(0, _STACKING_STEPS, improve, is_rival / is_rival.sum())
    return Trained(best.layers, weights, best.scores)
