"""Elevation on a simplex: Dirichlet(alpha) is a mixture of the Dirichlet(alpha + e_l), with weights
alpha_l / sum alpha.

Every order lives in the lattice of the largest, where `position` puts it, so that one loop with
fixed shapes steps through them all.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.meshes import fori_loop, scan
from jaxbern.polynomials.lattices import count_components, exponents, look_up, neighbours, position


def onto_lattice(weights: Array, powers: Numbers, least_order: int, order: int) -> Array:
    """The weights at `order` of a mixture of components whose orders start from `least_order`.

    `weights` has shape (..., k), and `powers` (k, parts) holds the components' exponents.
    """
    parts = powers.shape[-1]
    places = position(np if isinstance(powers, np.ndarray) else jnp, powers, order)
    empty = jnp.zeros((*weights.shape[:-1], count_components(order, parts)), weights.dtype)
    if least_order == order:
        return empty.at[..., places].add(weights)
    own_orders = powers.sum(axis=-1) + 1
    sources = [neighbours(order, parts, part, parts - 1) for part in range(parts - 1)]

    def step_up(lower: Array, higher_order: Array) -> tuple[Array, None]:
        powers = exponents_at(higher_order, order, parts).astype(weights.dtype)
        higher = lower * powers[:, -1]
        for part, source in enumerate(sources):
            higher += look_up(lower, source) * powers[:, part]
        higher /= jnp.maximum(higher_order + parts - 2, 1).astype(weights.dtype)
        return higher.at[..., places].add(jnp.where(own_orders == higher_order, weights, 0)), None

    return scan(step_up, empty, jnp.arange(least_order, order + 1, dtype=jnp.int32))[0]


def lower_on_lattice(values: Array, order: Array, top: int, parts: int) -> Array:
    """From a linear functional's values on the components of `top`, those of a lower `order`."""
    targets = [neighbours(top, parts, parts - 1, part) for part in range(parts - 1)]

    def step_down(step: Array, higher: Array) -> Array:
        lower_order = top - 1 - step
        powers = exponents_at(lower_order, top, parts)
        lower = higher * (powers[:, -1] + 1)
        for part, target in enumerate(targets):
            lower += look_up(higher, target) * (powers[:, part] + 1)
        return jnp.where(powers[:, -1] < 0, 0.0, lower / (lower_order + parts - 1))

    return fori_loop(0, top - order, step_down, values)


def exponents_at(order: Array, top: int, parts: int) -> Array:
    """The exponents of `order` in the places of `top`. Unused places have a negative last part."""
    return exponents(top, parts) - (top - order) * (np.arange(parts) == parts - 1)
