"""The inverses of many small matrices.

On a CPU they are taken one at a time. jaxlib's batched LAPACK calls wait on the thread pool that
they run on, so a process deadlocks when as many run at once as there are cores.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxbern.numerics.entry import entry_point


@custom_vmap
def _whitenings(matrices: Array) -> Array:
    """The inverse Cholesky factors of positive definite matrices on the last two axes."""
    each = matrices.reshape(-1, *matrices.shape[-2:])
    in_turn = functools.partial(lax.map, _whitening)
    factors = lax.platform_dependent(each, cpu=in_turn, default=jax.vmap(_whitening))
    return factors.reshape(matrices.shape)


@_whitenings.def_vmap
@entry_point
def _whitening_vmap(size: int, batched: Any, matrices: Array) -> tuple[Array, bool]:
    return _whitenings(matrices), batched[0]


def _whitening(matrix: Array) -> Array:
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    return lax.linalg.triangular_solve(factor, jnp.eye(len(matrix)), left_side=True, lower=True)


@jax.custom_jvp
def invert_definite(matrices: Array) -> Array:
    """The inverses of positive definite matrices on the last two axes, and 0 for any other."""
    factors = _whitenings(matrices)
    inverses = factors.mT @ factors
    return jnp.where(jnp.isfinite(inverses), inverses, 0.0)


@invert_definite.defjvp
@entry_point
def _invert_definite_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    inverses = invert_definite(*primals)
    return inverses, -inverses @ tangents[0] @ inverses
