"""Error messages for concrete constraints that a fit could not meet."""

import bisect
from collections.abc import Callable

import jax
import numpy as np
from scipy.optimize import linprog

from jaxbern.constraints.constraint import Constraint, Context, Target
from jaxbern.constraints.moments import Variance
from jaxbern.polynomials.elevation import padded_elevation_matrix
from jaxbern.solvers.simplex_qp import Rows

_ORDERS_SEARCHED = 500
"""How far an error message looks for a feasible order."""

_elevation = jax.jit(padded_elevation_matrix, static_argnums=(1, 2))


def explain_invalid(constraints: list[Constraint], targets: list[Target], valid: jax.Array) -> str:
    """Name the first constraint whose numbers make no sense."""
    # A bad mean spoils a variance's row too, so blame the variance last.
    invalid = np.flatnonzero(~np.asarray(valid))
    index = min(invalid, key=lambda k: isinstance(constraints[k], Variance))
    return f"{constraints[index]} is not valid: {targets[index].constraint.rule}."


def explain_infeasible(context: Context, rows_at: Callable[[int], Rows], order: int) -> str:
    """Say which order above `order` is the least that meets the constraints."""
    limit = max(order, _ORDERS_SEARCHED)
    rows = jax.tree.map(np.asarray, rows_at(limit))

    def is_feasible(order: int) -> bool:
        with jax.enable_x64():
            elevation = np.asarray(_elevation(order, limit, limit))[:order]
        return _feasible(rows._replace(matrix=rows.matrix @ elevation.T))

    # Elevation shows that every order above a feasible one is feasible.
    orders = range(order + 1, limit + 1)
    least = bisect.bisect(orders, False, key=is_feasible)
    problem = (
        f"{', '.join(map(str, context.constraints))} cannot be met on the support "
        f"{context.domain} at order {order}"
    )
    if least < len(orders):
        return f"{problem}. The least feasible order is {orders[least]}."
    return (
        f"{problem}{f', nor at any up to {limit}' * (limit > order)}: infeasible. Check that the "
        "targets are in the data's units, lie inside the support and agree with each other."
    )


def _feasible(rows: Rows) -> bool:
    """Whether the least violation over the simplex, in units of the tolerance, is small enough."""
    sides = np.concatenate([rows.matrix, -rows.matrix])
    limits = np.concatenate([rows.upper, -rows.lower])
    tolerance, bounded = np.tile(rows.tolerance, 2), np.isfinite(limits)
    units = tolerance / tolerance.min()
    count = sides.shape[1]
    # Scaled weights keep a row such as that of exp within the LP solver's range.
    scales = 1 / np.maximum(np.abs(sides).max(axis=0), 1.0)
    result = linprog(
        np.append(np.zeros(count), 1.0),
        A_ub=np.column_stack([sides * scales, -units])[bounded],
        b_ub=limits[bounded],
        A_eq=[np.append(scales, 0.0)],
        b_eq=[1.0],
        options={"primal_feasibility_tolerance": 1e-10},
    )
    return bool(result.success and result.fun <= tolerance.min())
