"""The mean of a posterior's densities, as one distribution."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.log_ratios.atoms import Atoms
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.distributions.spline import Spline
from jaxbern.distributions.spline_bernstein import SplineBernstein
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.polynomials.lattice_elevation import onto_lattice

_LARGEST_ELEVATION = 3000

_KEPT_ATOMS = 1024
"""Of each kind. Choosing them adds about as much error as the chains have already."""


def average(draws: Any, max_order: int) -> Any:
    """`draws` has the batch shape (chains, draws)."""
    if isinstance(draws, SplineBernstein):
        return _of_splines(draws)
    if isinstance(draws, CompositionMixture):
        return _of_compositions(draws)
    if isinstance(draws, BetaMixture | DirichletMixture):
        return _of_lattice_atoms(draws, max_order)
    return _first(draws)._replace(_values=draws.weights.mean(axis=(0, 1)))


def _first(draws: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[0, 0], draws)


@jax.jit
def _of_splines(draws: Any) -> SplineBernstein:
    """They share their knots. Past the outer ones, one power stands for the draws' tails."""
    first, masses = _first(draws), draws._masses
    weights = jax.vmap(jax.vmap(Spline.weights))(draws.base) * masses.rest[..., None]
    outer = weights[..., np.array([0, -1])] + np.finfo(weights.dtype).tiny
    index = jnp.sum(outer * draws.base.tail_index, axis=(0, 1)) / outer.sum(axis=(0, 1))
    weights = weights.mean(axis=(0, 1)) + np.finfo(weights.dtype).tiny
    return first._replace(
        base=first.base._replace(tail_index=index).with_weights(weights),
        _masses=first._masses._replace(
            probabilities=masses.probabilities.mean(axis=(0, 1)), rest=masses.rest.mean()
        ),
    )


@jax.jit
def _of_compositions(draws: CompositionMixture) -> CompositionMixture:
    # Each atom's draws lie together, so that a systematic sample keeps the atoms' shares.
    atoms = jax.tree.map(lambda each: lax.collapse(jnp.moveaxis(each, 2, 0), 0, 3), draws._atoms)
    weights = jnp.split(atoms.weights / np.prod(draws.batch_shape).item(), [atoms.dirichlets])
    (first, own), (second, others) = map(_thinned, weights)
    kept = Atoms(
        jnp.append(own, others),
        atoms.absence[jnp.append(first, second + atoms.dirichlets)],
        atoms.concentration[first],
        atoms.location[second],
        atoms.spread[second],
    )
    return _first(draws)._with_atoms(kept)


def _thinned(weights: Array) -> tuple[Array, Array]:
    """Places and new weights. Light atoms, which make the tails, get more than their share."""
    if len(weights) <= _KEPT_ATOMS:
        return jnp.arange(len(weights)), weights
    roots = jnp.sqrt(weights) + np.finfo(weights.dtype).tiny
    running = jnp.cumsum(roots)
    levels = ((np.arange(_KEPT_ATOMS) + 0.5) / _KEPT_ATOMS).astype(roots.dtype)
    places = jnp.minimum(jnp.searchsorted(running, levels * running[-1]), len(roots) - 1)
    return places, roots[places] / roots[places].sum() * weights.sum()


def _of_lattice_atoms(draws: Any, order: int) -> Any:
    first = _first(draws)
    weights: Numbers = draws.weights.ravel() / np.prod(draws.batch_shape).item()
    alpha: Numbers = lax.collapse(draws.concentration, 0, 3)
    if not is_traced(draws):
        alpha, place = np.unique(np.asarray(alpha), axis=0, return_inverse=True)
        weights = np.bincount(place.ravel(), np.asarray(weights)).astype(alpha.dtype)
    if isinstance(draws, DirichletMixture) or order > _LARGEST_ELEVATION:
        return first._replace(_values=jnp.asarray(weights), concentration=jnp.asarray(alpha))
    elevated = _elevate(weights, alpha, order)
    return Bernstein._from_fields(
        _values=elevated / elevated.sum(), low=first.low, high=first.high, base=first.base
    )


@functools.partial(jax.jit, static_argnums=2)
def _elevate(weights: Array, alpha: Array, order: int) -> Array:
    return onto_lattice(weights, alpha - 1, 1, order)
