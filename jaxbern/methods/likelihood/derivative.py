"""The likelihood's optimum as a differentiable function of the data and the constraints."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxbern.methods.likelihood import sums
from jaxbern.methods.likelihood.sums import Atoms
from jaxbern.solvers.implicit import stationary
from jaxbern.solvers.simplex_qp import Rows

MOST_ATOMS = 2048
"""The derivative solves a dense system in the atoms that have weight. With more it is NaN."""


def optimum(
    points: Array,
    mass: Array,
    atoms: Atoms,
    weights: Array,
    tabulate: Callable[[sums.Data, Atoms], tuple[sums.Data, Atoms]],
    rows_of: Callable[[Array], Rows],
) -> tuple[Array, Array]:
    """`weights` and the rows' mean log-density. `rows_of` takes the atoms' exponents."""
    places = jnp.arange(len(weights))
    if len(weights) > MOST_ATOMS:
        places = lax.top_k(weights, MOST_ATOMS)[1]
    atoms = Atoms(atoms.powers[places], atoms.log_height[places], atoms.entries[places])
    data = sums.split_rows(points, mass, atoms.powers[0].sum(), len(mass), whole=True)
    data, atoms = tabulate(data, atoms)

    def density(weights: Array) -> Array:
        return jnp.where(data.mass > 0, sums.mixed(data, atoms, weights), 1.0)

    def gradient(weights: Array) -> Array:
        return -sums.weighted_sums(data, density(weights), atoms)

    own = stationary(gradient, weights[places], rows_of(atoms.powers))
    own *= jnp.where(jnp.sum(weights > 0) > MOST_ATOMS, jnp.nan, 1.0)
    mean_log = jnp.sum(data.mass * (jnp.log(density(own)) + data.log_peak))
    return jnp.zeros(len(weights)).at[places].set(own), mean_log
