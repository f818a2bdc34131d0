"""The distribution of one part of a `CompositionMixture`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.normal_mixture import LOG_ROOT_TAU, draw_normals
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import scan
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.quadrature import normal_rule

_ATOMS_AT_ONCE = 32
"""Memory then does not grow with the number of atoms."""


@entry_point
class PartMixture(BetaMixture):
    """Beta atoms and then logit-normal ones on [low, high], with a point mass on each bound."""

    _leaves = (*BetaMixture._leaves, "location", "scale")
    location: Array
    scale: Array

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return self._sample_by_parts(key, tuple(sample_shape))

    def _split(self) -> tuple[BetaMixture, Array, Array]:
        """The mixture of the Beta atoms, their share, and the other atoms' weights."""
        own, others = jnp.split(self._values, [self.concentration.shape[-2]], axis=-1)
        own += np.finfo(own.dtype).tiny
        share = own.sum(axis=-1)
        fields = vars(self) | {"_values": own / share[..., None]}
        return BetaMixture._from_fields(**fields), share, others

    def _expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        betas, share, _ = self._split()
        others = self._integrate(lambda point: function(self._place(point)))
        return share * betas._expect(function) + others

    def _integrate(self, function: Callable[[Point], ArrayLike]) -> Array:
        """Over the logit-normal atoms. The points' last axes are the batch's."""
        weights, location, scale = (
            jnp.moveaxis(each, -1, 0) for each in (self._split()[2], self.location, self.scale)
        )
        z, masses = normal_rule(scale.dtype, scale.ndim)
        reach = -np.log(np.finfo(scale.dtype).tiny) - 1
        logits = jnp.clip(location + scale * z, -reach, reach)
        values = function(Point(jax.nn.sigmoid(logits), jax.nn.sigmoid(-logits)))
        return jnp.sum(masses * weights * jnp.where(weights == 0, 0, values), axis=(0, 1))

    def _unit_moments(self) -> tuple[Array, Array]:
        betas, share, _ = self._split()
        own_mean, own_variance = betas._unit_moments()
        mean = share * own_mean + self._integrate(lambda point: point.lower)
        variance = share * (own_variance + (own_mean - mean) ** 2)
        return mean, variance + self._integrate(lambda point: (point.lower - mean) ** 2)

    def _unit_tails(self, point: Point) -> tuple[Array, Array]:
        def add(sums: Array, weights: Array, z: Array, _: Array) -> Array:
            return sums + jnp.sum(weights * ndtr(jnp.stack([z, -z])), axis=-1)

        betas, share, _ = self._split()
        below, above = self._over_normals(add, share * jnp.stack(betas._unit_tails(point)), point)
        below, above = jnp.where(point.lower > 0, below, 0), jnp.where(point.upper > 0, above, 0)
        return below / (below + above), above / (below + above)

    def _evaluate(self, point: Point, in_logs: bool) -> Array:
        tiny = np.finfo(point.lower.dtype).tiny
        jacobian = sum(jnp.log(jnp.maximum(each, tiny)) for each in point) + LOG_ROOT_TAU

        def add(logs: Array, weights: Array, z: Array, scale: Array) -> Array:
            each = jnp.log(weights + tiny) - jnp.log(scale) - z**2 / 2
            each = jnp.where(weights > 0, each, np.finfo(z.dtype).min)
            return jnp.logaddexp(logs, jax.nn.logsumexp(each, axis=-1) - jacobian)

        betas, share, _ = self._split()
        logs = self._over_normals(add, jnp.log(share) + betas._evaluate(point, True), point)
        return logs if in_logs else jnp.exp(logs)

    def _over_normals(self, add: Callable[..., Array], total: Array, point: Point) -> Array:
        """`add(total, weights, standardised logits, scales)`, for a few atoms at a time."""
        lower, upper = (jnp.log(jnp.maximum(each, np.finfo(each.dtype).tiny)) for each in point)

        def blocks(array: Array, filling: float) -> Array:
            padding = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % _ATOMS_AT_ONCE)]
            array = jnp.pad(array, padding, constant_values=filling).astype(lower.dtype)
            return jnp.moveaxis(array.reshape(*array.shape[:-1], -1, _ATOMS_AT_ONCE), -2, 0)

        def step(total: Array, block: Any) -> tuple[Array, None]:
            weights, location, scale = block
            return add(total, weights, ((lower - upper)[..., None] - location) / scale, scale), None

        atoms = blocks(self._split()[2], 0), blocks(self.location, 0), blocks(self.scale, 1)
        return scan(step, total, atoms)[0]

    def _unit_sample(self, key: Array, shape: tuple[int, ...]) -> Point:
        keys, (betas, share, weights) = jax.random.split(key, 3), self._split()
        own = betas._unit_sample(keys[0], shape)
        logits = draw_normals(keys[1], weights, self.location, self.scale, shape)
        is_normal = jax.random.uniform(keys[2], logits.shape, logits.dtype) >= share
        others = Point(jax.nn.sigmoid(logits), jax.nn.sigmoid(-logits))
        return jax.tree.map(lambda *pair: jnp.where(is_normal, *pair), others, own)
