"""A distribution on [low, high], from one on the unit interval."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from jaxbern.distributions.bases import Cut
from jaxbern.distributions.mixture import Mixture
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced
from jaxbern.numerics.precision import float_dtype, is_plain_number, rounding, to_rounding
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import divergence, nodes_between, unit_rule


class IntervalMixture(Mixture):
    """Subclasses supply the methods that raise here."""

    _leaves = (*Mixture._leaves, "low", "high", "_ceiling", "base")
    low: Array
    high: Array
    base: Any = None
    """If there is one, u is its cdf within (low, high), and either end may be infinite."""
    _ceiling: Array | None = None
    """For a part of a composition: a value above this is a percentage, passed by mistake."""

    @property
    def event_shape(self) -> tuple[int, ...]:
        return ()

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        opened = [not is_traced(end) and np.isinf(end).all() for end in (self.low, self.high)]
        if self.base is None or not (any(opened) or is_traced(self)):
            return constraints.interval(self.low, self.high)
        if opened[0] == opened[1]:
            return constraints.real
        return (
            constraints.less_than(self.high) if opened[0] else constraints.greater_than_eq(self.low)
        )

    @property
    @jax.jit
    def mean(self) -> Array:
        if self.base is not None:
            return self.expect(lambda x: x)
        return self.low + (self.high - self.low) * self._unit_moments()[0]

    @property
    @jax.jit
    def variance(self) -> Array:
        if self.base is not None:
            centre = jnp.where(jnp.isfinite(self.mean), self.mean, 0)
            return self.expect(lambda x: (x - centre) ** 2)
        width = self.high - self.low
        return width * (width * self._unit_moments()[1])

    def pdf(self, value: ArrayLike) -> Array:
        """The density: 0 outside the support, NaN at NaN."""
        return self._pdf(self._read(value))

    def log_prob(self, value: ArrayLike) -> Array:
        """The log-density, finite wherever the density is positive, however small."""
        return self._log_prob(self._read(value))

    def cdf(self, value: ArrayLike) -> Array:
        """P(X <= value)."""
        return self._tail(self._read(value), upper=False)

    def sf(self, value: ArrayLike) -> Array:
        """P(X > value), with full relative precision in the upper tail."""
        return self._tail(self._read(value), upper=True)

    def icdf(self, q: ArrayLike) -> Array:
        """The inverse of `cdf`: NaN outside [0, 1]."""
        return self._quantile(self._read(q), upper=False)

    def isf(self, q: ArrayLike) -> Array:
        """The inverse of `sf`."""
        return self._quantile(self._read(q), upper=True)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draws with shape `(*sample_shape, *batch_shape)`."""
        return self._sample(key, tuple(sample_shape))

    def expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        """E[function(X)] for an elementwise function, by the quadrature of `Expectation`."""
        nodes = (
            nodes_between(jnp, self.low, self.high) if self.base is None else self._cut().nodes()
        )
        return self._average(jnp.broadcast_to(function(nodes), nodes.shape))

    @jax.jit
    def _average(self, values: Array) -> Array:
        dtype, shape = self.low.dtype, (-1, *[1] * len(self.batch_shape))
        rule = unit_rule(deep=self.base is not None)
        nodes, weights = (jnp.asarray(array.reshape(shape), dtype) for array in rule)
        masses = weights * self._unit_pdf(Point(nodes, nodes[::-1]), jnp.zeros((), dtype))
        terms = masses * jnp.where(masses == 0, 0, values)
        return terms.sum(axis=0) + (0 if self.base is None else divergence(terms))

    def _cut(self, dtype: np.dtype | None = None) -> Cut:
        cut = Cut(self.base, self.low, self.high)
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype or self.low.dtype), cut)

    def _unit_moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        raise NotImplementedError

    def _unit_pdf(self, point: Point, log_width: Array) -> Array:
        """The density, over exp(log_width)."""
        raise NotImplementedError

    def _unit_log_prob(self, point: Point) -> Array:
        raise NotImplementedError

    def _unit_tails(self, point: Point) -> tuple[Array, Array]:
        """The probability below and above the point."""
        raise NotImplementedError

    def _find_logit(self, log_below: Array, log_above: Array) -> Array:
        """A search for logit(u) against logit(cdf), which is linear far in either tail."""
        raise NotImplementedError

    def _unit_sample(self, key: Array, shape: tuple[int, ...]) -> Point:
        raise NotImplementedError

    def _describe_support(self) -> str:
        base = "" if self.base is None else f", base={type(self.base).__name__}"
        return f"low={self.low:g}, high={self.high:g}{base}"

    def _read(self, value: ArrayLike) -> Numbers:
        points = as_numbers(value, "value")
        dtype = self.low.dtype if is_plain_number(value) else float_dtype(points)
        if not is_traced(points, self._ceiling) and np.any(self._mistaken(points)):
            raise ValueError(
                f"A part's distribution takes shares between 0 and 1, not {np.nanmax(points):g}. "
                "Divide by the data's total, such as 100."
            )
        return points if points.dtype == dtype else points.astype(dtype)

    def _mistaken(self, value: Numbers) -> Numbers:
        return self._ceiling is not None and (value > self._ceiling) & (value < np.inf)

    def _locate(self, value: Array) -> tuple[Point, Array, Array, Array]:
        """The point on the unit scale, log dx/du, and whether it is below or above the support."""
        dtype = float_dtype(value, self.low)
        eps = rounding(dtype, value, self.low)
        value, low, high = (array.astype(dtype) for array in (value, self.low, self.high))
        # A failed fit must not put a NaN into the gradient of points that others share.
        value = jnp.where(self._sound, value, lax.stop_gradient(value))
        value = jnp.where(self._mistaken(value), jnp.nan, value)
        floor, ceiling = to_rounding(low, high, eps)
        below, above = self._sound & (value < floor), self._sound & (value > ceiling)
        # A stand-in keeps an infinity out of the gradient.
        if self.base is None:
            value, width = jnp.where(below | above, low, value), high - low
            return (
                Point((value - low) / width, (high - value) / width),
                jnp.log(width),
                below,
                above,
            )
        below, above = (
            past | (self._sound & (value == end))
            for past, end in [(below, -jnp.inf), (above, jnp.inf)]
        )
        value = jnp.where(below | above, jnp.clip(1, low, high), value)
        value, cut = (
            jnp.where(value < low, low, jnp.where(value > high, high, value)),
            self._cut(dtype),
        )
        # Far in a tail u underflows. The floor keeps the log-density finite there.
        floors = (jnp.where(jnp.isinf(end), np.finfo(dtype).tiny, 0) for end in (low, high))
        point = Point(
            *(each + floor for each, floor in zip(cut.locate(value), floors, strict=True))
        )
        return point, -cut.log_prob(value), below, above

    def _place(self, point: Point) -> Array:
        """The inverse of `_locate`."""
        if self.base is not None:
            return self._cut(point.lower.dtype).place(point)
        low, high = (end.astype(point.lower.dtype) for end in (self.low, self.high))
        from_low, from_high = low + (high - low) * point.lower, high - (high - low) * point.upper
        return jnp.where(point.lower <= point.upper, from_low, from_high)

    @jax.jit
    def _pdf(self, value: Array) -> Array:
        point, log_width, below, above = self._locate(value)
        density = self._unit_pdf(point, log_width)
        return jnp.where(below | above, 0.0, density)

    @jax.jit
    def _log_prob(self, value: Array) -> Array:
        point, log_width, below, above = self._locate(value)
        log_density = self._unit_log_prob(point) - log_width
        return jnp.where(below | above, -jnp.inf, log_density)

    @functools.partial(jax.jit, static_argnames="upper")
    def _tail(self, value: Array, upper: bool) -> Array:
        point, _, below, above = self._locate(value)
        return jnp.where(below | above, below if upper else above, self._unit_tails(point)[upper])

    @functools.partial(jax.jit, static_argnames="upper")
    def _quantile(self, q: Array, upper: bool) -> Array:
        q = q.astype(float_dtype(q, self.low))
        return self._place(unit_quantile(self, *((1 - q, q) if upper else (q, 1 - q))))

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self._place(self._unit_sample(key, shape))


@jax.custom_jvp
def unit_quantile(density: IntervalMixture, below: Array, above: Array) -> Point:
    """The point with probability `below` under it and `above` over it, which must sum to 1."""
    shape, at_an_end = (
        jnp.broadcast_shapes(density.batch_shape, below.shape),
        (below == 0) | (above == 0),
    )
    logs = (
        jnp.broadcast_to(jnp.log(jnp.where(at_an_end, 0.5, tail)), shape) for tail in (below, above)
    )
    logit = density._find_logit(*logs)
    logit = jnp.where(at_an_end, jnp.where(below == 0, -jnp.inf, jnp.inf) + logit, logit)
    return Point(jax.nn.sigmoid(logit), jax.nn.sigmoid(-logit))


@unit_quantile.defjvp
def _unit_quantile_jvp(primals: Any, tangents: Any) -> tuple[Point, Point]:
    """cdf(u) = below, so pdf du = d below - (the cdf's change at a fixed u)."""
    point = unit_quantile(*primals)
    _, change = jax.jvp(lambda density: density._unit_tails(point)[0], primals[:1], tangents[:1])
    pdf = primals[0]._unit_pdf(point, jnp.zeros((), point.lower.dtype))
    # Where the density vanishes the point is a bound, which no weight moves.
    step = (tangents[1] - change) / jnp.where(pdf == 0, jnp.inf, pdf)
    return point, Point(step, -step)
