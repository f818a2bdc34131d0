"""Targets as linear rows on the weights, on the unit scale, in float64."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.constraints.moments import Expectation, Mean, Quantile, Variance
from jaxbern.constraints.reading import Target
from jaxbern.polynomials.bases import basis, cdf_basis, component_moments
from jaxbern.polynomials.quadrature import unit_rule
from jaxbern.solvers.simplex_qp import Rows

_LEAST_TOLERANCE = 1e-10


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
    rows, valid = [], []
    for target in targets:
        own_frame = frame._replace(rounding=jnp.maximum(frame.rounding, target.rounding))
        own = _BUILDERS[target.kind](target, own_frame, order)
        least, most = _limits(target)
        sound = (least <= most) & (least < jnp.inf) & (most > -jnp.inf)
        for row in own:
            sound &= jnp.isfinite(row.matrix).all() & (row.lower <= row.upper)
        rows += own
        valid.append(sound)
    matrix, lower, upper, tolerance = (jnp.array([row[k] for row in rows], float) for k in range(4))
    tolerance = jnp.maximum(tolerance, _LEAST_TOLERANCE)
    return Rows(matrix.reshape(-1, order), lower, upper, tolerance), jnp.array(valid, bool)


def _limits(target: Target) -> tuple[Array, Array]:
    least = -jnp.inf if target.at_least is None else target.at_least
    return jnp.asarray(least), jnp.asarray(jnp.inf if target.at_most is None else target.at_most)


def _row(entries: ArrayLike, lower: ArrayLike, upper: ArrayLike, tolerance: Array) -> Rows:
    return Rows(jnp.asarray(entries), jnp.asarray(lower), jnp.asarray(upper), tolerance)


def _mean_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    least, most = map(frame.to_unit, _limits(target))
    return [_row(component_moments(order, np.float64)[0], least, most, frame.blur)]


def _variance_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    means, variances = component_moments(order, np.float64)
    width = frame.high - frame.low
    least, most = (limit / width / width for limit in _limits(target))
    entries = variances + (means - frame.to_unit(jnp.asarray(target.detail))) ** 2
    return [_row(entries, least, jnp.where(most > 0, most, jnp.nan), frame.blur)]


def _expectation_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    nodes, weights = unit_rule()
    values = jnp.asarray(target.detail)
    # Centring first leaves no rounding noise in the row of a constant.
    centre = values[len(nodes) // 2]
    entries = (weights * (values - centre)) @ basis(nodes, order)
    # The second term keeps the scale away from zero if all the components agree.
    scale = jnp.maximum(jnp.ptp(entries), weights @ jnp.abs(values - centre))
    scale = jnp.where(scale > 0, scale, jnp.where(centre == 0, 1.0, jnp.abs(centre)))
    least, most = ((limit - centre) / scale for limit in _limits(target))
    magnitude = jnp.max(jnp.abs(entries + centre))
    return [_row(entries / scale, least, most, frame.rounding * magnitude / scale)]


def _quantile_rows(target: Target, frame: Frame, order: int) -> list[Rows]:
    given = jnp.asarray(target.detail)
    probability = jnp.where((given > 0) & (given < 1), given, jnp.nan)

    def cdf_between(x: Array, lower: ArrayLike, upper: ArrayLike) -> Rows:
        return _row(cdf_basis(frame.to_unit(x), order), lower, upper, frame.blur)

    least, most = _limits(target)
    if target.exact:
        return [cdf_between(least, probability, probability)]
    # The quantile is at least x exactly when the cdf at x is at most the probability.
    rows = [] if target.at_least is None else [cdf_between(least, -jnp.inf, probability)]
    return rows + ([] if target.at_most is None else [cdf_between(most, probability, jnp.inf)])


_BUILDERS = {
    Mean: _mean_rows,
    Variance: _variance_rows,
    Expectation: _expectation_rows,
    Quantile: _quantile_rows,
}
