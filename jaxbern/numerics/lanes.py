"""Functions that run in float64 and see all the lanes of a user's `vmap` at once.

Seeing the lanes lets a solver stop when the last one finishes without masking its state, and work
in chunks. Such a function is held in a JAX primitive whose batched form, derivative and transpose
are that same primitive around another function. So whatever a float32 caller does to it, and in
whatever order, its inside is only ever traced and lowered with float64 on.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.custom_batching import custom_vmap
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec

from jaxbern.numerics.arrays import is_float, is_traced, library
from jaxbern.numerics.chunks import CPU_ELEMENTS, common_length, in_chunks, on_cpu
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import vary, varying_axes


def each_lane(function: Callable[..., Any], elements: int) -> Callable[..., Any]:
    """A function of one lane, whose largest array has `elements`. It may be differentiated.

    It must not close over traced values. A derivative runs it again, so keep solvers out of it.
    """
    return functools.partial(_call, jax.vmap(function), elements)


def when(needed: Array, work: Callable[[], Any], otherwise: Any) -> Any:
    """Inside `each_lane`: `work()` if `needed`. It runs only if a lane of the chunk needs it.

    A gradient computes it again, since both branches would have to return the values that it kept.
    """
    if library(needed) is np:
        return work() if needed else otherwise
    result = lax.cond(
        _in_any_lane(needed), jax.checkpoint(work, prevent_cse=False), lambda: otherwise
    )
    return jax.tree.map(functools.partial(jnp.where, needed), result, otherwise)


def seldom(needed: Array, work: Callable[..., Any], otherwise: Any, *args: Any) -> Any:
    """`when`, for a costly `work(*args)`. A CPU runs it for the lanes that need it, one by one."""

    def of_lane(needed: Array, otherwise: Any, args: Any) -> Any:
        return when(needed, lambda: work(*args), otherwise)

    if library(needed) is np or not on_cpu():
        return of_lane(needed, otherwise, args)
    return each_lane(of_lane, CPU_ELEMENTS)(needed, otherwise, args)


@custom_vmap
def _in_any_lane(flag: Array) -> Array:
    """`psum` would do, but under `shard_map` it takes only the mesh's axes."""
    return flag


@_in_any_lane.def_vmap
def _over_lanes(size: int, batched: Any, flags: Array) -> tuple[Array, bool]:
    return _in_any_lane(flags.any(axis=0)), False


def lanewise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a solver of many lanes into a function of one, which `vmap` maps back to it.

    Each array that it gets has a leading axis over the lanes, of length 1 if they all share the
    array; each array that it returns has the full length. Its result has no derivative.
    """
    return lambda *args: _call(function, None, *lax.stop_gradient(args))


def numpy_or_lanes[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Call `function(xp, *arrays, **static)` with NumPy, or by `each_lane` if anything is traced.

    NumPy compiles nothing for a new size of data.
    """

    @functools.partial(jax.jit, static_argnums=0)
    def on_lanes(static: tuple[tuple[str, Any], ...], *arrays: Any) -> Any:
        elements = sum(leaf.size for leaf in jax.tree.leaves(arrays))
        return each_lane(functools.partial(function, jnp, **dict(static)), 2 * elements)(*arrays)

    return numpy_or(function, on_lanes)


def numpy_or[Result](
    function: Callable[..., Result], on_tracers: Callable[..., Result]
) -> Callable[..., Result]:
    """`function` with NumPy, or else `on_tracers(static items, *arrays)` in float64."""

    @functools.wraps(function)
    def call(*arrays: Any, **static: object) -> Result:
        if is_traced(arrays):
            with jax.enable_x64():
                return on_tracers(tuple(static.items()), *arrays)
        with np.errstate(all="ignore"):
            return function(np, *jax.tree.map(np.asarray, arrays), **static)

    return call


class _Work:
    """A function from arrays to a list of arrays, all with a leading axis over the lanes."""

    def __init__(self, on_chunk: Callable[..., Sequence[Array]], elements: int | None) -> None:
        self.on_chunk, self.elements = on_chunk, elements
        # One trace serves both the shapes and the lowering.
        self.traced = jax.jit(self.run, inline=True)

    def run(self, *arrays: Array) -> Sequence[Array]:
        if self.elements is None:
            return self.on_chunk(*arrays)
        return in_chunks(self.on_chunk, *arrays, elements=self.elements)


def _call(function: Callable[..., Any], elements: int | None, *args: Any) -> Any:
    leaves, structure = jax.tree.flatten(args)
    result_structure = None

    def on_chunk(*arrays: Array) -> list[Array]:
        nonlocal result_structure
        results, result_structure = jax.tree.flatten(
            function(*jax.tree.unflatten(structure, arrays))
        )
        return results

    with jax.enable_x64():
        arrays = [jnp.asarray(leaf)[None] for leaf in leaves]
        axes = varying_axes(*map(jax.typeof, arrays))
        results = _lanes.bind(*(vary(a, axes) for a in arrays), work=_Work(on_chunk, elements))
        return jax.tree.unflatten(result_structure, [each[0] for each in results])


def _where(flags: Sequence[bool], items: Sequence[Any]) -> list[Any]:
    return [item for flag, item in zip(flags, items, strict=True) if flag]


def _merge(flags: Sequence[bool], chosen: Sequence[Any], others: Sequence[Any]) -> list[Any]:
    """The next of `chosen` where a flag is set, and elsewhere the next of `others`."""
    sources = iter(others), iter(chosen)
    return [next(sources[flag]) for flag in flags]


def _not(flags: Sequence[bool]) -> list[bool]:
    return [not flag for flag in flags]


def _evaluate(*arrays: Array, work: _Work) -> Sequence[Array]:
    return work.run(*arrays)


def _shapes(*types: ShapedArray, work: _Work) -> list[ShapedArray]:
    """The inside knows of no mesh. The results are whole on each device, and vary as the inputs."""
    results = jax.make_jaxpr(work.traced)(*map(_off_mesh, types)).out_avals
    on_mesh = [each for each in types if not each.sharding.mesh.empty]
    if not on_mesh:
        return results
    whole = NamedSharding(on_mesh[0].sharding.mesh, PartitionSpec())
    manual = on_mesh[0].manual_axis_type.update(varying=varying_axes(*types))
    return [each.update(sharding=whole, manual_axis_type=manual) for each in results]


def _off_mesh(array_type: ShapedArray) -> ShapedArray:
    return ShapedArray(array_type.shape, array_type.dtype, array_type.weak_type)


def _lower(context: Any, *values: Any, work: _Work) -> Any:
    context = context.replace(avals_in=list(map(_off_mesh, context.avals_in)))
    return mlir.lower_fun(work.traced, multiple_results=True)(context, *values)


def _batch(mapped: Any, arrays: Sequence[Array], axes: Sequence[int | None], *, work: _Work) -> Any:
    if all(axis is None for axis in axes):
        results = _lanes.bind(*arrays, work=work)
        return results, [None] * len(results)
    arrays = [
        a[None] if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(arrays, axes, strict=True)
    ]
    merged = functools.partial(_with_merged_axes, work)
    if mapped.explicit_mesh_axis:
        # Each device takes its own lanes, and stops when those are done.
        split = PartitionSpec(mapped.explicit_mesh_axis)
        specs = tuple(PartitionSpec() if axis is None else split for axis in axes)
        mesh = next(
            jax.typeof(a).sharding.mesh for a in _where([s == split for s in specs], arrays)
        )
        merged = jax.shard_map(merged, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    results = merged(*arrays)
    return results, [0] * len(results)


def _with_merged_axes(work: _Work, *arrays: Array) -> list[Array]:
    outer, inner = (common_length(arrays, axis) for axis in (0, 1))

    def merge_axes(array: Array) -> Array:
        if array.shape[:2] == (1, 1):
            return array[0]
        rest = array.shape[2:]
        return jnp.broadcast_to(array, (outer, inner, *rest)).reshape(outer * inner, *rest)

    results = _lanes.bind(*map(merge_axes, arrays), work=work)
    return [a.reshape(outer, inner, *a.shape[1:]) for a in results]


def _differentiate(primals: Sequence[Array], tangents: Sequence[Any], *, work: _Work) -> Any:
    results = _lanes.bind(*primals, work=work)
    moving = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    floats = list(map(is_float, results))

    def push(*arrays: Array) -> list[Array]:
        point, direction = arrays[: len(moving)], arrays[len(moving) :]

        def of_moving(*moved: Array) -> list[Array]:
            arrays = _merge(moving, moved, _where(_not(moving), point))
            return _where(floats, work.on_chunk(*arrays))

        return jax.jvp(of_moving, tuple(_where(moving, point)), direction)[1]

    changes = _lanes.bind(*primals, *_where(moving, tangents), work=_Work(push, work.elements))
    zeros = [ad.Zero(jax.typeof(a).to_tangent_aval()) for a in _where(_not(floats), results)]
    return results, _merge(floats, changes, zeros)


def _transpose(cotangents: Sequence[Any], *inputs: Any, work: _Work) -> list[Array | None]:
    linear = list(map(ad.is_undefined_primal, inputs))
    known, types = _where(_not(linear), inputs), [each.aval for each in _where(linear, inputs)]
    used = [not isinstance(cotangent, ad.Zero) for cotangent in cotangents]
    if not any(used):
        return [None] * len(inputs)
    count = len(known)

    def pull(*arrays: Array) -> Any:
        def of_linear(*unknown: Array) -> list[Array]:
            return _where(used, work.on_chunk(*_merge(linear, unknown, arrays[:count])))

        shapes = (jax.ShapeDtypeStruct((len(arrays[0]), *t.shape[1:]), t.dtype) for t in types)
        return list(jax.linear_transpose(of_linear, *shapes)(list(arrays[count:])))

    results = _lanes.bind(*known, *_where(used, cotangents), work=_Work(pull, work.elements))
    summed = [
        a if a.shape == t.shape else a.sum(axis=0, keepdims=True)
        for a, t in zip(results, types, strict=True)
    ]
    return _merge(linear, summed, [None] * count)


def _in_float64(rule: Callable[..., Any]) -> Callable[..., Any]:
    @entry_point
    def wide_rule(*args: Any, **parameters: Any) -> Any:
        with jax.enable_x64():
            return rule(*args, **parameters)

    return wide_rule


_lanes = Primitive("jaxbern_lanes")
_lanes.multiple_results = True
_lanes.def_impl(_in_float64(_evaluate))
_lanes.def_abstract_eval(_in_float64(_shapes))
mlir.register_lowering(_lanes, _in_float64(_lower))
batching.fancy_primitive_batchers[_lanes] = _in_float64(_batch)
ad.primitive_jvps[_lanes] = _in_float64(_differentiate)
ad.primitive_transposes[_lanes] = _in_float64(_transpose)
