"""What a user knows about the density. Each is an equality, or one or two bounds."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxbern.constraints.shapes import Shape
from jaxbern.numerics.arrays import is_traced


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class Constraint:
    """Give a `value`, or one or both of `at_least` and `at_most`. All may be traced."""

    at_least: ArrayLike | None = None
    at_most: ArrayLike | None = None

    def __repr__(self) -> str:
        fields = sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
        given = [(field, getattr(self, field.name)) for field in fields]
        arguments = [
            (f"{field.name}=" if field.kw_only else "") + _show(argument)
            for field, argument in given
            if argument is not None
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


Constraints: TypeAlias = Constraint | Shape | Iterable[Constraint | Shape]


def _show(argument: Any) -> str:
    if is_traced(argument):
        return "traced"
    if getattr(argument, "ndim", 0) == 1:
        return f"[{', '.join(map(str, argument))}]"
    return getattr(argument, "__name__", str(argument))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Mean(Constraint):
    """E[X] = value, or between `at_least` and `at_most`. For compositions, each has every part."""

    value: ArrayLike | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Variance(Constraint):
    """Var[X] = value, or between `at_least` and `at_most`. It needs a `Mean(value)` beside it."""

    value: ArrayLike | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Expectation(Constraint):
    """E[function(X)] = value, or between `at_least` and `at_most`.

    `function` maps a vector of points in the data's units to one value each. It is integrated by a
    fixed Gauss-Legendre rule of 1,440 nodes: to rounding if it is smooth, or has a logarithm at a
    bound, but only to about 1e-3 across a jump. For a probability, `Quantile` is exact.

    For compositions, `function` maps one vector of shares to one value, with `jax.numpy`.
    """

    function: Callable[[Array], ArrayLike] = dataclasses.field(metadata={"static": True})
    value: ArrayLike | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Quantile(Constraint):
    """The quantile at `probability` is `value`, or lies between `at_least` and `at_most`."""

    probability: ArrayLike
    value: ArrayLike | None = None
