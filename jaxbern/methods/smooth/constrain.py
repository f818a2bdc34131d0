"""The density nearest a smooth estimate, among those that meet the constraints. For one lane."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.constraints.constraint import Target, gather_rows
from jaxbern.constraints.shapes import Shape
from jaxbern.methods.smooth.open_tails import Openness, bend_open_tails
from jaxbern.methods.smooth.rows import SmoothRows
from jaxbern.polynomials.binomials import halved_binomials
from jaxbern.solvers.projection import project
from jaxbern.solvers.simplex_qp import Rows
from jaxbern.solvers.tilt import tilt

_BENDING_ORDER = 128
"""A tilt bends a spline by a Bernstein polynomial of this order, on the scale of its cells."""

_ROUGH = 1e-12
"""The share that is tilted cell by cell. It matters only where no smooth bend meets the targets."""

_KEPT = 1e-6
"""A projection keeps this share of the estimate as it is, so that the density stays positive."""

_SCORING_STEPS = 3


def constrain(
    targets: list[Target], components: SmoothRows, openness: Openness | None
) -> tuple[Array, Array, Array]:
    """The components' weights, the solver's status, and whether each target makes sense."""

    def rounded_to(rounding: float) -> SmoothRows:
        return dataclasses.replace(components, rounding=rounding)

    weights, atoms = components.weights, len(components.places)
    rows, valid = gather_rows(targets, rounded_to, len(weights))
    if any(isinstance(target.constraint, Shape) for target in targets):
        return *_project(weights, rows), valid
    if openness is not None and components.spline is not None:
        weights = bend_open_tails(weights, components.spline.abscissae(), rows, openness)
    return *_bend(weights, rows, atoms, components.spline is not None), valid


def _bend(weights: Array, rows: Rows, atoms: int, in_blocks: bool) -> tuple[Array, Array]:
    """The exponential tilt, which is nearest in Kullback-Leibler divergence.

    A spline's components are tilted in overlapping blocks, so that a quantile makes no step.
    """
    count = len(weights) - atoms
    blocks = _blocks(count, atoms) if in_blocks else np.zeros((0, len(weights)))
    block_weights = blocks @ weights
    own = weights * np.where((np.arange(len(weights)) < count) & in_blocks, _ROUGH, 1.0)
    matrix = jnp.hstack([(rows.matrix * weights) @ blocks.T / block_weights, rows.matrix])
    start = jnp.append(block_weights, own)
    logits = jnp.where(start > 0, jnp.log(jnp.where(start > 0, start, 1.0)), -np.inf)
    logits, status = tilt(logits, rows._replace(matrix=matrix))
    tilted, single = jnp.split(jnp.exp(logits), [len(blocks)])
    return single + weights * ((tilted / block_weights) @ blocks), status


@functools.cache
def _blocks(count: int, atoms: int) -> np.ndarray:
    k, doubled = np.arange(_BENDING_ORDER)[:, None], np.linspace(0, 2, count)
    shares = halved_binomials(_BENDING_ORDER - 1)[:, None] * doubled**k * (2 - doubled) ** k[::-1]
    return np.pad(shares, [(0, 0), (0, atoms)])


def _project(weights: Array, rows: Rows) -> tuple[Array, Array]:
    """Toward the greatest likelihood for the estimate, by steps of Fisher scoring."""
    kept, usable = _KEPT * weights, weights > 0
    matrix = (1 - _KEPT) * rows.matrix + (rows.matrix @ kept)[:, None]
    unused = Rows(~usable[None] * 1.0, jnp.zeros(1), jnp.zeros(1), rows.tolerance[:1])
    rows = jax.tree.map(lambda *parts: jnp.concatenate(parts), rows._replace(matrix=matrix), unused)

    def step(last: Array, _: None) -> tuple[Array, Array]:
        return project(weights, rows, 1 / (0.9 * last + 0.1 * weights + 1e-6))

    nearest, statuses = lax.scan(step, weights + 1 / len(weights), length=_SCORING_STEPS)
    return usable * ((1 - _KEPT) * nearest + kept), statuses[-1]
