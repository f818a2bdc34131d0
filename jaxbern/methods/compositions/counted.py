"""The default fit to `Counts`: two ladders of mixtures, and their average.

Each Dirichlet atom gets the mean and the overdispersion of its rows, so it keeps their moments once
the multinomial noise is taken out. The normal atoms are those of exact compositions, fitted to the
amounts that the cells infer. The mixtures are weighed by their likelihood less their complexity.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.distributions.log_ratios.densities import to_spread
from jaxbern.distributions.log_ratios.multinomial import infer_shares, log_dirichlet_multinomial
from jaxbern.methods.compositions.cells import Cells
from jaxbern.methods.compositions.measurements import Measurements
from jaxbern.methods.compositions.members import Members, Rungs, fit_normals, ladder, split
from jaxbern.numerics.lanes import when

_EM_STEPS = 24
"""More than exact rows take, since the counts' noise makes clusters overlap."""

_PENALTY, _TEMPERATURE = 1.5, 2.0
"""A mixture's weight is exp((log-likelihood - penalty x parameters) / temperature). As for one
variable, the penalty lies between AIC's and BIC's, and the temperature lets near rivals share."""

_HOPELESS = 12.0
"""The ladder stops at a rung whose log-weight is so far below the best."""

_RULED_OUT = -1e100
"""The merit of a mixture that gets no weight."""

_IMAGINED = 0.5
"""So many counts draw an atom's mean toward that of all the rows."""

_RARE = 0.01
"""Added to each mean share in Pearson's statistic, so that one rare count cannot rule it."""

_CORRELATION, _CORRELATION_DEVIATION = 0.1, 0.5
"""The prior of the correlation between two draws from one row, which is 1 / (1 + order)."""

_MOST_CORRELATION = 0.95
"""At 1 an atom's concentrations would be 0."""


def fit_counted(rows: Measurements, cells: Cells, max_order: Array) -> Members:
    """For one lane. A finite `max_order` allows only Dirichlet atoms, of at most that order."""
    table: Any = rows.counts
    dirichlet, own = _climb(table, rows.mass, max_order)
    normal = fit_normals(cells)
    others = jnp.where(max_order == np.inf, _judge(normal, table, rows.mass), _RULED_OUT)
    return Members(jax.nn.softmax(jnp.stack([own, others]), axis=None), dirichlet, normal)


def _merit(log_likelihood: Array, parameters: Array) -> Array:
    return (log_likelihood - _PENALTY * parameters) / _TEMPERATURE


def _judge(rungs: Rungs, table: Array, mass: Array) -> Array:
    """The merits of the normal mixtures."""
    parts = table.shape[1]

    def rung(carry: tuple[Array, Array], own: tuple[Array, Any, Array]) -> tuple[tuple, Array]:
        (last, best), (shares, (location, covariance), size) = carry, own

        def work() -> Array:
            normal = location, to_spread(covariance)
            logs = infer_shares(table, shares, None, normal)[0]
            return _merit(logs @ mass, size * parts * (parts + 1) / 2)

        merit = when(last > best - _HOPELESS, work, jnp.array(_RULED_OUT))
        return (merit, jnp.maximum(best, merit)), merit

    each = rungs.shares, rungs.parameters, jnp.array(ladder(parts))
    return lax.scan(rung, (jnp.zeros(()), jnp.array(_RULED_OUT / 2)), each)[1]


def _climb(table: Array, mass: Array, max_order: Array) -> tuple[Rungs, Array]:
    """The Dirichlet mixtures, and their merits."""
    parts, totals = table.shape[1], table.sum(axis=1)
    sizes = np.array(ladder(parts))
    slots, noise = jnp.arange(sizes[-1]), 1 / jnp.maximum(totals, 1)
    shares = table * noise[:, None]
    pooled = mass @ shares + _IMAGINED * (mass @ noise) / mass.sum()
    places = jnp.sqrt(shares.T + 1e-9)
    places -= places @ mass[:, None] / mass.sum()

    def em(state: tuple[Array, Rungs], live: Array) -> tuple[Array, Rungs]:
        held = state[0] * mass
        last = 1 / (1 + state[1].parameters.sum(axis=1, keepdims=True))
        alpha = _atoms(held, last, shares, noise, pooled / pooled.sum(), 1 / (max_order + parts))
        weights = held.sum(axis=1) / mass.sum()
        logs = log_dirichlet_multinomial(table, alpha).T + jnp.log(weights + 1e-100)[:, None]
        logs = jnp.where(live[:, None], logs, -1e100)
        scores = jax.nn.logsumexp(logs, axis=0)
        return jnp.exp(logs - scores), Rungs(weights, 0 * alpha, alpha, scores @ mass)

    def rung(carry: tuple[tuple[Array, Rungs], Array, Array], counts: Array) -> tuple[tuple, tuple]:
        state, merit, best = carry

        def work() -> tuple[Array, Rungs]:
            first = split(state[0], places, mass, *counts), state[1]
            step = jax.checkpoint(lambda state, _: (em(state, slots < counts[1]), None))
            return lax.scan(step, first, length=_EM_STEPS)[0]

        goes_on = merit > best - _HOPELESS
        state = when(goes_on, work, state)
        merit = jnp.where(goes_on, _merit(state[1].scores, counts[1] * (parts + 1)), _RULED_OUT)
        return (state, merit, jnp.maximum(best, merit)), (state[1], merit)

    whole = jnp.zeros((len(slots), len(mass))).at[0].set(1)
    ones, lowest = jnp.ones((len(slots), parts)), jnp.array(_RULED_OUT / 2)
    first = (whole, Rungs(ones[:, 0], 0 * ones, ones, lowest)), 0 * lowest, lowest
    return lax.scan(rung, first, jnp.array([(1, *sizes[:-1]), sizes]).T)[1]


def _atoms(
    held: Array, correlation: Array, shares: Array, noise: Array, pooled: Array, least: Array
) -> Array:
    """A step of weighted least squares: a row's variance is noise + (1 - noise) x correlation."""
    variances = noise + (1 - noise) * correlation
    weights = held / variances
    means = (weights @ shares + _IMAGINED * pooled) / (weights.sum(1, keepdims=True) + _IMAGINED)
    scales = 1 / (means + _RARE)
    scales /= jnp.sum(scales * means * (1 - means), axis=1, keepdims=True)
    pearson = scales @ (shares**2).T - 2 * (scales * means) @ shares.T
    pearson += jnp.sum(scales * means**2, axis=1, keepdims=True)
    # A cluster's rows lie nearer their own mean than they do to the true one.
    pearson += 1 / (weights.sum(axis=1, keepdims=True) + 1)
    slopes = weights / variances * (1 - noise) * ((len(pooled) - 1) / 2)
    precision = slopes @ (1 - noise) + _CORRELATION_DEVIATION**-2
    pull = jnp.sum(slopes * (pearson - noise), axis=1) + _CORRELATION * _CORRELATION_DEVIATION**-2
    # An estimate near 0, or below it, is held off by a share of its standard error.
    margin = lax.rsqrt(precision) / 2
    correlation = margin * jnp.log1p(jnp.exp(jnp.clip(pull / precision / margin, -2, 30)))
    correlation = jnp.clip(jnp.maximum(correlation, pull / precision), least, _MOST_CORRELATION)
    return means * (1 / correlation - 1)[:, None]
