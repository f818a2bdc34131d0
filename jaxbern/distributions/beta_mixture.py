"""The distribution of one part of a `DirichletMixture`."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbern.distributions import dirichlets
from jaxbern.distributions.on_interval import IntervalMixture
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.meshes import scan
from jaxbern.polynomials.dirichlet_evaluation import mixture
from jaxbern.polynomials.incomplete_beta import beta_tails
from jaxbern.polynomials.points import Point
from jaxbern.solvers.roots import increasing_root


@entry_point
class BetaMixture(IntervalMixture):
    """A mixture of Beta densities on [low, high], with the methods of `Bernstein`.

    `marginal`, `sum_of` and `conditional` make these. `concentration` has shape
    `(*batch_shape, atoms, 2)`.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    _leaves = (*IntervalMixture._leaves, "concentration")
    concentration: Array

    def _expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        if self.base is not None:
            return super()._expect(function)

        def of_one(low: Array, high: Array, weights: Array, concentration: Array) -> Array:
            return dirichlets.expect(
                lambda y: function(low + (high - low) * y[0]), weights, concentration
            )

        of_all = jnp.vectorize(of_one, signature="(),(),(k),(k,2)->()")
        return of_all(self.low, self.high, self.weights, self.concentration)

    def _unit_moments(self) -> tuple[Array, Array]:
        parameters = self.weights, self.concentration
        return dirichlets.mean(*parameters)[..., 0], dirichlets.covariance(*parameters)[..., 0, 0]

    def _unit_pdf(self, point: Point, log_width: Array) -> Array:
        return self._evaluate(point, in_logs=False) * jnp.exp(-log_width)

    def _unit_log_prob(self, point: Point) -> Array:
        return self._evaluate(point, in_logs=True)

    def _unit_tails(self, point: Point) -> tuple[Array, Array]:
        pair = _as_pair(point)
        weights, alpha = (a.astype(pair.dtype) for a in (self.weights, self.concentration))

        # One atom at a time, so that memory does not grow with their number.
        def add_atom(sums: Array, atom: tuple[Array, Array]) -> tuple[Array, None]:
            return sums + atom[0] * jnp.stack(beta_tails(atom[1], pair)), None

        zeros = jnp.zeros((2, *point.lower.shape), pair.dtype)
        atoms = jnp.moveaxis(weights, -1, 0), jnp.moveaxis(alpha, -2, 0)
        below, above = scan(add_atom, zeros, atoms)[0]
        return below / (below + above), above / (below + above)

    def _find_logit(self, log_below: Array, log_above: Array) -> Array:
        target = log_below - log_above

        def mismatch(logit: Array) -> tuple[Array, Array]:
            point = Point(jax.nn.sigmoid(logit), jax.nn.sigmoid(-logit))
            under, over = map(jnp.log, self._unit_tails(point))
            log_slope = self._unit_log_prob(point) + jnp.log(point.lower * point.upper)
            return under - over - target, jnp.exp(log_slope - under - over)

        reach = jnp.full_like(target, -np.log(np.finfo(target.dtype).tiny) - 1)
        mean = self._unit_moments()[0]
        return increasing_root(mismatch, jnp.log(mean / (1 - mean)) + 0 * reach, -reach, reach)

    def _unit_sample(self, key: Array, shape: tuple[int, ...]) -> Point:
        pairs = dirichlets.draw(key, self.weights, self.concentration, shape)
        return Point(*jnp.unstack(pairs, axis=-1))

    def _evaluate(self, point: Point, in_logs: bool) -> Array:
        pair = _as_pair(point)
        alpha = self.concentration.astype(pair.dtype)
        return mixture(None, in_logs, self._polynomial(pair.dtype), alpha, pair)


def _as_pair(point: Point) -> Array:
    pair = jnp.stack(point, axis=-1)
    return pair - lax.stop_gradient(jnp.minimum(pair, 0))
