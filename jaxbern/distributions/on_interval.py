"""A distribution on [low, high], from one on the unit interval."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float
from numpyro.distributions import constraints

from jaxbern.distributions import summaries
from jaxbern.distributions.bases import Cut
from jaxbern.distributions.mixture import Mixture
from jaxbern.distributions.point_masses import PointMasses, read_point_masses
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype, is_plain_number, rounding, to_rounding
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import divergence, nodes_between, unit_rule


@entry_point
class IntervalMixture(Mixture):
    """Subclasses supply the methods that raise here."""

    _leaves = (*Mixture._leaves, "low", "high", "_ceiling", "base", "_masses")
    _settings = (*Mixture._settings, "_known_open")
    low: Array
    high: Array
    base: Any = None
    """If there is one, u is its cdf within (low, high), and either end may be infinite."""
    _ceiling: Array | None = None
    """For a part of a composition: a value above this is a percentage, passed by mistake."""
    _masses: PointMasses | None = None
    """The private methods are those of the continuous part, and the public ones add these."""
    _known_open: tuple[bool, bool] | None = None
    """Whether each end is infinite. A default fit knows this even where its ends are traced."""

    @property
    def event_shape(self) -> tuple[int, ...]:
        return ()

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        # Over a base, a traced end may be infinite.
        opened = self._known_open or [
            self.base is not None and (is_traced(end) or np.isinf(np.asarray(end)).all())
            for end in (self.low, self.high)
        ]
        if not any(opened):
            return constraints.interval(self.low, self.high)
        if opened[0] == opened[1]:
            return constraints.real
        return (
            constraints.less_than(self.high) if opened[0] else constraints.greater_than_eq(self.low)
        )

    @property
    def point_masses(self) -> tuple[Array, Array]:
        """The values that have a probability of their own, and those probabilities.

        A batch, or a traced density, pads both to one length with probabilities of 0.
        """
        if self._masses is None:
            return (jnp.zeros((*self.batch_shape, 0), self.low.dtype),) * 2
        values, probabilities, _ = self._masses
        if self.batch_shape or is_traced(values, probabilities):
            return values, probabilities
        held = np.asarray(probabilities) > 0
        return jnp.asarray(np.asarray(values)[held]), jnp.asarray(np.asarray(probabilities)[held])

    @property
    def continuous(self) -> Self:
        """The distribution of the rows that are on no point mass."""
        return self._replace(_masses=None)

    def with_point_masses(self, values: ArrayLike, probabilities: ArrayLike) -> Self:
        """`continuous`, mixed with point masses whose `probabilities` sum to less than 1."""
        return self._replace(_masses=read_point_masses(values, probabilities, self.low, self.high))

    @property
    def mean(self) -> Float[Array, "*batch"]:
        return self._all_moments()[0]

    @property
    def variance(self) -> Float[Array, "*batch"]:
        return self._all_moments()[1]

    @property
    def mode(self) -> Float[Array, "*batch"]:
        """Where the density of `continuous` is highest. Its derivative is 0."""
        return summaries.find_mode(self.continuous)

    def count_modes(self, least: float = 0.03) -> Array:
        """How many peaks `continuous` has.

        A peak counts if it holds the probability `least` above the dip that parts it from a higher.
        """
        return summaries.count_modes(self.continuous, least)

    def entropy(self) -> Float[Array, "*batch"]:
        """The differential entropy of `continuous`, in nats."""
        return summaries.entropy(self.continuous)

    def tail_mean(self, q: ArrayLike, upper: bool = True) -> Array:
        """The mean of the share 1 - q of the distribution that lies beyond its quantile q.

        This is the expected shortfall. Unless `upper`, it is that of the share q below.
        """
        return summaries.tail_mean(self, self._read(q), bool(upper))

    def pdf(self, value: ArrayLike) -> Array:
        """The density: 0 outside the support, NaN at NaN. At a point mass, its probability."""
        return (
            self._pdf(self._read(value)) if self._masses is None else jnp.exp(self.log_prob(value))
        )

    def log_prob(self, value: ArrayLike) -> Array:
        """The logarithm of `pdf`, finite wherever that is positive, however small."""
        x = self._read(value)
        return self._log_prob(x) if self._masses is None else self._masses.log_prob(self, x)

    def cdf(self, value: ArrayLike) -> Array:
        """P(X <= value)."""
        return self._whole_tail(self._read(value), upper=False)

    def sf(self, value: ArrayLike) -> Array:
        """P(X > value), with full relative precision in the upper tail."""
        return self._whole_tail(self._read(value), upper=True)

    def icdf(self, q: ArrayLike) -> Array:
        """The inverse of `cdf`: NaN outside [0, 1]."""
        return self._whole_quantile(self._read(q), upper=False)

    def isf(self, q: ArrayLike) -> Array:
        """The inverse of `sf`."""
        return self._whole_quantile(self._read(q), upper=True)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draws with shape `(*sample_shape, *batch_shape)`."""
        if self._masses is None:
            return self._sample(key, tuple(sample_shape))
        return self.icdf(open_uniform(key, (*sample_shape, *self.batch_shape), self.low.dtype))

    def expect(self, function: Callable[[Array], ArrayLike]) -> Float[Array, "*batch"]:
        """E[function(X)] for an elementwise function, by the quadrature of `Expectation`."""
        return (
            self._expect(function) if self._masses is None else self._masses.expect(self, function)
        )

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample_by_parts(self, key: Array, shape: tuple[int, ...]) -> Array:
        """For `sample`, where a draw of the continuous part costs much less than a quantile."""
        first, second = jax.random.split(key)
        draws = self._sample(first, shape)
        if self._masses is None:
            return draws
        values, probabilities, _ = self._masses
        uniform = jax.random.uniform(second, (*draws.shape, 1), draws.dtype)
        ends = jnp.cumsum(probabilities, axis=-1)
        on_mass = (ends - probabilities <= uniform) & (uniform < ends)
        return jnp.where(on_mass.any(axis=-1), jnp.sum(values * on_mass, axis=-1), draws)

    def _all_moments(self) -> tuple[Array, Array]:
        return self._moments() if self._masses is None else self._masses.moments(self)

    def _whole_tail(self, x: Array, upper: bool) -> Array:
        return self._tail(x, upper) if self._masses is None else self._masses.tail(self, x, upper)

    def _whole_quantile(self, q: Array, upper: bool) -> Array:
        if self._masses is None:
            return self._quantile(q, upper)
        return self._masses.quantile(self, q, upper)

    @jax.jit
    def _moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        if self.base is None:
            (mean, variance), width = self._unit_moments(), self.high - self.low
            return self.low + width * mean, width * (width * variance)
        mean = self._expect(lambda x: x)
        return mean, self._expect(lambda x: (x - jnp.where(jnp.isfinite(mean), mean, 0)) ** 2)

    def _expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        nodes = self._nodes()
        return self._average(jnp.broadcast_to(function(nodes), nodes.shape))

    def _nodes(self) -> Array:
        """Of the quadrature rule, on a new first axis."""
        return nodes_between(jnp, self.low, self.high) if self.base is None else self._cut().nodes()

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
        return f"low={self.low:g}, high={self.high:g}{base}{self._describe_masses()}"

    def _describe_masses(self) -> str:
        pairs = [f"{value:g}: {held:.3g}" for value, held in zip(*self.point_masses, strict=True)]
        return f", point_masses={{{', '.join(pairs)}}}" if pairs else ""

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

    def _inside(self, value: Array) -> tuple[Array, Array, Array]:
        """`value`, or a stand-in in the support; and whether it is below or above the support."""
        dtype = float_dtype(value, self.low)
        eps = rounding(dtype, value, self.low)
        value, low, high = (array.astype(dtype) for array in (value, self.low, self.high))
        # A failed fit must not put a NaN into the gradient of points that others share.
        value = jnp.where(self._sound, value, lax.stop_gradient(value))
        value = jnp.where(self._mistaken(value), jnp.nan, value)
        floor, ceiling = to_rounding(low, high, eps)
        below, above = self._sound & (value < floor), self._sound & (value > ceiling)
        # The stand-in keeps an infinity out of the gradient.
        if self.base is None:
            return jnp.where(below | above, low, value), below, above
        below, above = (
            past | (self._sound & (value == end))
            for past, end in [(below, -jnp.inf), (above, jnp.inf)]
        )
        value = jnp.where(below | above, jnp.clip(1, low, high), value)
        return jnp.where(value < low, low, jnp.where(value > high, high, value)), below, above

    def _locate(self, value: Array) -> tuple[Point, Array, Array, Array]:
        """The point on the unit scale, log dx/du, and whether it is below or above the support."""
        value, below, above = self._inside(value)
        dtype = value.dtype
        low, high = self.low.astype(dtype), self.high.astype(dtype)
        if self.base is None:
            width = high - low
            point = Point((value - low) / width, (high - value) / width)
            return point, jnp.log(width), below, above
        cut = self._cut(dtype)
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


@functools.partial(jax.jit, static_argnums=(1, 2))
def open_uniform(key: Array, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Half a step keeps the draws off the bounds, where a density may be 0."""
    return jax.random.uniform(key, shape, dtype) + jnp.finfo(dtype).eps / 2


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
@entry_point
def _unit_quantile_jvp(primals: Any, tangents: Any) -> tuple[Point, Point]:
    """cdf(u) = below, so pdf du = d below - (the cdf's change at a fixed u)."""
    point = unit_quantile(*primals)
    _, change = jax.jvp(lambda density: density._unit_tails(point)[0], primals[:1], tangents[:1])
    pdf = primals[0]._unit_pdf(point, jnp.zeros((), point.lower.dtype))
    # Where the density vanishes the point is a bound, which no weight moves.
    step = (tangents[1] - change) / jnp.where(pdf == 0, jnp.inf, pdf)
    return point, Point(step, -step)
