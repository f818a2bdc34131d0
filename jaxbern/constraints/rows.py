"""Targets as linear rows on the weights, on the unit scale, in float64."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbern.constraints import shapes
from jaxbern.constraints.moments import Expectation, Mean, Quantile, Variance
from jaxbern.constraints.reading import Target
from jaxbern.numerics.derivatives import with_derivative
from jaxbern.numerics.lanes import each_lane
from jaxbern.polynomials.bases import cdf_basis, component_moments
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import divergence, unit_rule
from jaxbern.polynomials.terms import terms
from jaxbern.solvers.simplex_qp import Rows

LARGEST_ENTRY = 1e20
"""How far a row may range, in units of its target, before the solver cannot resolve the target."""

LEAST_TOLERANCE = 1e-10


class Frame(NamedTuple):
    """A support, and the relative rounding of the numbers that the caller gave it in."""

    low: Array
    high: Array
    rounding: Array

    def to_unit(self, x: Array) -> Array:
        return (x - self.low) / (self.high - self.low)

    @property
    def blur(self) -> Array:
        """How far rounding moves a point, on the unit scale."""
        reach = jnp.maximum(jnp.abs(self.low), jnp.abs(self.high))
        return self.rounding * reach / (self.high - self.low)


def constraint_rows(targets: list[Target], frame: Frame, order: int) -> tuple[Rows, Array]:
    """The rows of all targets, and for each target whether its numbers make sense."""
    targets, frame = jax.tree.map(lambda a: jnp.asarray(a, jnp.float64), (targets, frame))
    rows, valid = [_row(np.zeros((0, order)), 0, 0, 0)], []
    for target in targets:
        own_frame = frame._replace(rounding=jnp.maximum(frame.rounding, target.rounding))
        own = _BUILDERS[target.kind](target, own_frame, order)
        least, most = limits_of(target)
        sound = (least <= most) & (least < jnp.inf) & (most > -jnp.inf)
        for row in own:
            sound &= (jnp.abs(row.matrix) <= LARGEST_ENTRY).all() & (row.lower <= row.upper).all()
        rows += own
        valid.append(sound)
    matrix, lower, upper, tolerance = jax.tree.map(lambda *each: jnp.concatenate(each), *rows)
    tolerance = lax.stop_gradient(jnp.maximum(tolerance, LEAST_TOLERANCE))
    return Rows(matrix, lower, upper, tolerance), jnp.array(valid, bool)


@functools.partial(jax.jit, static_argnums=2)
def rows_in_lanes(targets: list[Target], frame: Frame, order: int) -> tuple[Rows, Array]:
    """`constraint_rows`, in float64 under any transformation."""
    elements = sum(leaf.size for leaf in jax.tree.leaves(targets)) + order
    build = functools.partial(constraint_rows, order=order)
    rows, valid = each_lane(build, elements)(*lax.stop_gradient((targets, frame)))
    return with_derivative((rows, valid), valid.all(), build, targets, frame, elements=elements)


def limits_of(target: Target, rescale: Callable[[Array], Array] = jnp.asarray) -> tuple[Array, ...]:
    least = -jnp.inf if target.at_least is None else target.at_least
    most = jnp.inf if target.at_most is None else target.at_most
    return _if_finite(rescale, least), _if_finite(rescale, most)


def _if_finite(rescale: Callable[[Array], Array], limit: ArrayLike) -> Array:
    """Rescaling an infinity would make the derivatives NaN."""
    return jnp.where(jnp.isinf(limit), limit, rescale(jnp.where(jnp.isinf(limit), 0.0, limit)))


def _row(entries: ArrayLike, lower: ArrayLike, upper: ArrayLike, tolerance: ArrayLike) -> Rows:
    """One row, or several with the same bounds."""
    matrix = jnp.atleast_2d(jnp.asarray(entries, float))
    return Rows(matrix, *(jnp.full(len(matrix), a, float) for a in (lower, upper, tolerance)))


def _mean_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    least, most = limits_of(target, frame.to_unit)
    return [_row(component_moments(order, np.float64)[0], least, most, frame.blur)]


def _variance_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    means, variances = component_moments(order, np.float64)
    width = frame.high - frame.low
    least, most = limits_of(target, lambda limit: limit / width / width)
    entries = variances + (means - frame.to_unit(jnp.asarray(target.detail))) ** 2
    # Moving points by the blur changes a variance by about that times the deviation.
    deviation = jnp.sqrt(jnp.clip(jnp.where(least > 0, least, most), variances[0], 0.25))
    return [_row(entries, least, jnp.where(most > 0, most, jnp.nan), 2 * deviation * frame.blur)]


def _expectation_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    values = jnp.asarray(target.detail)
    deep = len(values) > len(unit_rule()[0])
    nodes, weights = unit_rule(deep)
    values += divergence(weights * values) if deep else 0
    point = Point(jnp.asarray(nodes), jnp.asarray(nodes[::-1]))
    rule = weights[:, None] * terms(jnp.full(order, np.log(order)), point, jnp.zeros(()))

    def row(limit: Array, below: float, above: float) -> Rows:
        # Every density has at least this E|g - limit|. A tolerance that followed the largest
        # component instead would swallow the target of a function such as exp.
        spread = jnp.min(jnp.abs(values - limit) @ rule)
        tolerance = jnp.maximum(frame.rounding * (spread + abs(limit)), LEAST_TOLERANCE * spread)
        unit = lax.stop_gradient(jnp.where(tolerance > 0, tolerance / LEAST_TOLERANCE, 1.0))
        entries = jnp.where(jnp.isinf(limit), 0.0, (values - limit) @ rule / unit)
        return _row(entries, below, above, LEAST_TOLERANCE)

    return [row(*side) for side in _sides(target)]


def _quantile_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    probability = jnp.asarray(target.detail)
    tail = jnp.minimum(probability, 1 - probability)

    def row(x: Array, below: float, above: float) -> Rows:
        # (probability - cdf) / tail, from the nearer tail, has the sign of quantile - x.
        u = _if_finite(frame.to_unit, x)
        under, over = cdf_basis(jnp.stack([u, 1 - u]), order)
        entries = jnp.where(probability <= 0.5, 1 - under / tail, over[::-1] / tail - 1)
        return _row(jnp.where(tail > 0, entries, jnp.nan), below, above, 2 * frame.blur)

    return [row(*side) for side in _sides(target)]


def _sides(target: Target) -> list[tuple[Array, float, float]]:
    """Each limit, with the bounds on the constrained quantity minus that limit."""
    least, most = limits_of(target)
    if target.exact:
        return [(least, 0.0, 0.0)]
    sides = [] if target.at_least is None else [(least, 0.0, np.inf)]
    return sides + ([] if target.at_most is None else [(most, -np.inf, 0.0)])


def _signed_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    return [_row(shapes.signed_rows(target.kind, order), 0, np.inf, 0)]


def _symmetry_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    return [_row(shapes.symmetry_rows(order), 0, 0, 0)]


def _mode_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    mode = frame.to_unit(jnp.asarray(target.detail))
    inside = abs(mode - 0.5) <= 0.5 + 2 * frame.blur
    mode = jnp.where(abs(mode - 0.5) >= 0.5 - 2 * frame.blur, jnp.round(mode), mode)
    steps, slope = shapes.mode_rows(mode, order, pinned=target.exact)
    return [_row(steps, 0, np.inf, 0), _row(slope, jnp.where(inside, 0, jnp.nan), 0, 0)]


_BUILDERS: dict[type, Callable[[Target, Frame, int], list[Rows]]] = {
    **dict.fromkeys(shapes.SIGNS, _signed_rows),
    shapes.Symmetric: _symmetry_rows,
    shapes.Unimodal: _mode_rows,
    Mean: _mean_rows,
    Variance: _variance_rows,
    Expectation: _expectation_rows,
    Quantile: _quantile_rows,
}
