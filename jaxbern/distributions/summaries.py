"""Modes, entropies and tail means, of any of the package's distributions."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.meshes import scan

_LEVELS = np.r_[0, (np.arange(1000) + 0.5) / 1000, 1]
"""A peak is sought at these quantiles, so it must hold a thousandth of the probability."""

_EDGES = (np.arange(251) + 0.5) / 251
"""Modes are counted on these bins, which resolve an excess of about 0.005."""

_ZOOMS, _POINTS = 4, 21
"""Each zoom narrows a mode's bracket tenfold."""

_DRAWS, _CLIMBS = 2048, 60
_RATES = 10 ** np.linspace(-7, 0.5, 31)
"""The lengths of step that each climb on a simplex tries. The best is taken."""

_TAIL_STEP = 0.125
_TAIL_NODES = np.arange(-3, 4, _TAIL_STEP)
"""Of the tanh-sinh rule, which goes on to 1e-35 of a tail and suits a power's singularity."""


def _of_each(function: Callable[..., Array]) -> Callable[..., Array]:
    """From a function of one density to a function of a batch."""

    @functools.wraps(function)
    def mapped(density: Any, *shared: Any) -> Array:
        def each(one: Any) -> Array:
            return function(one, *shared)

        for _ in density.batch_shape:
            each = jax.vmap(each)
        return each(density)

    return jax.jit(mapped)


def _heights(density: Any, x: Array) -> Array:
    logs = density._log_prob(x)
    return jnp.where(jnp.isfinite(x), logs, -np.inf)


@_of_each
def find_mode(density: Any) -> Array:
    density = lax.stop_gradient(density)

    def zoom(x: Array) -> Array:
        best = jnp.argmax(_heights(density, x))
        around = x[jnp.clip(best + np.array([-1, 1]), 0, len(x) - 1)]
        low, high = jnp.where(jnp.isfinite(around), around, x[best])
        return jnp.linspace(low, high, _POINTS)

    first = zoom(density._quantile(_LEVELS.astype(density.low.dtype), False))
    x = scan(lambda x, _: (zoom(x), None), first, length=_ZOOMS)[0]
    return x[jnp.argmax(_heights(density, x))]


@_of_each
def count_modes(density: Any, least: Array) -> Array:
    """By excess mass (Müller & Sawitzki 1991), on a histogram of equally likely bins."""
    edges = density._quantile(_EDGES.astype(density.low.dtype), False)
    widths, places = jnp.diff(edges), np.arange(len(_EDGES) - 1)
    after = places[:, None] <= places
    # Entry (i, j) is the widest, and so lowest, bin on the way from i to j.
    onward = lax.cummax(jnp.where(after, widths, 0), axis=1)
    lowest = jnp.where(after, onward, onward.T)
    higher = (widths < widths[:, None]) | ((widths == widths[:, None]) & ~after)
    saddles = jnp.min(lowest, axis=1, where=higher, initial=np.inf, keepdims=True)
    excess = jnp.where(lowest < saddles, 1 - widths / saddles, 0).mean(axis=1)
    return jnp.sum(excess >= least)


@_of_each
def entropy(density: Any) -> Array:
    if density.event_shape:
        return -density.expect(lambda y: density._density(y, True))
    return -density._expect(density._log_prob)


@functools.partial(jax.jit, static_argnames="upper")
def tail_mean(density: Any, q: Array, upper: bool) -> Array:
    """The quantile, and the mean excess over it: that of the point masses, and that of the rest."""
    cut, side = density._whole_quantile(q, False), 1 if upper else -1
    continuous, (values, held) = density.continuous, density.point_masses
    beyond = continuous._tail(cut, upper)
    angles = (np.pi * np.sinh(_TAIL_NODES)).reshape(-1, *[1] * cut.ndim)
    shares = 1 / (1 + np.exp(angles))
    weights = _TAIL_STEP * np.hypot(np.pi, angles) * shares / (1 + np.exp(-angles))
    levels = jnp.maximum(beyond * shares.astype(cut.dtype), np.finfo(cut.dtype).tiny)
    # From an open end the excess is over 0, and not over the infinite quantile.
    origin = jnp.where(jnp.isinf(cut), 0, cut)
    gaps = continuous._quantile(levels, upper) - origin
    excess = beyond * jnp.sum(weights.astype(cut.dtype) * gaps, axis=0, where=jnp.isfinite(gaps))
    on_masses = held * (side * (values - cut[..., None]) > 0) * (values - origin[..., None])
    share = 1 - q if upper else q
    mean = origin + ((1 - held.sum(axis=-1)) * excess + on_masses.sum(axis=-1)) / share
    # A tail that has no mean shows in that of the whole.
    whole = density.mean
    diverges = (whole == side * np.inf) | (jnp.isnan(whole) & ~jnp.isnan(cut))
    return jnp.where(share == 0, cut, jnp.where(diverges, side * np.inf, mean))


@_of_each
def find_simplex_mode(density: Any) -> Array:
    density = lax.stop_gradient(density)
    draws = density.sample(jax.random.key(0), (_DRAWS,))
    rates = np.append(0, _RATES).astype(draws.dtype)[:, None]

    def height(logs: Array) -> Array:
        return density._density(jax.nn.softmax(logs), True)

    def best_of(logs: Array) -> Array:
        return logs[jnp.nanargmax(height(logs))]

    logs = jnp.log(draws + np.finfo(draws.dtype).tiny)
    # The draws' covariance scales the step, so that a tight ratio does not stall a loose one.
    spread = jnp.cov(logs - logs.mean(axis=1, keepdims=True), rowvar=False)

    def climb(logs: Array, _: None) -> tuple[Array, None]:
        return best_of(logs + rates * jnp.nan_to_num(spread @ jax.grad(height)(logs))), None

    return jax.nn.softmax(scan(climb, best_of(logs), length=_CLIMBS)[0])
