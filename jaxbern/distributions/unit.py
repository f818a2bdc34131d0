"""Tails, quantiles and moments of a Bernstein density on the unit interval."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbern.polynomials.bases import component_moments
from jaxbern.polynomials.evaluation import evaluate, log_evaluate
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.points import LogPoint, Point
from jaxbern.solvers.roots import increasing_root


def tails(weights: Array, point: Point) -> tuple[Array, Array]:
    """The probability below and above the point. The smaller is summed, the other follows."""
    zero = jnp.zeros((), weights.dtype)
    below, above = (evaluate(tail, point, zero) for tail in _tail_polynomials(weights))
    low = below <= above
    return jnp.where(low, below, 1 - above), jnp.where(low, 1 - below, above)


def find_logit(weights: Array, log_below: Array, log_above: Array) -> Array:
    """logit(u) of the point with these log-probabilities under and over it."""
    order, target = weights.shape[-1], log_below - log_above
    lower_tail, upper_tail = _tail_polynomials(weights)

    def mismatch(logit: Array) -> tuple[Array, Array]:
        point = LogPoint(jax.nn.log_sigmoid(logit), jax.nn.log_sigmoid(-logit))
        under, over = log_evaluate(lower_tail, point), log_evaluate(upper_tail, point)
        shift = under + over - point.lower - point.upper
        return under - over - target, order * evaluate(Polynomial(weights), point, shift)

    # No density exceeds the order, so neither tail is narrower than its probability over that.
    reach = jnp.log(2.0 * order).astype(weights.dtype)
    mean, variance = moments(weights)
    spread = 0.55 * jnp.sqrt(variance) / (mean * (1 - mean))
    guess = jnp.log(mean / (1 - mean)) + spread * target
    return increasing_root(mismatch, guess, log_below - reach, reach - log_above)


def moments(weights: Array) -> tuple[Array, Array]:
    """The mean and variance on the unit interval."""
    means, variances = component_moments(weights.shape[-1], weights.dtype)
    mean = jnp.sum(weights * means, axis=-1)
    return mean, jnp.sum(weights * (variances + (means - mean[..., None]) ** 2), axis=-1)


def _tail_polynomials(weights: Array) -> tuple[Polynomial, Polynomial]:
    axis, others = weights.ndim - 1, [(0, 0)] * (weights.ndim - 1)
    below = jnp.pad(lax.cumsum(weights, axis), [*others, (1, 0)])
    above = jnp.pad(lax.cumsum(weights, axis, reverse=True), [*others, (0, 1)])
    return Polynomial(below), Polynomial(above)
