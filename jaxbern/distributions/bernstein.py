"""The Bernstein distribution on an interval."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

from jaxbern.distributions import unit
from jaxbern.distributions.parameters import read_parameters
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced
from jaxbern.numerics.precision import float_dtype, is_plain_number, rounding, to_rounding
from jaxbern.polynomials.elevation import elevate
from jaxbern.polynomials.evaluation import evaluate, log_evaluate
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import nodes_between, unit_rule


class Bernstein(Distribution):
    """A mixture of Beta densities on [low, high]. With u = (x - low) / (high - low) and order m,

        pdf(x) = sum_j weights_j Beta(u | j, m - j + 1) / (high - low).

    Args:
        weights: shape `(..., m)`, not negative. They are divided by their sum.
        low, high: the support, broadcast with the weights' leading axes to the batch shape.
        logits: unnormalised log-weights, in place of `weights`. `pdf` and `log_prob` then stay in
            log space, so a weight too small for a float still counts.
        validate_args: accepted for NumPyro's sake. Concrete parameters are always checked, and bad
            traced ones give NaN.

    Points broadcast against the batch shape, as in NumPyro. The distribution is a pytree.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {
        "weights": constraints.simplex,
        "low": constraints.dependent(is_discrete=False, event_dim=0),
        "high": constraints.dependent(is_discrete=False, event_dim=0),
    }
    reparametrized_params: ClassVar[list[str]] = ["weights", "low", "high"]
    _validate_args = False

    def __init__(
        self,
        weights: ArrayLike | None = None,
        low: ArrayLike = 0.0,
        high: ArrayLike = 1.0,
        *,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if (weights is None) == (logits is None):
            raise ValueError("Give either weights or logits, and not both.")
        self._in_logs = logits is not None
        given = logits if self._in_logs else weights
        self._values, self.low, self.high = read_parameters(given, low, high, logits=self._in_logs)

    def tree_flatten(self) -> tuple[tuple[Array, ...], bool]:
        return (self._values, self.low, self.high), self._in_logs

    @classmethod
    def tree_unflatten(cls, in_logs: bool, leaves: tuple[Array, ...]) -> "Bernstein":
        self = cls.__new__(cls)
        self._in_logs = in_logs
        self._values, self.low, self.high = leaves
        return self

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Read from the weights, so that it is right after `vmap` adds an axis."""
        return self._values.shape[:-1]

    @property
    def event_shape(self) -> tuple[int, ...]:
        return ()

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    def order(self) -> int:
        """The number of components."""
        return self._values.shape[-1]

    @property
    def weights(self) -> Array:
        """Shape `(*batch_shape, order)`, summing to 1."""
        return jnp.exp(self._values) if self._in_logs else self._values

    @property
    def logits(self) -> Array:
        """The logarithms of the weights."""
        return self._values if self._in_logs else jnp.log(self._values)

    @property
    @jax.jit
    def mean(self) -> Array:
        return self.low + (self.high - self.low) * unit.moments(self.weights)[0]

    @property
    @jax.jit
    def variance(self) -> Array:
        width = self.high - self.low
        return width * (width * unit.moments(self.weights)[1])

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
        """Draws with shape `(*sample_shape, *batch_shape)`, differentiable in the parameters."""
        return self._sample(key, tuple(sample_shape))

    def expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        """E[function(X)] for an elementwise function, by the quadrature of `Expectation`."""
        nodes = nodes_between(jnp, self.low, self.high)
        return self._average(jnp.broadcast_to(function(nodes), nodes.shape))

    def elevate(self, order: int) -> "Bernstein":
        """The same distribution, with `order` weights. Logits become plain weights."""
        return self.tree_unflatten(False, (elevate(self.weights, order), self.low, self.high))

    def __repr__(self) -> str:
        if not isinstance(self._values, jax.Array | np.ndarray):
            return f"Bernstein{self.tree_flatten()[0]}"
        if self.batch_shape or is_traced(self):
            return f"Bernstein(order={self.order}, batch_shape={self.batch_shape})"
        return f"Bernstein(order={self.order}, low={self.low:g}, high={self.high:g})"

    def _read(self, value: ArrayLike) -> Numbers:
        points = as_numbers(value, "value")
        dtype = self.low.dtype if is_plain_number(value) else float_dtype(points)
        return points if points.dtype == dtype else points.astype(dtype)

    def _polynomial(self, dtype: np.dtype) -> Polynomial:
        values = self._values.astype(dtype)
        return Polynomial(jnp.ones_like(values), values) if self._in_logs else Polynomial(values)

    def _log_height(self, dtype: np.dtype) -> Array:
        return math.log(self.order) - jnp.log(self.high.astype(dtype) - self.low.astype(dtype))

    def _locate(self, value: Array) -> tuple[Point, Array, Array]:
        """The point on the unit scale, and whether it is below or above the support."""
        dtype = float_dtype(value, self.low)
        eps = rounding(dtype, value, self.low)
        value, low, high = (array.astype(dtype) for array in (value, self.low, self.high))
        floor, ceiling = to_rounding(low, high, eps)
        # Bad parameters make the weights NaN, and then every value, outside the support too.
        sound = ~jnp.isnan(self._values[..., 0])
        below, above = sound & (value < floor), sound & (value > ceiling)
        # A stand-in keeps an infinity out of the gradient.
        value = jnp.where(below | above, low, value)
        return Point((value - low) / (high - low), (high - value) / (high - low)), below, above

    @jax.jit
    def _pdf(self, value: Array) -> Array:
        point, below, above = self._locate(value)
        dtype = point.lower.dtype
        density = evaluate(self._polynomial(dtype), point, -self._log_height(dtype))
        return jnp.where(below | above, 0.0, density)

    @jax.jit
    def _log_prob(self, value: Array) -> Array:
        point, below, above = self._locate(value)
        dtype = point.lower.dtype
        log_density = log_evaluate(self._polynomial(dtype), point) + self._log_height(dtype)
        return jnp.where(below | above, -jnp.inf, log_density)

    @functools.partial(jax.jit, static_argnames="upper")
    def _tail(self, value: Array, upper: bool) -> Array:
        point, below, above = self._locate(value)
        inside = unit.tails(self.weights.astype(point.lower.dtype), point)[upper]
        return jnp.where(below | above, below if upper else above, inside)

    @functools.partial(jax.jit, static_argnames="upper")
    def _quantile(self, q: Array, upper: bool) -> Array:
        dtype = float_dtype(q, self.low)
        low, high, weights, q = (a.astype(dtype) for a in (self.low, self.high, self.weights, q))
        point = unit.quantile(weights, *((1 - q, q) if upper else (q, 1 - q)))
        from_low, from_high = low + (high - low) * point.lower, high - (high - low) * point.upper
        return jnp.where(point.lower <= point.upper, from_low, from_high)

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        # Half a step keeps the draws off the bounds, where the density may be 0.
        uniform = jax.random.uniform(key, shape + self.batch_shape, self.low.dtype)
        return self.icdf(uniform + jnp.finfo(uniform.dtype).eps / 2)

    @jax.jit
    def _average(self, values: Array) -> Array:
        dtype, shape = self.low.dtype, (-1, *[1] * len(self.batch_shape))
        nodes, weights = (jnp.asarray(array.reshape(shape), dtype) for array in unit_rule())
        heights = evaluate(self._polynomial(dtype), Point(nodes, nodes[::-1]), jnp.zeros((), dtype))
        return self.order * jnp.sum(weights * heights * values, axis=0)
