"""Promises about the shape of one variable's density."""

from typing import ClassVar

from jax.typing import ArrayLike

from jaxbern.constraints.constraint import Constraint, Context, RowMaker
from jaxbern.domains.interval import Interval
from jaxbern.numerics.arrays import Numbers, as_scalar
from jaxbern.numerics.records import static
from jaxbern.solvers.simplex_qp import Rows

MAX_SHAPE_ORDER = 500
"""A shape has a row for each weight, and the solver's work grows as their number cubed."""


class Shape(Constraint):
    """What all the shapes are."""

    fits_compositions = False

    def tail_power(self, far: Numbers) -> None:
        return None

    def require_possible(self, domain: Interval, has_base: bool) -> None:
        if domain.own_base:
            raise ValueError(f"{self} cannot be promised over your own base. Leave base out.")
        if obstacle := self._obstacle(domain, has_base):
            raise ValueError(obstacle)

    def _obstacle(self, domain: Interval, has_base: bool) -> str | None:
        return None


class _Monotone(Shape):
    sign: ClassVar[int]

    def rows(self, components: RowMaker) -> list[Rows]:
        return components.derivative_rows(self.sign, 1)

    def _obstacle(self, domain: Interval, has_base: bool) -> str | None:
        end, is_open = ("high", domain.open_high) if self.sign > 0 else ("low", domain.open_low)
        if is_open:
            return f"No density is {self} without a finite {end} end. Give one in support."
        return None


class _Curved(Shape):
    sign: ClassVar[int]

    def rows(self, components: RowMaker) -> list[Rows]:
        return components.derivative_rows(self.sign, 2)

    def _obstacle(self, domain: Interval, has_base: bool) -> str | None:
        if has_base or any(domain.opened):
            return f"{self} needs a finite support, (low, high), and no base."
        return None


class Increasing(_Monotone):
    """The density never falls. It needs a finite high end."""

    sign = 1


class Decreasing(_Monotone):
    """The density never rises. It needs a finite low end.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> jb.fit(x, (0, 1), 4, constraints=jb.Decreasing()).density.weights
        Array([0.48, 0.48, 0.03, 0.  ], dtype=float32)
    """

    sign = -1


class Convex(_Curved):
    """The density is convex on a finite support."""

    sign = 1


class Concave(_Curved):
    """The density is concave on a finite support."""

    sign = -1


class Symmetric(Shape):
    """About an interval's middle. On the whole line, about a given mean or mode, or the median.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> jb.fit(x, (0, 1), 4, constraints=jb.Symmetric()).density.weights
        Array([0.01, 0.49, 0.49, 0.01], dtype=float32)
    """

    def rows(self, components: RowMaker) -> list[Rows]:
        return components.symmetry_rows()

    def _obstacle(self, domain: Interval, has_base: bool) -> str | None:
        if domain.open_low != domain.open_high:
            return f"No density is {self} on a half-line. Give both ends, or neither."
        return None


class Unimodal(Shape):
    """The density rises to `mode` and then falls. Without one, the data say where.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> jb.fit(x, (0, 1), 4, constraints=jb.Unimodal(0.3)).density.weights
        Array([0.12, 0.88, 0.  , 0.  ], dtype=float32)
    """

    mode: ArrayLike | None = None

    def read(self, context: Context) -> Constraint:
        mode = context.centre if self.mode is None else as_scalar(self.mode, "The mode")
        pinned = self.mode is not None or context.domain.base is not None
        return _Peak(context.to_unit(mode), pinned)

    def named_values(self) -> list[ArrayLike | None]:
        return [self.mode]


class _Peak(Shape):
    mode: Numbers | None
    pinned: bool = static()
    """Whether the slope is zero at the mode itself."""

    rule = "the mode must lie in the support"

    def rows(self, components: RowMaker) -> list[Rows]:
        return components.mode_rows(self.mode, self.pinned)
