"""Tails, quantiles and moments of a Bernstein density on the unit interval."""

from typing import Any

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


@jax.custom_jvp
def quantile(weights: Array, below: Array, above: Array) -> Point:
    """The point with probability `below` under it and `above` over it, which must sum to 1.

    The search is for logit(u) against logit(cdf), a relation that is linear far in either tail.
    """
    order = weights.shape[-1]
    shape = jnp.broadcast_shapes(weights.shape[:-1], below.shape)
    at_an_end = (below == 0) | (above == 0)
    log_below, log_above = (
        jnp.broadcast_to(jnp.log(jnp.where(at_an_end, 0.5, tail)), shape) for tail in (below, above)
    )
    target = log_below - log_above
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
    logit = increasing_root(mismatch, guess, log_below - reach, reach - log_above)
    logit = jnp.where(at_an_end, jnp.where(below == 0, -jnp.inf, jnp.inf) + logit, logit)
    return Point(jax.nn.sigmoid(logit), jax.nn.sigmoid(-logit))


@quantile.defjvp
def _quantile_jvp(primals: Any, tangents: Any) -> tuple[Point, Point]:
    """cdf(u, weights) = below, so pdf du = d below - (the cdf's change at a fixed u)."""
    weights = primals[0]
    point = quantile(*primals)
    _, change = jax.jvp(lambda w: tails(w, point)[0], (weights,), (tangents[0],))
    pdf = weights.shape[-1] * evaluate(Polynomial(weights), point, jnp.zeros((), weights.dtype))
    # Where the density vanishes the point is a bound, which no weight moves.
    step = (tangents[1] - change) / jnp.where(pdf == 0, jnp.inf, pdf)
    return point, Point(step, -step)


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
