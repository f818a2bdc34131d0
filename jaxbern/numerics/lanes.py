"""Functions that see all the lanes of a user's `vmap` at once.

Seeing the lanes lets a solver stop when the last one finishes without masking its state, work in
chunks that stay in a CPU's cache, and keep float64 under any nesting of `jit` and `vmap`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbern.numerics.arrays import moves

CPU_LANES = 256
CPU_ELEMENTS = 400_000
"""A CPU's chunk spreads a kernel's fixed cost over enough lanes, and still stays in cache."""

ACCELERATOR_ELEMENTS = 2**26
"""Elsewhere only memory bounds a chunk's largest array."""


def lanewise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of many lanes into a function of one that `vmap` maps back to it.

    `function` runs in float64. Each array it gets has a leading axis over the lanes, of length 1 if
    they all share the array; each array it returns has the full length. It must not close over
    traced values. Differentiating it is an error.
    """

    @jax.custom_batching.custom_vmap
    def on_lanes(*args: Any) -> Any:
        with jax.enable_x64():
            return function(*args)

    @on_lanes.def_vmap
    def merge_axes(outer: int, batched: list[Any], *args: Any) -> tuple[Any, Any]:
        with jax.enable_x64():
            args = jax.tree.map(lambda has, a: a if has else a[None], tuple(batched), args)
            inner = _common_length(args, axis=1)

            def merge(array: jax.Array) -> jax.Array:
                if array.shape[:2] == (1, 1):
                    return array[0]
                rest = array.shape[2:]
                return jnp.broadcast_to(array, (outer, inner, *rest)).reshape(outer * inner, *rest)

            merged = on_lanes(*jax.tree.map(merge, args))
            result = jax.tree.map(lambda a: a.reshape(outer, inner, *a.shape[1:]), merged)
        return result, jax.tree.map(lambda _: True, result)

    @functools.wraps(function)
    def on_one_lane(*args: Any) -> Any:
        with jax.enable_x64():
            lanes = on_lanes(*constant(jax.tree.map(lambda a: jnp.asarray(a)[None], args)))
            return jax.tree.map(lambda array: array[0], lanes)

    return on_one_lane


def each_lane(function: Callable[..., Any], elements: int) -> Callable[..., Any]:
    """A function of one lane, kept in float64 and mapped in chunks under any `vmap`."""
    return lanewise(functools.partial(in_chunks, jax.vmap(function), elements=elements))


def lanes_per_chunk(elements: int) -> int:
    """How many lanes to work on together, if each one's largest array has `elements`."""
    if jax.default_backend() == "cpu":
        return max(1, min(CPU_LANES, CPU_ELEMENTS // elements))
    return max(1, ACCELERATOR_ELEMENTS // elements)


def in_chunks(function: Callable[..., Any], *args: Any, elements: int) -> Any:
    """`function(*args)`, computed a chunk of lanes at a time. Shared arrays are broadcast."""
    lanes = _common_length(args, axis=0)
    if not lanes:
        one = jax.tree.map(lambda a: jax.ShapeDtypeStruct((1, *a.shape[1:]), a.dtype), args)
        shapes = jax.eval_shape(function, *one)
        return jax.tree.map(lambda a: jnp.zeros((0, *a.shape[1:]), a.dtype), shapes)
    count = -(-lanes // lanes_per_chunk(elements))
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


@jax.custom_jvp
def constant(args: Any) -> Any:
    """`args`, which it is an error to differentiate."""
    return args


def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    # The derivative of a solver's steps is not that of its solution.
    if moves(tangents):
        raise NotImplementedError(
            "A fit or a Monte Carlo summary has no derivative. Pass its inputs through "
            "jax.lax.stop_gradient."
        )
    return primals[0], tangents[0]


constant.defjvp(_refuse_derivative, symbolic_zeros=True)


def _common_length(args: Any, axis: int) -> int:
    return np.broadcast_shapes(*((array.shape[axis],) for array in jax.tree.leaves(args)))[0]
