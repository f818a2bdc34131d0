"""One atom for each cluster of rows, from the cluster's sums."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma

from jaxbern.distributions.log_ratios.atoms import own_variances
from jaxbern.distributions.log_ratios.densities import centred, make_normals

_INDEPENDENT_ROWS = 0.3
"""For each dimension, so many rows are imagined whose log-amounts are uncorrelated."""

_POOLED_ROWS, _POOLED_ROWS_PER_DIMENSION = 2.0, 0.3
"""A normal atom is drawn toward the shape that all share, by so many rows."""

_SCALE_ROWS = 1.0
"""And toward its size, by so many."""

_DIRICHLET_ROWS = 0.3
"""A Dirichlet atom is drawn toward the others' tightness by so many rows."""

_LEAST_VARIANCE = 1e-9
_NEWTON_STEPS = 3


class Covariances(NamedTuple):
    values: Array
    leverage: Array
    """The coefficient, in each, of one of its own rows' squares."""


def least_variance(distinct: Array) -> Array:
    """It keeps one or two distinct rows from making a spike, and vanishes with more."""
    return 0.05 / distinct**4 + _LEAST_VARIANCE


def pooled(scatter: Array, freedom: Array, distinct: Array) -> Array:
    """A covariance of log-amounts that is positive definite however few the rows."""
    imagined = _INDEPENDENT_ROWS * (len(scatter) - 1)
    independent = jnp.diag(own_variances(scatter)) / freedom
    floor = least_variance(distinct) * np.eye(len(scatter))
    return centred((scatter + imagined * independent) / (freedom + imagined) + floor)


def fit_covariances(size: Array, scatter: Array, distinct: Array) -> Covariances:
    parts, freedom = scatter.shape[-1], _freedom(size)
    total, sides = freedom.sum(), parts - 1
    shape = pooled(scatter.sum(axis=0), total, distinct)
    precision = make_normals(jnp.zeros(parts), shape).precision
    scales = jnp.sum(scatter * precision, axis=(1, 2)) / sides + _SCALE_ROWS
    rows = _POOLED_ROWS + _POOLED_ROWS_PER_DIMENSION * sides
    borrowed = rows * scales / (freedom + _SCALE_ROWS)
    values = (centred(scatter) + borrowed[:, None, None] * shape) / (freedom + rows)[:, None, None]
    values += least_variance(distinct) * np.eye(parts) / 2
    leverage = (1 + borrowed / (total + _INDEPENDENT_ROWS * sides)) / (freedom + rows)
    return Covariances(values, leverage)


def fit_concentrations(size: Array, mean: Array, distinct: Array) -> Array:
    """From the clusters' mean log-shares."""
    gaps, freedom = looseness(mean), _freedom(size)
    usual = size @ gaps / freedom.sum()
    gaps = (size * gaps + _DIRICHLET_ROWS * usual) / (freedom + _DIRICHLET_ROWS)
    return likeliest_dirichlet(mean, gaps + least_variance(distinct) * mean.shape[1] / 2)


def looseness(mean: Array) -> Array:
    """How far geometric means fall short of summing to 1: about (parts - 1) / (2 order)."""
    return jnp.maximum(-jax.nn.logsumexp(mean, axis=-1), 0)


def likeliest_dirichlet(mean: Array, gaps: Array) -> Array:
    """For mean log-shares that are proportional to `mean`, with this `looseness`.

    Newton's method needs no linear algebra, since the information is a diagonal plus a constant.
    """
    mean = jax.nn.log_softmax(mean) - gaps[:, None]

    def step(alpha: Array, _: None) -> tuple[Array, None]:
        both = digamma(jnp.column_stack([alpha, alpha.sum(axis=1)]))
        slope = mean - both[:, :-1] + both[:, -1:]
        own, common = inverse_information(alpha)
        change = own * (slope + common * jnp.sum(own * slope, axis=1, keepdims=True))
        return alpha * jnp.exp(jnp.clip(change / alpha, -1, 1)), None

    total = (mean.shape[1] - 1) / (-2 * jnp.expm1(-gaps))
    first = inverse_digamma(mean + jnp.log(total)[:, None])
    return lax.scan(step, first, length=_NEWTON_STEPS)[0]


def inverse_information(alpha: Array) -> tuple[Array, Array]:
    """That of a Dirichlet is diag(own) + common own own'."""
    own = 1 / trigamma(alpha)
    return own, 1 / (1 / trigamma(alpha.sum(axis=-1)) - own.sum(axis=-1))[..., None]


def inverse_digamma(x: Array) -> Array:
    """Batir's bound, which is within 12% everywhere and exact in both limits."""
    return 1 / jax.nn.softplus(-x)


def trigamma(x: Array) -> Array:
    """To a thousandth, which is enough for a Newton step and far quicker to compile."""
    far = 1 / (x + 2)
    return 1 / x**2 + 1 / (x + 1) ** 2 + far + far**2 / 2 + far**3 / 6


def _freedom(size: Array) -> Array:
    """One less than the size, smoothly, and positive for a cluster of one row or less."""
    return size**3 / (1 + size + size**2) + 1e-9
