"""From data and constraints to the atoms and weights of greatest likelihood, at each order."""

import dataclasses
import functools
import math
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.constraints.anchoring import has
from jaxbern.constraints.composition_rows import Measure, composition_rows
from jaxbern.constraints.shapes import Shape
from jaxbern.data.observed.observations import Likelihoods, tabulate_likelihoods
from jaxbern.data.shares import Shares, merge_ties, to_shares
from jaxbern.data.weights import capacity, pad_sample
from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.mixture import Mixture
from jaxbern.domains.simplex import LabelledSimplex
from jaxbern.methods.likelihood import derivative, newton, sums, truncation
from jaxbern.methods.likelihood.searches import Climb, Listed
from jaxbern.methods.likelihood.subproblem import MOST_AT_ONCE
from jaxbern.methods.problem import Problem
from jaxbern.methods.result import Fit, Plan, assemble_fit
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.chunks import in_chunks
from jaxbern.numerics.compiling import jit_recent
from jaxbern.numerics.derivatives import gate, with_derivative
from jaxbern.numerics.lanes import each_lane, lanewise, numpy_or_lanes
from jaxbern.numerics.status import Status, first_failure, judge_targets
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.dirichlet_sums import log_height
from jaxbern.polynomials.lattice_elevation import exponents_at, lower_on_lattice, onto_lattice
from jaxbern.polynomials.lattices import count_components, position
from jaxbern.solvers.simplex_qp import Rows

MAX_LISTED = 100_000
"""The largest lattice that a fit searches whole."""

MAX_FITTED_ATOMS = 14_336
_LARGEST_TABLE = 2**22
_MOST_SEEDS = 2048
_FEWEST_ROWS = 64
_SPARE = 8
"""One place in so many is kept free for new atoms."""


class _Arrays(NamedTuple):
    points: Array
    mass: Array
    restore: Array
    """The permutation that takes the parts of `points` back to the caller's order."""
    bounds: Rows
    entries: Array | Measure
    """The rows' matrix on the largest lattice, if that is listed."""
    likelihoods: Likelihoods | None
    """For rows that are not exact, their likelihoods under that lattice's components."""


def fit_likelihood(problem: Problem, plan: Plan) -> Fit:
    """Solve with ever larger working sets. A plain call compiles only those that it needs."""
    domain, exact = problem.domain, problem.observations is None
    listed = count_components(plan.top, domain.parts) <= MAX_LISTED and plan.top <= MAX_ORDER
    entries: Array | Measure
    if listed:
        bounds, valid = problem.constraint_set.rows(plan.top)
        bounds, entries = bounds._replace(matrix=None), bounds.matrix  # type: ignore[arg-type]
    else:
        assert isinstance(domain, LabelledSimplex)
        entries, bounds, valid = composition_rows(problem.constraints, domain, plan.top)
    with jax.enable_x64():
        shares, table, restore, distinct = _read_rows(problem, plan.top)
        arrays = _Arrays(shares.values, shares.mass, restore, bounds, entries, table)
        rows, seeds = (len(shares.values), 0) if listed else (distinct, min(distinct, _MOST_SEEDS))
        sizes = _capacities(plan.top, domain.parts, rows + len(bounds.lower))
        if has(problem.constraints, Shape) or not exact:
            # A shape ties each weight to its neighbours, so few of them are zero; and a table
            # that is given cannot be computed again for a working set.
            sizes = [plan.top]
        state = None
        for size in sizes:
            state, mean_log = _solve(arrays, state, plan, size, size == sizes[-1], seeds)
            if not is_traced(state) and Status.TOO_MANY_ATOMS not in np.asarray(state.status):
                break
        template, status = domain.template(listed), problem.sample.status
        fit = _finish(state, mean_log, arrays, shares.log_width, template, status, valid, plan)
    return fit if listed or is_traced(fit) else _without_empty_atoms(fit)


def _read_rows(problem: Problem, order: int) -> tuple[Shares, Likelihoods | None, Numbers, int]:
    """The rows; their likelihoods, unless they are exact; `restore`; and how many differ."""
    shares = to_shares(problem.unit_sample)
    if problem.observations is not None:
        rows, domain = len(shares.mass), problem.domain
        table = tabulate_likelihoods(problem.observations, domain, order, rows)
        shares = shares._replace(log_width=np.float64(0))
        if not is_traced(shares, table):
            shares = pad_sample(shares, _FEWEST_ROWS)
            padding = [(0, len(shares.mass) - rows), (0, 0)]
            table = jax.tree.map(lambda each: np.pad(each, padding), table)
        return shares, table, np.arange(domain.parts), rows
    shares, restore = _sort_parts(shares)
    if is_traced(shares):
        return shares, None, restore, len(shares.values)
    shares = merge_ties(shares)
    return pad_sample(shares), None, restore, capacity(max(len(shares.values), _FEWEST_ROWS))


@numpy_or_lanes
def _sort_parts(xp: ModuleType, shares: Shares) -> tuple[Shares, Numbers]:
    """The parts in an order that the data decide, and the permutation back.

    Ties between optima, and a local search, would otherwise follow the order of the columns.
    """
    key = xp.sum(xp.sqrt(shares.values + 0.1) * shares.mass[:, None], axis=0)
    source = xp.argsort(key, stable=True)
    return shares._replace(values=shares.values[:, source]), xp.argsort(source)


def _capacities(order: int, parts: int, most_atoms: int) -> list[int]:
    """The sizes of working set to try. Some optimum has no more atoms than rows and constraints."""
    count = count_components(order, parts)
    # Atoms lie about a deviation apart, and so there are about this many.
    expected = count_components(math.isqrt(order) + 3, parts)
    enough = min(count, 16 * -(-most_atoms // 8), MAX_FITTED_ATOMS * _SPARE // (_SPARE - 1))
    sizes = [min(16 * -(-min(3 * expected, 256) // 16), enough)]
    if count <= 1.5 * sizes[0]:
        return [count]
    while 6 * sizes[-1] < enough:
        sizes.append(4 * sizes[-1])
    return sorted({*sizes, enough})


@jit_recent(first_static=2)
def _solve(
    arrays: _Arrays,
    states: newton.State | None,
    plan: Plan,
    capacity: int,
    final: bool,
    seeds: int,
) -> tuple[newton.State, Array]:
    """The state at each order, and the mean log-density of the rows."""
    (rows, parts), top = arrays.points.shape, plan.top
    listed = not isinstance(arrays.entries, Measure)
    count = count_components(top, parts)
    whole = listed and capacity == count
    kept = listed and (rows * count <= _LARGEST_TABLE or arrays.likelihoods is not None)
    most_atoms = capacity if whole else capacity - capacity // (_SPARE if final else 3)

    def at_order(arrays: _Arrays, order: Array, state: Any) -> tuple[newton.State, Array]:
        used = jnp.max(jnp.where(arrays.mass > 0, jnp.arange(1, rows + 1), 1))
        axes = sums.LANES
        split = functools.partial(sums.split_rows, degree=order - 1.0, used_rows=used, whole=kept)
        data = jax.vmap(split, out_axes=axes)(arrays.points, arrays.mass)
        search = jax.vmap(lambda arrays: _search(arrays, order, top, seeds))(arrays)
        chances = None
        if isinstance(search, Listed) and arrays.likelihoods is not None:
            lowered = functools.partial(lower_on_lattice, order=order, top=top, parts=parts)
            table, chances = jax.tree.map(lowered, arrays.likelihoods)
            take = jax.vmap(sums.take_table, (axes, 0, 0), (axes, 0))
            data, lattice = take(data, search.lattice, table)
            search = Listed(lattice)
        elif kept and isinstance(search, Listed):
            search = Listed(jax.vmap(sums.tabulate, (axes, 0))(data, search.lattice))
        if state is None:
            state = jax.vmap(newton.begin, (0, axes, None))(search, data, capacity)
        else:
            state = jax.vmap(newton.widen, (0, None))(state, capacity)
            if kept:
                state = state._replace(atoms=jax.vmap(sums.tabulate, (axes, 0))(data, state.atoms))
        if chances is None:
            state = newton.maximise(search, data, arrays.bounds, state, most_atoms)
        else:
            state = truncation.maximise(state.atoms, data, arrays.bounds, state, chances)
        mean = jnp.sum(data.mass * (jnp.log(state.v) + data.log_peak), axis=(1, 2))
        if chances is not None:
            mean -= jax.vmap(truncation.mean_log_chance)(chances, data.mass[:, 0], state.weights)
        return state._replace(atoms=state.atoms._replace(table=None)), mean

    def on_chunk(arrays: _Arrays, states: Any) -> tuple[newton.State, Array]:
        def swap(tree: Any) -> Any:
            return jax.tree.map(lambda array: array.swapaxes(0, 1), tree)

        orders = np.array(plan.orders, np.int32)
        return swap(lax.map(lambda each: at_order(arrays, *each), (orders, swap(states))))

    candidates = count if listed else (capacity + seeds) * parts
    elements = max(
        min(capacity, MOST_AT_ONCE) ** 2, rows * (count if kept else parts), candidates * parts
    )
    return lanewise(functools.partial(in_chunks, on_chunk, elements=elements))(arrays, states)


def _search(arrays: _Arrays, order: Array, top: int, seeds: int) -> Listed | Climb:
    if isinstance(arrays.entries, Measure):
        return Climb(order - 1.0, arrays.entries, arrays.restore, jnp.zeros(seeds))
    parts = len(arrays.restore)
    powers = exponents_at(order, top, parts).astype(float)
    heights = jnp.where(powers[:, -1] < 0, -jnp.inf, log_height(jnp.maximum(powers, 0) + 1))
    matrix = lower_on_lattice(arrays.entries, order, top, parts)
    entries = matrix.T[position(jnp, jnp.maximum(powers, 0)[:, arrays.restore], top)]
    return Listed(sums.Atoms(powers, heights, entries))


@jit_recent(first_static=7)
def _finish(
    state: newton.State,
    mean_log: Array,
    arrays: _Arrays,
    log_width: Array,
    template: Mixture,
    status: Array,
    valid: Array,
    plan: Plan,
) -> Fit:
    status = first_failure(judge_targets(status, valid), state.status)

    ok, dtype = status == Status.OK, jax.tree.leaves(template)[0].dtype
    optima = with_derivative(
        (state.weights, mean_log),
        ok.any(),
        functools.partial(_optima, plan),
        *(arrays, state.atoms, state.weights, ok),
        elements=len(arrays.mass) * min(state.weights.size, derivative.MOST_ATOMS * len(ok)),
    )

    def one_lane(optima: Any, powers: Array, restore: Array, mass: Array, log_width: Array) -> Any:
        weights, powers = optima[0], jnp.maximum(powers, 0)[..., restore]
        components = {"_values": weights, "concentration": lax.stop_gradient(powers + 1)}
        if not isinstance(template, DirichletMixture | BetaMixture):
            components = {"_values": jax.vmap(functools.partial(_spread, plan))(weights, powers)}
        objective = mass.sum() * (jnp.where(jnp.isfinite(optima[1]), optima[1], 0.0) - log_width)
        return jax.tree.map(lambda array: array.astype(dtype), (components, objective))

    components, objective = each_lane(one_lane, state.atoms.powers.size)(
        optima, state.atoms.powers, arrays.restore, arrays.mass, log_width
    )
    return assemble_fit(template, components, objective, status, plan)


def _spread(plan: Plan, weights: Array, powers: Array) -> Array:
    return onto_lattice(weights, powers, min(plan.orders), plan.top)


def _optima(
    plan: Plan, arrays: _Arrays, atoms: sums.Atoms, weights: Array, ok: Array
) -> tuple[Array, Array]:
    """One lane's weights and mean log-density at each order, as differentiable functions."""

    def at_order(atoms: sums.Atoms, weights: Array, ok: Array) -> tuple[Array, Array]:
        points, mass, restore, bounds, entries, likelihoods = gate(ok, arrays)

        def of_atoms(powers: Array) -> Likelihoods | None:
            if likelihoods is None:
                return None
            spread = _spread(plan, jnp.eye(len(powers)), jnp.maximum(powers, 0))
            return jax.tree.map(lambda table: table @ spread.T, likelihoods)

        def rows_of(powers: Array) -> Rows:
            powers = jnp.maximum(powers, 0)[:, restore]
            if isinstance(entries, Measure):
                return bounds._replace(matrix=entries(powers + 1).T)
            levels = jax.jacrev(lambda weights: entries @ _spread(plan, weights, powers))
            return bounds._replace(matrix=levels(jnp.zeros(len(powers))))

        return gate(ok, derivative.optimum(points, mass, atoms, weights, of_atoms, rows_of))

    return jax.vmap(at_order)(atoms, weights, ok)


def _without_empty_atoms(fit: Fit) -> Fit:
    """A concrete `DirichletMixture` fit with only the atoms that have weight, heaviest first."""
    weights, alpha = np.asarray(fit.density.weights), np.asarray(fit.density.concentration)
    count = max(1, np.sum(weights > 0, axis=-1).max())
    kept = np.argsort(-weights, axis=-1, kind="stable")[..., :count]
    density = fit.density._replace(
        _values=jnp.asarray(np.take_along_axis(weights, kept, -1)),
        concentration=jnp.asarray(np.take_along_axis(alpha, kept[..., None], -2)),
    )
    return dataclasses.replace(fit, density=density)
