"""A distribution's parameters. Bad ones are refused if concrete, and give NaN if traced."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.numerics.arrays import Numbers, as_numbers, as_order, is_traced
from jaxbern.numerics.precision import explain_unresolved, float_dtype, is_plain_number, unresolved
from jaxbern.polynomials.binomials import MAX_ORDER


def read_parameters(values: Any, low: Any, high: Any, *, logits: bool) -> tuple[Numbers, ...]:
    """Normalised weights or logits, `low` and `high`, with one batch shape and one dtype."""
    name = "logits" if logits else "weights"
    plain = is_plain_number(low), is_plain_number(high)
    values, low, high = as_numbers(values, name), as_numbers(low, "low"), as_numbers(high, "high")
    ends = (end for end, is_plain in zip((low, high), plain, strict=True) if not is_plain)
    dtype = float_dtype(values, *ends)
    if values.ndim == 0:
        raise ValueError(f"{name} need a last axis over the components, but are a single number.")
    order = as_order(values.shape[-1], MAX_ORDER)
    batch = np.broadcast_shapes(values.shape[:-1], low.shape, high.shape)

    with np.errstate(all="ignore"):
        low, high, bad_support = _read_ends(low, high, dtype)
        values = _normalise(values, dtype, name)
    if is_traced(bad_support):
        values = jnp.where(bad_support[..., None], jnp.nan, values)
    return tuple(
        jnp.asarray(_namespace(array).broadcast_to(array, shape), dtype)
        for array, shape in [(values, (*batch, order)), (low, batch), (high, batch)]
    )


def _namespace(*arrays: Numbers) -> Any:
    return jnp if is_traced(arrays) else np


def _read_ends(low: Numbers, high: Numbers, dtype: np.dtype) -> tuple[Numbers, Numbers, Numbers]:
    xp = _namespace(low, high)
    low, high = xp.broadcast_arrays(*(xp.asarray(end, float) for end in (low, high)))
    malformed = ~(xp.isfinite(low) & xp.isfinite(high) & (low < high))
    coarse = unresolved(low, high, dtype)
    if xp is np and malformed.any():
        ends = f"({low[malformed][0]}, {high[malformed][0]})"
        raise ValueError(f"The support {ends} must be finite, with low below high.")
    if xp is np and coarse.any():
        raise ValueError(explain_unresolved(low[coarse][0], high[coarse][0], dtype))
    return low, high, malformed | coarse


def _normalise(values: Numbers, dtype: np.dtype, name: str) -> Numbers:
    xp = _namespace(values)
    values = xp.asarray(values, dtype if xp is jnp else float)
    top = values.max(axis=-1, keepdims=True)
    if xp is jnp:
        top = jax.lax.stop_gradient(top)
    if name == "logits":
        bad, rule = ~xp.isfinite(top), "must not be NaN or +inf, nor all -inf"
        values = values - top
        values = values - xp.log(xp.exp(values).sum(axis=-1, keepdims=True))
    else:
        bad = ~((values.min(axis=-1, keepdims=True) >= 0) & (top > 0) & xp.isfinite(top))
        rule = "must be finite, not negative, and not all zero"
        values = values / top
        values = values / values.sum(axis=-1, keepdims=True)
    if xp is np and bad.any():
        where = f" (batch index {np.argwhere(bad)[0, :-1].tolist()})" if values.ndim > 1 else ""
        raise ValueError(f"{name} {rule}{where}.")
    return xp.where(bad, xp.nan, values)
