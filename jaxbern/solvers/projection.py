"""The point of the simplex nearest a vector, among those that meet some rows."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.chunks import in_chunks
from jaxbern.numerics.derivatives import with_derivative
from jaxbern.numerics.lanes import lanewise
from jaxbern.numerics.status import Status
from jaxbern.solvers.implicit import stationary
from jaxbern.solvers.simplex_qp import Rows, Solution, solve_simplex_qp

MAX_PROJECTED = 5000


def project(values: Array, rows: Rows, metric: np.ndarray | None = None) -> tuple[Array, Array]:
    """The differentiable projection of one lane, and the solver's status.

    The squared distance is (w - v)' metric (w - v), or else Euclidean.
    """
    elements = (len(values) + len(rows.lower)) ** 2
    found = lanewise(
        functools.partial(in_chunks, functools.partial(_solve, metric), elements=elements)
    )(values, rows)

    def moving(values: Array, rows: Rows, weights: Array) -> Array:
        return stationary(lambda w: _times(metric, w - values), weights, rows).astype(values.dtype)

    weights, ok = found.weights.astype(values.dtype), found.status == Status.OK
    weights = with_derivative(weights, ok, moving, values, rows, found.weights, elements=elements)
    return weights, found.status


def _times(metric: np.ndarray | None, vectors: Array) -> Array:
    return vectors if metric is None else vectors @ metric


def _solve(metric: np.ndarray | None, values: Array, rows: Rows) -> Solution:
    """On the simplex, the distance is w' (M - M v 1' - 1 v' M) w, plus a constant."""
    values = _times(metric, values.astype(float))
    values -= values.max(axis=1, keepdims=True)
    gram = _times(metric, jnp.eye(values.shape[1])) - values[:, :, None] - values[:, None]
    # A huge, irrelevant value must not push the others' differences below the solver's floor.
    scale = jnp.minimum(1 - values.min(axis=1), 1e3)[:, None, None]
    return solve_simplex_qp(gram / scale, rows)
