"""The support of one variable, and the map to its unit scale."""

import dataclasses
from types import ModuleType
from typing import Literal, NamedTuple, Self

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxbern.distributions.bases import Base, Cut
from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.mixture import Mixture
from jaxbern.numerics.arrays import Numbers, as_scalar, is_traced, namespace
from jaxbern.numerics.precision import explain_unresolved, rounding, unresolved
from jaxbern.numerics.status import Checks, Status, checked
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import nodes_between

type Ends = tuple[Numbers, Numbers]
type Bounds = tuple[ArrayLike, ArrayLike] | Literal["range"]


@dataclasses.dataclass(frozen=True)
class Interval:
    """Its unit scale is linear in x or, over a base, that base's cdf."""

    low: Numbers
    high: Numbers
    """In the precision of the result."""
    rounding: Numbers
    """The relative rounding of the caller's numbers."""
    status: Numbers
    open_low: bool
    open_high: bool
    """Whether that end is infinite. A traced end is not."""
    base: Base | None = None
    own_base: bool = False
    """Whether the base is the caller's, and not a fitted one."""

    parts = 2

    @property
    def dtype(self) -> np.dtype:
        return self.low.dtype

    @property
    def opened(self) -> tuple[bool, bool]:
        return self.open_low, self.open_high

    @property
    def cut(self) -> Cut | None:
        return None if self.base is None else Cut(self.base, self.low, self.high)

    def over(self, base: Base | None, own: bool = False) -> Self:
        return dataclasses.replace(self, base=base, own_base=own)

    def from_unit(self, u: np.ndarray) -> Numbers:
        """The points of the support at these points of the unit interval."""
        u = u.astype(self.dtype)
        with np.errstate(all="ignore"):
            if self.cut is None:
                return self.low + (self.high - self.low) * u
            return self.cut.place(Point(u, 1 - u))

    def nodes(self) -> Numbers:
        """Of the quadrature rule for expectations."""
        if self.cut is None:
            return nodes_between(namespace(self.low, self.high), self.low, self.high)
        return self.cut.nodes()

    def template(self, listed: bool) -> Mixture:
        base = jax.tree.map(lambda leaf: namespace(leaf).asarray(leaf, self.dtype), self.base)
        fields = {"_values": None, "low": self.low, "high": self.high, "base": base}
        if listed:
            return Bernstein._from_fields(**fields)
        return BetaMixture._from_fields(**fields, concentration=None)

    def __str__(self) -> str:
        return f"({self.low:g}, {self.high:g})"


def read_ends(support: Bounds) -> Ends | None:
    """The two ends, or None for "range"."""
    if isinstance(support, str) and support == "range":
        return None
    if (
        isinstance(support, str | set | dict)
        or not np.iterable(support)
        or not hasattr(support, "__len__")
        or len(support) != 2
    ):
        raise ValueError(
            f'support must be (low, high) or "range", or jb.Simplex(parts), not {support!r}.'
        )
    low, high = support
    if low is None or high is None:
        raise ValueError(f"The support {support} has an end of None. For no bound, use np.inf.")
    return as_scalar(low, "The support's low end"), as_scalar(high, "The support's high end")


def open_ends(ends: Ends | None) -> tuple[bool, bool]:
    """Whether the low end is -inf and the high end +inf."""
    low, high = ends or (0, 0)
    return not is_traced(low) and bool(low == -np.inf), not is_traced(high) and bool(high == np.inf)


def check_ends(xp: ModuleType, checks: Checks, ends: Ends, dtype: np.dtype) -> None:
    """Refuse ends that are not finite, not in order, or too close for `dtype`."""
    low, high = ends
    checks.refuse(
        ~(xp.isfinite(low) & xp.isfinite(high) & (low < high)),
        Status.BAD_SUPPORT,
        lambda: (
            f"The support ({low}, {high}) must be finite, with low below high"
            + (": it is reversed." if low > high else ".")
        ),
    )
    checks.refuse(
        unresolved(low, high, dtype),
        Status.UNRESOLVED,
        lambda: explain_unresolved(low, high, dtype),
    )


def make_interval(ends: Ends, dtype: np.dtype) -> Interval:
    """The interval between a caller's ends, checked."""
    opened = open_ends(ends)
    result = _check(ends, dtype=dtype, opened=opened)
    return Interval(*result[:2], np.float64(rounding(dtype, *ends)), result.status, *opened)


class _Checked(NamedTuple):
    low: Numbers
    high: Numbers
    status: Numbers


@checked
def _check(xp: ModuleType, ends: Ends, *, dtype: np.dtype, opened: tuple[bool, bool]) -> _Checked:
    checks, (low, high) = Checks(), (end.astype(np.float64) for end in ends)
    if any(opened):
        checks.refuse(~(low < high), Status.BAD_SUPPORT, lambda: "The support needs low < high.")
    else:
        check_ends(xp, checks, (low, high), dtype)
    return _Checked(low.astype(dtype), high.astype(dtype), checks.status)
