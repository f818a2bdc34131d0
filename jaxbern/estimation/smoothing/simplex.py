"""The default fit of compositions: an average over orders of Dirichlet atoms placed on the rows.

At each of a ladder of orders there are two candidates: one with its atoms on the rows, and one with
them drawn toward the mean, which makes up for the spread that the atoms add. The weights of the
average maximise the leave-one-out likelihood, with equal rows left out together.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma

from jaxbern.constraints.composition_rows import Measure
from jaxbern.constraints.domains.simplex import SimplexData
from jaxbern.distributions.mixture import Mixture
from jaxbern.estimation.result import Fit, make_fit
from jaxbern.inputs.shares import Shares, merge_ties, to_shares
from jaxbern.inputs.weights import pad_sample
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.lanes import each_lane, numpy_or_lanes
from jaxbern.numerics.status import Status, first_failure, judge_targets
from jaxbern.polynomials.dirichlet_evaluation import mixture
from jaxbern.polynomials.dirichlet_sums import log_height
from jaxbern.polynomials.horner import Polynomial
from jaxbern.solvers.simplex_qp import Rows
from jaxbern.solvers.tilt import tilt

_SPLITS = (3, *[2] * 10)
MOST_CENTRES = int(np.prod(_SPLITS))

_RUNGS = 12
_PULLS = np.repeat([0.0, 0.2], _RUNGS)
_KEPT = 8
_FACE_WEIGHT = 0.02
"""A row on a face counts for this in the likelihood, since narrower atoms always raise it."""

_FLOOR = 1e-6
_VERTEX_ORDER = 10_000
_VERTEX_WEIGHT = 1e-12


class _Stack(NamedTuple):
    """The candidates that are kept."""

    degrees: Array
    pulls: Array
    weights: Array
    order: Array


def fit_smoothly(data: SimplexData, max_order: int | None) -> Fit:
    shares = to_shares(data.sample)
    centres, on_faces = _centres(shares if is_traced(shares) else merge_ties(shares))
    varies = not is_traced(centres) and len(centres.mass) < MOST_CENTRES
    top = max_order or data.largest_order
    with jax.enable_x64():
        stack = _stack_lanes(pad_sample(centres) if varies else centres, top - 1.0)
    vertex_order = min(top, _VERTEX_ORDER) if data.constraints else 0
    weights, alpha = _atoms(centres, stack, vertex_order=vertex_order)
    bounds, measure, valid = data.rows(min(top, 100), listed=False)
    with jax.enable_x64():
        arrays = weights, alpha, bounds, measure, centres, on_faces
        return _finish(data.template(False), arrays, stack.order, data.sample.status, valid)


@numpy_or_lanes
def _centres(xp: Any, shares: Shares) -> tuple[Shares, Numbers]:
    """The rows, or the means of equally many cells of a large sample; and the shares of zeros."""
    (rows, parts), values, mass = shares.values.shape, shares.values, shares.mass
    on_faces = mass @ (values == 0).astype(float) / mass.sum()
    if rows <= MOST_CENTRES:
        return shares, on_faces
    padding = 0, -rows % MOST_CENTRES
    values, mass = xp.pad(values, [padding, (0, 0)], "wrap")[None], xp.pad(mass, padding)[None]
    for pieces in _SPLITS:
        roots = xp.sqrt(values[:, :: -(-values.shape[1] // 256)])
        widest = xp.argmax(roots.var(axis=1), axis=1)[:, None, None]
        order = xp.argsort(xp.take_along_axis(values, widest, axis=2), axis=1)
        values = xp.take_along_axis(values, order, axis=1).reshape(len(order) * pieces, -1, parts)
        mass = xp.take_along_axis(mass, order[..., 0], axis=1).reshape(len(values), -1)
    weights = mass + 1e-100
    means = xp.sum(values * weights[..., None], axis=1) / weights.sum(axis=1, keepdims=True)
    return shares._replace(values=means, mass=mass.sum(axis=1)), on_faces


def _concentration(xp: Any, centres: Shares, degree: Numbers, pull: Numbers) -> Numbers:
    """No concentration is below 1, so that the density is finite on the faces."""
    mean = centres.mass @ centres.values / centres.mass.sum()
    return xp.maximum(degree * (centres.values + pull * (mean - centres.values)) + 0.5, 1.0)


@jax.jit
def _stack_lanes(centres: Shares, most: Array) -> _Stack:
    return each_lane(_stack, len(centres.mass) ** 2)(centres, most)


def _stack(centres: Shares, most: Array) -> _Stack:
    y, shares = centres.values, centres.mass / centres.mass.sum()
    roots, logs, inside = jnp.sqrt(y + 1e-30), jnp.log(y + 1e-100), y.min(axis=1) > 0
    distances = sum((part[:, None] - part) ** 2 for part in roots.T)
    others = (distances > 1e-13) & (shares > 0)
    rest = others @ shares
    scored = shares * jnp.where(inside, 1.0, _FACE_WEIGHT)
    scored /= scored.sum()

    # On the square-root scale an atom of degree k has a variance of 1 / (4 k) in each direction.
    size = 1 / (shares @ (1 - rest))
    unknown = 0.05 / size**3
    spread = shares @ jnp.sum((roots - shares @ roots) ** 2, axis=1) + unknown
    nearest = jnp.exp(scored @ jnp.log(jnp.min(distances, axis=1, where=others, initial=2.0)))
    # The best width shrinks more slowly than the gaps between rows. Narrower atoms only speckle.
    sides = y.shape[1] - 1
    nearest *= jnp.maximum(size / 30, 1) ** (2 / sides - 2 / (sides + 4))
    lowest, highest = (sides / each for each in (8 * spread, jnp.minimum(2 * nearest, spread)))
    lowest, highest = jnp.minimum(lowest, most / 2), jnp.minimum(highest, most)
    degrees = jnp.tile(lowest * (highest / (lowest + 1e-9)) ** np.linspace(0, 1, _RUNGS), 2)
    # The mean holds the rows that are left out. This much, times a slope, takes them back out.
    pushes = (y - shares @ y) * (inside * (1 - rest) / (rest + 1e-3))[:, None]

    def left_out(candidate: tuple[Array, Array]) -> Array:
        degree, pull = candidate
        alpha = _concentration(jnp, centres, degree, pull)
        left = jnp.column_stack([logs, degree * pull * pushes, jnp.ones(len(y))])
        right = jnp.column_stack(
            [alpha - 1, digamma(alpha), log_height(alpha) + jnp.log(shares + 1e-300)]
        )
        each = jax.nn.logsumexp(jnp.where(others, left @ right.T, -1e100), axis=1)
        return each - degree * pull * jnp.sum(pushes * logs, axis=1)

    table = lax.map(left_out, (degrees, jnp.asarray(_PULLS)))
    table = jnp.exp(table - table.max(axis=0)) + 1e-200
    # The broadest candidate always stays, for the rows that lie far from all the others.
    kept = lax.top_k(_mix(table, scored, size).at[0].set(2.0), _KEPT)[1]
    weights, degrees = _mix(table[kept], scored, size), degrees[kept]
    below = (degrees[:, None] >= degrees) @ weights
    order = jnp.min(degrees, where=below >= 0.5, initial=jnp.inf).round().astype(jnp.int32) + 1
    return _Stack(degrees, jnp.asarray(_PULLS)[kept], weights, order)


def _mix(table: Array, shares: Array, size: Array) -> Array:
    """The candidates' weights by EM, with one observation shared evenly among them."""

    def step(_: int, weights: Array) -> Array:
        return (size * weights * (table @ (shares / (weights @ table))) + 1 / len(table)) / (
            size + 1
        )

    return lax.fori_loop(0, 100, step, jnp.full(len(table), 1 / len(table)))


@numpy_or_lanes
def _atoms(
    xp: Any, centres: Shares, stack: _Stack, *, vertex_order: int
) -> tuple[Numbers, Numbers]:
    """A flat atom keeps the density positive. Slight ones on the vertices let any mean be met."""
    size, parts = centres.mass.sum(), centres.values.shape[1]
    alpha = _concentration(xp, centres, stack.degrees[:, None, None], stack.pulls[:, None, None])
    extra = np.vstack(
        [np.ones(parts), *(1 + (vertex_order - 1) * np.eye(parts) if vertex_order else ())]
    )
    weights = xp.concatenate(
        [
            (stack.weights[:, None] * centres.mass).ravel(),
            np.r_[_FLOOR, [_VERTEX_WEIGHT] * (len(extra) - 1)],
        ]
    )
    return weights / (size + _FLOOR), xp.concatenate([alpha.reshape(-1, parts), extra])


@jax.jit
def _finish(template: Mixture, arrays: Any, order: Array, status: Array, valid: Array) -> Fit:
    dtype = jax.tree.leaves(template)[0].dtype

    def one_lane(
        weights: Array,
        alpha: Array,
        bounds: Rows,
        measure: Measure,
        centres: Shares,
        on_faces: Array,
    ) -> Any:
        logits, solved = jnp.log(weights + 1e-300), jnp.int32(Status.OK)
        if measure.functions:
            logits, solved = tilt(logits, bounds._replace(matrix=measure(alpha).T))
        weights = jnp.exp(logits)
        logs = mixture(None, True, Polynomial(weights), alpha, centres.values)
        return [a.astype(dtype) for a in (weights, alpha, centres.mass @ logs, on_faces)], solved

    (weights, alpha, objective, on_faces), solved = each_lane(one_lane, arrays[1].size)(*arrays)
    status = first_failure(judge_targets(status, valid), solved)
    fit = make_fit(
        template._replace(_values=weights, concentration=alpha), order, objective, status
    )
    return dataclasses.replace(fit, boundary_mass=on_faces)
