"""Bernstein operators: polynomials that approximate a function from its values on a grid."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.numerics.arrays import Numbers, as_numbers, as_order
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.closure import locate, read_points
from jaxbern.polynomials.dirichlet_evaluation import mixture
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.lattices import exponents


@entry_point
def bernstein_operator(function: Callable[[Any], ArrayLike], u: ArrayLike, order: int) -> Array:
    """sum_j function(j / order) Binomial(j | order, u), for j = 0..order. NaN outside [0, 1].

    `function` is called once, on the NumPy vector of all j / order.

    Example:
        >>> jb.bernstein_operator(lambda u: u**2, 0.5, order=5)
        Array(0.3, dtype=float32)
    """
    u = as_numbers(u, "u")
    u = jnp.asarray(u, float_dtype(u))
    pairs = jnp.stack([u, 1 - u], axis=-1)
    return simplex_operator(lambda nodes: function(nodes[:, 0]), pairs, order)


@entry_point
def simplex_operator(
    function: Callable[[Any], ArrayLike], y: Any, order: int, definition: Literal[1, 2] = 2
) -> Array:
    """An operator of Barrientos, Jara & Quintana at the compositions `y`. NaN outside the simplex.

    With d + 1 parts and order k, it is sum_j function(j / k) Multinomial(j | N, y) over the vectors
    j in {0..k}^d whose sum is at most N.

    Args:
        function: called once, on a NumPy array of shape `(nodes, d)`, for one value at each node.
            Like a cdf, it takes all the parts but the last.
        y: shape `(..., d + 1)`.
        definition: 1 is Tenbusch's operator, with N = k. 2 has N = k + d - 1, and turns a cdf
            into a cdf; its nodes reach outside the simplex.

    Example:
        >>> jb.simplex_operator(lambda y: y[:, 0], [0.2, 0.3, 0.5], 5, 1)
        Array(0.2, dtype=float32)
    """
    if definition not in (1, 2):
        raise ValueError(f"definition must be 1 or 2, not {definition!r}.")
    points = read_points(y, "y", None, None, np.float32(1))
    order, parts = as_order(order, MAX_ORDER), points.shape[-1]
    degree = order if definition == 1 else order + parts - 2
    steps = exponents(degree + 1, parts)[:, :-1]
    (used,) = np.nonzero(steps.max(axis=1) <= order)
    values = as_numbers(function(steps[used] / order), "The function's result")
    if values.shape != used.shape:
        raise ValueError(
            f"The function must return one value for each of its {len(used):,} nodes, "
            f"but returned shape {values.shape}."
        )
    return _apply(values, used, points, degree)


@functools.partial(jax.jit, static_argnums=3)
def _apply(values: Numbers, used: Numbers, y: Array, degree: int) -> Array:
    dtype, parts = y.dtype, y.shape[-1]
    alpha = jnp.asarray(exponents(degree + 1, parts) + 1, dtype)
    coefficients = jnp.zeros(len(alpha), dtype).at[used].set(values.astype(dtype))
    # A multinomial probability is a Dirichlet density over this.
    height = math.lgamma(degree + parts) - math.lgamma(degree + 1)
    y, outside = locate(y, jnp.ones((), dtype))
    # The sum takes no negative coefficient, so the two signs go through it as a batch.
    positive = jnp.where(coefficients >= 0, coefficients, 0)
    both = jnp.stack([positive, positive - coefficients]).reshape(2, *[1] * (y.ndim - 1), -1)
    polynomial = Polynomial(both, jnp.full(len(alpha), -height, dtype))
    above, below = mixture(degree + 1, False, polynomial, alpha, y)
    return jnp.where(outside, jnp.nan, above - below)
