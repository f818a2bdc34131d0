"""The default fit of compositions: from checked data to a `Fit`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.composition_rows import Measure, composition_rows
from jaxbern.distributions.log_ratios.atoms import Atoms
from jaxbern.distributions.log_ratios.densities import log_density
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.distributions.log_ratios.multinomial import infer_shares
from jaxbern.methods.compositions.cells import MOST_CELLS, Cells, summarise
from jaxbern.methods.compositions.constrain import constrain
from jaxbern.methods.compositions.counted import fit_counted
from jaxbern.methods.compositions.measurements import Measurements, read_measurements
from jaxbern.methods.compositions.members import Members, fit_members, ladder
from jaxbern.methods.problem import SimplexProblem
from jaxbern.methods.result import Fit, make_fit
from jaxbern.numerics.arrays import is_traced
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import cast_floats, widen
from jaxbern.numerics.status import Status, first_failure, judge_targets
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER
from jaxbern.solvers.simplex_qp import Rows

type Limits = tuple[Measure, Rows]

_PROBED_ORDER = 100
"""Of the Dirichlet atoms on which the size of an `Expectation`'s function is judged."""


def fit_compositions(problem: SimplexProblem, max_order: int | None = None) -> Fit:
    """Bad constraints raise if they are concrete."""
    rows = read_measurements(problem).merged()
    cells, members = find_members(rows, max_order)
    template = CompositionMixture._template(problem.domain.total, problem.domain.labels)
    limits, status = read_limits(problem)
    with jax.enable_x64():
        fit = _finish(template, rows, cells, members, limits, status, max_order or np.inf)
    require_met(problem, fit.status)
    return fit


def read_limits(problem: SimplexProblem) -> tuple[Limits | None, Array]:
    """The constraints, if there are any, and the status of the data and of those."""
    if not problem.constraints:
        return None, problem.sample.status
    measure, bounds, valid = composition_rows(
        problem.constraints, problem.domain, _PROBED_ORDER, at_points=True
    )
    return (measure, bounds), judge_targets(problem.sample.status, valid)


def require_met(problem: SimplexProblem, status: Array) -> None:
    if not is_traced(status) and status != Status.OK:
        raise ValueError(_explain(problem, Status(int(status))))


def find_members(rows: Measurements, max_order: int | None = None) -> tuple[Cells, Members]:
    """The rows' summary, and the mixtures that the default fit averages."""
    most = np.float64(max_order or np.inf)
    with jax.enable_x64():
        cells = _summarise(rows)
        if rows.counts is None:
            return cells, _fit_members(cells, most)
        return cells, _fit_counted(rows, cells, most)


@jax.jit
def _summarise(rows: Measurements) -> Cells:
    return each_lane(summarise, max(rows.values.size, MOST_CELLS))(widen(rows))


def _elements(cells: Cells) -> int:
    return (len(cells.mass) + cells.parts**2) * ladder(cells.parts)[-1] + cells.features.size


@jax.jit
def _fit_members(cells: Cells, max_order: Array) -> Members:
    return each_lane(fit_members, _elements(cells))(cells, max_order)


@jax.jit
def _fit_counted(rows: Measurements, cells: Cells, max_order: Array) -> Members:
    elements = _elements(cells) + len(rows.mass) * ladder(cells.parts)[-1]
    return each_lane(fit_counted, elements)(widen(rows), cells, max_order)


@jax.jit
def _finish(
    template: CompositionMixture,
    rows: Measurements,
    cells: Cells,
    members: Members,
    limits: Limits | None,
    status: Array,
    max_order: Array,
) -> Fit:
    dtype = template.total.dtype

    def one_lane(rows: Measurements, cells: Cells, members: Members, limits: Any) -> Any:
        atoms, solved = members.atoms(), jnp.int32(Status.OK)
        order = _order_needed(atoms, members, cells)
        if limits is not None:
            atoms, solved = constrain(atoms, limits[0], limits[1], template._nodes)
        objective = rows.mass @ _log_likelihoods(atoms, rows)
        zeros = cells.absent @ cells.mass / cells.mass.sum()
        solved = first_failure(solved, jnp.isnan(objective) * np.int32(Status.NOT_CONVERGED))
        return cast_floats((atoms, objective, zeros), dtype), order, solved

    elements = members.normal.zeros.size * (template._nodes if limits else len(rows.mass))
    (atoms, objective, zeros), order, solved = each_lane(one_lane, elements)(
        widen(rows), cells, members, limits
    )
    order = jnp.clip(order, 1, jnp.minimum(max_order, MAX_SIMPLEX_ORDER)).astype(np.int32)
    fit = make_fit(template._with_atoms(atoms), order, objective, first_failure(status, solved))
    return dataclasses.replace(fit, boundary_mass=zeros)


def _log_likelihoods(atoms: Atoms, rows: Measurements) -> Array:
    if rows.counts is None:
        return log_density(atoms, rows.values)
    return infer_shares(
        rows.counts, atoms.weights, atoms.concentration, (atoms.location, atoms.spread)
    )[0]


def _order_needed(atoms: Atoms, members: Members, cells: Cells) -> Array:
    """The order of a Dirichlet kernel as wide as Silverman's rule asks, for the typical atom."""
    sides = cells.parts - 1
    rows = cells.distinct / (members.weights.sum(axis=0) @ np.array(ladder(cells.parts), float))
    order = jnp.exp(atoms.weights @ jnp.log(atoms.orders()))
    return jax.lax.stop_gradient(order * (rows * (sides + 2) / 4) ** (2 / (sides + 4))).round()


def _explain(problem: SimplexProblem, status: Status) -> str:
    listed = ", ".join(map(str, problem.constraints))
    if status == Status.BAD_TARGET:
        message = problem.constraint_set.explain(status, _PROBED_ORDER)
        return f"{message} Where the data have zeros, a function must be finite there too."
    if status == Status.INFEASIBLE:
        return (
            f"{listed} cannot be met near these data: infeasible. Check that the targets agree "
            "with each other. A function gets shares that sum to 1, whatever the data's total."
        )
    return problem.constraint_set.explain(status, _PROBED_ORDER)
