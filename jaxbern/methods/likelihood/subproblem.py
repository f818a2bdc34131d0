"""The least-squares problem of one Newton step, for all the lanes.

The QP solver's work grows with the cube of the number of atoms. So a large working set is taken in
groups: one group's weights are solved for, while all the others scale together as one more atom.
Atoms that nearly coincide must move together, so groups are slabs across a direction, which changes
from sweep to sweep. The result is then a descent, and only the outer iteration converges.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.methods.likelihood import sums
from jaxbern.methods.likelihood.sums import LANES, Atoms, Data
from jaxbern.numerics.status import Status
from jaxbern.solvers.simplex_qp import Rows, Solution, solve_simplex_qp

MOST_AT_ONCE = 512
_GROUP = 256
_SWEEPS = 2


def solve_step(
    data: Data, v: Array, atoms: Atoms, weights: Array, bounds: Rows, active: Array, steps: Array
) -> tuple[Solution, Array]:
    """The new weights, and the density f that they give. A lane that is not `active` gets NaN."""

    def solve(
        atoms: Atoms, entries: Array, allowed: Array, start: Array, rest: Array | None
    ) -> Solution:
        gram = jax.vmap(sums.gram, (LANES, 0, 0, 0))(data, v, atoms, rest)
        gram = jnp.where(active[:, None, None], gram, jnp.nan)
        return solve_simplex_qp(
            gram, bounds._replace(matrix=entries.mT), allowed=allowed, start=start
        )

    def mixed(atoms: Atoms, weights: Array) -> Array:
        return jax.vmap(sums.mixed, (LANES, 0, 0))(data, atoms, weights)

    lanes, capacity = weights.shape
    usable = atoms.log_height > -jnp.inf
    if capacity <= MOST_AT_ONCE:
        solution = solve(atoms, atoms.entries, usable, weights, None)
        return solution, mixed(atoms, solution.weights)

    def solve_group(carry: tuple[Solution, Array], places: Array) -> tuple[tuple, None]:
        (weights, *_), f = carry
        group, own, allowed = jax.vmap(_take)((atoms, weights, usable), places)
        others = jax.vmap(lambda weights, places: weights.at[places].set(0.0))(weights, places)
        share = others.sum(axis=1, keepdims=True)
        scale = jnp.where(share > 0, 1 / share, 0.0)
        rest = jnp.maximum(f - mixed(group, own), 0.0) * scale[..., None]
        solution = solve(
            group,
            jnp.hstack([group.entries, (others * scale)[:, None] @ atoms.entries]),
            jnp.hstack([allowed, share > 0]),
            jnp.hstack([own, share]),
            rest,
        )
        own, share = solution.weights[:, :-1], solution.weights[:, -1:]
        weights = jax.vmap(lambda w, p, own: w.at[p].set(own))(others * scale * share, places, own)
        return (
            solution._replace(weights=weights),
            rest * share[..., None] + mixed(group, own),
        ), None

    groups = jax.vmap(_groups, out_axes=1)(atoms.powers, steps)
    status = jnp.full(lanes, Status.OK, jnp.int32)
    first = Solution(weights, jnp.zeros(lanes), jnp.zeros_like(bounds.lower), status)
    (solution, _), _ = lax.scan(solve_group, (first, mixed(atoms, weights)), groups)
    return solution, mixed(atoms, solution.weights)


def _take(arrays: tuple, places: Array) -> tuple:
    return jax.tree.map(lambda array: array[places], arrays)


def _groups(powers: Array, step: Array) -> Array:
    """The places in each group of each sweep. The last group of a sweep overlaps the one before."""
    capacity, parts = powers.shape
    directions = jnp.asarray(np.random.default_rng(0).normal(size=(64, _SWEEPS, parts)))[step % 64]
    ordered = jnp.argsort(directions @ jnp.sqrt(jnp.abs(powers)).T, axis=1)
    starts = [*range(0, capacity - _GROUP, _GROUP), capacity - _GROUP]
    return jnp.stack([ordered[:, at : at + _GROUP] for at in starts], axis=1).reshape(-1, _GROUP)
