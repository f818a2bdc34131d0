"""Many lanes, a chunk at a time: as many as stay in a CPU's cache, or fit a GPU's memory."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

CPU_LANES = 256
CPU_ELEMENTS = 400_000
"""A CPU's chunk spreads a kernel's fixed cost over enough lanes, and still stays in cache."""

ACCELERATOR_ELEMENTS = 2**26
"""Elsewhere only memory bounds a chunk's largest array."""


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def lanes_per_chunk(elements: int) -> int:
    """How many lanes to work on together, if each one's largest array has `elements`."""
    if on_cpu():
        return max(1, min(CPU_LANES, CPU_ELEMENTS // elements))
    return max(1, ACCELERATOR_ELEMENTS // elements)


def rows_per_chunk(elements: int) -> int:
    """How many rows of one sample to work on together, if each needs arrays of `elements`."""
    most = CPU_ELEMENTS // 4 if on_cpu() else ACCELERATOR_ELEMENTS
    return max(1, most // elements)


def in_chunks(function: Callable[..., Any], *args: Any, elements: int) -> Any:
    """`function(*args)`, computed a chunk of lanes at a time, or all at once for 0 `elements`.

    Shared arrays are broadcast.
    """
    lanes = common_length(args, axis=0)
    if not lanes:
        one = jax.tree.map(lambda a: jax.ShapeDtypeStruct((1, *a.shape[1:]), a.dtype), args)
        shapes = jax.eval_shape(function, *one)
        return jax.tree.map(lambda a: jnp.zeros((0, *a.shape[1:]), a.dtype), shapes)
    count = -(-lanes // lanes_per_chunk(elements)) if elements else 1
    size = -(-lanes // count)

    def on_chunk(rows: jax.Array | None) -> Any:
        def take(array: jax.Array) -> jax.Array:
            if rows is None or len(array) == 1:
                return jnp.broadcast_to(array, (size, *array.shape[1:]))
            return jnp.asarray(array).at[rows].get(mode="promise_in_bounds")

        return function(*jax.tree.map(take, args))

    if count == 1:
        return on_chunk(None)
    # The last chunk repeats the last lane, so that one compiled body serves them all.
    rows = np.minimum(np.arange(count * size, dtype=np.int32), lanes - 1)
    chunks = lax.map(on_chunk, rows.reshape(count, size))
    return jax.tree.map(lambda a: a.reshape(count * size, *a.shape[2:])[:lanes], chunks)


def common_length(args: Any, axis: int) -> int:
    return np.broadcast_shapes(*((array.shape[axis],) for array in jax.tree.leaves(args)))[0]
