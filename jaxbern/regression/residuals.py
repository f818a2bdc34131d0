"""Quantile residuals."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from jaxbern.data.observed.censored import Censored
from jaxbern.data.observed.observations import Given
from jaxbern.data.weights import read_column
from jaxbern.distributions.on_interval import IntervalMixture, open_uniform
from jaxbern.numerics.arrays import Numbers


def quantile_residuals(key: Array, density: Any, y: Any) -> Array:
    """Of each row under its own member of the batch."""
    if density.event_shape:
        rows = density._locate(jnp.asarray(density._read(y)))[0]
        keys = jax.random.split(key, density.parts)
        each = map(quantile_residuals, keys, map(density.marginal, range(density.parts)), rows.T)
        return jnp.stack(list(each), axis=-1)
    rows = y.read(Given()).rows if isinstance(y, Censored) else Censored(*[read_column(y, "y")] * 2)
    assert isinstance(rows, Censored)
    if rows.lower.shape != density.batch_shape:
        raise ValueError(
            f"y has {len(rows.lower):,} rows, but the covariates have {density.batch_shape[0]:,}."
        )
    return _of_one_variable(key, density, rows)


@jax.jit
def _of_one_variable(key: Array, density: IntervalMixture, rows: Censored) -> Array:
    """Both tails are kept, so that a far row on either side has its precision."""
    values, held = density.point_masses

    def tails(x: Numbers, before: Numbers = False) -> Array:
        """The probabilities up to x and past it, or else just `before` x."""
        own = before * jnp.sum(held * (values == x[:, None].astype(values.dtype)), axis=-1)
        return jnp.stack([density.cdf(x) - own, density.sf(x) + own])

    first, last = tails(rows.lower, rows.lower == rows.upper), tails(rows.upper)
    below, above = first + open_uniform(key, first.shape[1:], first.dtype) * (last - first)
    if rows.truncation is not None:
        below, above = (
            below - tails(rows.truncation[0], True)[0],
            above - tails(rows.truncation[1])[1],
        )
    smaller = jnp.maximum(jnp.minimum(below, above) / (below + above), np.finfo(below.dtype).tiny)
    return jnp.where(below < above, 1, -1) * ndtri(smaller)
