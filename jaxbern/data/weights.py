"""Counts and sample weights, and the mass that they give each row."""

from types import ModuleType
from typing import Any

import numpy as np

from jaxbern.numerics.arrays import Numbers, as_numbers
from jaxbern.numerics.frames import has_index
from jaxbern.numerics.status import Checks, Status, list_rows


def read_column(column: Any, name: str) -> Numbers:
    """A vector of numbers, from shape (n,) or (n, 1)."""
    values = as_numbers(column, name)
    if values.ndim == 0 or values.shape[1:] not in [(), (1,)]:
        raise ValueError(
            f"{name} must be one variable, with shape (n,) or (n, 1), not {values.shape}. "
            "Select one column, or use jax.vmap for several samples. Compositions take no support."
        )
    return values[:, 0] if values.ndim == 2 else values


def read_weights(x: Any, rows: int, counts: Any, sample_weight: Any) -> list[Numbers | None]:
    """`counts` and `sample_weight` as vectors that match the rows of `x`, or None."""
    columns = []
    for name, column in [("counts", counts), ("sample_weight", sample_weight)]:
        values = None if column is None else read_column(column, name)
        if values is not None and len(values) != rows:
            raise ValueError(f"{name} has {len(values):,} rows, but x has {rows:,}.")
        require_aligned(x, column, name)
        columns.append(values)
    return columns


def require_aligned(x: Any, other: Any, name: str) -> None:
    """Refuse pandas rows that position and label would pair differently."""
    labelled = has_index(x) and has_index(other)
    if labelled and not x.index.equals(other.index) and x.index.isin(other.index).all():
        raise ValueError(
            f"{name} has the row labels of x in another order. Reindex it to match x, "
            "or pass .to_numpy() to pair the rows by position."
        )


def row_masses(
    xp: ModuleType, checks: Checks, rows: int, counts: Numbers | None, sample_weight: Numbers | None
) -> tuple[Numbers | None, Numbers]:
    """Each row's mass, scaled to sum to Kish's sample size (sum w)^2 / sum w^2, and that size."""
    if counts is None and sample_weight is None:
        return None, np.float64(rows)
    repeats, relative = (
        xp.ones(rows) if column is None else column.astype(np.float64)
        for column in (counts, sample_weight)
    )
    bad_counts = ~(xp.isfinite(repeats) & (repeats >= 0) & (repeats == xp.floor(repeats)))
    checks.refuse(
        bad_counts,
        Status.BAD_WEIGHTS,
        lambda: (
            f"counts must be whole and not negative: {list_rows(repeats, bad_counts)}. "
            "For relative weights use sample_weight."
        ),
    )
    relative = xp.where(repeats > 0, relative, 0.0)
    bad_weights = ~(xp.isfinite(relative) & (relative >= 0))
    checks.refuse(
        bad_weights,
        Status.BAD_WEIGHTS,
        lambda: (
            f"sample_weight must be finite and not negative: {list_rows(relative, bad_weights)}."
        ),
    )
    checks.refuse(
        relative.max() == 0,
        Status.NO_DATA,
        lambda: "No rows are left: every row has a count or sample_weight of zero.",
    )
    relative = xp.where(relative > 0, relative / relative.max(), 0.0)
    total = repeats * relative
    mass = total * (total.sum() / (total * relative).sum())
    return mass, mass.sum()


def capacity(rows: int) -> int:
    """The next of 3 * 2^k, which are far from the round sizes that samples tend to have."""
    return 3 * 2 ** (rows // 3).bit_length()


def pad_sample(sample: Any, fewest: int = 256) -> Any:
    """A concrete sample, with dropped rows added so that nearby sizes share a compilation."""
    rows, *others = sample.values.shape
    padding = 0, capacity(max(rows, fewest)) - rows
    values = np.pad(sample.values, [padding] + [(0, 0)] * len(others), "edge")
    mass = np.ones(rows) if sample.mass is None else sample.mass
    return sample._replace(values=values, mass=np.pad(mass, padding))
