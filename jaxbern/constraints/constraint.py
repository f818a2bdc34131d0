"""What every constraint gives, and what it may ask of a density's components."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbern.domains.components import Components, keeping_infinities
from jaxbern.domains.interval import Interval
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced, namespace
from jaxbern.numerics.records import Record, static
from jaxbern.solvers.simplex_qp import Rows

LARGEST_ENTRY = 1e20
"""How far a row may range, in units of its target, before the solver cannot resolve the target."""

LEAST_TOLERANCE = 1e-10
"""The closest to which the solver can certify a row whose entries are about 1."""


class Limits(NamedTuple):
    """A value, or one or two bounds."""

    value: Numbers | None
    at_least: Numbers | None
    at_most: Numbers | None

    def given_ends(self) -> tuple[Numbers, Numbers]:
        """The least and the most that is allowed."""
        least, most = [self.value] * 2 if self.value is not None else self[1:]
        return -np.inf if least is None else least, np.inf if most is None else most

    def ends(self, rescale: Callable[[Array], Array] = jnp.asarray) -> tuple[Array, Array]:
        """`given_ends`, rescaled. Both are NaN if they allow no number."""
        least, most = self.given_ends()
        sound = (least <= most) & (least < np.inf) & (most > -np.inf)
        least, most = (jnp.where(sound, end, np.nan) for end in (least, most))
        return keeping_infinities(rescale, least), keeping_infinities(rescale, most)


class RowMaker(Components, Protocol):
    """`Components` that scale their own rows. Only the built-in constraints need the later ones."""

    def require(
        self,
        entries: Array,
        value: ArrayLike | None = None,
        *,
        at_least: ArrayLike | None = None,
        at_most: ArrayLike | None = None,
    ) -> list[Rows]:
        """That `entries @ weights` is `value`, or lies between the bounds."""

    def moment_rows(self, centre: Array | None, limits: Limits) -> list[Rows]:
        """On the mean, or on the second moment about `centre`."""

    def expectation_rows(self, values: Array, limits: Limits) -> list[Rows]:
        """On the function that has these `values` at the nodes."""

    def quantile_rows(self, probability: Array, limits: Limits) -> list[Rows]: ...

    def derivative_rows(self, sign: int, degree: int) -> list[Rows]: ...

    def symmetry_rows(self) -> list[Rows]: ...

    def mode_rows(self, mode: Array | None, pinned: bool) -> list[Rows]: ...


@dataclasses.dataclass(frozen=True)
class Context:
    """What a constraint may consult while it is read."""

    domain: Interval
    constraints: list["Constraint"]
    centre: Numbers | None
    """The mode, for a `Unimodal` that names none."""
    own_nodes: Numbers | None = None
    """Those of components that have a quadrature rule of their own."""

    @functools.cached_property
    def nodes(self) -> Numbers:
        return self.domain.nodes() if self.own_nodes is None else self.own_nodes

    def to_unit(self, x: Numbers | None) -> Numbers | None:
        """Over a base, the components take points on its unit scale."""
        return x if self.domain.cut is None or x is None else self.domain.cut.extended_cdf(x)


class Constraint(Record):
    """Something known about a density, and linear in it. Subclass it to state your own.

    Declare its numbers as fields, and define `rows`. It is then a frozen dataclass and a pytree,
    and every function that takes `Mean` takes it.

    Example:
        >>> class Between(jb.Constraint):
        ...     low: float
        ...     high: float
        ...     probability: float
        ...
        ...     def rows(self, components):
        ...         inside = components.cdf(self.high) - components.cdf(self.low)
        ...         return components.require(inside, self.probability)
    """

    rule = "its entries and its limits must be finite, with at_least not above at_most"
    """What an error says of it when its numbers make no sense."""

    fits_compositions = True

    def rows(self, components: RowMaker) -> list[Rows]:
        """What it requires of the components' weights. It is traced, in float64."""
        raise NotImplementedError(f"{type(self).__name__} must define rows(self, components).")

    def read(self, context: Context) -> "Constraint":
        """The same constraint with arrays alone, so that a new lambda compiles nothing."""
        return self.with_numbers(as_numbers)

    def named_values(self) -> list[ArrayLike | None]:
        """The points that the density must be able to reach."""
        return []

    def tail_power(self, far: Numbers) -> Numbers | None:
        """The moment that must be finite. `far` has pairs of points, one ten times the other."""
        return growth([row.entries for row in self.at_points(far)])

    def tail_quantile(self) -> tuple[Numbers, Numbers] | None:
        """A probability, and the value that a tail must reach there."""
        return None

    def require_possible(self, domain: Interval, has_base: bool) -> None:
        """Raise if no density on this support, or over a base, can be promised to meet it."""

    def at_points(self, points: Numbers) -> list["_Required"]:
        """Its rows if each component were a point mass."""
        return self.rows(_PointMasses(points))  # type: ignore[arg-type, return-value]

    def __repr__(self) -> str:
        fields = sorted(dataclasses.fields(self), key=lambda field: bool(field.kw_only))
        arguments = [
            (f"{field.name}=" if field.kw_only else "") + _show(getattr(self, field.name))
            for field in fields
            if getattr(self, field.name) is not None
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"


type Constraints = Constraint | Iterable[Constraint]


class Target(Record):
    """A constraint that has been read, with the relative rounding of its numbers."""

    constraint: Constraint
    rounding: float = static()


def gather_rows(
    targets: list[Target], components: Callable[[float], RowMaker], count: int
) -> tuple[Rows, Array]:
    """All the rows on `count` components, and for each target whether its numbers make sense."""
    rows, valid = [make_rows(np.zeros((0, count)), 0, 0, 0)], []
    for target in targets:
        own = target.constraint.rows(components(target.rounding))
        sound = [(abs(r.matrix) <= LARGEST_ENTRY).all() & (r.lower <= r.upper).all() for r in own]
        rows += own
        valid.append(jnp.array(sound, bool).all())
    matrix, lower, upper, tolerance = jax.tree.map(lambda *each: jnp.concatenate(each), *rows)
    tolerance = lax.stop_gradient(jnp.maximum(tolerance, LEAST_TOLERANCE))
    return Rows(matrix, lower, upper, tolerance), jnp.array(valid, bool)


def make_rows(entries: ArrayLike, lower: ArrayLike, upper: ArrayLike, tolerance: ArrayLike) -> Rows:
    """One row, or several with the same bounds."""
    matrix = jnp.atleast_2d(jnp.asarray(entries, float))
    return Rows(matrix, *(jnp.full(len(matrix), a, float) for a in (lower, upper, tolerance)))


def growth(values: list[Numbers] | Numbers) -> Numbers:
    """The greatest power of x at which functions grow between pairs of far points, or 0."""
    xp = namespace(values)
    near, far = xp.log10(xp.abs(xp.asarray(values) * 1.0)).reshape(-1, 2).T
    return xp.max(xp.where(xp.isfinite(far - near), xp.round(far - near, 1), 0), initial=0)


class _Required(NamedTuple):
    entries: Numbers
    limits: Limits


class _PointMasses(NamedTuple):
    """Values of one variable, or one composition."""

    points: Numbers

    def cdf(self, x: ArrayLike) -> Numbers:
        return (self.points <= jnp.asarray(x)[..., None]) * 1.0

    def expectation(self, function: Callable[[Array], ArrayLike]) -> Numbers:
        return function(self.points)

    def require(
        self, entries: Numbers, value: Numbers = None, **bounds: Numbers
    ) -> list[_Required]:
        return [_Required(entries, Limits(value, bounds.get("at_least"), bounds.get("at_most")))]


def _show(argument: object) -> str:
    if is_traced(argument):
        return "traced"
    if isinstance(argument, Iterable) and getattr(argument, "ndim", 0) == 1:
        return f"[{', '.join(map(str, argument))}]"
    return getattr(argument, "__name__", str(argument))
