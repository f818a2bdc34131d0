"""One variable's data, weights and support, checked once."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from jaxbern.data.weights import read_column, read_weights, row_masses
from jaxbern.domains.interval import Bounds, Ends, Interval, check_ends, open_ends, read_ends
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.frames import Table
from jaxbern.numerics.precision import (
    float_dtype,
    rounding,
    to_rounding,
)
from jaxbern.numerics.status import Checks, Status, checked, list_rows

_OPEN_MARGIN = 10
"""The checks see an open end as lying so many of the data's ranges past them. A few hundred floats
within that range then resolve it."""


class Sample(NamedTuple):
    """Checked data: NumPy arrays in a plain call, tracers under a transformation."""

    values: Numbers
    """Shape (n,). A dropped row holds a stand-in."""
    mass: Numbers | None
    """How many observations each row counts for, in float64; None if each counts once."""
    repeats: Numbers | None
    """How many observations each row is, whatever their weight; None when `mass` is."""
    size: Numbers
    """The sum of the masses: the number of observations, or Kish's effective number."""
    low: Numbers
    high: Numbers
    """The support, in the precision of the result."""
    rounding: Numbers
    """The relative rounding of the caller's numbers."""
    status: Numbers


def read_sample(
    x: Table, support: Bounds, counts: Table | None, sample_weight: Table | None, *, bounded: bool
) -> tuple[Interval, Sample]:
    """Check a caller's arguments: a fault raises if it is concrete and sets `status` if traced.

    Unless the support must be `bounded`, an end may be infinite.
    """
    values = read_column(x, "x")
    if not len(values):
        raise ValueError("x has no rows.")
    ends, dtype = read_ends(support), float_dtype(values)
    weights = read_weights(x, len(values), counts, sample_weight)
    eps, opened = rounding(dtype, *(ends or ())), open_ends(None if bounded else ends)
    sample = _check(values, ends, *weights, dtype=dtype, eps=eps, opened=opened)
    sample = sample._replace(rounding=np.float64(eps))
    if ends is not None and not is_traced(ends):
        # A concrete support stays so, and an Expectation on it may then use NumPy.
        sample = sample._replace(low=np.asarray(ends[0], dtype), high=np.asarray(ends[1], dtype))
    return Interval(sample.low, sample.high, sample.rounding, sample.status, *opened), sample


@checked
def _check(
    xp: ModuleType,
    given: Numbers,
    ends: Ends | None,
    counts: Numbers | None,
    sample_weight: Numbers | None,
    *,
    dtype: np.dtype,
    eps: float,
    opened: tuple[bool, bool],
) -> Sample:
    checks = Checks()
    mass, size = row_masses(xp, checks, len(given), counts, sample_weight)
    kept = True if mass is None else mass > 0
    values = xp.asarray(given, given.dtype if given.dtype == np.float32 else np.float64)
    not_finite = ~xp.isfinite(values) & kept
    checks.refuse(
        not_finite,
        Status.NOT_FINITE,
        lambda: (
            f"x holds missing or infinite values: {list_rows(given, not_finite)}. "
            "Drop those rows, or give them a count of 0."
        ),
    )
    if mass is not None:
        values = xp.where(kept, values, xp.max(values, where=kept, initial=-np.inf))
    least, greatest = values.min().astype(np.float64), values.max().astype(np.float64)

    if ends is None:
        checks.refuse(
            least == greatest,
            Status.NO_SPREAD,
            lambda: (
                f'support="range" needs two distinct values, but all are equal to {least}. '
                "Give the support as (low, high)."
                + (
                    " If float32 merged them, set jax_enable_x64."
                    if given.dtype == np.float32
                    else ""
                )
            ),
        )
        low, high = _widened_range(xp, values, mass, size, least, greatest)
    else:
        low, high = (end.astype(np.float64) for end in ends)
    if any(opened):
        checks.refuse(
            least == greatest,
            Status.NO_SPREAD,
            lambda: (
                f"An unbounded support needs two distinct values, but all are equal to {least}. "
                "Give the support as a finite (low, high)."
            ),
        )
        margin = _OPEN_MARGIN * (greatest - least)
        low, high = (
            xp.minimum(least, high) - margin if opened[0] else low,
            xp.maximum(greatest, low) + margin if opened[1] else high,
        )
    check_ends(xp, checks, (low, high), dtype)
    floor, ceiling = to_rounding(low, high, eps)
    checks.refuse(
        (least < floor) | (greatest > ceiling),
        Status.OUTSIDE_SUPPORT,
        lambda: (
            f"x lies outside the support ({ends[0]!s}, {ends[1]!s}): "  # type: ignore[index]
            f"{list_rows(given, ((values < floor) | (values > ceiling)) & kept)}. "
            "Widen the support, or drop those rows."
        ),
    )
    low = xp.asarray(-np.inf, dtype) if opened[0] else low.astype(dtype)
    high = xp.asarray(np.inf, dtype) if opened[1] else high.astype(dtype)
    repeats = None if mass is None else xp.where(kept, 1.0 if counts is None else counts, 0.0)
    return Sample(values, mass, repeats, size, low, high, np.float64(eps), checks.status)


def _widened_range(
    xp: ModuleType,
    values: Numbers,
    mass: Numbers | None,
    size: Numbers,
    least: Numbers,
    greatest: Numbers,
) -> tuple[Numbers, Numbers]:
    """Turnbull & Ghosh's support: the range, widened at each end by s / sqrt(n)."""
    scaled = (values.astype(np.float64) - least) / (greatest - least)
    weights = 1.0 if mass is None else mass
    squares = xp.sum(weights * (scaled - xp.sum(weights * scaled) / size) ** 2)
    # One row with nearly all the weight leaves n - 1 to rounding.
    margin = (greatest - least) * xp.sqrt(squares / (size * xp.maximum(size - 1, 1e-12)))
    return least - margin, greatest + margin
