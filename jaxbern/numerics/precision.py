"""The caller's precision, and float64 inside a float32 program.

`jax.enable_x64()` governs tracing only. An outer `vmap` or `jit` batches and lowers the traced code
after the context has closed. Elementwise work, sums, loops and gathers with int32 indices survive
that; matrix products, `argmax` and derivatives do not. Code that needs more goes through `lanes`.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.numerics.arrays import Numbers, is_float, library

COARSEST_GRID = 1e-4
"""The widest spacing of floats, as a share of a support's width, that still resolves it."""


TINY = 1e-300
"""Keeps a divisor or a logarithm's argument above 0 in float64, and changes no other number."""


def float_dtype(*arrays: Numbers) -> np.dtype:
    """The precision of a result: that of the floating `arrays`, or else JAX's default."""
    floats = [array.dtype for array in arrays if is_float(array)]
    narrow = floats and all(dtype.itemsize <= 4 for dtype in floats)
    return np.dtype(np.float32 if narrow else jax.dtypes.canonicalize_dtype(float))


def is_plain_number(value: Any) -> bool:
    """Whether `value` takes the precision of what it meets, as in JAX's arithmetic."""
    return type(value) in (int, float) or getattr(value, "weak_type", False)


def rounding(dtype: np.dtype, *arrays: Numbers) -> float:
    """The relative rounding of the coarsest among `dtype` and the floating `arrays`."""
    return max(float(np.finfo(each).eps) for each in (dtype, *map(float_dtype, arrays)))


def saturating_exp(logs: Numbers, dtype: np.dtype) -> Numbers:
    """It stops well short of overflow, so that a long sum of these times a zero tangent is zero."""
    ceiling = math.log(np.finfo(dtype).max * np.finfo(dtype).eps)
    return jnp.exp(jnp.minimum(logs, ceiling)).astype(dtype)


def first_true(flags: Numbers) -> Numbers:
    """The first index on the last axis where `flags` holds; its length if none does."""
    count = flags.shape[-1]
    return jnp.min(jnp.where(flags, np.arange(count, dtype=np.int32), np.int32(count)), axis=-1)


def at_largest(values: Numbers) -> Numbers:
    """True at the first largest value on the last axis: an `argmax` that survives local float64."""
    best = first_true(values == values.max(axis=-1, keepdims=True))
    return np.arange(values.shape[-1], dtype=np.int32) == best[..., None]


def to_rounding(low: Numbers, high: Numbers, eps: float) -> tuple[Numbers, Numbers]:
    """The least and greatest values that count as inside a support: 0.1 + 0.2 is in (0, 0.3)."""
    return low - eps * abs(low), high + eps * abs(high)


def unresolved(low: Numbers, high: Numbers, dtype: np.dtype) -> Numbers:
    """Whether `dtype` has too few values between `low` and `high`, or cannot hold the density."""
    info = np.finfo(dtype)
    width, reach = high - low, (abs(low + high) + (high - low)) / 2
    coarse = reach * (float(info.eps) / 2) > COARSEST_GRID * width
    return coarse | (reach > float(info.max) / 4) | (width < float(info.tiny) / float(info.eps))


def explain_unresolved(low: Numbers, high: Numbers, dtype: np.dtype) -> str:
    """The error message that goes with `unresolved`."""
    remedy = "Shift or rescale the data"
    if dtype == np.float32:
        remedy += ', or use float64 values with jax.config.update("jax_enable_x64", True)'
    return f"{dtype} cannot resolve the support ({low}, {high}). {remedy}."


def cast_floats(tree: Any, dtype: Any) -> Any:
    """`tree`, with its floating arrays in this precision."""
    return jax.tree.map(lambda each: each.astype(dtype) if is_float(each) else each, tree)


def widen(tree: Any) -> Any:
    """`tree`, with all its arrays in float64. JAX's must be inside a lane."""
    return jax.tree.map(lambda leaf: library(leaf).asarray(leaf, np.float64), tree)
