"""What the constraints ask of a fitted base, so that a promise about g is one about f0 g(F0)."""

from typing import Any

from jaxbern.constraints.moments import Mean, Variance
from jaxbern.constraints.shapes import (
    Concave,
    Convex,
    Decreasing,
    Increasing,
    Shape,
    Symmetric,
    Unimodal,
)
from jaxbern.inputs.sample import Sample
from jaxbern.numerics.arrays import Numbers, as_scalar

_STRETCH = 4.0
"""A base that peaks at the mode must be flatter than the data, or g would have to rise from it."""

_STEEPEST = {Variance: 0.35, Mean: 0.7, object: 3.0}
"""The base's largest slope. A known moment must be finite, with room for the quadrature."""


def has(constraints: list[Any], *kinds: type) -> bool:
    return any(isinstance(constraint, kinds) for constraint in constraints)


def given_centre(
    constraints: list[Any], sample: Sample, opened: tuple[bool, bool]
) -> Numbers | None:
    """The mode or the centre of symmetry, where the shapes and the support settle it."""
    if has(constraints, Symmetric) and not any(opened):
        return sample.low / 2 + sample.high / 2
    if has(constraints, Decreasing, Increasing):
        return sample.low if has(constraints, Decreasing) else sample.high
    values = [each.mode for each in constraints if isinstance(each, Unimodal)]
    if has(constraints, Symmetric):
        values += [each.value for each in constraints if isinstance(each, Mean)]
    return next((as_scalar(value, "The centre") for value in values if value is not None), None)


def base_limits(constraints: list[Any]) -> dict[str, float]:
    """The keywords of `fit_base`."""
    steepest = next(v for kind, v in _STEEPEST.items() if kind is object or has(constraints, kind))
    peaked = has(constraints, Increasing, Decreasing, Unimodal)
    return {"steepest": steepest, "stretch": _STRETCH if peaked else 1.0}


def admits_base(constraints: list[Any]) -> bool:
    """Whether a base with one peak can keep the shapes: they must not curve, nor force flatness."""
    directions = sum(has(constraints, kind) for kind in (Increasing, Decreasing, Symmetric))
    return not has(constraints, Convex, Concave) and directions < 2


def require_possible(constraints: list[Any], opened: tuple[bool, bool], base: Any) -> None:
    """Refuse the shapes that this support and base cannot promise."""
    for shape in (each for each in constraints if isinstance(each, Shape)):
        if base is not None and not isinstance(base, str):
            raise ValueError(f"{shape} cannot be promised over your own base. Leave base out.")
        if isinstance(shape, Convex | Concave) and (any(opened) or base):
            raise ValueError(f"{shape} needs a finite support, (low, high), and no base.")
        if isinstance(shape, Decreasing | Increasing) and opened[isinstance(shape, Increasing)]:
            end = "low" if isinstance(shape, Decreasing) else "high"
            raise ValueError(
                f"No density is {shape} without a finite {end} end. Give one in support."
            )
        if isinstance(shape, Symmetric) and opened[0] != opened[1]:
            raise ValueError(f"No density is {shape} on a half-line. Give both ends, or neither.")
    if base and not admits_base(constraints):
        raise ValueError(f"No base can keep all of {constraints}. Leave base out.")
