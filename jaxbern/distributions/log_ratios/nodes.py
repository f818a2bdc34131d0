"""Draws of the atoms, and quasi-random nodes for what has no closed form."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.linalg import sqrtm
from scipy.special import ndtri

from jaxbern.distributions.dirichlets import choose_atoms
from jaxbern.distributions.log_ratios.atoms import UNSEEN, Atoms
from jaxbern.numerics.chunks import lanes_per_chunk
from jaxbern.numerics.meshes import scan
from jaxbern.polynomials.gammas import cubed_normal, draw_gamma, raised


class Rule(NamedTuple):
    """Each array has shape (parts, nodes)."""

    normal: np.ndarray
    """With exactly the mean and covariance of standard normal variates."""
    for_gammas: np.ndarray
    for_parts: np.ndarray
    for_groups: np.ndarray


class Nodes(NamedTuple):
    """Of one atom."""

    logs: Array
    """Shape (parts, nodes): the log-amounts, of the absent parts too."""
    weights: Array
    present: Array

    def points(self) -> Array:
        """Shape (nodes, parts)."""
        return to_points(self.logs, self.present)


@functools.cache
def make_rule(parts: int, count: int) -> Rule:
    # Importing scipy.stats takes a third of a second, which most programs need not pay.
    from scipy.stats.qmc import Sobol

    uniform = (np.floor(Sobol(4 * parts, seed=0).random(count).T * count) + 0.5) / count
    first, for_parts, *others = np.split(uniform, 4)
    normal = ndtri(first)
    normal = np.linalg.solve(sqrtm(normal @ normal.T / count).real, normal)
    return Rule(normal, others[0], for_parts, others[1])


def to_points(logs: Array, present: Array) -> Array:
    """The parts come on the first axis, and leave on the last. None that is present rounds to 0."""
    shares = jax.nn.softmax(jnp.where(present, logs, -np.inf), axis=0)
    shares = jnp.where(present, jnp.maximum(shares, 2 * np.finfo(logs.dtype).tiny), 0)
    return jnp.moveaxis(shares, 0, -1)


def choose_present(presence: Array, uniform: Array) -> Array:
    """Which parts, on the first axis, are present, given that some part is."""
    presence = lax.stop_gradient(presence)
    later = -jnp.expm1(lax.cumsum(jnp.log1p(-presence), reverse=True))
    is_last = lax.cumsum(1 * (presence > 0), reverse=True) == 1
    could_be_first = (presence > 0) & (is_last | (uniform * later < presence))
    earlier = lax.cumsum(1 * could_be_first) - could_be_first
    return jnp.where(earlier > 0, uniform < presence, could_be_first)


def dirichlet_logs(concentration: Array, rule: Rule) -> tuple[Array, Array]:
    """Log-amounts at the nodes, and each one's share of the log-weights."""
    alpha, dtype = concentration[:, None], concentration.dtype
    gammas, log_weights = cubed_normal(raised(alpha), jnp.asarray(rule.normal, dtype))
    boost = jnp.where(alpha < 1, np.log(rule.for_gammas).astype(dtype) / alpha, 0)
    return jnp.log(gammas) + boost, log_weights


def over_atoms(function: Callable[[Nodes], Any], atoms: Atoms, count: int) -> Any:
    """`function` of each atom's nodes, with the axes of the weights first."""
    rule, dtype = make_rule(atoms.parts, count), atoms.weights.dtype

    def finish(presence: Array, logs: Array, log_weights: Array) -> Any:
        presence = presence[:, None]
        present = choose_present(presence, jnp.asarray(rule.for_parts, dtype))
        # The zeros' likelihood ratio is 1, and carries the derivative in their probabilities.
        odds = jnp.log(jnp.where(present, presence, jnp.maximum(1 - presence, UNSEEN))).sum(axis=0)
        weights = jax.nn.softmax(log_weights + (odds - lax.stop_gradient(odds)))
        return function(Nodes(logs, weights, present))

    def of_dirichlet(presence: Array, concentration: Array) -> Any:
        logs, log_weights = dirichlet_logs(concentration, rule)
        return finish(presence, logs, log_weights.sum(axis=0))

    def of_normal(presence: Array, location: Array, spread: Array) -> Any:
        noise = jnp.matmul(spread, rule.normal.astype(dtype), precision="highest")
        return finish(presence, location[:, None] + noise, jnp.zeros(count, dtype))

    return over_kinds(of_dirichlet, of_normal, atoms, count * atoms.parts)


def over_kinds(
    of_dirichlet: Callable[..., Any], of_normal: Callable[..., Any], atoms: Atoms, elements: int
) -> Any:
    """Functions of one atom's presence and parameters, a few atoms at a time."""
    axis = atoms.weights.ndim - 1

    def over(function: Callable[..., Any], *arrays: Array) -> Any:
        shape = arrays[0].shape[: axis + 1]
        total = math.prod(shape)
        chunks = -(-total // lanes_per_chunk(elements))
        # Filling the last chunk saves compiling the function twice.
        places = np.resize(np.arange(total), (chunks, -(-total // chunks)))
        flat = [lax.collapse(each, 0, axis + 1) for each in arrays]
        of_chunk = jax.checkpoint(lambda at: jax.vmap(function)(*(each[at] for each in flat)))
        results = lax.map(of_chunk, places)
        return jax.tree.map(
            lambda each: lax.collapse(each, 0, 2)[:total].reshape(*shape, *each.shape[2:]), results
        )

    first, second = jnp.split(atoms.presence(), [atoms.dirichlets], axis=-2)
    return jax.tree.map(
        lambda *pair: jnp.concatenate(pair, axis),
        over(of_dirichlet, first, atoms.concentration),
        over(of_normal, second, atoms.location, atoms.spread),
    )


def draw(key: Array, atoms: Atoms, shape: tuple[int, ...]) -> Array:
    """Shape (*shape, ..., parts). They are differentiable in all but the weights and absence."""
    keys, dtype = jax.random.split(key, 5), atoms.weights.dtype
    chosen = choose_atoms(keys[0], atoms.weights, math.prod(shape))

    def take(array: Array, first: int = 0) -> Array:
        """With the parts first, and the draws last."""
        places = jnp.clip(chosen - first, 0, array.shape[-2] - 1)
        return jnp.moveaxis(jnp.take_along_axis(array, places[..., None], axis=-2), -1, 0)

    alpha = take(atoms.concentration)
    boost = jnp.where(alpha < 1, -jax.random.exponential(keys[1], alpha.shape, dtype) / alpha, 0)
    own = jnp.log(draw_gamma(keys[2], raised(alpha))) + boost

    def add_column(logs: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        return logs + take(pair[0], atoms.dirichlets) * pair[1], None

    columns = jnp.moveaxis(atoms.spread, -1, 0), jax.random.normal(keys[3], alpha.shape, dtype)
    others = scan(add_column, take(atoms.location, atoms.dirichlets), columns)[0]
    present = choose_present(take(1 - atoms.absence), jax.random.uniform(keys[4], own.shape, dtype))
    points = to_points(jnp.where(chosen < atoms.dirichlets, own, others), present)
    points = jnp.where(jnp.isnan(atoms.weights[..., :1, None]), np.nan, points)
    return jnp.moveaxis(points, -2, 0).reshape(*shape, *points.shape[:-2], atoms.parts)
