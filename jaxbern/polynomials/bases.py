"""The Beta and Dirichlet densities that a Bernstein density mixes."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Float

from jaxbern.numerics.arrays import as_numbers, as_order
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials import dirichlet_evaluation
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.closure import locate, read_points
from jaxbern.polynomials.lattices import lattice
from jaxbern.polynomials.points import Point
from jaxbern.polynomials.terms import terms


@entry_point
def basis(u: ArrayLike, order: int) -> Float[Array, "*points order"]:
    """Beta(u | j, order - j + 1) for j = 1..order, with shape `(*u.shape, order)`.

    The densities are 0 outside [0, 1].

    Example:
        >>> jb.basis(0.2, 3)
        Array([1.92, 0.96, 0.12], dtype=float32)
    """
    return _densities(_as_points(u), as_order(order, MAX_ORDER))


@entry_point
def cdf_basis(u: ArrayLike, order: int) -> Float[Array, "*points order"]:
    """The cdfs of the densities in `basis`, with the same shape.

    Example:
        >>> jb.cdf_basis(0.2, 3)
        Array([0.49, 0.1 , 0.01], dtype=float32)
    """
    return _cdfs(_as_points(u), as_order(order, MAX_ORDER))


@entry_point
def simplex_basis(y: Table, order: int) -> Float[Array, "*points components"]:
    """Dirichlet(y | alpha) for each alpha of `lattice`, with shape `(..., components)`.

    `y` has shape `(..., parts)`. The densities are 0 where a part is negative.

    Example:
        >>> jb.simplex_basis([0.2, 0.3, 0.5], 2)
        Array([3. , 1.8, 1.2], dtype=float32)
    """
    points = read_points(y, "y", None, None, np.float32(1))
    return _dirichlet_densities(points, lattice(order, points.shape[-1]))


def component_moments(order: int, dtype: DTypeLike) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances of the densities in `basis`."""
    means = np.arange(1, order + 1) / (order + 1)
    return means.astype(dtype), (means * means[::-1] / (order + 2)).astype(dtype)


def _as_points(u: ArrayLike) -> Array:
    points = as_numbers(u, "u")
    return jnp.asarray(points, float_dtype(points))


def _scaled_terms(u: Array, count: int, scale: float) -> Array:
    log_scales = jnp.full(count, math.log(scale), u.dtype)
    return terms(log_scales, Point(u, 1 - u), jnp.zeros((), u.dtype))


@functools.partial(jax.jit, static_argnums=1)
def _densities(u: Array, order: int) -> Array:
    outside = (u < 0) | (u > 1)
    inside = _scaled_terms(jnp.where(outside, 0.5, u), order, order)
    return jnp.where(outside[..., None], 0.0, inside)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
@functools.partial(jax.jit, static_argnums=1)
def _cdfs(u: Array, order: int) -> Array:
    # The j-th cdf is the chance that a Binomial(order, u) is at least j.
    tails = lax.cumsum(_scaled_terms(jnp.clip(u, 0, 1), order + 1, 1.0), u.ndim, reverse=True)
    return jnp.minimum(tails[..., 1:] / tails[..., :1], 1)


@_cdfs.defjvp
@entry_point
def _cdfs_jvp(order: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _cdfs(*primals, order), _densities(*primals, order) * tangents[0][..., None]


@jax.jit
def _dirichlet_densities(y: Array, alpha: Array) -> Array:
    zero = jnp.zeros((), y.dtype)
    y, outside = locate(y, zero + 1)
    inside = dirichlet_evaluation.terms((), zero, alpha.astype(y.dtype), y[..., None, :], zero)
    return jnp.where(outside[..., None], 0.0, inside)
