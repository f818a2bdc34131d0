"""Constraints on a composition, as rows whose entries can be had for any Dirichlet component."""

import functools
import math
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from jaxbern.constraints.constraint import LARGEST_ENTRY, LEAST_TOLERANCE, Constraint
from jaxbern.constraints.moments import Expectation, Mean
from jaxbern.constraints.shapes import Shape
from jaxbern.distributions.dirichlets import atom_means
from jaxbern.domains.simplex import LabelledSimplex
from jaxbern.numerics.arrays import Numbers, namespace
from jaxbern.numerics.closures import as_pytree
from jaxbern.numerics.frames import read_labelled
from jaxbern.numerics.lanes import each_lane, numpy_or_lanes
from jaxbern.numerics.precision import rounding
from jaxbern.numerics.records import Record
from jaxbern.polynomials import cubature
from jaxbern.polynomials.closure import row_sums, sums_to
from jaxbern.solvers.simplex_qp import Rows


class Measure(Record):
    """The rows' entries for any components, in the precision of those."""

    functions: list[tuple[Partial, Partial]]
    """For each constraint, from (atoms, parts) to (atoms, rows): accurately, and roughly."""
    units: Array

    def __call__(self, alpha: Array, roughly: bool = False) -> Array:
        columns = [pair[roughly](alpha).astype(alpha.dtype) for pair in self.functions]
        return jnp.concatenate([jnp.zeros((len(alpha), 0)), *columns], axis=1) / self.units


class CompositionRows(NamedTuple):
    measure: Measure
    bounds: Rows
    """In float64, with no matrix."""
    valid: Array
    """For each constraint, whether its numbers make sense."""


class _Bounds(NamedTuple):
    """Bounds on some rows, before they are divided by their unit."""

    lower: Numbers
    upper: Numbers
    spread: Numbers | None
    """An expectation's function and weights at the nodes of a few components; None for a mean."""
    rounding: Numbers


def composition_rows(
    constraints: list[Constraint],
    domain: LabelledSimplex,
    order: int,
    at_points: bool = False,
) -> CompositionRows:
    """Read the constraints. A `Mean` gives one row for each part, and an `Expectation` one.

    The entries are for Dirichlet components, or else `at_points` of the simplex.
    """
    functions, targets = [], []
    for constraint in (each for given in constraints for each in _as_built_in(given, domain)):
        if isinstance(constraint, Mean):
            pair, target = (
                (Partial(atom_means), Partial(atom_means)),
                _read_mean(constraint, domain),
            )
        else:
            pair, target = _read_expectation(constraint, domain, order, at_points)
        functions.append(pair)
        targets.append(target)
    with jax.enable_x64():
        units, bounds, valid = _scale_lanes(targets)
    return CompositionRows(Measure(functions, units), bounds, valid)


def least_order(constraint: Mean, domain: LabelledSimplex) -> float:
    """The least order that can meet a concrete `Mean`, or infinity.

    Order m reaches the means whose parts are all at least 1 / (m + parts - 1).
    """
    lower, upper, _, eps = map(np.asarray, _read_mean(constraint, domain))
    slack = max(float(eps), LEAST_TOLERANCE)
    lower = np.sort(np.maximum(lower, 0))
    # The floor may lift the k least of the lower bounds only as far as the others leave room.
    room = (1 + slack - lower.sum() + np.cumsum(lower)) / np.arange(1, len(lower) + 1)
    floor = min(upper.min() * (1 + slack), room.min())
    if floor <= 0 or upper.sum() < 1 - slack or lower.sum() > 1 + slack:
        return math.inf
    return max(1, math.ceil(1 / floor) - len(lower) + 1)


def _as_built_in(constraint: Constraint, domain: LabelledSimplex) -> list[Mean | Expectation]:
    """Whatever is linear in a density is the expectation of its value at a point mass."""
    if isinstance(constraint, Mean | Expectation):
        return [constraint]
    if isinstance(constraint, Shape):
        raise ValueError(f"{constraint} is a shape of one variable, and not of compositions.")
    centre = jnp.full(domain.parts, 1 / domain.parts, domain.dtype)
    rows = constraint.at_points(centre) if constraint.fits_compositions else []
    if not rows or any(np.ndim(row.entries) for row in rows):
        raise ValueError(
            f"Compositions take Mean and Expectation, not {constraint}. State it as an "
            "Expectation, such as of (y[0] - mean) ** 2 or of y[0] <= value."
        )

    def entry(row: int, y: Array) -> Array:
        return constraint.at_points(y)[row].entries

    return [
        Expectation(functools.partial(entry, k), **row.limits._asdict())
        for k, row in enumerate(rows)
    ]


def _read_mean(constraint: Mean, domain: LabelledSimplex) -> _Bounds:
    parts = domain.parts

    def read(value: Any, name: str) -> Numbers:
        free = None if value is constraint.value else 0.0 if value is constraint.at_least else 1.0
        vector = read_labelled(value, name, domain.labels, free)[0]
        if vector.shape != (parts,):
            raise ValueError(
                f"{constraint} needs all {parts} parts, not shape {vector.shape}. For the mean of "
                "one part, use Expectation(lambda y: y[0], share)."
            )
        return vector

    limits = constraint.limits(read)
    eps = np.float64(rounding(domain.dtype, *jax.tree.leaves(limits)))
    lower, upper = (np.full(parts, end) if np.isscalar(end) else end for end in limits.given_ends())
    lower, upper = _as_shares(lower, upper, domain.total, exact=limits.value is not None)
    return _Bounds(lower, upper, None, eps)


@numpy_or_lanes
def _as_shares(
    xp: ModuleType, lower: Numbers, upper: Numbers, whole: Numbers, *, exact: bool
) -> list[Numbers]:
    lower, upper = (xp.asarray(limit, np.float64) for limit in (lower, upper))
    if exact:
        total = row_sums(xp, lower)
        sound = (sums_to(total, 1) | sums_to(total, whole)) & (lower >= 0).all()
        return [xp.where(sound, lower / total, np.nan)] * 2
    # A bound above 1 is a percentage, which would silently bind nothing.
    return [xp.where((a > 1) & (a < np.inf), np.nan, a) for a in (lower, upper)]


def _read_expectation(
    constraint: Expectation, domain: LabelledSimplex, order: int, at_points: bool
) -> tuple[tuple[Partial, Partial], _Bounds]:
    if not callable(constraint.function):
        raise ValueError(f"The first argument of {constraint} must be a function of y.")
    dtype, parts, limits = domain.dtype, domain.parts, constraint.limits()
    one = jax.ShapeDtypeStruct((parts,), dtype)
    if at_points:
        at_one = as_pytree(lambda y: cubature.at_each(constraint.function, y[None]), one)
        accurate = rough = Partial(_at_each, at_one)
    else:
        accurate, rough = (
            Partial(_for_each, as_pytree(functools.partial(rule, constraint.function), one))
            for rule in (cubature.expectation, cubature.rough_expectation)
        )
    # The components at the vertices and the centre show the function's scale.
    probes = 1 + (order - 1) * np.vstack([np.eye(parts), np.full(parts, 1 / parts)])
    probe = functools.partial(cubature.quasi_random_values, constraint.function)
    spread = jax.vmap(probe)(jnp.asarray(probes, dtype))
    eps = np.float64(rounding(dtype, *jax.tree.leaves(limits)))
    lower, upper = (namespace(end).atleast_1d(end) for end in limits.given_ends())
    return (accurate, rough), _Bounds(lower, upper, spread, eps)


def _for_each(function: Partial, alpha: Array) -> Array:
    return cubature.for_each(function, alpha)[:, None]


def _at_each(function: Partial, points: Array) -> Array:
    """No part that is present may round to 0 in the function's own precision."""
    return jax.vmap(function)(jnp.where(points > 0, jnp.maximum(points, 1e-37), 0))


@jax.jit
def _scale_lanes(targets: list[_Bounds]) -> tuple[Array, Rows, Array]:
    elements = sum(map(jnp.size, jax.tree.leaves(targets)))
    return each_lane(_scale, elements)(targets) if targets else _scale(targets)


def _scale(targets: list[_Bounds]) -> tuple[Array, Rows, Array]:
    """Each row's unit, its bounds in that unit, and whether each constraint makes sense."""
    columns, valid = [jnp.zeros((4, 0))], []
    for target in jax.tree.map(lambda array: jnp.asarray(array, jnp.float64), targets):
        lower, upper, spread, eps = target
        unit = jnp.ones_like(lower)
        sound = jnp.all((lower <= upper) & (lower < jnp.inf) & (upper > -jnp.inf))
        if spread is not None:
            limit = jnp.where(abs(lower) < abs(upper), lower, upper)
            limit = jnp.where(jnp.isinf(limit), 0.0, limit)
            size = abs(limit) + jnp.min(jnp.sum(abs(spread[0] - limit) * spread[1], axis=1))
            unit = lax.stop_gradient(jnp.where(size > 0, size, 1.0))
            sound &= jnp.all(abs(jnp.sum(spread[0] * spread[1], axis=1)) <= LARGEST_ENTRY * unit)
        tolerance = jnp.maximum(eps, LEAST_TOLERANCE) + 0 * unit
        columns.append(jnp.stack([unit, lower / unit, upper / unit, tolerance]))
        valid.append(sound)
    units, *bounds = jnp.concatenate(columns, axis=1)
    return units, Rows(None, *bounds), jnp.array(valid, bool)  # type: ignore[arg-type]
