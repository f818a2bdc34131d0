"""Point masses beside a continuous distribution of one variable."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.arrays import as_numbers, is_traced
from jaxbern.numerics.precision import float_dtype, rounding, to_rounding


class PointMasses(NamedTuple):
    """The methods are those of the whole distribution, given its `continuous` part."""

    values: Array
    """Shape (*batch_shape, places). Those with any probability are distinct and ascending."""
    probabilities: Array
    rest: Array
    """The probability of the continuous part."""

    @jax.jit
    def log_prob(self, continuous: Any, x: Array) -> Array:
        held = self._total(self._snapped(continuous, x)[..., None] == self.values)
        logs = jnp.log(jnp.where(held > 0, held, self.rest))
        return logs + jnp.where(held > 0, 0, continuous._log_prob(x))

    @functools.partial(jax.jit, static_argnames="upper")
    def tail(self, continuous: Any, x: Array, upper: bool) -> Array:
        passed = self._snapped(continuous, x)[..., None] >= self.values
        own, other = (self._total(passed != flag) for flag in (upper, not upper))
        tail = continuous._tail(x, upper)
        return jnp.where((tail == 1) & (other == 0), 1, own + self.rest * tail)

    @functools.partial(jax.jit, static_argnames="upper")
    def quantile(self, continuous: Any, q: Array, upper: bool) -> Array:
        """The least x whose cdf is at least q; or whose `upper` tail is at most q."""
        tails = jnp.moveaxis(continuous._tail(jnp.moveaxis(self.values, -1, 0), upper), 0, -1)
        running = jax.lax.cumsum(self.probabilities, self.values.ndim - 1, reverse=upper)
        ends = running + self.rest[..., None] * tails
        starts, level = ends - self.probabilities, q[..., None]
        within = (self.probabilities > 0) & (starts <= level) & (level <= ends)
        share = (q - self._total(ends < level)) / self.rest
        share = jnp.where((q > 0) & (q < 1), jnp.where(within.any(-1), 0.5, share.clip(0, 1)), q)
        atom = jnp.min(jnp.where(within, self.values, np.inf), axis=-1)
        return jnp.where(
            within.any(-1) & continuous._sound, atom, continuous._quantile(share, upper)
        )

    def expect(self, continuous: Any, function: Callable[[Array], Any]) -> Array:
        values = jnp.moveaxis(self.values, -1, 0)
        own = jnp.moveaxis(jnp.broadcast_to(function(values), values.shape), 0, -1)
        return self.rest * continuous._expect(function) + self._total(
            jnp.where(self.probabilities > 0, own, 0)
        )

    @jax.jit
    def moments(self, continuous: Any) -> tuple[Array, Array]:
        own_mean, own_variance = continuous._moments()
        centre = jnp.where(jnp.isfinite(own_mean), own_mean, 0)
        distances = jnp.where(self.probabilities > 0, self.values - centre[..., None], 0)
        shift = self._total(distances)
        apart = jnp.where(self.probabilities > 0, distances - shift[..., None], 0)
        return own_mean + shift, self.rest * (own_variance + shift**2) + self._total(apart**2)

    def _total(self, values: Array) -> Array:
        return jnp.sum(self.probabilities * values, axis=-1)

    def _snapped(self, continuous: Any, x: Array) -> Array:
        """In the precision of `values`, and on a bound if it is past one only by rounding."""
        low, high = continuous.low, continuous.high
        floor, ceiling = to_rounding(low, high, rounding(float_dtype(x, low), x, low))
        x = jnp.where((x >= floor) & (x <= ceiling), jnp.clip(x, low, high), x)
        return x.astype(self.values.dtype)


def read_point_masses(values: Any, probabilities: Any, low: Array, high: Array) -> PointMasses:
    """A user's, on (low, high). Bad ones raise if concrete, and give NaN if traced."""
    given = as_numbers(values, "values"), as_numbers(probabilities, "probabilities")
    values, probabilities, _ = jnp.broadcast_arrays(
        *(jnp.asarray(each, low.dtype) for each in given), low[..., None]
    )
    order = jnp.argsort(values, axis=-1)
    values, probabilities = (jnp.take_along_axis(a, order, -1) for a in (values, probabilities))
    rest = 1 - probabilities.sum(axis=-1)
    inside = jnp.isfinite(values) & (values >= low[..., None]) & (values <= high[..., None])
    sound = (inside & (probabilities >= 0)).all(axis=-1) & (rest > 0)
    if rest.shape != low.shape or not (is_traced(sound) or sound.all()):
        raise ValueError(
            "Point masses need values in the support, with shape (*batch_shape, masses) or "
            f"(masses,), and probabilities that are not negative and sum to less than 1, not "
            f"{given[0]} and {given[1]}."
        )
    return PointMasses(values, jnp.where(sound[..., None], probabilities, jnp.nan), rest)
