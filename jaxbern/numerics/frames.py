"""Labelled parts: the columns of a data frame, the keys of a mapping, the index of a Series."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from jaxbern.numerics.arrays import Numbers, as_numbers, namespace

Labels: TypeAlias = tuple[str, ...] | None


def read_labelled(value: Any, name: str, wanted: Labels = None) -> tuple[Numbers, Labels]:
    """`value` with its parts on the last axis, and their labels.

    If `value` has labels and some are `wanted`, the result has those parts, in that order.
    """
    keys = _keys(value)
    if not keys:
        return as_numbers(value, name), wanted
    labels = as_labels(keys, name)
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


def as_labels(keys: Any, name: str) -> tuple[str, ...]:
    """`keys` as distinct texts."""
    labels = tuple(map(str, keys))
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} repeats a label: {list(labels)}. Give each part its own.")
    return labels


def labelled_like(original: Any, values: Numbers, extra_label: str) -> Any:
    """`values` in the container of `original`, or None if that has no labels."""
    keys = _keys(original)
    if not keys:
        return None
    if values.shape[-1] > len(keys):
        keys.append(extra_label)
        as_labels(keys, f"With {extra_label!r} appended, the result")
    if isinstance(original, Mapping):
        return {key: values[..., part] for part, key in enumerate(keys)}
    if not hasattr(original, "columns"):
        return type(original)(np.asarray(values), index=keys)
    columns = dict(zip(keys, np.asarray(values).T, strict=True))
    if hasattr(original, "reindex"):
        return type(original)(columns, index=original.index)
    return type(original)(columns)


def _keys(value: Any) -> list[Any]:
    if hasattr(value, "columns"):
        return list(value.columns)
    return list(value.keys()) if isinstance(value, Mapping) or hasattr(value, "reindex") else []
