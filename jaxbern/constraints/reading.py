"""Users' constraints, checked for form and turned into pytrees of arrays alone."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.constraints.moments import Constraint, Expectation, Mean, Quantile, Variance
from jaxbern.constraints.shapes import Shape, Unimodal
from jaxbern.distributions.bases import Cut
from jaxbern.numerics.arrays import Numbers, as_numbers, as_scalar, is_traced
from jaxbern.numerics.precision import rounding
from jaxbern.polynomials.quadrature import nodes_between


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Target:
    """A constraint with no function in it, so that a new lambda compiles nothing."""

    kind: type = dataclasses.field(metadata={"static": True})
    exact: bool = dataclasses.field(metadata={"static": True})
    """Whether it is an equality; `at_least` and `at_most` are then both its value."""
    at_least: Numbers | None
    at_most: Numbers | None
    detail: Numbers | None
    """A quantile's probability, a variance's mean, a mode, or a function's values at the nodes."""
    rounding: float = dataclasses.field(metadata={"static": True})


def list_constraints(constraints: Any, shapes: bool = False) -> list[Any]:
    """One constraint or several, as a list. Only a caller that takes `shapes` may be given them."""
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for constraint in listed:
        if not isinstance(constraint, Mean | Variance | Expectation | Quantile | Shape):
            raise ValueError(
                "constraints must be Mean(...), Variance(...), Expectation(...), Quantile(...) or "
                f"a shape such as Decreasing(), with its parentheses, not {constraint!r}."
            )
        if isinstance(constraint, Shape) and not shapes:
            raise ValueError(
                f"{constraint} is a shape, which only fit, fit_path and bootstrap take."
            )
    return listed


def read_targets(
    constraints: list[Any],
    low: Numbers,
    high: Numbers,
    base: Any,
    mode: Numbers | None,
    points: Numbers | None = None,
) -> list[Target]:
    """One `Target` for each constraint. Their numbers are judged later, with the rows.

    Over a base they are on the unit scale. `mode` serves a `Unimodal` that names none. A
    caller with a quadrature rule of its own gives its `points`, and takes the moments itself.
    """
    cut = None if base is None else Cut(base, low, high)
    xp = jnp if is_traced(low, high) else np

    def to_unit(x: Numbers) -> Numbers:
        return x if cut is None or x is None else cut.extended_cdf(x)

    @functools.cache
    def nodes() -> Numbers:
        if points is not None:
            return points
        return nodes_between(xp, low, high) if cut is None else cut.nodes()

    def read(constraint: Any) -> tuple[type, bool, Any, Any, Any]:
        if isinstance(constraint, Unimodal):
            given = constraint.mode is not None
            own = as_scalar(constraint.mode, "The mode") if given else mode
            return Unimodal, given or cut is not None, None, None, to_unit(own)
        if isinstance(constraint, Shape):
            return type(constraint), False, None, None, None
        kind = next(k for k in (Mean, Variance, Expectation, Quantile) if isinstance(constraint, k))
        exact, *limits = read_limits(
            constraint, lambda bound: as_scalar(bound, f"The target of {kind.__name__}")
        )
        if kind is Quantile:
            probability = as_scalar(constraint.probability, "The probability of Quantile")
            return kind, exact, to_unit(limits[0]), to_unit(limits[1]), probability
        if kind is Expectation:
            return kind, exact, limits[0], limits[1], values_at(constraint, nodes())
        detail = _known_mean(constraints) if kind is Variance else None
        if cut is not None and points is None:
            kind, detail = Expectation, nodes() if detail is None else (nodes() - detail) ** 2
        return kind, exact, limits[0], limits[1], detail

    with np.errstate(all="ignore"):
        fields = list(map(read, constraints))
    return [Target(*each, rounding(low.dtype, *jax.tree.leaves(each[2:]))) for each in fields]


def read_limits(constraint: Any, read: Callable[[Any], Numbers]) -> tuple[bool, Numbers, Numbers]:
    """Whether the constraint is an equality, and its lower and upper bound, each read or None."""
    exact = constraint.value is not None
    bounds = [constraint.at_least, constraint.at_most]
    if exact == any(bound is not None for bound in bounds):
        raise ValueError(f"{constraint} needs either a value, or at_least and/or at_most.")
    lower, upper = [constraint.value] * 2 if exact else bounds
    return exact, None if lower is None else read(lower), None if upper is None else read(upper)


def _known_mean(constraints: list[Constraint]) -> Numbers:
    for constraint in constraints:
        if isinstance(constraint, Mean) and constraint.value is not None:
            return as_scalar(constraint.value, "The target of Mean")
    raise ValueError(
        "Variance without a known mean is not linear in the weights. Add Mean(value), or "
        "constrain a second moment about a centre c with Expectation(lambda x: (x - c) ** 2, ...)."
    )


def values_at(constraint: Expectation, nodes: Numbers) -> Numbers:
    if not callable(constraint.function):
        raise ValueError(f"The first argument of {constraint} must be a function of x.")
    values = as_numbers(constraint.function(nodes), f"The function of {constraint}")
    if values.shape != nodes.shape:
        raise ValueError(
            f"The function of {constraint} must return one value for each point, "
            f"but turned shape {nodes.shape} into {values.shape}."
        )
    return values
