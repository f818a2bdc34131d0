"""What a list of constraints asks of a base, so that a promise about g is one about f0 g(F0)."""

from typing import NamedTuple

import numpy as np

from jaxbern.constraints.constraint import Constraint
from jaxbern.constraints.moments import known_means
from jaxbern.constraints.shapes import Decreasing, Increasing, Symmetric, Unimodal
from jaxbern.domains.interval import Interval
from jaxbern.numerics.arrays import SIDES, Numbers, as_scalar, namespace

_FAR = 1e2, 1e3
"""A function's growth is measured between so many times the data's greatest size."""


class Demands(NamedTuple):
    """What constraints ask of a base."""

    centre: Numbers | None
    """A point about which it must be symmetric, and from which it must fall."""
    powers: list[Numbers]
    """Moments that must be finite."""
    quantiles: list[tuple[Numbers, Numbers]]
    """Probabilities and values that its tails must reach."""


def has(constraints: list[Constraint], *kinds: type) -> bool:
    return any(isinstance(constraint, kinds) for constraint in constraints)


def given_centre(constraints: list[Constraint], domain: Interval) -> Numbers | None:
    """The mode or the centre of symmetry, where the shapes and the support settle it."""
    if has(constraints, Symmetric) and not any(domain.opened):
        return domain.low / 2 + domain.high / 2
    if has(constraints, Decreasing, Increasing):
        return domain.low if has(constraints, Decreasing) else domain.high
    values = [each.mode for each in constraints if isinstance(each, Unimodal)]
    if has(constraints, Symmetric):
        values += known_means(constraints)
    return next((as_scalar(value, "The centre") for value in values if value is not None), None)


def named_values(constraints: list[Constraint]) -> list[Numbers]:
    """The points of the support that the constraints name."""
    named = (value for each in constraints for value in each.named_values())
    return [as_scalar(value, "A target") for value in named if value is not None]


def read_demands(
    constraints: list[Constraint], centre: Numbers | None, domain: Interval, values: Numbers
) -> Demands:
    """`values` are the data."""
    if not constraints or not any(domain.opened):
        return Demands(centre, [], [])
    factors = np.outer(SIDES[list(domain.opened)], _FAR).ravel().astype(domain.dtype)
    with np.errstate(all="ignore"):
        far = (namespace(values).max(abs(values)) * factors).astype(domain.dtype)
        powers = [each.tail_power(far) for each in constraints]
    quantiles = [each.tail_quantile() for each in constraints]
    return Demands(centre, [p for p in powers if p is not None], [q for q in quantiles if q])


def require_possible(constraints: list[Constraint], domain: Interval, has_base: bool) -> None:
    """Refuse what this support, with or without a base, cannot promise."""
    for constraint in constraints:
        constraint.require_possible(domain, has_base)
    directions = sum(has(constraints, kind) for kind in (Increasing, Decreasing, Symmetric))
    if has_base and directions > 1:
        raise ValueError(f"No base can keep all of {constraints}. Leave base out.")
