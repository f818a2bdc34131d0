"""Multinomial counts from an atom's compositions, for one lane and in float64."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxbern.distributions.log_ratios.densities import (
    LOG_TAU,
    Normals,
    log_dirichlet_height,
    make_normals,
    over_rows,
)
from jaxbern.numerics.lanes import when
from jaxbern.numerics.precision import TINY
from jaxbern.numerics.sweep import factorise

_NEWTON_STEPS = 5
"""They start from each row's own counts, which are near the optimum unless the atom is tight."""

_LARGEST_RISE = 1.5
"""Of a log-rate in one step. From below, Newton's method overshoots an exponential."""

_NEGLIGIBLE = 1e-9
"""An atom with less weight is passed over. Most of a default density's have far less."""

JEFFREYS = 0.5
"""Added to each count for a first guess at its rate."""


class Amounts(NamedTuple):
    """Each row's log-amounts given its counts, as a normal distribution."""

    mean: Array
    covariance: Array
    shares: Array
    """The mean composition."""
    log_likelihood: Array


def log_dirichlet_sequence(concentration: Array, counts: Array) -> Array:
    """The log-probability of one sequence of draws that has these counts. The two broadcast."""
    return log_dirichlet_height(concentration) - log_dirichlet_height(concentration + counts)


def _log_sequences(counts: Array) -> Array:
    """The logarithm of the number of sequences that have these counts."""
    return gammaln(counts.sum(axis=-1) + 1) - gammaln(counts + 1).sum(axis=-1)


def log_dirichlet_multinomial(table: Array, concentration: Array) -> Array:
    """Each row's log-likelihood under each Dirichlet atom, with shape (rows, atoms)."""

    def of_rows(rows: Array) -> Array:
        return log_dirichlet_sequence(concentration, rows[:, None]) + _log_sequences(rows)[:, None]

    return over_rows(of_rows, table, concentration.size)


def given_counts(normal: Normals, counts: Array) -> Amounts:
    """Under one normal atom, by the variational approximation.

    The counts are Poisson with the amounts as their rates, under a flat prior on their common
    level. The log-likelihood is a lower bound. A row with no counts gets stand-ins, and 0.
    """
    location, precision = normal.location.ravel(), normal.precision.reshape(counts.shape[1], -1)
    is_empty = counts.sum(axis=1) == 0
    counts = jnp.where(is_empty[:, None], 1.0, counts)
    totals, identity = counts.sum(axis=1), np.eye(len(location))

    def at(log_rates: Array) -> tuple[Array, Array, Array, Array]:
        rates = jnp.exp(log_rates)
        covariance, _, volume = factorise(precision + rates[..., None] * identity)
        return rates, log_rates - jnp.diagonal(covariance, 0, 1, 2) / 2, covariance, volume

    def step(log_rates: Array, _: None) -> tuple[Array, None]:
        rates, mean, covariance, _volume = at(log_rates)
        change = jnp.matvec(covariance, counts - rates - (mean - location) @ precision)
        return log_rates + jnp.minimum(change, _LARGEST_RISE), None

    first = jnp.log(counts + JEFFREYS)
    rates, mean, covariance, volume = at(lax.scan(step, first, length=_NEWTON_STEPS)[0])
    gaps = mean - location
    bound = jnp.sum(counts * mean - rates - (gaps @ precision) * gaps / 2, axis=1)
    bound += (len(location) * (1 + LOG_TAU) - volume - jnp.sum(covariance * precision, (1, 2))) / 2
    # The common level adds its own bound, which is Stirling's formula for log Gamma(total).
    bound -= (totals - 0.5) * jnp.log(totals) - totals + LOG_TAU / 2
    bound += normal.log_height.sum() + _log_sequences(counts)
    shares = rates / rates.sum(axis=1, keepdims=True)
    return Amounts(mean, covariance, shares, jnp.where(is_empty, 0.0, bound))


def infer_shares(
    table: Array, weights: Array, concentration: Array | None, normals: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """Each row's log-likelihood and mean shares, under a mixture.

    `weights` are those of any Dirichlet atoms, and then of any `normals`: locations and spreads.
    """
    sums, count = (jnp.full(len(table), -1e100), jnp.zeros_like(table)), 0
    if concentration is not None:
        count = len(concentration)
        sums = _add_atoms(sums, table, _under_dirichlet, weights[:count], concentration)
    if normals is not None:
        sums = _add_atoms(sums, table, _under_normal, weights[count:], normals)
    return sums


def _under_dirichlet(concentration: Array, rows: Array) -> Array:
    """A column of log-likelihoods, and then the mean shares."""
    after = concentration + rows
    logs = log_dirichlet_multinomial(rows, concentration[None])
    return jnp.hstack([logs, after / after.sum(axis=1, keepdims=True)])


def _under_normal(atom: tuple[Array, Array], rows: Array) -> Array:
    location, spread = atom
    amounts = given_counts(make_normals(location, spread @ spread.T), rows)
    return jnp.column_stack([amounts.log_likelihood, amounts.shares])


def _add_atoms(
    sums: tuple[Array, Array],
    table: Array,
    under_atom: Callable[[Any, Array], Array],
    weights: Array,
    atoms: Any,
) -> tuple[Array, Array]:
    """The heaviest come first, so that the lanes of a batch stop at about the same one."""

    def add(sums: tuple[Array, Array], place: Array) -> tuple[Array, Array]:
        (logs, means), atom = sums, jax.tree.map(lambda each: each[place], atoms)
        found = over_rows(functools.partial(under_atom, atom), table, table.shape[1] ** 2)
        own = found[:, 0] + jnp.log(weights[place] + TINY)
        logs = jnp.logaddexp(logs, own)
        return logs, means + jnp.exp(own - logs)[:, None] * (found[:, 1:] - means)

    def step(sums: tuple[Array, Array], place: Array) -> tuple[tuple[Array, Array], None]:
        # A failed fit's NaN weights must reach the result.
        return when(~(weights[place] < _NEGLIGIBLE), lambda: add(sums, place), sums), None

    return lax.scan(step, sums, jnp.argsort(-weights))[0]
