"""Rubin's Bayesian bootstrap, on a summary: its cost does not depend on the number of rows.

Reweighting alone never puts a row past the sample's ends, although a new one falls past each with
probability 1 / (n + 1). The bands would then be too low in the tails, so a row is drawn there too.
"""

import functools
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.data.intervals import Intervals, Summary
from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import SIDES, Numbers
from jaxbern.numerics.lanes import each_lane, numpy_or_lanes
from jaxbern.polynomials.gammas import draw_gamma

_LEVELS = 0.001, 0.96
"""An unseen row is drawn between these quantiles of the tail, so that none is wildly far out."""

_LEAST_WEIGHT = 1e-9
"""A weight of exactly 0 would drop its row."""


def reweigh(key: Array, summary: Summary, low: Numbers, high: Numbers) -> Summary:
    """Each mass is replaced by a gamma variable with its mean and variance. The total stays."""
    words = jax.random.key_data(key)
    with jax.enable_x64():
        return _in_lanes(jax.random.key_impl(key), words, summary, low, high)


def draw_row_weights(key: Array, rows: int, counts: Numbers | None) -> Array:
    """For each row, the mean of an exponential weight for each of its observations."""
    if counts is None:
        return jax.random.exponential(key, (rows,)) + _LEAST_WEIGHT
    repeats = jnp.maximum(counts, 1.0)
    return jax.random.gamma(key, repeats) / repeats + _LEAST_WEIGHT


def reweigh_rows(key: Array, sample: Sample) -> tuple[Sample, Array]:
    """As `reweigh`, where a summary will not do; and 2 x 2 standard normal draws."""
    (of_rows, of_rest), rows = jax.random.split(key), len(sample.values)
    noise = draw_row_weights(of_rows, rows, sample.repeats)
    repeats = np.ones(rows) if sample.repeats is None else sample.repeats
    return _weighted(sample._replace(repeats=repeats), noise), jax.random.normal(of_rest, (2, 2))


@numpy_or_lanes
def _weighted(xp: ModuleType, sample: Sample, noise: Numbers) -> Sample:
    mass = noise.astype(float) * (1.0 if sample.mass is None else sample.mass)
    return sample._replace(mass=mass * (sample.size / mass.sum()))


@numpy_or_lanes
def as_dispersed(xp: ModuleType, summary: Summary, original: Summary) -> Summary:
    """Reweighted rows count for as many observations as the `original` ones."""
    data = summary.intervals
    variance = data.mass * original.intervals.dispersion
    return summary._replace(intervals=data._replace(variance=variance))


@functools.partial(jax.jit, static_argnums=0)
def _in_lanes(impl: Any, words: Array, summary: Summary, *bounds: Array) -> Summary:
    one_lane = functools.partial(_reweigh, impl)
    return each_lane(one_lane, len(summary.intervals.mass))(words, summary, jnp.stack(bounds))


def _reweigh(impl: Any, words: Array, summary: Summary, bounds: Array) -> Summary:
    data, atoms, rest, _ = summary
    of_rows, of_weights = jax.random.split(jax.random.wrap_key_data(words, impl=impl))
    total, data = atoms.mass.sum() + data.mass.sum(), _with_unseen_rows(of_rows, data, bounds)
    mass, variance = jnp.append(atoms.mass, data.mass), jnp.append(atoms.variance, data.variance)
    shape = jnp.maximum(mass**2 / jnp.where(mass > 0, variance, 1.0), 1.0)
    noise = draw_gamma(of_weights, shape) / shape
    of_atoms, of_data = jnp.split(noise * (total / (mass @ noise)), [len(atoms.mass)])
    data = data._replace(mass=data.mass * of_data, variance=data.variance * of_data)
    atoms = atoms._replace(mass=atoms.mass * of_atoms)
    return summary._replace(intervals=data, atoms=atoms, continuous=data.mass.sum() * (rest > 0))


def _with_unseen_rows(key: Array, data: Intervals, bounds: Array) -> Intervals:
    """One past each end, from the power tail that the outer sqrt(n) rows suggest."""
    tail = jnp.minimum(data.size**-0.5, 0.25)
    quantiles = data.quantiles(jnp.stack([0.5, tail, 1 - tail]))
    ends = jnp.stack([data.lower[0], data.upper[-1]])
    inner, outer = (abs(x - quantiles[0]) + 1e-300 for x in (quantiles[1:], ends))
    index = jnp.clip(jnp.log(outer / inner) / jnp.log1p(tail * data.size), 0, 1)
    level = jax.random.uniform(key, (2,), minval=_LEVELS[0], maxval=_LEVELS[1])
    step = outer * ((1 - level) ** -index - 1)
    # The step shrinks smoothly so as to stay inside a bound.
    x = ends + SIDES * step / (1 + step / (abs(bounds - ends) + 1e-300))
    place, count = np.arange(len(data.mass) + 2), jnp.sum(data.mass > 0)
    lower, upper = (jnp.where(place > count, x[1], jnp.r_[x[0], a, 0]) for a in data[:2])
    # Half a row on average. A near one is also light, so that a refit's tail can be short too.
    masses = 1.5 * level**2
    new = (place == 0) * masses[0] + (place == count + 1) * masses[1]
    return Intervals(lower, upper, *(jnp.pad(a, 1) + new for a in data[2:]))
