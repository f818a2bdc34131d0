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
from jaxbern.numerics.arrays import as_numbers, is_traced
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials.elevation import elevate
from jaxbern.polynomials.evaluation import evaluate, log_evaluate
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import nodes_between, unit_rule


def _pointwise(method: Callable[[Any, Array], Array]) -> Callable[[Any, ArrayLike], Array]:
    """Compile a method, and let it take lists, integers and columns."""
    compiled = jax.jit(method)

    @functools.wraps(method)
    def call(self: "Bernstein", value: ArrayLike) -> Array:
        plain = type(value) in (int, float) or getattr(value, "weak_type", False)
        points = as_numbers(value, "value")
        dtype = self.low.dtype if plain else float_dtype(points)
        return compiled(self, points if points.dtype == dtype else points.astype(dtype))

    return call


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
        return (self.high - self.low) ** 2 * unit.moments(self.weights)[1]

    @_pointwise
    def pdf(self, value: Array) -> Array:
        """The density: 0 outside the support, NaN at NaN."""
        point, below, above = self._locate(value)
        dtype = point.lower.dtype
        density = evaluate(self._polynomial(dtype), point, -self._log_height(dtype))
        return jnp.where(below | above, 0.0, density)

    @_pointwise
    def log_prob(self, value: Array) -> Array:
        """The log-density, finite wherever the density is positive, however small."""
        point, below, above = self._locate(value)
        dtype = point.lower.dtype
        log_density = log_evaluate(self._polynomial(dtype), point) + self._log_height(dtype)
        return jnp.where(below | above, -jnp.inf, log_density)

    @_pointwise
    def cdf(self, value: Array) -> Array:
        """P(X <= value)."""
        return self._tails(value)[0]

    @_pointwise
    def sf(self, value: Array) -> Array:
        """P(X > value), with full relative precision in the upper tail."""
        return self._tails(value)[1]

    @_pointwise
    def icdf(self, q: Array) -> Array:
        """The inverse of `cdf`: NaN outside [0, 1]."""
        return self._quantile(q, 1 - q)

    @_pointwise
    def isf(self, q: Array) -> Array:
        """The inverse of `sf`."""
        return self._quantile(1 - q, q)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draws with shape `(*sample_shape, *batch_shape)`, differentiable in the parameters."""
        return _sample(self, key, tuple(sample_shape))

    def expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        """E[function(X)] for an elementwise function, by the quadrature of `Expectation`."""
        nodes = nodes_between(jnp, self.low, self.high)
        return _average(self, jnp.broadcast_to(function(nodes), nodes.shape))

    def elevate(self, order: int) -> "Bernstein":
        """The same distribution, with `order` weights."""
        return self.tree_unflatten(False, (elevate(self.weights, order), self.low, self.high))

    def __repr__(self) -> str:
        if not isinstance(self._values, jax.Array | np.ndarray):
            return f"Bernstein{self.tree_flatten()[0]}"
        if self.batch_shape or is_traced(self):
            return f"Bernstein(order={self.order}, batch_shape={self.batch_shape})"
        return f"Bernstein(order={self.order}, low={self.low:g}, high={self.high:g})"

    def _polynomial(self, dtype: np.dtype) -> Polynomial:
        values = self._values.astype(dtype)
        return Polynomial(jnp.ones_like(values), values) if self._in_logs else Polynomial(values)

    def _log_height(self, dtype: np.dtype) -> Array:
        return math.log(self.order) - jnp.log(self.high.astype(dtype) - self.low.astype(dtype))

    def _locate(self, value: Array) -> tuple[Point, Array, Array]:
        """The point on the unit scale, and whether it is below or above the support."""
        coarse, fine = sorted([value.dtype, self.low.dtype], key=lambda dtype: dtype.itemsize)
        below = value.astype(coarse) < self.low.astype(coarse)
        above = value.astype(coarse) > self.high.astype(coarse)
        value, low, high = (array.astype(fine) for array in (value, self.low, self.high))
        # A stand-in keeps an infinity out of the gradient.
        value = jnp.where(below | above, low, value)
        return Point((value - low) / (high - low), (high - value) / (high - low)), below, above

    def _tails(self, value: Array) -> tuple[Array, Array]:
        point, below, above = self._locate(value)
        under, over = unit.tails(self.weights.astype(point.lower.dtype), point)
        return jnp.where(below | above, above, under), jnp.where(below | above, below, over)

    def _quantile(self, below: Array, above: Array) -> Array:
        dtype = float_dtype(below, self.low)
        low, high, *rest = (
            array.astype(dtype) for array in (self.low, self.high, self.weights, below, above)
        )
        lower, upper = unit.quantile(*rest)
        return jnp.where(lower <= upper, low + (high - low) * lower, high - (high - low) * upper)


@functools.partial(jax.jit, static_argnums=2)
def _sample(density: Bernstein, key: Array, shape: tuple[int, ...]) -> Array:
    dtype = density.low.dtype
    # Half a step keeps the draws off the bounds, where the density may be 0.
    uniform = jax.random.uniform(key, shape + density.batch_shape, dtype)
    return density.icdf(uniform + jnp.finfo(dtype).eps / 2)


@jax.jit
def _average(density: Bernstein, values: Array) -> Array:
    dtype = density.low.dtype
    shape = (-1, *[1] * len(density.batch_shape))
    nodes, weights = (jnp.asarray(array.reshape(shape), dtype) for array in unit_rule())
    point, zero = Point(nodes, nodes[::-1]), jnp.zeros((), dtype)
    heights = evaluate(density._polynomial(dtype), point, zero)
    return density.order * jnp.sum(weights * heights * values, axis=0)
