"""Constraints as linear rows on a `Bernstein`'s weights, on the unit scale, in float64.

A Bernstein density rises, bends and turns no more than its weights do, so a shape of the weights is
one of the density.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbern.constraints.constraint import LEAST_TOLERANCE, Limits, Target, gather_rows, make_rows
from jaxbern.domains.components import BetaComponents, keeping_infinities
from jaxbern.numerics.derivatives import with_derivative
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import widen
from jaxbern.polynomials.bases import basis, cdf_basis, component_moments
from jaxbern.solvers.simplex_qp import Rows

_LARGEST_VARIANCE = 0.25
"""Of any distribution on the unit interval."""


class BetaRows(BetaComponents):
    """A `RowMaker`."""

    @property
    def resolution(self) -> Array:
        """How far rounding moves a point, on the unit scale."""
        reach = jnp.maximum(jnp.abs(self.low), jnp.abs(self.high))
        return self.rounding * reach / (self.high - self.low)

    def require(
        self,
        entries: Array,
        value: ArrayLike | None = None,
        *,
        at_least: ArrayLike | None = None,
        at_most: ArrayLike | None = None,
    ) -> list[Rows]:
        return [
            self._scaled(entries - limit, jnp.median(abs(entries - limit)), limit, bounds)
            for limit, bounds in _sides(Limits(value, at_least, at_most))
        ]

    def moment_rows(self, centre: Array | None, limits: Limits) -> list[Rows]:
        means, variances = component_moments(self.order, np.float64)
        if centre is None:
            return [make_rows(means, *limits.ends(self.to_unit), self.resolution)]
        width = self.high - self.low
        least, most = limits.ends(lambda limit: limit / width / width)
        entries = variances + (means - self.to_unit(centre)) ** 2
        # Moving points by the resolution changes a variance by about that times the deviation.
        variance = jnp.clip(jnp.where(least > 0, least, most), variances[0], _LARGEST_VARIANCE)
        tolerance = 2 * jnp.sqrt(variance) * self.resolution
        return [make_rows(entries, least, jnp.where(most > 0, most, jnp.nan), tolerance)]

    def expectation_rows(self, values: Array, limits: Limits) -> list[Rows]:
        values, rule = self.quadrature(values)
        # Every density has at least this E|g - limit|. A tolerance that followed the largest
        # component instead would swallow the target of a function such as exp.
        return [
            self._scaled(
                (values - limit) @ rule, jnp.min(abs(values - limit) @ rule), limit, bounds
            )
            for limit, bounds in _sides(limits)
        ]

    def quantile_rows(self, probability: Array, limits: Limits) -> list[Rows]:
        tail = jnp.minimum(probability, 1 - probability)

        def row(x: Array, bounds: tuple[float, float]) -> Rows:
            # (probability - cdf) / tail, from the nearer tail, has the sign of quantile - x.
            u = keeping_infinities(self.to_unit, x)
            under, over = cdf_basis(jnp.stack([u, 1 - u]), self.order)
            entries = jnp.where(probability <= 0.5, 1 - under / tail, over[::-1] / tail - 1)
            return make_rows(jnp.where(tail > 0, entries, jnp.nan), *bounds, 2 * self.resolution)

        return [row(*side) for side in _sides(limits)]

    def derivative_rows(self, sign: int, degree: int) -> list[Rows]:
        return [make_rows(sign * np.diff(np.eye(self.order), degree, axis=0), 0, np.inf, 0)]

    def symmetry_rows(self) -> list[Rows]:
        return [make_rows(mirror_differences(self.order), 0, 0, 0)]

    def mode_rows(self, mode: Array | None, pinned: bool) -> list[Rows]:
        """The weights rise before the mode and fall after it. The step nearest it may do either."""
        order, u, slack = self.order, self.to_unit(jnp.asarray(mode)), 2 * self.resolution
        in_support = abs(u - 0.5) <= 0.5 + slack
        u = jnp.where(abs(u - 0.5) >= 0.5 - slack, jnp.round(u), u)
        inside, steps = (u > 0) & (u < 1), np.diff(np.eye(order), axis=0)
        signs = jnp.sign(jnp.round(u * (order - 2)) - np.arange(order - 1))
        signs = lax.stop_gradient(jnp.where(inside, signs, 2 * u - 1))
        slope = basis(u, order - 1) @ steps / order if order > 1 else jnp.zeros(1)
        return [
            make_rows(signs[:, None] * steps, 0, np.inf, 0),
            make_rows(
                jnp.where(inside & pinned, slope, 0.0), jnp.where(in_support, 0, np.nan), 0, 0
            ),
        ]

    def _scaled(
        self, gaps: Array, spread: Array, limit: Array, bounds: tuple[float, float]
    ) -> Rows:
        """Each component's distance from a limit, in units that give it the least tolerance."""
        tolerance = jnp.maximum(self.rounding * (spread + abs(limit)), LEAST_TOLERANCE * spread)
        unit = lax.stop_gradient(jnp.where(tolerance > 0, tolerance / LEAST_TOLERANCE, 1.0))
        return make_rows(jnp.where(jnp.isinf(limit), 0.0, gaps / unit), *bounds, LEAST_TOLERANCE)


@jax.jit
def rows_in_lanes(targets: list[Target], components: BetaRows) -> tuple[Rows, Array]:
    """`gather_rows`, in float64 under any transformation."""
    elements = sum(leaf.size for leaf in jax.tree.leaves(targets)) + components.order
    rows, valid = each_lane(_rows, elements)(*lax.stop_gradient((targets, components)))
    return with_derivative(
        (rows, valid), valid.all(), _rows, targets, components, elements=elements
    )


def mirror_differences(count: int) -> np.ndarray:
    """Rows that are zero for symmetric weights."""
    return (np.eye(count) - np.eye(count)[::-1])[: count // 2]


def _rows(targets: list[Target], components: BetaRows) -> tuple[Rows, Array]:
    targets, components = widen((targets, components))

    def rounded_to(rounding: float) -> BetaRows:
        return dataclasses.replace(components, rounding=jnp.maximum(components.rounding, rounding))

    return gather_rows(targets, rounded_to, components.order)


def _sides(limits: Limits) -> list[tuple[Array, tuple[float, float]]]:
    """Each limit, with the bounds on the constrained quantity minus that limit."""
    least, most = limits.ends()
    if limits.value is not None:
        return [(least, (0.0, 0.0))]
    sides = [] if limits.at_least is None else [(least, (0.0, np.inf))]
    return sides + ([] if limits.at_most is None else [(most, (-np.inf, 0.0))])
