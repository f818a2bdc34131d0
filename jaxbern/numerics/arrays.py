"""Conversion of whatever users hold into arrays of numbers."""

import datetime
import functools
import math
import numbers
import operator
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

type Numbers = Any
"""A NumPy array, a JAX array or a tracer."""

SIDES: Numbers = np.array([-1, 1])
"""The directions of a low and a high end."""

_DURATION_REMEDY = "Divide each by one unit, such as np.timedelta64(1, 'h')."


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is being traced by a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def on_host(array: Numbers) -> Numbers:
    """A NumPy array, unless it is traced."""
    return array if is_traced(array) else np.asarray(array)


def is_float(array: Numbers) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def without_derivative(array: Numbers) -> Numbers:
    """`stop_gradient`, which leaves a NumPy array as it is."""
    return jax.lax.stop_gradient(array) if is_traced(array) else array


def moves(*tangents: Any) -> bool:
    """Whether any tangent given to a `symbolic_zeros` rule is not a symbolic zero."""
    return not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(tangents))


def dense(tangent: Any) -> Any:
    """`tangent` with arrays in place of its symbolic zeros."""

    def fill(leaf: Any) -> jax.Array:
        return jnp.zeros(leaf.shape, leaf.dtype) if isinstance(leaf, SymbolicZero) else leaf

    return jax.tree.map(fill, tangent)


def namespace(*trees: Any) -> ModuleType:
    """`jax.numpy` if any leaf is traced, and otherwise NumPy."""
    return jnp if is_traced(trees) else np


def library(*trees: Any) -> ModuleType:
    """`jax.numpy` if any leaf is JAX's, traced or not, and otherwise NumPy."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def over_parts(values: jax.Array) -> jax.Array:
    """The sum over the last axis, written out: XLA's reduction of a short axis is far slower."""
    return functools.reduce(jnp.add, jnp.unstack(values, axis=-1))


def shifted(values: Numbers, offset: Numbers) -> Numbers:
    """The entries so many places further along the last axis, or at its end."""
    count = values.shape[-1]
    if library(values, offset) is np:
        return np.take(values, np.arange(count) + offset, axis=-1, mode="clip")
    before, after = (jnp.repeat(end, count, axis=-1) for end in (values[..., :1], values[..., -1:]))
    padded = jnp.concatenate([before, values, after], axis=-1)
    return jax.lax.dynamic_slice_in_dim(padded, jnp.maximum(count + offset, 0), count, -1)


def take_batch[Tree](tree: Tree, shape: tuple[int, ...], index: Any) -> Tree:
    """Each leaf, indexed on its leading axes, which have this `shape`."""
    # NumPy checks a concrete index. JAX would clamp it, and iteration would never end.
    size = math.prod(shape)
    places = namespace(index).arange(size).reshape(shape)[index]
    return jax.tree.map(lambda a: a.reshape(size, *a.shape[len(shape) :])[places], tree)


def as_numbers(value: Any, name: str) -> Numbers:
    """`value` as an array of real numbers, in the precision that it came in.

    JAX arrays stay on their device. Masked and missing entries become NaN.
    """
    if isinstance(value, jax.core.Tracer):
        # Under vmap a float32 tracer may still wrap NumPy's float64, which local float64 would
        # pass on unconverted. Any operation converts it.
        array: Numbers = jnp.copy(value)
    elif isinstance(value, jax.Array):
        array = value
    elif isinstance(value, list | tuple) and _holds_tracers(value):
        array = jnp.asarray(value)
    else:
        try:
            # JAX caches an array's conversion by its identity, whatever the precision. A view
            # keeps local float64 from sharing that entry with the caller's own code.
            array = np.asarray(value).view()
        except ValueError as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
        if array.dtype.kind in "OSUT":
            array = _from_objects(np.asarray(value, dtype=object), name)
        elif array.dtype == np.longdouble or (
            array.dtype.kind in "iuf" and not array.dtype.isnative
        ):
            array = array.astype(np.float64)
    if array.dtype.kind not in "biuf" and not is_float(array):
        remedy = _DURATION_REMEDY if array.dtype.kind == "m" else "Convert it first."
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}. {remedy}")
    if isinstance(value, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(value), np.nan, array)
    return array


def as_scalar(value: Any, name: str) -> Numbers:
    """`value` as an array with no axes."""
    array = as_numbers(value, name)
    if array.ndim:
        raise ValueError(
            f"{name} must be one number, but has shape {array.shape}. Use jax.vmap for several."
        )
    return array


def as_key(key: Any) -> jax.Array:
    """One random key, in either of JAX's forms, as a typed key."""
    if getattr(key, "dtype", None) == np.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(key)
    if (
        not isinstance(key, jax.Array)
        or not jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        or key.shape
    ):
        raise ValueError("The first argument must be one random key, such as jax.random.key(0).")
    return key


def as_order(value: Any, limit: int) -> int:
    """`value` as a Python integer between 1 and `limit`."""
    return as_size(value, "order", 1, limit)


def as_size(value: Any, name: str, least: int, most: int) -> int:
    """`value` as a Python integer between `least` and `most`."""
    if is_traced(value):
        raise ValueError(f"The {name} sets array shapes, so it cannot be traced. Make it static.")
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value):
        raise ValueError(f"The {name} must be an integer, not {value!r}.")
    size = operator.index(value)
    if not least <= size <= most:
        raise ValueError(f"The {name} must be between {least} and {most:,}, not {size:,}.")
    return size


def _holds_tracers(values: list[Any] | tuple[Any, ...]) -> bool:
    # Looking at the types first keeps this quick on a list of a million floats.
    return not set(map(type, values)) <= {float, int} and is_traced(values)


def _from_objects(objects: np.ndarray, name: str) -> np.ndarray:
    result: Numbers = np.empty(objects.shape)
    for index, item in np.ndenumerate(objects):
        where = f" in row {index[0]}" if index else ""
        if isinstance(item, str | bytes):
            raise ValueError(f"{name} holds text ({item!r}{where}). Convert it to numbers.")
        if item is None or type(item).__name__ == "NAType":
            result[index] = np.nan
        elif isinstance(item, np.timedelta64 | datetime.timedelta):
            raise ValueError(f"{name} holds a duration ({item}{where}). {_DURATION_REMEDY}")
        elif isinstance(item, numbers.Number | np.bool_) and not isinstance(item, complex):
            result[index] = item
        else:
            raise ValueError(
                f"{name} must hold real numbers, not {type(item).__name__}{where}. "
                "Pass a list, an array or a column."
            )
    return result
