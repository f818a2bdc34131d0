"""The inverses of many small matrices.

On a CPU the smallest are swept all together, and the others go to LAPACK one at a time. jaxlib's
batched calls wait on the thread pool that they run on, so a process deadlocks when as many run at
once as there are cores.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxbern.numerics.arrays import Numbers, library
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.sweep import factorise

_MOST_SWEPT = 24
"""At size 4 a sweep is 40 times as fast as LAPACK, at 18 twice, and at 54 less than half."""


@custom_vmap
def _inverses(matrices: Array) -> Array:
    """NaN for a matrix that is not positive definite."""
    each = matrices.reshape(-1, *matrices.shape[-2:])
    on_cpu = _swept if each.shape[-1] <= _MOST_SWEPT else functools.partial(_by_cholesky, lax.map)
    inverses = lax.platform_dependent(
        each, cpu=on_cpu, default=functools.partial(_by_cholesky, _all_at_once)
    )
    return inverses.reshape(matrices.shape)


@_inverses.def_vmap
@entry_point
def _inverses_vmap(size: int, batched: Any, matrices: Array) -> tuple[Array, bool]:
    return _inverses(matrices), batched[0]


def _swept(matrices: Array) -> Array:
    inverses, _, log_determinants = factorise(matrices)
    return inverses + 0 * log_determinants[:, None, None]


def _by_cholesky(over: Callable[..., Array], matrices: Array) -> Array:
    def whitening(matrix: Array) -> Array:
        factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
        return lax.linalg.triangular_solve(factor, jnp.eye(len(matrix)), left_side=True, lower=True)

    factors = over(whitening, matrices)
    return factors.mT @ factors


def _all_at_once(function: Callable[[Array], Array], matrices: Array) -> Array:
    return jax.vmap(function)(matrices)


def invert_definite(matrices: Numbers) -> Numbers:
    """The inverses of positive definite matrices on the last two axes, and 0 for any other."""
    if library(matrices) is not np:
        return _invert_definite(matrices)
    try:
        pivots = np.linalg.cholesky(matrices)[..., -1:, -1:]
        return np.where(np.isfinite(pivots), np.linalg.inv(matrices), 0.0)
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.zeros_like(matrices)
        return np.stack(list(map(invert_definite, matrices)))


@jax.custom_jvp
def _invert_definite(matrices: Array) -> Array:
    inverses = _inverses(matrices)
    return jnp.where(jnp.isfinite(inverses), inverses, 0.0)


@_invert_definite.defjvp
@entry_point
def _invert_definite_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    inverses = _invert_definite(*primals)
    return inverses, -inverses @ tangents[0] @ inverses
