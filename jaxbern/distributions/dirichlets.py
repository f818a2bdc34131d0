"""Moments, draws and expectations of a mixture of Dirichlet distributions, given as arrays.

`weights` has shape (..., k), and `concentration` (..., k, parts) broadcasts against it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import digamma, polygamma

from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.polynomials.cubature import expectation, for_each
from jaxbern.polynomials.gammas import draw_dirichlet


def mean(weights: Array, concentration: Array) -> Array:
    return jnp.sum(weights[..., None] * atom_means(concentration), axis=-2)


def covariance(weights: Array, concentration: Array) -> Array:
    """Within the components, plus between them."""

    def outer_sum(weights: Array, rows: Array) -> Array:
        return jnp.matmul((weights[..., None] * rows).mT, rows, precision="highest")

    means = atom_means(concentration)
    within = -outer_sum(weights / (concentration.sum(axis=-1) + 1), means)
    # The rows sum to zero, which gives the diagonal with no cancellation.
    diagonal = jnp.eye(means.shape[-1], dtype=bool)
    within = jnp.where(diagonal, -within.sum(axis=-1, where=~diagonal, keepdims=True), within)
    return within + outer_sum(weights, means - mean(weights, concentration)[..., None, :])


def centre(weights: Array, concentration: Array) -> Array:
    return jax.nn.softmax(jnp.sum(weights[..., None] * digamma(concentration), axis=-2))


def variation(weights: Array, concentration: Array) -> Array:
    """Within a component, log(Y_i / Y_j) is the difference of two independent log-gammas."""
    within = jnp.sum(weights[..., None] * polygamma(1, concentration), axis=-2)
    logs = digamma(concentration)
    logs -= logs.mean(axis=-1, keepdims=True)
    logs = logs - jnp.sum(weights[..., None] * logs, axis=-2, keepdims=True)
    between = jnp.matmul((weights[..., None] * logs).mT, logs, precision="highest")
    own = within + jnp.diagonal(between, axis1=-2, axis2=-1)
    pairs = own[..., None] + own[..., None, :] - 2 * between
    return pairs * (1 - jnp.eye(own.shape[-1], dtype=own.dtype))


def draw(key: Array, weights: Array, concentration: Array, shape: tuple[int, ...]) -> Array:
    """Shape (*shape, ..., parts). They are differentiable in the concentration."""
    first, second = jax.random.split(key)
    batch, chosen = weights.shape[:-1], choose_atoms(first, weights, math.prod(shape))
    concentration = jnp.expand_dims(concentration, range(len(batch) + 2 - concentration.ndim))
    alpha = jnp.take_along_axis(concentration, chosen[..., None], axis=-2)
    alpha = jnp.where(jnp.isnan(weights.sum(axis=-1)[..., None, None]), jnp.nan, alpha)
    alpha = jnp.moveaxis(alpha, -2, 0).reshape(*shape, *batch, alpha.shape[-1])
    return draw_dirichlet(second, alpha)


def choose_atoms(key: Array, weights: Array, count: int) -> Array:
    """Shape (..., count): indices into the last axis of `weights`."""
    running = jnp.cumsum(weights, axis=-1)
    uniform = 1 - jax.random.uniform(key, (*weights.shape[:-1], count), weights.dtype)
    search = jnp.vectorize(jnp.searchsorted, signature="(k),(n)->(n)")
    return jnp.minimum(search(running, uniform * running[..., -1:]), weights.shape[-1] - 1)


def expect(function: Callable[[Array], Any], weights: Numbers, concentration: Numbers) -> Array:
    """E[function(Y)], for a function of one composition."""
    if not is_traced(weights, concentration):
        (used,) = np.nonzero(np.any(np.asarray(weights) != 0, axis=tuple(range(weights.ndim - 1))))
        weights, concentration = (
            np.asarray(weights)[..., used],
            np.asarray(concentration)[..., used, :],
        )
    each = functools.partial(for_each, functools.partial(expectation, function))
    return jax.jit(lambda w, alpha: jnp.sum(w * each(alpha), axis=-1))(weights, concentration)


def atom_means(concentration: Array) -> Array:
    return concentration / concentration.sum(axis=-1, keepdims=True)
