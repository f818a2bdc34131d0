"""The likelihood of the rows, as a function of a lattice's weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.data.observed.observations import Likelihoods, tabulate_likelihoods
from jaxbern.data.shares import to_shares
from jaxbern.methods.problem import Problem
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import TINY, cast_floats
from jaxbern.numerics.status import Status
from jaxbern.polynomials.bases import simplex_basis


class Table(NamedTuple):
    """In the result's precision, with a row for each of the data's."""

    likelihoods: Array
    chances: Array | None
    """Of being seen, if the rows are truncated."""
    mass: Array
    log_scale: Array
    """What the log-likelihood lacks, if each row was divided by its greatest entry."""

    def log_likelihood(self, weights: Array) -> Array:
        def total(table: Array) -> Array:
            return jnp.sum(self.mass * jnp.log(jnp.matmul(table, weights, precision="highest")))

        return total(self.likelihoods) - (0 if self.chances is None else total(self.chances))


def make_table(problem: Problem, order: int, status: Numbers) -> Table:
    """A lane whose `status` is a failure gets a stand-in."""
    shares, dtype = to_shares(problem.unit_sample), problem.domain.dtype
    with jax.enable_x64():
        if problem.observations is not None:
            rows = len(shares.mass)
            found = tabulate_likelihoods(problem.observations, problem.domain, order, rows)
            return _scaled(found, shares.mass, status, dtype)
        points, mass = shares.values.astype(dtype), shares.mass.astype(dtype)
    table = simplex_basis(usable(points, status), order)
    return Table(table, None, jnp.where(status == Status.OK, mass, 1), jnp.zeros((), dtype))


def usable(points: Array, status: Numbers) -> Array:
    """A failed lane samples from a stand-in."""
    return jnp.where(status == Status.OK, points, 1 / points.shape[1])


@jax.jit(static_argnums=3)
def _scaled(found: Likelihoods, mass: Array, status: Array, dtype: np.dtype) -> Table:
    def one_lane(found: Likelihoods, mass: Array, ok: Array) -> Table:
        mass = jnp.where(ok, mass, 1.0)
        used = ok & (mass > 0)[:, None]
        found = jax.tree.map(lambda each: jnp.where(used, each.astype(float), 1.0), found)
        peaks = jax.tree.map(lambda each: each.max(axis=1, keepdims=True) + TINY, found)
        ratios = peaks.table if peaks.chances is None else peaks.table / peaks.chances
        table, chances = jax.tree.map(jnp.divide, found, peaks)
        return cast_floats(Table(table, chances, mass, mass @ jnp.log(ratios[:, 0])), dtype)

    return each_lane(one_lane, found.table.size)(found, mass, status == Status.OK)
