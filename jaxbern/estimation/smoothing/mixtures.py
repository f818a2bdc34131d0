"""Mixtures of two or three members of a two-parameter exponential family, fitted on bins by EM.

The members are normalised on the bins, so one that a bound cuts off, or a flat one, is no special
case. Each M step is one damped Newton step.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.estimation.smoothing.log_linear import Estimates

MOST_MEMBERS = 3
_SETTLING = 6
"""So many steps fit the members to their first shares of the data, before those shares move."""

_PRIOR_SIZE = 0.3
"""How many observations, spread as the data are, keep each member from collapsing."""

_SAFE_SIZE = 20.0
"""They fade for a member with more observations than this, which they would only widen."""


def fit_mixtures(
    counts: Array,
    start: Array,
    offsets: Array,
    designs: Array,
    coefficients: Array,
    members: np.ndarray,
    steps: int,
) -> Estimates:
    """For each family, the better of an even start and one with a member on the highest peak.

    `designs` has shape (mixtures, 2, bins), and `coefficients` are those of one member alone.
    """
    one, other = designs[:, 0], designs[:, 1]
    moments = jnp.stack([jnp.ones_like(one), one, other, one**2, one * other, other**2], axis=-1)
    first = _first_shares(counts, start - offsets, members)
    prior = _PRIOR_SIZE * jnp.exp(start) * _used(members)[..., None]
    shape = len(members), 2, MOST_MEMBERS, len(counts)

    def heights(coefficients: Array) -> Array:
        logs = offsets[:, None] + coefficients @ designs
        return jnp.exp(logs - lax.stop_gradient(logs.max(axis=-1, keepdims=True)))

    def step(carry: tuple[Array, Array], settled: Array) -> tuple[tuple[Array, Array], None]:
        coefficients, weights = carry
        own = heights(coefficients)
        size, x, y, xx, xy, yy = jnp.unstack(own @ moments, axis=-1)
        joint = (own * (weights / size)[..., None]).reshape(shape) + 1e-200
        shares = joint / (joint[:, :, :1] + joint[:, :, 1:2] + joint[:, :, 2:])
        taken = jnp.where(settled, lax.collapse(shares, 1, 3), first) * counts
        taken += prior / (1 + (weights[..., None] / _SAFE_SIZE) ** 2)
        mass, seen_x, seen_y = jnp.unstack(taken @ moments[..., :3], axis=-1)
        x, y, mass = x / size, y / size, mass + 1e-100
        xx, xy, yy = xx / size - x * x + 1e-9, xy / size - x * y, yy / size - y * y + 1e-9
        dx, dy, determinant = seen_x / mass - x, seen_y / mass - y, abs(xx * yy - xy * xy) + 1e-18
        move = jnp.stack([yy * dx - xy * dy, xx * dy - xy * dx], axis=-1) / determinant[..., None]
        length = jnp.sqrt(abs(move[..., 0] * dx + move[..., 1] * dy) + 1e-12)
        return (coefficients + move / (1 + 1.5 * length[..., None]), mass), None

    carry = jnp.repeat(coefficients[:, None], 2 * MOST_MEMBERS, axis=1), first @ counts
    coefficients, weights = lax.scan(step, carry, jnp.arange(steps) >= _SETTLING)[0]
    own = heights(coefficients)
    mixed = (own * (weights / own.sum(axis=-1))[..., None]).reshape(shape).sum(axis=2) + 1e-200
    logs = jnp.log(mixed / mixed.sum(axis=-1, keepdims=True))
    merits = logs @ counts
    return Estimates(
        jnp.where(merits[:, :1] < merits[:, 1:], logs[:, 1], logs[:, 0]), 3.0 * members - 1
    )


def _used(members: np.ndarray) -> np.ndarray:
    return np.tile(np.arange(MOST_MEMBERS) < members[:, None], 2)


def _first_shares(counts: Array, log_heights: Array, members: np.ndarray) -> Array:
    """Each member's share of each bin, with shape (mixtures, 2 * MOST_MEMBERS, bins)."""
    ranks = (counts @ np.triu(np.ones((len(counts),) * 2)) - counts / 2) / counts.sum()
    peak = ranks[jnp.argmax(jnp.where(abs(ranks - 0.5) < 0.47, log_heights, -jnp.inf), axis=1)]
    place = np.arange(MOST_MEMBERS)
    spread = (members[:, None] - np.arange(2))[..., None]
    on_peak, unused = (
        (place == spread) & (spread < members[:, None, None]),
        place >= members[:, None, None],
    )
    centres = jnp.where(on_peak, peak[:, None, None], (place + 0.5) / spread)
    widths = np.where(on_peak, 0.12, np.where(spread == 1, 10, 0.4 / spread))
    heights = np.where(unused, -1e3, on_peak * 1.1)
    logs = heights[..., None] - ((ranks - centres[..., None]) / widths[..., None]) ** 2 / 2
    return lax.collapse(jax.nn.softmax(logs, axis=2), 1, 3)
