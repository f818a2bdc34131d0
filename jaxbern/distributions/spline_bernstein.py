"""The density of the default fit."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.on_interval import open_uniform
from jaxbern.distributions.spline import Spline
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials.quadrature import divergence, off_the_ends


@entry_point
class SplineBernstein(Bernstein):
    """A `Bernstein` with equal weights over a spline base, and so that base itself.

    Its methods go straight to the spline, whose moments and quantiles have closed forms.
    """

    base: Spline

    def _describe_form(self) -> str:
        return f"cells={self.base.knots.shape[-1] - 1}"

    @jax.jit
    def _moments(self) -> tuple[Array, Array]:
        spline = self.base
        middle = jax.lax.stop_gradient(spline.knots[..., spline.knots.shape[-1] // 2])
        mean = middle + spline.moments(middle)[0]
        variance = spline.moments(jnp.where(jnp.isfinite(mean), mean, middle))[1]
        return self._if_sound(mean), self._if_sound(variance)

    def _expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        nodes, masses = self._rule()
        terms = masses * jnp.where(masses == 0, 0, function(nodes))
        return self._if_sound(terms.sum(axis=0) + divergence(terms))

    def _nodes(self) -> Array:
        return self._rule()[0]

    @jax.jit
    def _rule(self) -> tuple[Array, Array]:
        """Quadrature nodes and their masses, on a new first axis. No node is on a bound."""

        def of_one(*leaves: Array) -> tuple[Array, Array]:
            return Spline(*leaves).rule(Spline(*leaves).weights())

        rule = jnp.vectorize(of_one, signature="(k),(c),(2),(2)->(n),(n)")(*self.base)
        nodes, masses = (jnp.moveaxis(each, -1, 0) for each in rule)
        return off_the_ends(jnp, nodes, self.low, self.high), masses

    @jax.jit
    def _pdf(self, value: Array) -> Array:
        return jnp.exp(self._log_prob(value))

    @jax.jit
    def _log_prob(self, value: Array) -> Array:
        value, below, above = self._inside(value)
        logs = self._if_sound(self._spline(value.dtype).log_prob(value))
        return jnp.where(below | above, -jnp.inf, logs)

    @functools.partial(jax.jit, static_argnames="upper")
    def _tail(self, value: Array, upper: bool) -> Array:
        value, below, above = self._inside(value)
        tail = self._if_sound(self._spline(value.dtype).tails(value)[upper])
        return jnp.where(below | above, below if upper else above, tail)

    @functools.partial(jax.jit, static_argnames="upper")
    def _quantile(self, q: Array, upper: bool) -> Array:
        q = q.astype(float_dtype(q, self.low))
        below, above = (1 - q, q) if upper else (q, 1 - q)
        inside = (below > 0) & (above > 0)
        x = self._spline(q.dtype).between(*(jnp.where(inside, a, 0.5) for a in (below, above)))
        end = jnp.where(below == 0, self.low, jnp.where(above == 0, self.high, np.nan))
        return self._if_sound(jnp.where(inside, x, end))

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return self._quantile(open_uniform(key, shape + self.batch_shape, self.low.dtype), False)

    def _spline(self, dtype: np.dtype) -> Spline:
        return jax.tree.map(lambda leaf: leaf.astype(dtype), self.base)

    def _if_sound(self, values: Array) -> Array:
        return jnp.where(self._sound, values, jnp.nan)
