"""The default posterior of one variable: what censored and truncated rows add to it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbern.methods.smooth import open_tails
from jaxbern.methods.smooth.evidence import Covering
from jaxbern.methods.smooth.mesh import CELLS
from jaxbern.methods.smooth.steps import Data
from jaxbern.numerics.arrays import library

_NEGLIGIBLE = 1e-30
"""Keeps the ratio of two shares finite where both underflow in float32."""


class SpanSetting(NamedTuple):
    """On the spline's components."""

    within: Array
    """Shape (spans, components): each one's share of the span's probability, under the fit."""
    mass: Array
    quiet: Array
    """Those of which the rows say nothing."""

    def log_likelihood(self, log_ratios: Array) -> Array:
        """Less the fit's, so that float32 sees no large terms cancel."""
        gains = self.within @ jnp.expm1(jnp.minimum(log_ratios, 60))
        return self.mass @ jnp.log1p(jnp.maximum(gains, 1e-6 - 1))

    def surprised(self, key: Array, shares: Array, log_ratios: Array) -> Array:
        """Each draw, with what the rows leave open drawn from its prior."""
        surprise = jax.random.normal(key, (*log_ratios.shape[:-1], 2, 2), log_ratios.dtype)
        before = jax.nn.softmax(jnp.log(shares) + log_ratios)
        vary = jnp.vectorize(open_tails.surprised, excluded={1}, signature="(c),(2,2)->(c)")
        return log_ratios + jnp.log(
            (vary(before, self.quiet, surprise) + _NEGLIGIBLE) / (before + _NEGLIGIBLE)
        )


def set_spans(data: Data, knots: Array, shares: Array) -> SpanSetting | None:
    covering = data.covering(knots, CELLS)
    if covering is None or data.pilot is None:
        return None
    covering = Covering.of(_with_tails(covering.cover), covering.mass, covering.beside)
    within = covering.cover * shares / covering.chances(shares)[:, None]
    return SpanSetting(
        within, covering.mass, _with_tails(open_tails.silent_cells(knots, data.pilot))
    )


def _with_tails(cells: Array) -> Array:
    """The spline's own two tails go with the outer cells."""
    return library(cells).concatenate([cells[..., :1], cells, cells[..., -1:]], axis=-1)
