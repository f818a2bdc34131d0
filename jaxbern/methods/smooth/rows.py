"""Constraints as rows on the default fit's components, which are followed by its point masses.

A quadratic spline's slope is linear between the knots. So a sign of the slopes at the knots, or of
their differences, holds everywhere.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbern.constraints.beta_rows import mirror_differences
from jaxbern.constraints.constraint import LEAST_TOLERANCE, Limits, make_rows
from jaxbern.distributions.bases import Cut
from jaxbern.distributions.spline import Spline
from jaxbern.domains.components import keeping_infinities
from jaxbern.numerics.arrays import SIDES
from jaxbern.numerics.precision import TINY
from jaxbern.polynomials.bases import cdf_basis
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import divergence, unit_rule
from jaxbern.polynomials.terms import terms
from jaxbern.solvers.simplex_qp import Rows

_NO_MASS = 1e-30
"""A node so far out that it has less may overflow a function."""


@dataclasses.dataclass(frozen=True)
class SmoothRows:
    """A `RowMaker`, for a spline or, over a user's base, a polynomial."""

    weights: Array
    """Of all the components, without the constraints."""
    points: Array
    """The nodes of a quadrature rule, and then the point masses' values."""
    places: Array
    """The point masses' values; over a base, on its unit scale."""
    spline: Spline | None
    cut: Cut | None
    mode: Array | None
    rounding: float = 0.0

    @property
    def count(self) -> int:
        """Of the continuous components."""
        return len(self.weights) - len(self.places)

    def cdf(self, x: ArrayLike) -> Array:
        return jnp.vectorize(self._cdf_at, signature="()->(k)")(jnp.asarray(x, float))

    def _cdf_at(self, at: Array) -> Array:
        at = at if self.cut is None else self.cut.extended_cdf(at)
        finite = jnp.where(jnp.isinf(at), 0.0, at)
        below = self._each(lambda own: self._masses_beside(own, finite)[0], self.places <= at)
        return jnp.where(jnp.isinf(at), at > 0, below)

    def expectation(self, function: Callable[[Array], ArrayLike]) -> Array:
        return self._integrals(jnp.asarray(function(self.points), float))

    def require(
        self,
        entries: Array,
        value: ArrayLike | None = None,
        *,
        at_least: ArrayLike | None = None,
        at_most: ArrayLike | None = None,
    ) -> list[Rows]:
        least, most = Limits(value, at_least, at_most).ends()
        size = jnp.where(least > -np.inf, abs(least), 0) + jnp.where(most < np.inf, abs(most), 0)
        centre = lax.stop_gradient(entries @ self.weights)
        spread = abs(entries - centre) @ self.weights
        unit = spread + (spread + size) * (self.rounding / LEAST_TOLERANCE)
        unit = lax.stop_gradient(unit) + TINY
        bounds = (keeping_infinities(lambda a: (a - centre) / unit, end) for end in (least, most))
        return [make_rows((entries - centre) / unit, next(bounds), next(bounds), 0)]

    def moment_rows(self, centre: Array | None, limits: Limits) -> list[Rows]:
        if centre is None:
            return self.expectation_rows(self.points, limits)
        values = jnp.where(limits.ends()[1] > 0, (self.points - centre) ** 2, np.nan)
        return self.expectation_rows(values, limits)

    def expectation_rows(self, values: Array, limits: Limits) -> list[Rows]:
        return self.require(self._integrals(values), **limits._asdict())

    def quantile_rows(self, probability: Array, limits: Limits) -> list[Rows]:
        """P(X < least) <= probability <= P(X <= most), from the nearer tail and relative to it."""
        (least, most), places = limits.ends(), self.places
        tail, upper = jnp.minimum(probability, 1 - probability), probability > 0.5

        def shortfall(x: Array, masses_below: Array) -> Array:
            """(probability - the share below x) / tail."""
            at = jnp.where(jnp.isinf(x), 0.0, x)
            shares = self._each(
                lambda own: jnp.where(upper, *self._masses_beside(own, at)[::-1]),
                masses_below != upper,
            )
            entries = jnp.where(upper, shares / tail - 1, 1 - shares / tail)
            sound = (tail > 0) & ~jnp.isnan(x)
            return jnp.where(sound, jnp.where(jnp.isinf(x), 0.0, entries), np.nan)

        def slack(x: Array) -> Array:
            return jnp.where(jnp.isinf(x), 0.0, self.rounding * abs(x))

        # With no point mass there, an exact quantile's two rows are one equality.
        on_mass = (self.weights[self.count :] > 0) & (abs(places - least) <= slack(least))
        single = (limits.value is not None) & ~on_mass.any()
        from_least = shortfall(least, places < least - slack(least))
        from_most = shortfall(most, places <= most + slack(most))
        return [
            make_rows(from_least, 0, jnp.where(single, 0, np.inf), 0),
            make_rows(from_most * ~single, -np.inf, 0, 0),
        ]

    def derivative_rows(self, sign: int, degree: int) -> list[Rows]:
        return [self._shape(sign * jnp.diff(self._slopes(), degree - 1, axis=0), 0, np.inf)]

    def symmetry_rows(self) -> list[Rows]:
        return [self._shape(mirror_differences(self.count), 0, 0)]

    def mode_rows(self, mode: Array | None, pinned: bool) -> list[Rows]:
        assert self.spline is not None
        peak, knots = jnp.asarray(self.mode if mode is None else mode), self.spline.knots
        ends, steps = knots[np.array([0, -1])], np.arange(len(knots), dtype=float)
        # In units of two roundings, how far the mode lies outside each end.
        past = SIDES * (peak - ends) / (2 * self.rounding * abs(ends) + TINY)
        signs = jnp.where(past[0] > -1, -1, jnp.where(past[1] > -1, 1, jnp.sign(peak - knots)))
        slopes = self._slopes()
        at_mode = jnp.maximum(1 - abs(steps - jnp.interp(peak, knots, steps)), 0) @ slopes
        at_mode *= pinned & (past <= -1).all()
        return [
            self._shape(signs[:, None] * slopes, 0, np.inf),
            self._shape(at_mode[None], jnp.where((past <= 1).all(), 0, np.nan), 0),
        ]

    def _each(self, linear: Callable[[Array], Array], at_masses: Array) -> Array:
        """A linear function's value for each continuous component, and then `at_masses`."""
        at_masses = jnp.where(self.weights[self.count :] > 0, at_masses, 0.0)
        return jnp.append(jax.grad(linear)(jnp.zeros(self.count)), at_masses)

    def _integrals(self, values: Array) -> Array:
        at_nodes, at_masses = jnp.split(values, [len(self.points) - len(self.places)])
        masses = self._node_masses(self.weights[: self.count])
        at_nodes = jnp.where((masses < _NO_MASS) & jnp.isinf(at_nodes), 0.0, at_nodes)
        at_nodes += divergence(masses * at_nodes)
        return self._each(lambda own: self._node_masses(own) @ at_nodes, at_masses)

    def _node_masses(self, weights: Array) -> Array:
        if self.spline is not None:
            return self.spline.rule(weights)[1]
        nodes, spacing = (jnp.asarray(each) for each in unit_rule(deep=True))
        logs = jnp.full(self.count, np.log(self.count))
        return spacing * (terms(logs, Point(nodes, nodes[::-1]), jnp.zeros(())) @ weights)

    def _masses_beside(self, weights: Array, x: Array) -> tuple[Array, Array]:
        if self.spline is not None:
            return self.spline.masses_beside(weights, x)
        below, above = cdf_basis(jnp.stack([x, 1 - x]), self.count)
        return below @ weights, above[::-1] @ weights

    def _slopes(self) -> Array:
        """From the weights to the density's slope at each knot."""
        assert self.spline is not None
        to_heights = jnp.diag(jnp.exp(-self.spline.log_areas()))
        return jnp.diff(to_heights, axis=0) / (jnp.diff(self.spline.abscissae())[:, None] + 1e-100)

    def _shape(self, matrix: ArrayLike, lower: ArrayLike, upper: float) -> Rows:
        """Rows on the continuous components alone, each scaled to a greatest entry of 1."""
        scale = lax.stop_gradient(jnp.abs(matrix).max(axis=1, keepdims=True))
        scaled = matrix / jnp.where(scale > 0, scale, 1.0)
        return make_rows(jnp.pad(scaled, [(0, 0), (0, len(self.places))]), lower, upper, 0)
