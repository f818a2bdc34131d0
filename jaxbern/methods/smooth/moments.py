"""Moments, expectations and quantiles, as rows on components that are followed by point masses."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.constraints.moments import Mean, Quantile, Variance
from jaxbern.constraints.reading import Target
from jaxbern.constraints.rows import LARGEST_ENTRY, LEAST_TOLERANCE, limits_of
from jaxbern.polynomials.quadrature import divergence
from jaxbern.solvers.simplex_qp import Rows


class Components(NamedTuple):
    """What a constraint needs to know of the continuous components, and of the point masses."""

    weights: Array
    """Of both, without the constraints."""
    points: Array
    """The nodes of a quadrature rule, and then the point masses' values."""
    node_masses: Callable[[Array], Array]
    """From weights of the continuous components to the nodes' masses. It is linear."""
    masses_beside: Callable[[Array, Array], tuple[Array, Array]]
    """From such weights and a point to the masses below and above it. It is linear in them."""
    places: Array
    """The point masses' values, on the scale of that point."""

    @property
    def atoms(self) -> int:
        return len(self.places)

    def each(self, linear: Callable[[Array], Array], at_atoms: Array) -> Array:
        """A linear function's value for each continuous component, and then `at_atoms`."""
        count = len(self.weights) - self.atoms
        at_atoms = jnp.where(self.weights[count:] > 0, at_atoms, 0.0)
        return jnp.append(jax.grad(linear)(jnp.zeros(count)), at_atoms)


def moment_rows(target: Target, components: Components) -> tuple[Rows, Array]:
    """The rows, and whether the target's numbers make sense."""
    least, most = limits_of(target)
    build = _quantile_rows if target.kind is Quantile else _expectation_rows
    rows = build(target, components, least, most)
    sound = (
        (least <= most) & (least < np.inf) & (most > (0 if target.kind is Variance else -np.inf))
    )
    return rows, sound & (abs(rows.matrix) <= LARGEST_ENTRY).all()


def _expectation_rows(target: Target, components: Components, least: Array, most: Array) -> Rows:
    points, nodes = components.points, len(components.points) - components.atoms
    weights = components.weights
    values = points if target.kind is Mean else jnp.asarray(target.detail)
    if target.kind is Variance:
        values = (points - jnp.asarray(target.detail)) ** 2
    masses = components.node_masses(weights[: len(weights) - components.atoms])
    # A node so far out that it has no mass may overflow the function.
    at_nodes = jnp.where((masses < 1e-30) & jnp.isinf(values[:nodes]), 0.0, values[:nodes])
    at_nodes += divergence(masses * at_nodes)
    entries = components.each(lambda own: components.node_masses(own) @ at_nodes, values[nodes:])
    size = jnp.where(least > -np.inf, abs(least), 0) + jnp.where(most < np.inf, abs(most), 0)
    centre = lax.stop_gradient(entries @ weights)
    spread = abs(entries - centre) @ weights
    unit = (
        lax.stop_gradient(spread + (spread + size) * (target.rounding / LEAST_TOLERANCE)) + 1e-300
    )
    lower, upper = (
        jnp.where(jnp.isinf(a), a, (jnp.where(jnp.isinf(a), 0, a) - centre) / unit)
        for a in (least, most)
    )
    return Rows(
        ((entries - centre) / unit)[None], lower[None], upper[None], jnp.full(1, LEAST_TOLERANCE)
    )


def _quantile_rows(target: Target, components: Components, least: Array, most: Array) -> Rows:
    """P(X < least) <= probability <= P(X <= most), each from the nearer tail and relative to it."""
    probability = jnp.asarray(target.detail)
    tail, upper = jnp.minimum(probability, 1 - probability), probability > 0.5
    atoms = components.places
    held = components.weights[len(components.weights) - components.atoms :] > 0

    def shortfall(x: Array, atoms_below: Array) -> Array:
        """(probability - the share below x) / tail."""
        at = jnp.where(jnp.isinf(x), 0.0, x)
        shares = components.each(
            lambda own: jnp.where(upper, *components.masses_beside(own, at)[::-1]),
            atoms_below != upper,
        )
        entries = jnp.where(upper, shares / tail - 1, 1 - shares / tail)
        return jnp.where(tail > 0, jnp.where(jnp.isinf(x), 0.0, entries), np.nan)

    def slack(x: Array) -> Array:
        return jnp.where(jnp.isinf(x), 0.0, target.rounding * abs(x))

    matrix = jnp.stack(
        [
            shortfall(least, atoms < least - slack(least)),
            shortfall(most, atoms <= most + slack(most)),
        ]
    )
    # With no point mass there, an exact quantile's two rows are one equality.
    single = target.exact & ~jnp.any(held & (abs(atoms - least) <= slack(least)))
    return Rows(
        matrix=matrix * jnp.stack([1.0, ~single])[:, None],
        lower=jnp.array([0.0, -np.inf]),
        upper=jnp.stack([jnp.where(single, 0.0, np.inf), 0.0]),
        tolerance=jnp.full(2, LEAST_TOLERANCE),
    )
