"""Bands and intervals from a batch of densities."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.arrays import Numbers, as_scalar, is_traced, namespace


def at_points(density: Any, method: str, points: Any) -> Array:
    """A method of every density at every point: shape `(*batch_shape, *the points' shape)`."""
    first = jax.tree.map(lambda leaf: leaf[(0,) * len(density.batch_shape)], density)
    return _at_points(density, method, first._read(points))


def of_each(density: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of each density in a batch, with the batch's axes first."""
    shape = density.batch_shape
    flat = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, len(shape)), density)
    size = next(size for size in range(250, 0, -1) if np.prod(shape) % size == 0)
    results = lax.map(function, flat, batch_size=size)
    return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), results)


def _evaluate_each(density: Any, method: str, points: Array) -> Array:
    return of_each(density, lambda one: getattr(one, method)(points))


_at_points = jax.jit(_evaluate_each, static_argnums=1)


def central_interval(
    values: Numbers, level: Any, simultaneous: bool = False
) -> tuple[Array, Array]:
    """The lower and upper ends over the first axis of `values`.

    A simultaneous band is the narrowest between matching order statistics that holds `level` of the
    draws at every point at once (Besag, Green, Higdon & Mengersen 1995).
    """
    level = as_scalar(level, "level")
    if not is_traced(level) and not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    xp = namespace(values, level)
    values = xp.asarray(values)
    if not simultaneous:
        ends = xp.quantile(values * 1.0, xp.stack([1 - level, 1 + level]) / 2, axis=0)
        return jnp.asarray(ends[0]), jnp.asarray(ends[1])
    count, ordered = len(values), xp.sort(values, axis=0)
    flat, columns = values.reshape(count, -1).T, ordered.reshape(count, -1).T
    search = xp.vectorize(xp.searchsorted, excluded={2}, signature="(n),(n)->(n)")
    # A draw's depth is how far in from either end the band may be cut without losing it.
    depths = xp.minimum(
        search(columns, flat, "right") - 1, count - 1 - search(columns, flat, "left")
    )
    cut = xp.sort(depths.min(axis=0))[xp.floor((1 - level) * count).astype(int)]
    cut = xp.minimum(cut, (count - 1) // 2)
    return jnp.asarray(ordered[cut]), jnp.asarray(ordered[count - 1 - cut])
