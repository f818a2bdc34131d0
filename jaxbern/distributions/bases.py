"""A base distribution F0, which carries the unit interval to any support: x = F0^-1(u)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array, lax
from scipy.special import expit

from jaxbern.numerics.arrays import Numbers
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import off_the_ends, unit_rule
from jaxbern.solvers.roots import increasing_root

_SYMMETRIC = dist.Normal, dist.Logistic, dist.Cauchy, dist.Laplace, dist.StudentT


class SinhLogistic(NamedTuple):
    """x = centre + scale sinh(shift + slope t), for a standard logistic t.

    Near the centre it is logistic. Far from it, it is log-logistic, with tails of index 1 / slope.
    """

    centre: Numbers
    scale: Numbers
    shift: Numbers
    slope: Numbers

    def log_prob(self, x: Numbers) -> Numbers:
        xp, t = _library(self, x), self._logit(x)
        jacobian = self.slope * xp.hypot(x - self.centre, self.scale)
        return -xp.logaddexp(0, t) - xp.logaddexp(0, -t) - xp.log(jacobian)

    def cdf(self, x: Numbers) -> Numbers:
        return _sigmoid(self._logit(x))

    def sf(self, x: Numbers) -> Numbers:
        return _sigmoid(-self._logit(x))

    def icdf(self, q: Numbers) -> Numbers:
        return self.between(q, 1 - q)

    def between(self, below: Numbers, above: Numbers) -> Numbers:
        """The point with these probabilities on either side."""
        xp = _library(self, below)
        t = xp.log(below) - xp.log(above)
        return self.centre + self.scale * xp.sinh(self.shift + self.slope * t)

    def _logit(self, x: Numbers) -> Numbers:
        z = _library(self, x).arcsinh((x - self.centre) / self.scale)
        return (z - self.shift) / self.slope


class Cut(NamedTuple):
    """A base restricted to (low, high), where either may be infinite."""

    base: Any
    low: Numbers
    high: Numbers

    def locate(self, x: Numbers) -> Point:
        """u and 1 - u, for a finite x inside."""
        (below, above), (under, over, mass) = _tails(self.base, x), self._outside()
        return Point((below - under) / mass, (above - over) / mass)

    def place(self, point: Point) -> Numbers:
        """The inverse of `locate`."""
        xp, (under, over, mass) = _library(self, point), self._outside()
        inside = (point.lower > 0) & (point.upper > 0)
        below, above = (xp.where(inside, each * mass, mass / 2) for each in point)
        x = xp.clip(_quantile(self.base, under + below, over + above), self.low, self.high)
        end = xp.where(point.lower == 0, self.low, xp.where(point.upper == 0, self.high, np.nan))
        return xp.where(inside, x, end)

    def log_prob(self, x: Numbers) -> Numbers:
        logs = self.base.log_prob(x)
        return logs - _library(logs, self).log(self._outside()[2])

    def extended_cdf(self, x: Numbers) -> Numbers:
        """u, and past a bound a number outside the unit interval. An infinity stays one."""
        xp = _library(self, x)
        inside = xp.clip(xp.where(xp.isinf(x), 1, x), self.low, self.high)
        blur = 2 * np.finfo(self.low.dtype).eps * abs(inside)
        past = (x > inside + blur) * 1.0 - (x < inside - blur)
        return xp.where(xp.isinf(x), x, xp.clip(self.locate(inside).lower, 0, 1) + past)

    def nodes(self) -> Numbers:
        """The nodes of the deep quadrature rule, on a new first axis. None is on a bound."""
        xp, info = _library(self), np.finfo(self.low.dtype)
        unit = unit_rule(deep=True)[0].reshape(-1, *[1] * self.low.ndim).astype(self.low.dtype)
        low, high = (xp.clip(end, -info.max / 2, info.max / 2) for end in (self.low, self.high))
        return off_the_ends(xp, self.place(Point(unit, unit[::-1])), low, high)

    def _outside(self) -> tuple[Numbers, Numbers, Numbers]:
        """The base's mass under the support, over it, and in it."""
        xp, masses = _library(self), []
        for side, end in enumerate([self.low, self.high]):
            finite = xp.isfinite(end)
            if xp is np and not finite.any():
                masses.append(0.0)
                continue
            masses.append(xp.where(finite, _tails(self.base, xp.where(finite, end, 1))[side], 0))
        return masses[0], masses[1], 1 - masses[0] - masses[1]


def read_base(base: Any) -> Any:
    """A user's base, checked for form."""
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


def _library(*trees: Any) -> Any:
    """NumPy only for NumPy's own arrays, so that a fit's plain call compiles nothing here."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def _sigmoid(t: Numbers) -> Numbers:
    return jax.nn.sigmoid(t) if isinstance(t, jax.Array) else expit(t)


def _tails(base: Any, x: Numbers) -> tuple[Numbers, Numbers]:
    below = base.cdf(x)
    if hasattr(base, "sf"):
        return below, base.sf(x)
    if isinstance(base, _SYMMETRIC):
        return below, base.cdf(2 * base.loc - x)
    return below, jnp.exp(-base.rate * x) if isinstance(base, dist.Exponential) else 1 - below


def _quantile(base: Any, below: Numbers, above: Numbers) -> Numbers:
    if isinstance(base, SinhLogistic):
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
