"""The weighted least-squares objective of Thongjaem & Ghosh, as a quadratic form in the weights.

With F_n the empirical cdf, F the Bernstein cdf and e = 3 / (8 n),

    S(w) = sum_i W_i (F_n(x_i) - F(x_i, w))^2,    W_i = n / ((F_n(x_i) + e) (1 + e - F_n(x_i))).

A product of two Bernstein monomials of degree m is one of degree 2m, so S depends on the data only
through 4m + 3 sums.
"""

import functools
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxbern.data.ecdf import Ecdf, empirical_cdf
from jaxbern.data.sample import Sample, read_sample
from jaxbern.data.weights import pad_sample
from jaxbern.distributions.parameters import normalise, read_values
from jaxbern.domains.interval import Bounds
from jaxbern.numerics.arrays import Numbers, as_order, is_traced
from jaxbern.numerics.chunks import on_cpu
from jaxbern.numerics.derivatives import gate
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import float_dtype
from jaxbern.numerics.status import Status
from jaxbern.polynomials.binomials import halved_binomials
from jaxbern.polynomials.power_sums import MAX_DEGREE, lowering_matrix, power_sums, table_rows

MAX_FIT_ORDER = MAX_DEGREE // 2

_LEAST_ROWS_FOR_GPU = 150_000


class Sums(NamedTuple):
    """Sums over the rows, with W scaled to sum to 1. The first two are power sums of degree 2m."""

    quadratic: Numbers
    """Of W."""
    linear: Numbers
    """Of W F_n."""
    constant: Numbers
    """The sum of W F_n^2."""
    total: Numbers
    """The sum of W before scaling."""


@entry_point
def wls_objective(
    weights: ArrayLike,
    x: Table,
    support: Bounds,
    counts: Table | None = None,
    sample_weight: Table | None = None,
) -> Float[Array, "*batch"]:
    """S, which `fit(method="wls")` minimises, for weights of shape `(..., order)`.

    The weights are divided by their sum, and the other arguments are those of `fit`. S is
    differentiable in all of them.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> jb.wls_objective([[1, 0], [0, 1]], x, (0, 1))
        Array([ 1.89, 48.18], dtype=float32)
    """
    values = read_values(weights, logits=False)
    _, sample = read_sample(x, support, counts, sample_weight, bounded=True)
    sums = summarise(sample, as_order(values.shape[-1], MAX_FIT_ORDER))
    dtype = float_dtype(values, sample.low)
    if not is_traced(values):
        normalise(values, dtype, logits=False)
    with jax.enable_x64():
        return _objective(values, sums, sample.status, dtype)


@functools.partial(jax.jit, static_argnums=3)
def _objective(weights: Array, sums: Sums, status: Array, dtype: np.dtype) -> Array:
    def one_lane(weights: Array, sums: Sums, status: Array) -> Array:
        ok = status == Status.OK
        weights = normalise(gate(ok, weights), np.dtype(np.float64), logits=False)
        value = sums.total * jnp.sum(weights @ gram_matrix(sums) * weights, axis=-1)
        return jnp.where(ok, value, jnp.nan).astype(dtype)

    return each_lane(one_lane, weights.size + weights.shape[-1] ** 2)(weights, sums, status)


def row_weights(ecdf: Ecdf, size: Numbers) -> Numbers:
    """W for one observation at each point."""
    guard = 3 / (8 * size)
    return size / ((ecdf.share + guard) * (guard + abs(1 - ecdf.share)))


def summarise(sample: Sample, order: int) -> Sums:
    """All that S needs of a sample, at `order` and every lower one.

    A plain call uses NumPy, which compiles nothing for a new size, unless a GPU has enough to do.
    """
    if not is_traced(sample):
        if len(sample.values) < _LEAST_ROWS_FOR_GPU or on_cpu():
            return _summarise(np, order, sample)
        sample = pad_sample(sample)
    with jax.enable_x64():
        return _summarise_lanes(sample, order)


@functools.partial(jax.jit, static_argnums=1)
def _summarise_lanes(sample: Sample, order: int) -> Sums:
    elements = len(sample.values) * table_rows(2 * order)
    return each_lane(functools.partial(_summarise, jnp, order), elements)(sample)


def _summarise(xp: ModuleType, order: int, sample: Sample) -> Sums:
    ecdf = empirical_cdf(xp, sample)
    weights = ecdf.mass * row_weights(ecdf, sample.size)
    total = weights.sum()
    weights = weights / total
    both = weights * xp.where(np.array([[False], [True]]), ecdf.share, 1.0)
    quadratic, linear = power_sums(xp, ecdf.points, both, 2 * order)
    return Sums(quadratic, linear, (weights * ecdf.share**2).sum(), total)


def gram_matrix(sums: Sums) -> Array:
    """Q, with any leading axes, such that S(w) = total w' Q w on the simplex."""
    order = sums.linear.shape[-1] // 2
    k = np.arange(order + 1)
    # Column j holds the j-th cdf's coefficients on the monomials of `power_sums`.
    cdfs = halved_binomials(order)[:, None] * (k[:, None] >= k[1:])
    hankel = sums.quadratic[..., k[:, None] + k]
    cross = sums.linear @ (lowering_matrix(2 * order, order) @ cdfs) - sums.constant[..., None] / 2
    return jnp.matmul((hankel @ cdfs).mT, cdfs) - cross[..., None] - cross[..., None, :]
