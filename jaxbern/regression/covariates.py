"""Covariates as users hold them, read into a table of numbers."""

from types import ModuleType
from typing import Any, NamedTuple

import narwhals
import numpy as np
from narwhals.dependencies import is_into_series

from jaxbern.data.weights import read_column
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced, namespace
from jaxbern.numerics.frames import as_labels, keys_of
from jaxbern.numerics.status import Checks, Status, list_rows

MAX_FEATURES = 1000
"""The limit on columns of numbers and categories together."""

_COARSEST = 0.01
"""The share of a covariate's range by which rounding may move a value."""


class Column(NamedTuple):
    name: str | None
    """None for a column of a plain array."""
    categories: tuple[str, ...] | None = None


type Columns = tuple[Column, ...]
"""Named ones are in alphabetical order, so that the caller's order cannot change a fit."""


def read_covariates(
    covariates: Any, columns: Columns | None = None, kept: Numbers = True
) -> tuple[Numbers, Columns, Numbers]:
    """A table with a row for each of theirs, its columns, and a status.

    A category becomes its index. With `columns`, they must match those. Rows that are not `kept`
    may be missing.
    """
    named = _by_name(covariates, columns)
    if named is None:
        table = _read_array(covariates, columns)
        columns = (Column(None),) * table.shape[1]
    else:
        known = columns or [None] * len(named)
        read = [_read_one(*pair, column) for pair, column in zip(named.items(), known, strict=True)]
        table, columns = _stack([each[0] for each in read]), tuple(each[1] for each in read)
    if np.ndim(kept) and len(table) != len(kept):
        raise ValueError(f"The covariates have {len(table):,} rows, but y has {len(kept):,}.")
    count = sum(len(column.categories or [0]) for column in columns)
    if not 0 < count <= MAX_FEATURES or not len(table):
        raise ValueError(
            f"The covariates need some rows, and 1 to {MAX_FEATURES:,} columns and categories in "
            f"all, not {len(table):,} rows and {count:,}."
        )
    return table, columns, _check_finite(namespace(table, kept), table, columns, kept)


def in_precision(table: Numbers, columns: Columns, dtype: np.dtype) -> Numbers:
    """A concrete column that this would blur is refused."""
    with np.errstate(over="ignore"):
        rounded = table.astype(dtype)
    if not is_traced(table):
        ranges = np.ptp(table * 1.0, axis=0)
        blurred = (abs(rounded - table).max(axis=0) > _COARSEST * ranges) & (ranges > 0)
        if blurred.any():
            raise ValueError(
                f"{dtype} cannot resolve the covariate {_name(columns, blurred.argmax())}. Shift "
                "or rescale it, or set jax_enable_x64."
            )
    return rounded


def _name(columns: Columns, place: int) -> str:
    return f"in column {place}" if columns[place].name is None else repr(columns[place].name)


def _by_name(covariates: Any, columns: Columns | None) -> dict[str, Any] | None:
    """The wanted columns, or None if they are matched by position."""
    if is_into_series(covariates):
        covariates = {covariates.name: covariates} if getattr(covariates, "name", "") else None
    elif hasattr(covariates, "_asdict"):
        covariates = covariates._asdict()
    keys = keys_of(covariates)
    if not keys or (columns is not None and columns[0].name is None):
        return None
    key_of = dict(zip(as_labels(keys, "The covariates"), keys, strict=True))
    wanted = sorted(key_of) if columns is None else [str(column.name) for column in columns]
    if missing := [name for name in wanted if name not in key_of]:
        raise ValueError(f"The covariates lack the columns {missing}. They have {list(key_of)}.")
    return {name: covariates[key_of[name]] for name in wanted}


def _read_array(covariates: Any, columns: Columns | None) -> Numbers:
    named = columns is not None and columns[0].name is not None
    if columns is not None and named and (len(columns) > 1 or columns[0].categories):
        raise ValueError(
            f"The model was fitted to the columns {[column.name for column in columns]}. Pass a "
            "data frame or a dict that has them."
        )
    try:
        table = as_numbers(covariates, "covariates")
    except ValueError as error:
        raise ValueError(f"{error} For categories, pass a data frame or a dict.") from None
    table = table.reshape(-1, 1) if table.ndim < 2 else table
    if table.ndim > 2 or (columns is not None and table.shape[1] != len(columns)):
        wanted = "columns" if columns is None else len(columns)
        raise ValueError(f"covariates must have shape (rows, {wanted}), not {table.shape}.")
    return table


def _read_one(name: str, values: Any, known: Column | None) -> tuple[Numbers, Column]:
    """One number, or one category, stands for all the rows."""
    where = f"The covariate {name!r}"
    if not (_holds_categories(values) if known is None else known.categories):
        numbers = as_numbers(values, where)
        return read_column(numbers, where) if numbers.ndim else numbers, Column(name)
    if is_traced(values):
        raise ValueError(f"{where} holds categories, which cannot be traced. Close over them.")
    texts, places = _distinct_texts(values)
    found = tuple(sorted(text for text in texts if text is not None))
    if len(found) > MAX_FEATURES:
        raise ValueError(
            f"{where} has {len(found):,} categories, and the limit is {MAX_FEATURES:,}. If it only "
            "labels the rows, leave it out."
        )
    categories = found if known is None else known.categories or ()
    if unseen := sorted(set(found) - set(categories)):
        raise ValueError(
            f"{where} has categories that the fit never saw: {unseen[:5]}. It knows "
            f"{list(categories[:20])}."
        )
    codes = np.array([np.nan if text is None else categories.index(text) for text in texts])
    return codes[places], Column(name, categories)


def _holds_categories(values: Any) -> bool:
    if is_into_series(values):
        dtype = narwhals.from_native(values, series_only=True).dtype
        if dtype in (narwhals.Categorical, narwhals.Enum):
            return True
    if is_traced(values) or np.asarray(values).dtype.kind not in "OUT":
        return False
    return any(isinstance(each, str) for each in np.asarray(values, object).flat)


def _distinct_texts(values: Any) -> tuple[list[str | None], np.ndarray]:
    """Each distinct value as text, or None if it is missing; and each row's place among those."""
    objects, places = np.asarray(values, object), dict[str | None, int]()
    rows = [places.setdefault(_as_text(each), len(places)) for each in objects.flat]
    return list(places), np.reshape(rows, objects.shape).astype(int)


def _as_text(value: Any) -> str | None:
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _stack(columns: list[Numbers]) -> Numbers:
    xp, lengths = namespace(columns), sorted({len(each) for each in columns if each.ndim})
    if len(lengths) > 1:
        raise ValueError(f"The covariates' columns differ in length: {lengths}.")
    return xp.stack([xp.broadcast_to(each, lengths or [1]) for each in columns], axis=1)


def _check_finite(xp: ModuleType, table: Numbers, columns: Columns, kept: Numbers) -> Numbers:
    checks, faulty = Checks(), ~xp.isfinite(table) & xp.reshape(kept, (-1, 1))

    def explain() -> str:
        place = int(faulty.any(axis=0).argmax())
        name = _name(columns, place)
        rows = list_rows(np.asarray(table[:, place]), faulty[:, place])
        return f"The covariate {name} is missing or infinite: {rows}. Drop or fill those rows."

    checks.refuse(faulty, Status.NOT_FINITE, explain)
    return checks.status
