"""Loops that keep their types on a device mesh.

Under `shard_map` or an explicit mesh, an array's type says how it lies on the devices. A loop must
end with the types that it began with, and a constant start has none. These loops are JAX's own,
with the start given the types that a step will give it.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array, lax
from jax.core import ShapedArray
from jax.sharding import NamedSharding


def while_loop[State](
    going: Callable[[State], Any], step: Callable[[State], State], start: State
) -> State:
    step = jax.jit(step, inline=True)
    return lax.while_loop(going, step, _settled(step, start))


def fori_loop[State](
    low: Any, high: Any, step: Callable[[Any, State], State], start: State
) -> State:
    step = jax.jit(step, inline=True)
    return lax.fori_loop(low, high, step, _settled(lambda state: step(low, state), start))


def scan[State](
    step: Callable[[State, Any], tuple[State, Any]],
    start: State,
    items: Any = None,
    length: int | None = None,
    unroll: bool = False,
) -> tuple[State, Any]:
    step = jax.jit(step, inline=True)

    def first_step(state: State) -> State:
        return step(state, jax.tree.map(lambda each: each[:1].sum(0, each.dtype), items))[0]

    return lax.scan(step, _settled(first_step, start), items, length, unroll=unroll)


def varying_axes(*types: ShapedArray) -> frozenset[str]:
    """The axes of an enclosing `shard_map` along which any of them differs between devices."""
    return frozenset().union(*(each.manual_axis_type.varying for each in types))


def vary(array: Array, axes: frozenset[str]) -> Array:
    """The same values, typed as differing along these axes."""
    missing = tuple(axes - varying_axes(jax.typeof(array)))
    return lax.pcast(array, missing, to="varying") if missing else array


def _settled[State](step: Callable[[State], State], start: State) -> State:
    """A step can pass a type from one part of the state to another, so this repeats."""
    leaves, structure = jax.tree.flatten(start)
    types, mesh = jax.make_jaxpr(step)(start).out_avals, jax.sharding.get_abstract_mesh()

    def retyped(leaf: Array, after: ShapedArray) -> Array:
        if mesh.explicit_axes and jax.typeof(leaf).sharding != (
            sharding := NamedSharding(mesh, after.sharding.spec)
        ):
            leaf = jax.sharding.reshard(leaf, sharding)
        return vary(leaf, varying_axes(after))

    new = list(map(retyped, leaves, types))
    if list(map(jax.typeof, new)) == list(map(jax.typeof, leaves)):
        return start
    return _settled(step, jax.tree.unflatten(structure, new))
