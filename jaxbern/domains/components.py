"""The components of a density of one variable, as constraints and observations see them."""

from collections.abc import Callable
from typing import Protocol, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.distributions.bases import Cut
from jaxbern.domains.interval import Interval
from jaxbern.numerics.arrays import Numbers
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
