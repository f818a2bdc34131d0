"""One simplex QP, solved at several orders.

A density of a lower order is also one of the top order, with weights E' w for the elevation matrix
E. So its Gram matrix is E Q E' and its rows are A E', and nothing is computed from the data again.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.lanes import in_chunks
from jaxbern.polynomials.elevation import padded_elevation_matrix
from jaxbern.solvers.simplex_qp import Rows, Solution, solve_simplex_qp, tableau_size

_MOST_GROUPS = 4


def solve_orders(gram: Array, rows: Rows, orders: tuple[int, ...], *, many: bool) -> Solution:
    """Solutions with shape (lanes, orders, ...), elevated to the order of `gram` and `rows`.

    Orders are padded to a common size. With `many` lanes it pays to compile for several sizes.
    """
    if len(orders) == 1:
        return jax.tree.map(lambda array: array[:, None], solve_simplex_qp(gram, rows))
    distinct = sorted(set(orders))
    groups = _group_by_size(distinct, rows.matrix.shape[1]) if many else [distinct]
    solutions = [_solve_group(gram, rows, group) for group in groups]
    position = np.searchsorted(distinct, orders)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts)[position].swapaxes(0, 1), *solutions)


def _group_by_size(orders: list[int], slacks: int) -> list[list[int]]:
    """Ascending orders, split at up to `_MOST_GROUPS` evenly spaced tableau sizes."""
    top = tableau_size(orders[-1], slacks)
    step = tableau_size(top // (_MOST_GROUPS + 2), 0) or top
    groups: dict[int, list[int]] = {}
    for order in orders:
        below_top = (top - tableau_size(order, slacks)) // step
        groups.setdefault(min(below_top, _MOST_GROUPS - 1), []).append(order)
    return list(groups.values())


def _solve_group(gram: Array, rows: Rows, orders: list[int]) -> Solution:
    """Solutions with shape (orders, lanes, ...)."""
    lanes, slacks, top = rows.matrix.shape
    size = max(orders)

    def solve_chunk(orders: Array) -> Solution:
        def merge(array: Array) -> Array:
            return array.reshape(len(orders) * lanes, *array.shape[2:])

        def repeat(array: Array) -> Array:
            return merge(jnp.broadcast_to(array, (len(orders), *array.shape)))

        elevation = jax.vmap(lambda order: padded_elevation_matrix(order, size, top))(orders)
        lowered = jax.vmap(lambda e: jnp.matmul((gram @ e.T).mT, e.T))(elevation)
        matrix = jax.vmap(lambda e: rows.matrix @ e.T)(elevation)
        allowed = jnp.repeat(jnp.arange(size) < orders[:, None], lanes, axis=0)
        own_rows = Rows(merge(matrix), *map(repeat, rows[1:]))
        solution = solve_simplex_qp(merge(lowered), own_rows, allowed=allowed)
        solution = jax.tree.map(lambda a: a.reshape(len(orders), lanes, *a.shape[1:]), solution)
        return solution._replace(weights=solution.weights @ elevation)

    elements = lanes * tableau_size(size, slacks) ** 2
    return in_chunks(solve_chunk, jnp.asarray(orders, jnp.int32), elements=elements)
