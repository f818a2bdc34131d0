"""Labelled parts: the columns of a data frame, the keys of a mapping, the index of a Series."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals
import numpy as np
from jax.typing import ArrayLike
from narwhals.dependencies import is_into_dataframe
from narwhals.typing import IntoFrame, IntoSeries

from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced, namespace

type Labels = tuple[str, ...] | None

type Table = ArrayLike | Sequence | Mapping | IntoFrame | IntoSeries
"""Numbers as users hold them."""


def read_labelled(
    value: Any, name: str, wanted: Labels = None, fill: float | None = None
) -> tuple[Numbers, Labels]:
    """`value` with its parts on the last axis, and their labels.

    If `value` has labels and some are `wanted`, the result has those parts, in that order.
    `fill` stands for a wanted part that is left out.
    """
    if type(value) in (list, tuple) and value and keys_of(value[0]):
        wanted = read_labelled(value[0], name, wanted)[1]
        rows = [read_labelled(row, name, wanted)[0] for row in value]
        return namespace(rows).stack(rows), wanted
    value = value._asdict() if hasattr(value, "_asdict") else value
    keys = keys_of(value)
    if not keys:
        return as_numbers(value, name), wanted
    labels = as_labels(keys, name)
    if wanted is None and type(value) is dict and is_traced(value) and keys == sorted(keys):
        raise ValueError(
            f"jit and vmap sort a dict's keys, so the order of the parts of {name} is lost. "
            "Pass a collections.OrderedDict, or an array."
        )
    if wanted is not None and fill is not None and set(labels) < set(wanted):
        value = dict.fromkeys(wanted, fill) | dict(zip(labels, map(value.get, keys), strict=True))
        return read_labelled(value, name, wanted)
    if wanted is not None and not set(wanted) <= set(labels):
        if keys == list(range(len(keys))):
            return as_numbers(value, name), wanted
        raise ValueError(
            f"{name} has the labels {list(labels)}, but the parts are {list(wanted)}. "
            "Rename them, or pass a plain array in that order."
        )
    key_of = dict(zip(labels, keys, strict=True))
    columns = [as_numbers(value[key_of[label]], f"{name}[{label!r}]") for label in wanted or labels]
    xp = namespace(columns)
    return xp.stack(xp.broadcast_arrays(*columns), axis=-1), wanted or labels


def has_labels(value: Any) -> bool:
    return bool(keys_of(value))


def has_index(value: Any) -> bool:
    """Whether its rows are labelled, as those of a pandas Series or data frame are."""
    return hasattr(type(value), "iloc")


def as_labels(keys: Any, name: str) -> tuple[str, ...]:
    """`keys` as distinct texts."""
    labels = tuple(map(str, keys))
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} repeats a label: {list(labels)}. Give each part its own.")
    return labels


def labelled_like(original: Any, values: Numbers, extra_label: str) -> Any:
    """`values` in the container of `original`, or None if that has no labels."""
    keys = keys_of(original)
    if not keys or isinstance(original, tuple):
        return None
    if values.shape[-1] > len(keys):
        keys.append(extra_label)
        as_labels(keys, f"With {extra_label!r} appended, the result")
    if isinstance(original, Mapping):
        return {key: values[..., part] for part, key in enumerate(keys)}
    if not is_into_dataframe(original):
        return type(original)(np.asarray(values), index=keys)
    columns = dict(zip(keys, np.asarray(values).T, strict=True))
    if has_index(original):
        return type(original)(columns, index=original.index)
    return narwhals.from_dict(columns, backend=narwhals.get_native_namespace(original)).to_native()


def keys_of(value: Any) -> list[Any]:
    if isinstance(value, Mapping) or has_index(value):
        return list(value.keys())
    if is_into_dataframe(value):
        return narwhals.from_native(value).columns
    return list(getattr(value, "_fields", ()))
