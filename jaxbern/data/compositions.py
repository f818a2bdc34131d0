"""Rows of parts, checked once and closed."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_into_dataframe

from jaxbern.data.weights import read_weights, row_masses
from jaxbern.domains.simplex import LabelledSimplex, Simplex
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.frames import Table, has_labels, read_labelled
from jaxbern.numerics.precision import float_dtype, rounding
from jaxbern.numerics.status import Checks, Status, checked, list_rows
from jaxbern.polynomials.closure import (
    TOTAL_TOLERANCE,
    has_negative,
    not_negative,
    row_sums,
    sums_to,
)
from jaxbern.polynomials.lattices import MAX_PARTS


class Compositions(NamedTuple):
    """Checked data, as in `Sample`."""

    values: Numbers
    """Shape (n, parts), closed, in float64. A dropped row holds a stand-in."""
    mass: Numbers | None
    total: Numbers
    """What the rows summed to, in the precision of the result."""
    rounding: Numbers
    status: Numbers


def has_parts(x: Any) -> bool:
    """Whether `x` has several columns."""
    if is_into_dataframe(x) or isinstance(x, Mapping) or hasattr(x, "_fields"):
        return len(getattr(x, "columns", x)) > 1
    if isinstance(x, list | tuple):
        return bool(x) and (has_labels(x[0]) or np.size(x[0]) > 1)
    return np.shape(x)[1:] not in [(), (1,)]


def read_compositions(
    x: Table, support: Simplex | None, counts: Table | None, sample_weight: Table | None
) -> tuple[LabelledSimplex, Compositions]:
    """Check a caller's arguments: a fault raises if it is concrete and sets `status` if traced."""
    values, labels = read_labelled(x, "x")
    if values.ndim != 2 or values.shape[1] != (support.parts if support else values.shape[1]):
        raise ValueError(
            f"x must have shape (n, {support.parts if support else 'parts'}), not {values.shape}. "
            "If a part is implied, append it with jb.close(x, total=...). For several samples, "
            "use jax.vmap."
        )
    if not len(values):
        raise ValueError("x has no rows.")
    if not 2 <= values.shape[1] <= MAX_PARTS:
        raise ValueError(
            f"x has {values.shape[1]:,} columns, but a composition has 2 to {MAX_PARTS} parts. "
            "For several samples of one variable, give a support and use jax.vmap."
        )
    weights = read_weights(x, len(values), counts, sample_weight)
    sample = _check(values, *weights, dtype=float_dtype(values))
    return LabelledSimplex(values.shape[1], sample.total, labels), sample


@checked
def _check(
    xp: ModuleType,
    given: Numbers,
    counts: Numbers | None,
    sample_weight: Numbers | None,
    *,
    dtype: np.dtype,
) -> Compositions:
    checks, eps = Checks(), rounding(dtype)
    mass, _ = row_masses(xp, checks, len(given), counts, sample_weight)
    kept = xp.ones(len(given), bool) if mass is None else mass > 0
    values = xp.where(kept[:, None], given.astype(np.float64), 1.0)
    sums = row_sums(xp, values)
    checks.refuse(
        ~xp.isfinite(sums),
        Status.NOT_FINITE,
        lambda: (
            f"x holds missing or infinite values: {list_rows(given, ~np.isfinite(sums))}. "
            "Drop those rows, or give them a count of 0."
        ),
    )
    outside = has_negative(xp, values, eps) | (sums <= 0)
    checks.refuse(
        outside,
        Status.OUTSIDE_SUPPORT,
        lambda: (
            "A composition has no negative part, and is not all zero: "
            f"{list_rows(given, outside)}. Drop or mend those rows."
        ),
    )
    total = xp.mean(sums, where=kept).astype(dtype)
    checks.refuse(
        ~sums_to(sums, total) & kept, Status.UNEQUAL_TOTALS, lambda: _explain_totals(values, kept)
    )
    closed = not_negative(xp, values) / sums[:, None]
    return Compositions(closed, mass, total, np.float64(eps), checks.status)


def _explain_totals(values: np.ndarray, kept: np.ndarray) -> str:
    sums = values.sum(axis=1)
    if_counted = " If they are counts, use jb.Counts(x)." * bool(np.all(values % 1 == 0))
    median = np.median(sums[kept])
    distance = np.where(kept, abs(sums - median), 0)
    astray = distance >= min(TOTAL_TOLERANCE * median, distance.max())
    whole = 1 if sums[kept].max() <= 1 + TOTAL_TOLERANCE else 100
    return (
        f"The rows of x must share one total to within 3%. The median is {median:.6g}, but some "
        f"sum to {list_rows(sums, astray, sums=True)}. If a part is missing, append it with "
        f"jb.close(x, total={whole}), or whatever the whole is. To model the ratios of these parts "
        f"alone, use jb.close(x).{if_counted} Leave out any column that is not a part."
    )
