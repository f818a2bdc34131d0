"""The point of the simplex nearest a vector, among those that meet some rows."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxbern.numerics.chunks import in_chunks
from jaxbern.numerics.derivatives import with_derivative
from jaxbern.numerics.lanes import lanewise
from jaxbern.numerics.status import Status
from jaxbern.solvers.implicit import stationary
from jaxbern.solvers.simplex_qp import Rows, Solution, solve_simplex_qp

MAX_PROJECTED = 5000


def project(values: Array, rows: Rows, scales: Array | float = 1.0) -> tuple[Array, Array]:
    """The differentiable projection of one lane, and the solver's status.

    The squared distance is the sum of scales (w - values)^2.
    """
    scales = jnp.broadcast_to(scales, values.shape).astype(values.dtype)
    elements = (len(values) + len(rows.lower)) ** 2
    found = lanewise(functools.partial(in_chunks, _solve, elements=elements))(values, scales, rows)

    def moving(values: Array, scales: Array, rows: Rows, weights: Array) -> Array:
        return stationary(lambda w: scales * (w - values), weights, rows).astype(values.dtype)

    weights, ok = found.weights.astype(values.dtype), found.status == Status.OK
    arguments = values, scales, rows, found.weights
    return with_derivative(weights, ok, moving, *arguments, elements=elements), found.status


def _solve(values: Array, scales: Array, rows: Rows) -> Solution:
    """On the simplex, the distance is w' (M - M v 1' - 1 v' M) w, plus a constant."""
    values = values.astype(float) * scales
    values -= values.max(axis=1, keepdims=True)
    gram = scales[:, None] * jnp.eye(values.shape[1]) - values[:, :, None] - values[:, None]
    # A huge, irrelevant value must not push the others' differences below the solver's floor.
    scale = jnp.minimum(1 - values.min(axis=1), 1e3)[:, None, None]
    return solve_simplex_qp(gram / scale, rows)
