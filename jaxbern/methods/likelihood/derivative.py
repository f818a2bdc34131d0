"""The likelihood's optimum as a differentiable function of the data and the constraints."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbern.data.observed.observations import Likelihoods
from jaxbern.methods.likelihood import sums
from jaxbern.methods.likelihood.sums import Atoms
from jaxbern.methods.likelihood.truncation import mean_log_chance
from jaxbern.solvers.implicit import stationary
from jaxbern.solvers.simplex_qp import Rows

MOST_ATOMS = 2048
"""The derivative solves a dense system in the atoms that have weight. With more it is NaN."""


def optimum(
    points: Array,
    mass: Array,
    atoms: Atoms,
    weights: Array,
    likelihoods_of: Callable[[Array], Likelihoods | None],
    rows_of: Callable[[Array], Rows],
) -> tuple[Array, Array]:
    """`weights` and the rows' mean log-density. The two functions take the atoms' exponents."""
    places = jnp.arange(len(weights))
    if len(weights) > MOST_ATOMS:
        places = lax.top_k(weights, MOST_ATOMS)[1]
    atoms = Atoms(atoms.powers[places], atoms.log_height[places], atoms.entries[places])
    data = sums.split_rows(points, mass, atoms.powers[0].sum(), len(mass), whole=True)
    table, chances = likelihoods_of(atoms.powers) or (None, None)
    if table is None:
        atoms = sums.tabulate(data, atoms)
    else:
        data, atoms = sums.take_table(data, atoms, table)

    def unseen(weights: Array) -> Array:
        return jnp.zeros(()) if chances is None else mean_log_chance(chances, data.mass[0], weights)

    def density(weights: Array) -> Array:
        return jnp.where(data.mass > 0, sums.mixed(data, atoms, weights), 1.0)

    def gradient(weights: Array) -> Array:
        return jax.grad(unseen)(weights) - sums.weighted_sums(data, density(weights), atoms)

    own = stationary(gradient, weights[places], rows_of(atoms.powers))
    own *= jnp.where(jnp.sum(weights > 0) > MOST_ATOMS, jnp.nan, 1.0)
    mean_log = jnp.sum(data.mass * (jnp.log(density(own)) + data.log_peak)) - unseen(own)
    return jnp.zeros(len(weights)).at[places].set(own), mean_log
