"""Users' constraints, checked for form and turned into pytrees of arrays alone."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.constraints.moments import Constraint, Expectation, Mean, Quantile, Variance
from jaxbern.inputs.sample import Sample
from jaxbern.numerics.arrays import Numbers, as_numbers, as_scalar, is_traced
from jaxbern.numerics.precision import rounding
from jaxbern.polynomials.quadrature import nodes_between


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Target:
    """A constraint with no function in it, so that a new lambda compiles nothing."""

    kind: type[Constraint] = dataclasses.field(metadata={"static": True})
    exact: bool = dataclasses.field(metadata={"static": True})
    """Whether it is an equality; `at_least` and `at_most` are then both its value."""
    at_least: Numbers | None
    at_most: Numbers | None
    detail: Numbers | None
    """A quantile's probability, a variance's mean, or a function's values at the nodes."""
    rounding: float = dataclasses.field(metadata={"static": True})


def list_constraints(constraints: Any) -> list[Constraint]:
    """One constraint or several, as a list."""
    listed = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for constraint in listed:
        if not isinstance(constraint, Mean | Variance | Expectation | Quantile):
            raise ValueError(
                "constraints must be Mean(...), Variance(...), Expectation(...) or Quantile(...), "
                f"not {constraint!r}."
            )
    return listed


def read_targets(constraints: list[Constraint], sample: Sample) -> list[Target]:
    """One `Target` for each constraint. Their numbers are judged later, with the rows."""
    return [_read_target(constraint, constraints, sample) for constraint in constraints]


def read_limits(constraint: Any, read: Callable[[Any], Numbers]) -> tuple[bool, Numbers, Numbers]:
    """Whether the constraint is an equality, and its lower and upper bound, each read or None."""
    exact = constraint.value is not None
    bounds = [constraint.at_least, constraint.at_most]
    if exact == any(bound is not None for bound in bounds):
        raise ValueError(f"{constraint} needs either a value, or at_least and/or at_most.")
    lower, upper = [constraint.value] * 2 if exact else bounds
    return exact, None if lower is None else read(lower), None if upper is None else read(upper)


def _read_target(constraint: Any, constraints: list[Constraint], sample: Sample) -> Target:
    kind = next(k for k in (Mean, Variance, Expectation, Quantile) if isinstance(constraint, k))
    exact, at_least, at_most = read_limits(
        constraint, lambda bound: as_scalar(bound, f"The target of {kind.__name__}")
    )
    detail = None
    if kind is Variance:
        detail = _known_mean(constraints)
    elif kind is Quantile:
        detail = as_scalar(constraint.probability, "The probability of Quantile")
    elif kind is Expectation:
        detail = _values_at_nodes(constraint, sample)
    eps = rounding(sample.low.dtype, *jax.tree.leaves([at_least, at_most, detail]))
    return Target(kind, exact, at_least, at_most, detail, eps)


def _known_mean(constraints: list[Constraint]) -> Numbers:
    for constraint in constraints:
        if isinstance(constraint, Mean) and constraint.value is not None:
            return as_scalar(constraint.value, "The target of Mean")
    raise ValueError(
        "Variance without a known mean is not linear in the weights. Add Mean(value), or "
        "constrain a second moment about a centre c with Expectation(lambda x: (x - c) ** 2, ...)."
    )


def _values_at_nodes(constraint: Expectation, sample: Sample) -> Numbers:
    if not callable(constraint.function):
        raise ValueError(f"The first argument of {constraint} must be a function of x.")
    xp = jnp if is_traced(sample.low, sample.high) else np
    with np.errstate(all="ignore"):
        nodes = nodes_between(xp, sample.low, sample.high)
        values = as_numbers(constraint.function(nodes), f"The function of {constraint}")
    if values.shape != nodes.shape:
        raise ValueError(
            f"The function of {constraint} must return one value for each point, "
            f"but turned shape {nodes.shape} into {values.shape}."
        )
    return values
