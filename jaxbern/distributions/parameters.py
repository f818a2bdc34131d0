"""A distribution's parameters. Bad ones are refused if concrete, and give NaN if traced."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.distributions.spline import Spline
from jaxbern.numerics.arrays import Numbers, as_numbers, as_order, is_traced, namespace
from jaxbern.numerics.precision import explain_unresolved, float_dtype, is_plain_number, unresolved
from jaxbern.polynomials.binomials import MAX_ORDER


def choose_values(weights: Any, logits: Any) -> tuple[Any, bool]:
    """Whichever of the two was given, and whether it was the logits."""
    if (weights is None) == (logits is None):
        raise ValueError("Give either weights or logits, and not both.")
    return (weights, False) if logits is None else (logits, True)


def read_parameters(
    values: Any, low: Any, high: Any, base: Any, *, logits: bool
) -> tuple[Numbers, ...]:
    """Normalised weights or logits, the ends and the base, with one batch shape and one dtype."""
    plain = is_plain_number(low), is_plain_number(high)
    values, low, high = (
        read_values(values, logits),
        as_numbers(low, "low"),
        as_numbers(high, "high"),
    )
    ends = (end for end, is_plain in zip((low, high), plain, strict=True) if not is_plain)
    dtype = float_dtype(values, *ends)
    order = as_order(values.shape[-1], MAX_ORDER)
    shapes = (
        [base.batch_shape] if isinstance(base, Spline) else map(np.shape, jax.tree.leaves(base))
    )
    batch = np.broadcast_shapes(values.shape[:-1], low.shape, high.shape, *shapes)

    with np.errstate(all="ignore"):
        low, high, bad_support = _read_ends(low, high, dtype, bounded=base is None)
    values = normalise(values, dtype, logits)
    if is_traced(bad_support):
        values = jnp.where(bad_support[..., None], jnp.nan, values)
    own_axes = slice(-1, None) if isinstance(base, Spline) else slice(0)
    base = jax.tree.map(lambda leaf: as_leaf(leaf, batch + np.shape(leaf)[own_axes], dtype), base)
    low, high = (as_leaf(end, batch, dtype) for end in (low, high))
    return as_leaf(values, (*batch, order), dtype), low, high, base


def read_values(values: Any, logits: bool) -> Numbers:
    """Weights or logits as numbers, with a last axis over the components."""
    name = "logits" if logits else "weights"
    values = as_numbers(values, name)
    if values.ndim == 0:
        raise ValueError(f"{name} need a last axis over the components, but are a single number.")
    return values


def as_leaf(array: Numbers, shape: tuple[int, ...], dtype: np.dtype) -> jax.Array:
    return _to_device(namespace(array).broadcast_to(array, shape).astype(dtype))


@jax.jit
def _to_device(array: Numbers) -> jax.Array:
    """In a seventh of the time that `jnp.asarray` takes for a small array."""
    return array


def not_positive(values: Numbers, name: str) -> Numbers:
    """Where `values` are not positive and finite. Concrete ones are refused."""
    bad = ~((values > 0) & (values < np.inf))
    if not is_traced(bad) and bad.any():
        raise ValueError(f"{name} must be positive and finite, not {np.asarray(values)[bad][0]}.")
    return bad


def _read_ends(
    low: Numbers, high: Numbers, dtype: np.dtype, bounded: bool
) -> tuple[Numbers, Numbers, Numbers]:
    xp = namespace(low, high)
    low, high = xp.broadcast_arrays(*(xp.asarray(end, float) for end in (low, high)))
    finite = xp.isfinite(low) & xp.isfinite(high)
    malformed, coarse = ~(low < high) | (bounded & ~finite), finite & unresolved(low, high, dtype)
    if xp is np and malformed.any():
        ends = f"({low[malformed][0]}, {high[malformed][0]})"
        raise ValueError(f"The support {ends} must be finite, or have a base, with low below high.")
    if xp is np and coarse.any():
        raise ValueError(explain_unresolved(low[coarse][0], high[coarse][0], dtype))
    return low, high, malformed | coarse


@np.errstate(all="ignore")
def normalise(values: Numbers, dtype: np.dtype, logits: bool) -> Numbers:
    """Weights that sum to 1, or their logarithms."""
    xp = namespace(values)
    values = xp.asarray(values, dtype if xp is jnp else float)
    top = values.max(axis=-1, keepdims=True)
    if xp is jnp:
        top = jax.lax.stop_gradient(top)
    if logits:
        bad, rule = ~xp.isfinite(top), "logits must not be NaN or +inf, nor all -inf"
        values = values - top
        values = values - xp.log(xp.exp(values).sum(axis=-1, keepdims=True))
    else:
        bad = ~((values.min(axis=-1, keepdims=True) >= 0) & (top > 0) & xp.isfinite(top))
        rule = "weights must be finite, not negative, and not all zero"
        values = values / top
        values = values / values.sum(axis=-1, keepdims=True)
    if xp is np and bad.any():
        where = f" (batch index {np.argwhere(bad)[0, :-1].tolist()})" if values.ndim > 1 else ""
        raise ValueError(f"{rule}{where}.")
    return xp.where(bad, xp.nan, values)
