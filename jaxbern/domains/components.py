"""The components of a density of one variable, as constraints and observations see them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.distributions.bases import Cut
from jaxbern.distributions.on_interval import IntervalMixture
from jaxbern.domains.interval import Interval
from jaxbern.numerics.arrays import Numbers, library
from jaxbern.numerics.records import Record, static
from jaxbern.polynomials.bases import cdf_basis
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import divergence, nodes_between, unit_rule
from jaxbern.polynomials.terms import terms


class Components(Protocol):
    """A density is a weighted sum of components, so whatever is linear in it is known from these.

    Points are in the data's units. Results are in float64, with a last axis over the components.
    """

    def cdf(self, x: ArrayLike) -> Array:
        """P(X <= x)."""

    def expectation(self, function: Callable[[Array], ArrayLike]) -> Array:
        """E[function(X)], for an elementwise function."""


class Densities(Components, Protocol):
    """What a kind of observation may ask as well."""

    def pdf(self, x: ArrayLike) -> Array:
        """The density."""

    def probability(self, lower: ArrayLike, upper: ArrayLike, closed: bool = False) -> Array:
        """P(lower < X <= upper), accurate in both tails. If `closed`, X may equal `lower`."""


class Whole(NamedTuple):
    """A density as its own only component, in its own precision."""

    density: IntervalMixture

    def pdf(self, x: ArrayLike) -> Array:
        return self.density.pdf(x)[..., None]

    def cdf(self, x: ArrayLike) -> Array:
        return self.density.cdf(x)[..., None]

    def expectation(self, function: Callable[[Array], ArrayLike]) -> Array:
        return self.density.expect(function)[..., None]

    def probability(self, lower: ArrayLike, upper: ArrayLike, closed: bool = False) -> Array:
        ends, (places, held) = jnp.array([lower, upper]), self.density.point_masses
        on_lower = jnp.sum(held * (ends[0, ..., None] == places), axis=-1) * closed
        return (between(self.density.cdf(ends), self.density.sf(ends)) + on_lower)[..., None]


def between(below: Array, above: Array) -> Array:
    """From the two tails at two ends, which are on the first axis, by the smaller ones."""
    xp = library(below, above)
    return xp.maximum(xp.where(below[0] < 0.5, below[1] - below[0], above[0] - above[1]), 0)


class BetaComponents(Record):
    """Those of a `Bernstein`. Over a base, `low` and `high` are those of the unit scale."""

    low: Numbers
    high: Numbers
    rounding: Numbers
    cut: Cut | None
    order: int = static()

    @classmethod
    def on(cls, domain: Interval, order: int) -> Self:
        low, high = (domain.low, domain.high) if domain.cut is None else np.arange(2.0)
        return cls(low, high, domain.rounding, domain.cut, order)

    def to_unit(self, x: Array) -> Array:
        return (x - self.low) / (self.high - self.low)

    def cdf(self, x: ArrayLike) -> Array:
        x = jnp.asarray(x, float)
        u = keeping_infinities(self.to_unit, x if self.cut is None else self.cut.extended_cdf(x))
        return cdf_basis(jnp.clip(u, -1, 2), self.order)

    def pdf(self, x: ArrayLike) -> Array:
        """Past a bound, that on the bound."""
        heights = terms(jnp.full(self.order, np.log(self.order)), self._locate(x), jnp.zeros(()))
        if self.cut is None:
            return heights / (self.high - self.low)
        return heights * jnp.exp(self.cut.log_prob(self._inside(x)))[..., None]

    def probability(self, lower: ArrayLike, upper: ArrayLike, closed: bool = False) -> Array:
        point = self._locate(jnp.array([lower, upper]))
        below, above = (cdf_basis(each, self.order) for each in point)
        return between(below, above[..., ::-1])

    def _inside(self, x: ArrayLike) -> Array:
        low, high = (self.low, self.high) if self.cut is None else self.cut[1:]
        x = jnp.where(jnp.isinf(x), 1.0, x)
        return jnp.where(x < low, low, jnp.where(x > high, high, x))

    def _locate(self, x: ArrayLike) -> Point:
        inside = self._inside(x)
        if self.cut is None:
            point = Point(self.to_unit(inside), (self.high - inside) / (self.high - self.low))
        else:
            point = self.cut.locate(inside)
        limits = jnp.greater(x, 0), jnp.less(x, 0)
        return Point(*(jnp.where(jnp.isinf(x), *pair) for pair in zip(limits, point, strict=True)))

    def expectation(self, function: Callable[[Array], ArrayLike]) -> Array:
        nodes = nodes_between(jnp, self.low, self.high) if self.cut is None else self.cut.nodes()
        values, rule = self.quadrature(jnp.asarray(function(nodes), float))
        return values @ rule

    def quadrature(self, values: Array) -> tuple[Array, Array]:
        """A function's values at the nodes, infinite if they diverge; and each node's weights."""
        nodes, weights = unit_rule(deep=self.cut is not None)
        values += 0 if self.cut is None else divergence(weights * values)
        point = Point(jnp.asarray(nodes), jnp.asarray(nodes[::-1]))
        heights = terms(jnp.full(self.order, np.log(self.order)), point, jnp.zeros(()))
        return values, weights[:, None] * heights


def keeping_infinities(rescale: Callable[[Array], Array], x: ArrayLike) -> Array:
    """Rescaling an infinity would make the derivatives NaN."""
    return jnp.where(jnp.isinf(x), x, rescale(jnp.where(jnp.isinf(x), 0.0, x)))
