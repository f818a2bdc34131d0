"""What the constraints ask of a fitted base, so that a promise about g is one about f0 g(F0)."""

from typing import Any

import numpy as np

from jaxbern.constraints.moments import Expectation, Mean, Quantile, Variance
from jaxbern.constraints.reading import read_limits, values_at
from jaxbern.constraints.shapes import (
    Concave,
    Convex,
    Decreasing,
    Increasing,
    Shape,
    Symmetric,
    Unimodal,
)
from jaxbern.inputs.fitted_base import Demands
from jaxbern.inputs.sample import Sample
from jaxbern.numerics.arrays import Numbers, as_scalar, namespace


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


def named_values(constraints: list[Any]) -> list[Numbers]:
    """The points of the support that the constraints name."""
    named = [each.mode for each in constraints if isinstance(each, Unimodal)]
    for each in constraints:
        if isinstance(each, Mean | Quantile):
            named += [each.value, each.at_least, each.at_most]
    return [as_scalar(value, "A target") for value in named if value is not None]


def read_demands(
    constraints: list[Any], centre: Numbers | None, sample: Sample, opened: tuple[bool, bool]
) -> Demands:
    powers, quantiles = [], []
    for each in constraints if any(opened) else []:
        if isinstance(each, Mean | Variance):
            powers.append(np.float64(1 + isinstance(each, Variance)))
        elif isinstance(each, Expectation):
            powers.append(_growth(each, sample, opened))
        elif isinstance(each, Quantile):
            limits = read_limits(each, lambda value: as_scalar(value, "The target of Quantile"))
            probability = as_scalar(each.probability, "The probability of Quantile")
            xp, (least, most) = namespace(limits, probability), limits[1:]
            value = xp.where(
                probability > 0.5,
                -np.inf if least is None else least,
                np.inf if most is None else most,
            )
            quantiles.append((probability, value))
    return Demands(centre, powers, quantiles)


def _growth(constraint: Expectation, sample: Sample, opened: tuple[bool, bool]) -> Numbers:
    """The power of x at which the function grows, far beyond the data; 0 if there is none."""
    xp = namespace(sample.values)
    sides = np.outer(np.array([-1, 1])[list(opened)], [1e2, 1e3]).ravel().astype(sample.low.dtype)
    with np.errstate(all="ignore"):
        values = values_at(constraint, (xp.max(abs(sample.values)) * sides).astype(sides.dtype))
        xp = namespace(values)
        near, far = xp.log10(xp.abs(xp.asarray(values) * 1.0)).reshape(-1, 2).T
        return xp.max(xp.where(xp.isfinite(far - near), xp.round(far - near, 1), 0))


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
