"""Error messages for concrete constraints that a fit could not meet."""

import bisect
from typing import Any

import jax
import numpy as np
from scipy.optimize import linprog

from jaxbern.constraints.moments import Expectation, Quantile, Variance
from jaxbern.constraints.reading import Target
from jaxbern.constraints.rows import Frame, rows_in_lanes
from jaxbern.constraints.shapes import Unimodal
from jaxbern.polynomials.elevation import padded_elevation_matrix
from jaxbern.solvers.simplex_qp import Rows

_elevation = jax.jit(padded_elevation_matrix, static_argnums=(1, 2))

_OWN_RULES: dict[type, str] = {
    Variance: ", and a variance must be positive",
    Quantile: ", and the probability must be strictly between 0 and 1 (and at least 1e-20)",
    Expectation: ", and the function must be finite inside the support and stay within 1e20 times "
    "the target (narrow the support, or give a base with lighter tails; if float32 overflows, set "
    "jax_enable_x64)",
}


def explain_bad_target(constraints: list[Any], targets: list[Target], frame: Frame) -> str:
    with jax.enable_x64():
        valid = np.asarray(rows_in_lanes(targets, frame, 1)[1])
    return explain_invalid(constraints, targets, valid)


def explain_invalid(constraints: list[Any], targets: list[Target], valid: np.ndarray) -> str:
    """Name the first constraint whose numbers make no sense."""
    # A bad mean spoils a variance's row too, so blame the variance last.
    index = min(np.flatnonzero(~valid), key=lambda k: isinstance(constraints[k], Variance))
    if isinstance(constraints[index], Unimodal):
        return f"{constraints[index]} is not valid: the mode must lie in the support."
    return (
        f"{constraints[index]} is not valid: a target must be a finite number, at_least must not "
        f"exceed at_most{_OWN_RULES.get(targets[index].kind, '')}."
    )


def explain_infeasible(
    constraints: list[Any],
    targets: list[Target],
    frame: Frame,
    order: int,
    limit: int,
    ends: tuple[Any, Any],
) -> str:
    """Say which order above `order`, up to `limit`, is the least that meets the constraints."""
    with jax.enable_x64():
        rows = jax.tree.map(np.asarray, rows_in_lanes(targets, frame, limit)[0])

    def is_feasible(order: int) -> bool:
        with jax.enable_x64():
            elevation = np.asarray(_elevation(order, limit, limit))[:order]
        return _feasible(rows._replace(matrix=rows.matrix @ elevation.T))

    # Elevation shows that every order above a feasible one is feasible.
    orders = range(order + 1, limit + 1)
    least = bisect.bisect(orders, False, key=is_feasible)
    problem = (
        f"{', '.join(map(str, constraints))} cannot be met on the support "
        f"({ends[0]:g}, {ends[1]:g}) at order {order}"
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
