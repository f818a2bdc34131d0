"""The greatest likelihood of truncated rows, which is not concave in the weights.

Row i adds log(T_i w) - log(U_i w), with U_i the chance that it would have been seen. The second
term lies above its tangent, whose slopes are each component's exposure. Scaling the weights by
those leaves an ordinary mixture to fit, and each fit raises the likelihood (Efron & Petrosian
1999). If the rows share one truncation, the first is the optimum.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.methods.likelihood import newton
from jaxbern.methods.likelihood.searches import Listed
from jaxbern.methods.likelihood.sums import Atoms, Data
from jaxbern.numerics.precision import TINY
from jaxbern.numerics.status import Status
from jaxbern.solvers.simplex_qp import Rows

_MOST_ROUNDS = 2000
"""Enough to reach the tolerance if each round takes off a hundredth of the error."""

_LEAST_EXPOSURE = 1e-12
"""A component that hardly any row could have shown is not scaled up without limit."""


def mean_log_chance(chances: Array, mass: Array, weights: Array) -> Array:
    """For one lane."""
    return mass @ jnp.log(jnp.where(mass > 0, chances @ weights + TINY, 1.0))


def maximise(
    lattice: Atoms, data: Data, bounds: Rows, state: newton.State, chances: Array
) -> newton.State:
    """As `newton.maximise`, with the whole lattice as the working set."""
    rows, bounds = _homogeneous(lattice.entries, bounds)
    usable = lattice.log_height > -jnp.inf

    def exposures(weights: Array) -> Array:
        slopes = jax.vmap(jax.grad(mean_log_chance, 2))(chances, data.mass[:, 0], weights)
        return jnp.where(usable, slopes + _LEAST_EXPOSURE, 1.0)

    def is_open(state: newton.State) -> Array:
        return (state.status == Status.NOT_CONVERGED) & (state.steps < _MOST_ROUNDS)

    def one_round(carry: tuple[newton.State, Array]) -> tuple[newton.State, Array]:
        state, exposure = carry
        scale = exposure[..., None]
        entries, table = jax.tree.map(lambda each: each / scale, (rows, lattice.table))
        atoms = lattice._replace(entries=entries, table=table)
        start = state._replace(
            atoms=atoms,
            weights=state.weights * exposure,
            status=jnp.where(is_open(state), state.status, np.int32(Status.OK)),
            steps=0 * state.steps,
        )
        new = newton.maximise(Listed(atoms), data, bounds, start, usable.shape[1])
        total = jnp.sum(new.weights / exposure, axis=1, keepdims=True)
        weights = new.weights / exposure / total
        moved = exposures(weights)
        change = jnp.where(usable, moved / (exposure * total) - 1, 0.0)
        goes_on = (new.status == Status.OK) & (abs(change).max(axis=1) > newton.TOLERANCE)
        new = new._replace(
            atoms=lattice,
            weights=weights,
            v=new.v / total[..., None],
            status=jnp.where(goes_on, np.int32(Status.NOT_CONVERGED), new.status),
            steps=jnp.where(goes_on, state.steps + 1, np.int32(_MOST_ROUNDS)),
        )
        keep = jax.vmap(lambda flag, *pair: jax.tree.map(lambda *a: jnp.where(flag, *a), *pair))
        return keep(is_open(state), new, state), moved

    first = state, exposures(usable / usable.sum(axis=1, keepdims=True))
    return lax.while_loop(lambda carry: is_open(carry[0]).any(), one_round, first)[0]


def _homogeneous(entries: Array, bounds: Rows) -> tuple[Array, Rows]:
    """The constraints with limits of 0, which hold whatever the weights sum to."""
    limits = jnp.hstack([bounds.lower, bounds.upper])
    is_equality = bounds.lower == bounds.upper
    binds = jnp.isfinite(limits) & jnp.hstack([jnp.ones_like(is_equality), ~is_equality])
    entries = jnp.where(binds[:, None], jnp.tile(entries, 2) - limits[:, None], 0.0)
    zeros = jnp.zeros_like(bounds.lower)
    lower = jnp.where(binds, jnp.hstack([zeros, zeros - np.inf]), -np.inf)
    upper = jnp.where(binds, jnp.hstack([jnp.where(is_equality, 0.0, np.inf), zeros]), np.inf)
    return entries, bounds._replace(
        lower=lower, upper=upper, tolerance=jnp.tile(bounds.tolerance, 2)
    )
