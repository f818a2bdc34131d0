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

from jaxbern.distributions.mixture import Mixture
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced
from jaxbern.numerics.precision import float_dtype, is_plain_number, rounding, to_rounding
from jaxbern.polynomials.points import Point


class IntervalMixture(Mixture):
    """Subclasses supply the methods whose names start with `_unit`."""

    _leaves = (*Mixture._leaves, "low", "high", "_ceiling")
    low: Array
    high: Array
    _ceiling: Array | None = None
    """For a part of a composition: a value above this is a percentage, passed by mistake."""

    @property
    def event_shape(self) -> tuple[int, ...]:
        return ()

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    @jax.jit
    def mean(self) -> Array:
        return self.low + (self.high - self.low) * self._unit_moments()[0]

    @property
    @jax.jit
    def variance(self) -> Array:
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
        """E[function(X)] for an elementwise function."""
        raise NotImplementedError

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

    def _unit_quantile(self, below: Array, above: Array) -> Point:
        """The inverse of `_unit_tails`."""
        raise NotImplementedError

    def _unit_sample(self, key: Array, shape: tuple[int, ...]) -> Point:
        raise NotImplementedError

    def _describe_support(self) -> str:
        return f"low={self.low:g}, high={self.high:g}"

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

    def _log_width(self, dtype: np.dtype) -> Array:
        return jnp.log(self.high.astype(dtype) - self.low.astype(dtype))

    def _locate(self, value: Array) -> tuple[Point, Array, Array]:
        """The point on the unit scale, and whether it is below or above the support."""
        dtype = float_dtype(value, self.low)
        eps = rounding(dtype, value, self.low)
        value, low, high = (array.astype(dtype) for array in (value, self.low, self.high))
        # A failed fit must not put a NaN into the gradient of points that others share.
        value = jnp.where(self._sound, value, lax.stop_gradient(value))
        value = jnp.where(self._mistaken(value), jnp.nan, value)
        floor, ceiling = to_rounding(low, high, eps)
        below, above = self._sound & (value < floor), self._sound & (value > ceiling)
        # A stand-in keeps an infinity out of the gradient.
        value = jnp.where(below | above, low, value)
        return Point((value - low) / (high - low), (high - value) / (high - low)), below, above

    def _place(self, point: Point) -> Array:
        """The inverse of `_locate`."""
        low, high = (end.astype(point.lower.dtype) for end in (self.low, self.high))
        from_low, from_high = low + (high - low) * point.lower, high - (high - low) * point.upper
        return jnp.where(point.lower <= point.upper, from_low, from_high)

    @jax.jit
    def _pdf(self, value: Array) -> Array:
        point, below, above = self._locate(value)
        density = self._unit_pdf(point, self._log_width(point.lower.dtype))
        return jnp.where(below | above, 0.0, density)

    @jax.jit
    def _log_prob(self, value: Array) -> Array:
        point, below, above = self._locate(value)
        log_density = self._unit_log_prob(point) - self._log_width(point.lower.dtype)
        return jnp.where(below | above, -jnp.inf, log_density)

    @functools.partial(jax.jit, static_argnames="upper")
    def _tail(self, value: Array, upper: bool) -> Array:
        point, below, above = self._locate(value)
        return jnp.where(below | above, below if upper else above, self._unit_tails(point)[upper])

    @functools.partial(jax.jit, static_argnames="upper")
    def _quantile(self, q: Array, upper: bool) -> Array:
        q = q.astype(float_dtype(q, self.low))
        return self._place(self._unit_quantile(*((1 - q, q) if upper else (q, 1 - q))))

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self._place(self._unit_sample(key, shape))
