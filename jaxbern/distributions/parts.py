"""The parts of a composition, as users name them: by position or by label."""

import operator
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.frames import Labels

type Part = int | str
type Groups = tuple[tuple[int, ...], ...]


def is_several(parts: Any) -> bool:
    return (
        isinstance(parts, Iterable) and not isinstance(parts, str) and getattr(parts, "ndim", 1) > 0
    )


def find_groups(groups: Iterable[Part | Iterable[Part]], parts: int, labels: Labels) -> Groups:
    """The positions in each group. No part may be named twice."""
    found = tuple(
        tuple(_find(part, parts, labels) for part in (group if is_several(group) else [group]))  # type: ignore[union-attr]
        for group in groups
    )
    named = [part for group in found for part in group]
    if len(set(named)) < len(named) or not found or not all(found):
        raise ValueError("Name at least one part in each group, and no part twice.")
    return found


def with_remainder(groups: Groups, parts: int) -> Groups:
    """`groups`, followed by one of all the other parts if there are any."""
    named = {part for group in groups for part in group}
    rest = tuple(part for part in range(parts) if part not in named)
    return (*groups, rest) if rest else groups


def sum_groups(xp: ModuleType, values: Numbers, groups: Groups) -> Numbers:
    """The sums of `values` over each group, on the last axis."""
    return xp.stack([sum(values[..., part] for part in group) for group in groups], axis=-1)


def group_labels(groups: Groups, labels: Labels) -> Labels:
    return labels and tuple(" + ".join(labels[part] for part in group) for group in groups)


def _find(part: Any, parts: int, labels: Labels) -> int:
    if isinstance(part, str) and part in (labels or ()):
        return (labels or ()).index(part)
    if hasattr(part, "__index__") and not isinstance(part, bool) and -parts <= part < parts:
        position = operator.index(part) % parts
        if labels and str(part) in labels and labels[position] != str(part):
            raise ValueError(
                f"{part} is both a label and another part's position. Name parts by their labels "
                f"as text, such as '{part}'."
            )
        return position
    names = f", or one of the labels {list(labels)}" if labels else " (the parts have no labels)"
    raise ValueError(f"There is no part {part!r}. Give a position from 0 to {parts - 1}{names}.")
