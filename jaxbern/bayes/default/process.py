"""The default model of one variable: f = f0 g(F0), where f0 is the default fit.

log g is a Gaussian process, written in Legendre polynomials. The first two shift and scale the fit,
and have a variance of 1 / M, as under the paper's prior. As in a Bernstein polynomial of order k,
those of degree up to about sqrt(k) are free to follow the rows, and the rest are ever more damped.
The least order grows with the fit's number of parameters, so the draws carry the fit's own
uncertainty. A power of each open tail's probability carries that of the tail. Cosines in any
valley carry that of its depth: it holds too little probability for the polynomials to resolve.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer import NUTS
from numpyro.infer.util import constrain_fn, potential_energy

from jaxbern.bayes.chains import Chains, Run
from jaxbern.bayes.default.incomplete import SpanSetting
from jaxbern.bayes.default.terms import DEGREES, IN_LOGARITHM, WAVES
from jaxbern.numerics.arrays import library
from jaxbern.numerics.either import stored

MAX_ORDER = 1000

_FREED = 0.3
"""The least order is this times p (p + 1), for a fit with p parameters. More widens the bands, and
adds noise to their middle."""

_ORDER_DECAY = 3.0
"""Above its least, the order has a Pareto prior of this index."""

_ROUGHNESS = 0.75
"""The variance of degree j falls as this power of k / (j (j + 1)). A slow fall gives the bands room
for the fit's bias, while each degree moves the mean very little."""

_TAIL_DEVIATION = 0.35
"""Of the logarithm of a tail's power, under the prior."""

_START = 0.5
"""The chains start up to so many of the posterior's deviations from its middle."""


class Setting(NamedTuple):
    """On the spline's components."""

    shares: Array
    terms: Array
    """The polynomials, the valleys' cosines, and the two tails' logarithms. Their means are 0."""
    residuals: Array
    """Their sums over the exact rows."""
    size: Array
    least_order: Array
    exact_size: Array
    stiffness: Array
    """About 1 / the posterior deviation of the logarithm of each tail's power."""
    spans: SpanSetting | None

    @classmethod
    def of(
        cls,
        shares: Array,
        terms: Array,
        counts: Array,
        size: Array,
        freedom: Array,
        spans: SpanSetting | None,
    ) -> "Setting":
        """From the exact rows' `counts`, and the fit's effective number of parameters."""
        xp, least_order = library(terms), _FREED * freedom * (freedom + 1)
        # The rows know a tail's power by the part of it that the polynomials do not take back.
        ratio = _ratios(least_order * np.exp(1 / _ORDER_DECAY), size)
        left = terms[-2:] - _taken_back(terms, ratio / (1 + ratio)) @ terms[:-2]
        information = left**2 @ counts
        if spans is not None:
            information += (left @ spans.within.T) ** 2 @ xp.maximum(spans.mass, 0)
        stiffness = xp.sqrt(_TAIL_DEVIATION**-2 + information)
        own = cls(shares, terms, terms @ counts, size, least_order, counts.sum(), stiffness, spans)
        # A failed lane samples from a stand-in.
        own = jax.tree.map(lambda each: xp.where(xp.isfinite(each), each, False), own)
        positive = "size", "least_order", "stiffness"
        return own._replace(**{name: xp.maximum(getattr(own, name), 1) for name in positive})


def _ratios(order: Array, known: Array) -> Array:
    """What the data know of each coefficient, over what the prior does. `known` is n / M."""
    degrees = np.append(DEGREES, WAVES / 2).astype(order.dtype)
    return (order / (degrees * (degrees + 1))) ** _ROUGHNESS + known * (np.arange(len(degrees)) < 2)


def _taken_back(terms: Array, share: Array) -> Array:
    """The coefficients by which free polynomials undo a tail's power in the bulk of the data."""
    is_open = terms[-2:, :1] != 0
    return is_open * np.pad(IN_LOGARITHM, [(0, 0), (0, len(WAVES))]).astype(share.dtype) * share


@jax.custom_vjp
def _combine(coefficients: Array, terms: Array, across: Array) -> Array:
    """`across` is the transpose of `terms`. A CPU multiplies faster by a stored one."""
    return coefficients @ terms


_combine.defvjp(
    lambda coefficients, terms, across: (coefficients @ terms, across),
    lambda across, slopes: (slopes @ across, None, None),
)


def _model(setting: Setting, across: Array) -> None:
    """The coordinates are scaled so that the posterior is nearly a standard normal."""
    zero = jnp.zeros((), setting.size.dtype)
    concentration = numpyro.sample("concentration", dist.Gamma(zero + 2, zero + 1))
    growth = numpyro.sample("growth", dist.Exponential(zero + _ORDER_DECAY))
    order = jnp.minimum(setting.least_order * jnp.exp(growth), MAX_ORDER)
    numpyro.deterministic("order", order)
    tails = numpyro.sample("tails", dist.Normal(zero, _TAIL_DEVIATION * setting.stiffness))
    power = numpyro.deterministic("power", jnp.exp(tails / setting.stiffness))
    ratio = _ratios(order, setting.size / concentration)
    share = ratio / (1 + ratio)
    own = numpyro.sample("scaled", dist.Normal(zero, jnp.sqrt(1 + ratio)))
    own *= jnp.sqrt(share / setting.size)
    own -= jnp.matmul(power - 1, _taken_back(setting.terms, share), precision="highest")
    coefficients = numpyro.deterministic("coefficients", jnp.append(own, power - 1))
    logs = _combine(coefficients, setting.terms, across)
    excess = setting.shares @ (jnp.expm1(jnp.minimum(logs, 60)) - logs)
    numpyro.factor(
        "rows", coefficients @ setting.residuals - setting.exact_size * jnp.log1p(excess)
    )
    if setting.spans is not None:
        numpyro.factor("spans", setting.spans.log_likelihood(logs - jnp.log1p(excess)))


@jax.jit
def sample_process(key: Array, setting: Setting, run: Run) -> Chains:
    """NUTS moves one vector, since it compiles its kernels anew for each array of a state."""
    model = functools.partial(_model, setting, stored(setting.terms.T))
    if run.prior_only:
        return run(NUTS(model), key)
    dtype, (first, second) = setting.size.dtype, jax.random.split(key)
    shapes = {"concentration": (), "growth": (), "tails": 2, "scaled": len(setting.terms) - 2}
    flat, to_sites = ravel_pytree({name: jnp.zeros(each, dtype) for name, each in shapes.items()})
    start = jax.random.uniform(first, (run.chains * len(flat),), dtype, -_START, _START)
    kernel = NUTS(
        potential_fn=lambda point: potential_energy(model, (), {}, to_sites(point)),
        adapt_mass_matrix=False,
        target_accept_prob=0.9,
    )
    chains = run(kernel, second, start=start.reshape(run.chains, -1))

    def read(point: Array) -> dict[str, Array]:
        return constrain_fn(model, (), {}, to_sites(point), return_deterministic=True)

    return chains._replace(samples=jax.vmap(jax.vmap(read))(chains.samples))
