"""Rubin's Bayesian bootstrap, on a summary: its cost does not depend on the number of rows."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbern.data.intervals import Summary
from jaxbern.numerics.lanes import each_lane
from jaxbern.polynomials.gammas import draw_gamma


def reweigh(key: Array, summary: Summary) -> Summary:
    """Each mass is replaced by a gamma variable with its mean and variance. The total stays."""
    words = jax.random.key_data(key)
    with jax.enable_x64():
        return _in_lanes(jax.random.key_impl(key), words, summary)


@functools.partial(jax.jit, static_argnums=0)
def _in_lanes(impl: Any, words: Array, summary: Summary) -> Summary:
    return each_lane(functools.partial(_reweigh, impl), len(summary.intervals.mass))(words, summary)


def _reweigh(impl: Any, words: Array, summary: Summary) -> Summary:
    data, atoms, rest, _ = summary
    mass, variance = jnp.append(atoms.mass, data.mass), jnp.append(atoms.variance, data.variance)
    shape = jnp.maximum(mass**2 / jnp.where(mass > 0, variance, 1.0), 1.0)
    noise = draw_gamma(jax.random.wrap_key_data(words, impl=impl), shape) / shape
    of_atoms, of_data = jnp.split(noise * (mass.sum() / (mass @ noise)), [len(atoms.mass)])
    data = data._replace(mass=data.mass * of_data, variance=data.variance * of_data)
    atoms = atoms._replace(mass=atoms.mass * of_atoms)
    return summary._replace(intervals=data, atoms=atoms, continuous=data.mass.sum() * (rest > 0))
