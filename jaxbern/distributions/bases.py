"""A base distribution F0, which carries the unit interval to any support: x = F0^-1(u)."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax
from jax.scipy.special import gammaincc, ndtr

from jaxbern.distributions.sinh_logistic import SinhLogistic
from jaxbern.distributions.spline import Spline
from jaxbern.numerics.arrays import Numbers, library
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import off_the_ends, unit_rule
from jaxbern.solvers.roots import increasing_root

_UPPER_TAILS: dict[type, Callable[[Any, Array], Array]] = {
    **dict.fromkeys(
        [dist.Normal, dist.Logistic, dist.Laplace, dist.StudentT], lambda d, x: d.cdf(2 * d.loc - x)
    ),
    dist.Cauchy: lambda d, x: jnp.arctan2(d.scale, x - d.loc) / np.pi,
    dist.HalfCauchy: lambda d, x: jnp.arctan2(d.scale, x) * (2 / np.pi),
    dist.HalfNormal: lambda d, x: 2 * ndtr(-x / d.scale),
    dist.LogNormal: lambda d, x: ndtr((d.loc - jnp.log(x)) / d.scale),
    dist.Exponential: lambda d, x: jnp.exp(-d.rate * x),
    dist.Gamma: lambda d, x: gammaincc(d.concentration, d.rate * x),
    dist.Weibull: lambda d, x: jnp.exp(-((x / d.scale) ** d.concentration)),
    dist.Gumbel: lambda d, x: -jnp.expm1(-jnp.exp((d.loc - x) / d.scale)),
    dist.Pareto: lambda d, x: (d.scale / x) ** d.alpha,
}
"""NumPyro's distributions have no survival function, and 1 - cdf stops at the rounding of 1."""


type Base = dist.Distribution | SinhLogistic | Spline


class Cut(NamedTuple):
    """A base restricted to (low, high), where either may be infinite."""

    base: Any
    low: Numbers
    high: Numbers

    def locate(self, x: Numbers) -> Point:
        """u and 1 - u, for a finite x inside."""
        here, (first, last) = _tails(self.base, x), self._at_ends()
        mass = _mass(first, last)
        return Point(_mass(first, here) / mass, _mass(here, last) / mass)

    def place(self, point: Point) -> Numbers:
        """The inverse of `locate`."""
        xp, (first, last) = library(self, point), self._at_ends()
        under, over, mass = first[0], last[1], _mass(first, last)
        inside = (point.lower > 0) & (point.upper > 0)
        below, above = (xp.where(inside, each * mass, mass / 2) for each in point)
        x = xp.clip(_quantile(self.base, under + below, over + above), self.low, self.high)
        end = xp.where(point.lower == 0, self.low, xp.where(point.upper == 0, self.high, np.nan))
        return xp.where(inside, x, end)

    def log_prob(self, x: Numbers) -> Numbers:
        logs = self.base.log_prob(x)
        return logs - library(logs).log(_mass(*self._at_ends())).astype(logs.dtype)

    def extended_cdf(self, x: Numbers) -> Numbers:
        """u, and past a bound a number outside the unit interval. An infinity stays one."""
        xp = library(self, x)
        inside = xp.clip(xp.where(xp.isinf(x), 1, x), self.low, self.high)
        slack = 2 * np.finfo(self.low.dtype).eps * abs(inside)
        past = (x > inside + slack) * 1.0 - (x < inside - slack)
        return xp.where(xp.isinf(x), x, xp.clip(self.locate(inside).lower, 0, 1) + past)

    def nodes(self) -> Numbers:
        """The nodes of the deep quadrature rule, on a new first axis. None is on a bound."""
        unit = unit_rule(deep=True)[0].reshape(-1, *[1] * self.low.ndim).astype(self.low.dtype)
        return off_the_ends(library(self), self.place(Point(unit, unit[::-1])), self.low, self.high)

    def _at_ends(self) -> tuple[Sequence[Numbers], Sequence[Numbers]]:
        """The base's two tails at the low end, and at the high."""

        def at(end: Numbers, limits: tuple[float, float]) -> Sequence[Numbers]:
            if isinstance(end, np.ndarray) and not end.ndim:
                return limits if math.isinf(end) else _tails(self.base, end)
            tails = _tails(self.base, jnp.where(jnp.isinf(end), 1, end))
            return [jnp.where(jnp.isinf(end), *each) for each in zip(limits, tails, strict=True)]

        return at(self.low, (0.0, 1.0)), at(self.high, (1.0, 0.0))


def _mass(first: Sequence[Numbers], second: Sequence[Numbers]) -> Numbers:
    """The mass between two points, from whichever of their tails are the smaller."""
    from_below, from_above = second[0] - first[0], first[1] - second[1]
    if isinstance(from_below, float):
        return from_below if first[0] < second[1] else from_above
    return library(from_below).where(first[0] < second[1], from_below, from_above)


def read_base(base: Any) -> Any:
    """A user's base, checked for form."""
    if isinstance(base, Spline):
        return base
    leaves = jax.tree.leaves(base)
    shape = getattr(base, "batch_shape", np.shape(leaves[0]) if leaves else ())
    if (
        not isinstance(base, dist.Distribution | SinhLogistic)
        or getattr(base, "event_shape", None)
        or getattr(base, "is_discrete", False)
        or type(base).cdf is dist.Distribution.cdf
        or any(np.ndim(leaf) > len(shape) for leaf in leaves)
    ):
        raise ValueError(
            "base must be a continuous NumPyro distribution of one variable that has a cdf and "
            f"scalar parameters, such as numpyro.distributions.Normal(0, 1), not {base!r}."
        )
    return jax.tree.map(lambda leaf: leaf * 1.0, base)


def ends_of(base: Any) -> tuple[Any, Any]:
    """The base's own support."""
    support = getattr(base, "support", None)
    return getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)


def _tails(base: Any, x: Numbers) -> tuple[Numbers, Numbers]:
    if isinstance(base, SinhLogistic | Spline):
        return base.tails(x)
    upper = _UPPER_TAILS.get(type(base), lambda d, x: d.sf(x) if hasattr(d, "sf") else 1 - d.cdf(x))
    # NumPyro's Cauchy cdf rounds the lower tail away.
    lower = upper(base, 2 * base.loc - x) if type(base) is dist.Cauchy else base.cdf(x)
    return lower, upper(base, x)


def _quantile(base: Any, below: Numbers, above: Numbers) -> Numbers:
    if isinstance(base, SinhLogistic | Spline):
        return base.between(below, above)
    # Many of NumPyro's quantile functions need TensorFlow Probability, and none takes a tail.
    return _search(base, jnp.log(below) - jnp.log(above))


@jax.jit
def _search(base: Any, target: Array) -> Array:
    """A search for asinh(x) against logit(cdf), and then a Newton step that carries derivatives."""
    low, high = ends_of(base)

    def mismatch(base: Any, target: Array, z: Array) -> tuple[Array, Array]:
        x = jnp.clip(jnp.sinh(z), low, high)
        under, over = (jnp.log(jnp.maximum(tail, 0)) for tail in _tails(base, x))
        return under - over - target, jnp.exp(base.log_prob(x) - under - over) * jnp.cosh(z)

    shape = jnp.broadcast_shapes(target.shape, *map(jnp.shape, jax.tree.leaves(base)))
    reach = np.log(np.finfo(target.dtype).max) / 2
    ends = (
        jnp.full(shape, jnp.clip(jnp.arcsinh(a), -reach, reach), target.dtype) for a in (low, high)
    )
    fixed, goal, below, above = lax.stop_gradient((base, target, *ends))
    z = increasing_root(lambda z: mismatch(fixed, goal, z), (below + above) / 2, below, above)
    miss, slope = mismatch(base, target, z)
    step = jnp.where(jnp.isfinite(miss) & (slope > 0), miss / slope, 0.0)
    return jnp.sinh(z - (step - lax.stop_gradient(step)))
