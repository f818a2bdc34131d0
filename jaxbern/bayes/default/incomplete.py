"""The default posterior of one variable: what censored and truncated rows add to it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from jaxbern.methods.smooth import pilot
from jaxbern.methods.smooth.mesh import CELLS
from jaxbern.methods.smooth.steps import Data


class SpanSetting(NamedTuple):
    """On the spline's components."""

    within: Array
    """Shape (spans, components): each one's share of the span's probability, under the fit."""
    mass: Array

    def log_likelihood(self, log_ratios: Array) -> Array:
        """Less the fit's, so that float32 sees no large terms cancel."""
        gains = self.within @ jnp.expm1(jnp.minimum(log_ratios, 60))
        return self.mass @ jnp.log1p(jnp.maximum(gains, 1e-6 - 1))


def set_spans(data: Data, knots: Array, shares: Array) -> tuple[SpanSetting, Array] | None:
    """With the terms of the log-density in each open tail, and where truncation hid the rows."""
    covering = data.covering(knots, CELLS)
    if covering is None or data.pilot is None:
        return None
    # The spline's own two tails go with the outer cells.
    covering = covering._replace(cover=jnp.pad(covering.cover, [(0, 0), (1, 1)], "edge"))
    within = covering.cover * shares / covering.chances(shares)[:, None]
    silent, hidden = jnp.pad(
        jnp.stack(pilot.silent_cells(knots, data.pilot)), [(0, 0), (0, 0), (1, 1)], "edge"
    )
    terms = jnp.vstack([pilot.log_survivals(shares, silent), silent, hidden])
    return SpanSetting(within, covering.mass), terms


def sample_open_terms(power: Array) -> Array:
    """Their coefficients. An open tail's hazard gains a factor past `power`, and its mass stays."""
    zeros = jnp.zeros(4, power.dtype)
    logs = pilot.SURPRISE * numpyro.sample("surprise", dist.Normal(zeros, zeros + 1))
    return jnp.concatenate([power * jnp.expm1(logs[:2]), logs])
