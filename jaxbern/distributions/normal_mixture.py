"""The distribution of one variable that a regression predicts."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtr, ndtri
from jax.typing import ArrayLike

from jaxbern.distributions.dirichlets import choose_atoms
from jaxbern.distributions.links import Link, inside
from jaxbern.distributions.on_interval import IntervalMixture
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import scan
from jaxbern.numerics.precision import cast_floats, float_dtype
from jaxbern.polynomials.quadrature import normal_rule
from jaxbern.solvers.roots import increasing_root

LOG_ROOT_TAU = math.log(2 * math.pi) / 2


@entry_point
class NormalMixture(IntervalMixture):
    """A mixture of normal densities on the scale of a link, with the methods of `Bernstein`.

    `regress` and a `Head` make these.

    Attributes:
        link: from the support onto the line. It is the logit between two bounds.
        location, scale: the atoms' means and deviations there, with shape `(*batch_shape, atoms)`.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    _leaves = (*IntervalMixture._leaves, "link", "location", "scale")
    link: Link
    location: Array
    scale: Array

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._sample_by_parts(key, tuple(sample_shape))

    @jax.jit
    def _moments(self) -> tuple[Array, Array]:
        mean = self._expect(lambda x: x)
        return mean, self._expect(lambda x: (x - mean) ** 2)

    def _expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        z, masses = normal_rule(self.scale.dtype, len(self.batch_shape))

        def of_atom(weight: Array, location: Array, scale: Array) -> Array:
            values = function(inside(self.link, self.link.inverse(location + scale * z)))
            return weight * jnp.sum(masses * jnp.where(weight == 0, 0, values), axis=0)

        return self._sum_atoms(of_atom, self.low)

    def _sum_atoms(self, term: Callable[[Array, Array, Array], Array], like: Array) -> Array:
        """One atom at a time, so that memory does not grow with their number."""
        atoms = [jnp.moveaxis(each, -1, 0) for each in (self.weights, self.location, self.scale)]
        return scan(lambda total, atom: (total + term(*atom), None), jnp.zeros_like(like), atoms)[0]

    def _linked(self, value: Array) -> tuple[Array, Array, Array, Array]:
        """The image, the logarithm of the link's slope, and whether it is at or past each end."""
        x = value.astype(float_dtype(value, self.low))
        link = cast_floats(self.link, x.dtype)
        below, above = self._sound & (x <= link.low), self._sound & (x >= link.high)
        return *link(inside(link, x)), below, above

    @jax.jit
    def _pdf(self, value: Array) -> Array:
        return jnp.exp(self._log_prob(value))

    @jax.jit
    def _log_prob(self, value: Array) -> Array:
        t, log_slope, below, above = self._linked(value)
        z = (t[..., None] - self.location) / self.scale
        logs = jax.nn.logsumexp(self.logits - jnp.log(self.scale) - z**2 / 2, axis=-1)
        return jnp.where(below | above, -jnp.inf, logs + log_slope - LOG_ROOT_TAU)

    @functools.partial(jax.jit, static_argnames="upper")
    def _tail(self, value: Array, upper: bool) -> Array:
        t, _, below, above = self._linked(value)
        tail = jnp.minimum(self._tail_and_height(t, -1 if upper else 1)[0], 1)
        return jnp.where(below | above, below if upper else above, tail)

    def _tail_and_height(self, t: Array, side: ArrayLike) -> Array:
        """On the link's scale: the probability below t or, for a `side` of -1, above; the pdf."""

        def of_atom(weight: Array, location: Array, scale: Array) -> Array:
            z = (t - location) / scale
            return weight * jnp.stack([ndtr(side * z), jnp.exp(-(z**2) / 2 - LOG_ROOT_TAU) / scale])

        return self._sum_atoms(of_atom, jnp.stack([t + self.scale[..., 0]] * 2))

    @functools.partial(jax.jit, static_argnames="upper")
    def _quantile(self, q: Array, upper: bool) -> Array:
        """A search on the smaller tail, and then a Newton step that carries the derivatives."""
        q = q.astype(float_dtype(q, self.low))
        side = jnp.where((q > 0.5) != upper, -1, 1)
        at_end = (q == 0) | (q == 1)
        goal = jnp.where(at_end, 0.5, jnp.minimum(q, 1 - q))

        def mismatch(density: NormalMixture, goal: Array, t: Array) -> tuple[Array, Array]:
            tail, height = density._tail_and_height(t, side) + np.finfo(t.dtype).tiny
            return side * jnp.log(tail / goal), height / tail

        fixed, fixed_goal = lax.stop_gradient((self, goal))
        own = fixed.location + fixed.scale * (side * ndtri(fixed_goal))[..., None]
        start, unit = (jnp.sum(fixed.weights * each, axis=-1) for each in (own, fixed.scale))

        def in_units(steps: Array) -> tuple[Array, Array]:
            miss, slope = mismatch(fixed, fixed_goal, start + unit * steps)
            return miss, slope * unit

        ends = ((end - start) / unit for end in (own.min(axis=-1), own.max(axis=-1)))
        t = start + unit * increasing_root(in_units, 0 * start, *ends)
        miss, slope = mismatch(self, goal, t)
        step = miss / lax.stop_gradient(slope)
        x = self.link.inverse(t - (step - lax.stop_gradient(step)))
        return jnp.where(at_end & self._sound, jnp.where(side < 0, self.high, self.low), x)

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        t = draw_normals(key, self.weights, self.location, self.scale, shape)
        return jnp.where(self._sound, inside(self.link, self.link.inverse(t)), jnp.nan)


def draw_normals(
    key: Array, weights: Array, location: Array, scale: Array, shape: tuple[int, ...]
) -> Array:
    """From a mixture whose atoms are on the last axis: shape `(*shape, *the other axes)`."""
    first, second = jax.random.split(key)
    chosen, shape = choose_atoms(first, weights, math.prod(shape)), shape + weights.shape[:-1]
    location, scale = (
        jnp.moveaxis(jnp.take_along_axis(each, chosen, -1), -1, 0).reshape(shape)
        for each in (location, scale)
    )
    return location + scale * jax.random.normal(second, shape, scale.dtype)
