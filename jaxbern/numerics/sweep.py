"""The sweep operator (Goodnight 1979), on many small symmetric matrices at once.

It inverts a matrix, or conditions a normal distribution on some of its variables. Unlike LAPACK,
it takes other pivots in each matrix, and all the matrices in one pass.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbern.numerics.lanes import when
from jaxbern.numerics.meshes import scan


class Factors(NamedTuple):
    """Of positive definite matrices."""

    inverse: Array
    root: Array
    """Cholesky's lower triangle."""
    log_determinant: Array


def factorise(matrices: Array) -> Factors:
    """The matrices are on the last two axes."""
    places = jnp.arange(matrices.shape[-1])
    swept, columns = scan(_pivot, _axes_first(matrices), places)
    columns = _axes_last(columns)
    pivots = jnp.diagonal(columns, axis1=-2, axis2=-1)
    root = jnp.tril(columns.mT) / jnp.sqrt(pivots[..., None, :])
    return Factors(-_axes_last(swept), root, jnp.log(pivots).sum(axis=-1))


def sweep(matrices: Array, chosen: Array) -> tuple[Array, Array]:
    """Inside `each_lane`: the matrices swept on the `chosen` pivots, and their log-determinant.

    With A the chosen block, [[A, B], [B', C]] becomes [[-A⁻¹, A⁻¹B], [B'A⁻¹, C - B'A⁻¹B]]. `chosen`
    broadcasts against the matrices less one axis, and may leave out their last rows.
    """

    def step(state: tuple[Array, Array], turn: tuple[Array, Array]) -> tuple[tuple, None]:
        (old, logs), (place, taken) = state, turn

        def work() -> tuple[Array, Array]:
            new, column = _pivot(old, place, taken)
            return new, logs + jnp.log(jnp.where(taken, column[place], 1.0))

        return when(taken.any(), work, state), None

    first = _axes_first(matrices), jnp.zeros(matrices.shape[:-2])
    turns = jnp.arange(chosen.shape[-1]), jnp.moveaxis(chosen, -1, 0)
    swept, logs = scan(step, first, turns)[0]
    return _axes_last(swept), logs


def _pivot(matrix: Array, place: Array, taken: Array | bool = True) -> tuple[Array, Array]:
    """The matrix swept on one pivot, and that pivot's column before."""
    column = matrix[place]
    pivot = jnp.where(taken, column[place], 1.0)
    own = (jnp.arange(len(matrix)) == place).reshape(-1, *[1] * (matrix.ndim - 2))
    border = jnp.where(own, -1.0, column) / pivot
    swept = jnp.where(own, border[:, None], matrix - column[:, None] * border)
    return jnp.where(taken, jnp.where(own[:, None], border, swept), matrix), column


def _axes_first(matrices: Array) -> Array:
    """The arithmetic then runs along the batch, where it vectorises."""
    return jnp.moveaxis(matrices, (-2, -1), (0, 1))


def _axes_last(matrices: Array) -> Array:
    return jnp.moveaxis(matrices, (0, 1), (-2, -1))
