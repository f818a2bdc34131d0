"""The derivatives of a solution, from the conditions that it meets. For one lane, in float64."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbern.solvers.simplex_qp import Rows

_REDUNDANCY = 1e-13
"""Lets rows repeat each other, or outnumber the positive weights."""

_FLATNESS = 1e-15


def implicit_root(residual: Callable[[Array], Array], root: Array) -> Array:
    """`root`, moving with whatever `residual` closes over so that the residual stays as it is."""

    def solve(linear: Callable[[Array], Array], right: Array) -> Array:
        return jnp.linalg.solve(jax.jacfwd(linear)(jnp.zeros(len(root))), right)

    return lax.custom_root(residual, root, lambda _, root: root, solve)


def stationary(gradient: Callable[[Array], Array], weights: Array, rows: Rows) -> Array:
    """`weights`, which minimise a function on the simplex subject to `rows`, with derivatives.

    On the positive weights and the rows that bind, gradient(w) = C' y and C w = b, where C holds
    those rows and a row of ones. Differentiating the two gives one linear system for dw and dy.
    """
    weights, count = lax.stop_gradient(weights), len(weights)
    free, levels = weights > 0, rows.matrix @ weights
    at_lower = levels - rows.lower <= 4 * rows.tolerance
    binds = at_lower | (rows.upper - levels <= 4 * rows.tolerance)
    limits = jnp.where(binds, jnp.where(at_lower, rows.lower, rows.upper), 0.0)
    # On the simplex a row may be measured from its limit, which makes it nearly orthogonal to 1.
    matrix = jnp.where(binds[:, None] & free, rows.matrix - limits[:, None], 0.0)
    reach = lax.stop_gradient(jnp.abs(matrix).max(axis=1, keepdims=True))
    matrix = jnp.vstack([free * 1.0, matrix / jnp.where(reach > 1e-9, reach, 1.0)])
    give = jnp.append(0.0, jnp.where(binds, _REDUNDANCY, 1.0))

    slopes = jnp.where(free, gradient(weights), 0.0)
    prices = jnp.linalg.solve(matrix @ matrix.T + jnp.diag(give), matrix @ slopes)

    def residual(unknowns: Array) -> Array:
        w, y = unknowns[:count], unknowns[count:]
        excess = gradient(jnp.where(free, w, 0.0)) - y @ matrix + _FLATNESS * w
        return jnp.append(jnp.where(free, excess, w), matrix @ w + give * y)

    root = implicit_root(residual, lax.stop_gradient(jnp.append(weights, prices)))
    return jnp.where(free, root[:count], 0.0)
