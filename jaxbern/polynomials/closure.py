"""Points of the simplex, from rows of amounts."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.arrays import Numbers, as_scalar, is_traced, namespace
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import labelled_like, read_labelled
from jaxbern.numerics.precision import float_dtype, rounding
from jaxbern.numerics.status import list_rows
from jaxbern.polynomials.lattices import MAX_PARTS, as_parts

TOTAL_TOLERANCE = 0.03
"""How far, as a share, a row's sum may lie from the total that the rows have in common."""


@entry_point
def close(amounts: Any, total: Any = None) -> Any:
    """Divide each row by its sum. With `total`, first append what the row leaves of it.

    A data frame, Series or mapping keeps its kind and labels, and the new part is `"remainder"`.
    A row that exceeds `total` by up to 3% gets a remainder of 0.

    Raises:
        ValueError: if a row has a negative, missing or infinite part, is all zero, or exceeds
            `total`. Under a JAX transformation such a row becomes NaN.

    Example:
        >>> jb.close([[20, 30], [10, 60]], total=100)
        Array([[0.2, 0.3, 0.5],
               [0.1, 0.6, 0.3]], dtype=float32)
    """
    given, _ = read_labelled(amounts, "amounts")
    if not given.ndim or not 1 <= given.shape[-1] <= MAX_PARTS:
        raise ValueError(
            f"amounts need a last axis of up to {MAX_PARTS} parts, but have shape {given.shape}. "
            "Give one part of many rows the shape (n, 1)."
        )
    dtype = float_dtype(given)
    limit = None if total is None else as_scalar(total, "total")
    xp = namespace(given, limit)
    values = xp.asarray(given, dtype if xp is jnp else float)
    with np.errstate(all="ignore"):
        if limit is not None:
            left = limit - row_sums(xp, values)[..., None]
            noise = abs(left) <= rounding(dtype) * values.shape[-1] * limit
            excused = (left < 0) & (left >= -TOTAL_TOLERANCE * limit)
            values = xp.concatenate([values, xp.where(noise | excused, 0, left)], axis=-1)
        sums = row_sums(xp, values)
        bad = has_negative(xp, values, rounding(dtype)) | ~(xp.isfinite(sums) & (sums > 0))
    if xp is np and bad.any():
        rule = "" if limit is None else f", and sum to at most {limit}"
        raise ValueError(
            f"Each row of amounts must be finite, not negative and not all zero{rule}: "
            f"{list_rows(np.asarray(given).reshape(bad.size, -1), bad)}. Drop or mend those rows."
        )
    shares = (not_negative(xp, values) / xp.where(bad, np.nan, sums)[..., None]).astype(dtype)
    labelled = labelled_like(amounts, shares, "remainder")
    return jnp.asarray(shares) if labelled is None else labelled


def row_sums(xp: ModuleType, values: Numbers) -> Numbers:
    """Sums over the last axis. NumPy's do not depend on the order of the parts, to the last bit."""
    return np.einsum("...p->...", np.sort(values)) if xp is np else values.sum(axis=-1)


def has_negative(xp: ModuleType, values: Numbers, eps: float) -> Numbers:
    """Whether a row has a part below zero by more than rounding, as 1 - 0.9 - 0.1 is not."""
    if xp is np and values.min(initial=0) == 0:  # NumPy is slow to reduce a short axis.
        return np.zeros(values.shape[:-1], bool)
    return values.min(axis=-1) < -eps * values.shape[-1] * xp.abs(values.sum(axis=-1))


def not_negative(xp: ModuleType, values: Numbers) -> Numbers:
    """`values` with those below zero raised to it. Their derivatives are kept."""
    if xp is np:
        return np.maximum(values, 0)
    return values - jax.lax.stop_gradient(jnp.minimum(values, 0))


def sums_to(sums: Numbers, total: Numbers) -> Numbers:
    """Whether each sum counts as `total`."""
    return abs(sums - total) <= (TOTAL_TOLERANCE + 1e-6) * total


def read_points(y: Any, name: str, parts: int | None, labels: Any, total: Numbers) -> Numbers:
    """Points at which to evaluate. Concrete ones are refused unless they sum to 1 or `total`."""
    points, _ = read_labelled(y, name, labels)
    if not points.ndim or points.shape[-1] != (parts or points.shape[-1]):
        raise ValueError(
            f"{name} needs all {parts or 'the'} parts on its last axis, but has shape "
            f"{points.shape}. If one is implied, append it with jb.close({name}, total=1)."
        )
    as_parts(points.shape[-1])
    dtype = float_dtype(points)
    points = points if points.dtype == dtype else points.astype(dtype)
    if is_traced(points, total):
        return points
    totals = np.asarray(total)
    with np.errstate(all="ignore"):
        sums = np.asarray(points) @ np.ones(points.shape[-1], dtype)
        # A failed fit has no total, and is NaN at every point.
        astray = np.isfinite(sums + totals) & ~sums_to(sums, 1) & ~sums_to(sums, totals)
    if astray.any():
        fitted = float(np.broadcast_to(totals, astray.shape)[astray][0])
        also = "" if sums_to(fitted, 1) else f" or, like the data, to {fitted:.4g}"
        sums = np.broadcast_to(sums, astray.shape).ravel()
        raise ValueError(
            f"Each row of {name} must sum to 1{also}, within 3%, not to "
            f"{list_rows(sums, astray, sums=True)}. Pass it through jb.close."
        )
    return points


def locate(y: Array, total: Numbers) -> tuple[Array, Array]:
    """Points from `read_points`, closed, and whether each is outside the simplex.

    A stand-in takes the place of a point outside. One with the wrong sum becomes NaN.
    """
    outside = has_negative(jnp, y, rounding(y.dtype)) | jnp.isinf(y).any(axis=-1)
    y = jnp.where(outside[..., None], 1 / y.shape[-1], not_negative(jnp, y))
    sums = y.sum(axis=-1, keepdims=True)
    return y / jnp.where(sums_to(sums, 1) | sums_to(sums, total[..., None]), sums, jnp.nan), outside
