"""The adjusted predictive divergence criterion, by which Thongjaem & Ghosh choose the order."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxbern.data.ecdf import empirical_cdf
from jaxbern.data.sample import Sample, read_sample
from jaxbern.data.weights import pad_sample
from jaxbern.methods.least_squares.objective import row_weights
from jaxbern.methods.result import Fit
from jaxbern.numerics.arrays import is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.status import Status

MAX_ELEMENTS = 10**8
"""The limit on rows times the largest order: the leverages need a matrix of that size."""

_NEGLIGIBLE = 1e-12


@entry_point
def pdca(
    fits: Fit, x: Table, counts: Table | None = None, sample_weight: Table | None = None
) -> Float[Array, "*orders"]:
    """PDCa of each fit in a path. `fits.select(pdca(fits, x))` is the paper's choice of order.

        PDCa = n log(S / n) + (n - 1) / (n - p - 3) sum_i 1 / (1 - h_i),

    with p the rank of the weighted design and h its leverages. It is +inf where n <= p + 3 or a
    leverage reaches 1, and NaN where the fit failed. It treats the residuals of an empirical cdf as
    independent, which they are not, and so it can choose badly.

    Args:
        fits: the result of `fit_path` or `fit`, with `method="wls"`.
        x, counts, sample_weight: the same as were given to it.

    Example:
        >>> x = np.random.default_rng(0).beta(2, 5, 100)
        >>> path = jb.fit_path(x, [2, 3, 4], (0, 1), "wls")
        >>> print(path.select(jb.pdca(path, x)).order)
        4
    """
    if fits.density.event_shape:
        raise ValueError('pdca judges "wls" fits of one variable, and not compositions.')
    if fits.status.ndim > 1:
        raise ValueError("pdca takes the fits of one sample. Use jax.vmap for several.")
    if fits.density.base is not None:
        raise ValueError('pdca judges fits on a finite support. Give one, or "range", and no base.')
    support = fits.density.low.ravel()[0], fits.density.high.ravel()[0]
    _, sample = read_sample(x, support, counts, sample_weight, bounded=True)
    rows, top = len(sample.values), fits.density.order
    if rows * top > MAX_ELEMENTS:
        raise ValueError(
            f"pdca takes at most {MAX_ELEMENTS:,} rows times orders, not {rows:,} times {top}. "
            "Round the data and pass counts, or lower the largest order."
        )
    if not is_traced(sample):
        sample = pad_sample(sample)
    with jax.enable_x64():
        return _scores(sample, fits.order, fits.objective, top)


@functools.partial(jax.jit, static_argnums=3)
def _scores(sample: Sample, orders: Array, objectives: Array, top: int) -> Array:
    def one_lane(sample: Sample, orders: Array, objectives: Array) -> Array:
        size = sample.size
        scores = size * jnp.log(objectives.astype(float) / size)
        penalties = _penalties(sample, top)[orders - 1]
        scores = jnp.where(penalties < jnp.inf, scores + penalties, jnp.inf)
        return jnp.where((sample.status == Status.OK) & ~jnp.isnan(objectives), scores, jnp.nan)

    scores = each_lane(one_lane, len(sample.values) * top)(
        *lax.stop_gradient((sample, orders, objectives))
    )
    return scores.astype(objectives.dtype)


def _penalties(sample: Sample, top: int) -> Array:
    """The second term of PDCa at orders 1..top.

    The design at order m spans u, u^2, ..., u^m. The Bernstein basis of that space is numerically
    singular from about order 30, so the leverages come from polynomials orthonormal on the data,
    built by Arnoldi's process, one more for each order.
    """
    ecdf = empirical_cdf(jnp, sample)
    size, mass = sample.size, ecdf.mass
    # A row's leverage is shared among its observations. Going by the mass at each distinct value
    # makes that independent of how ties are split into rows.
    levels = jnp.append(0.0, jnp.sort(ecdf.share))
    tied_mass = size * (ecdf.share - levels[jnp.searchsorted(levels, ecdf.share) - 1])
    observation = jnp.where(tied_mass < 1 - 1e-6, tied_mass, 1.0)
    per_observation = jnp.where(mass > 0, observation / mass, 0.0)

    def add_order(state: Any, index: Array) -> tuple[Any, Array]:
        orthonormal, latest, leverage, rank = state
        column = ecdf.points * latest
        before = jnp.linalg.norm(column)
        for _ in range(2):
            column -= (orthonormal @ column) @ orthonormal
        norm = jnp.linalg.norm(column)
        independent = norm > _NEGLIGIBLE * before
        column = jnp.where(independent, column / norm, 0.0)
        leverage, rank = leverage + column**2, rank + independent
        spare = 1 - leverage * per_observation
        defined = (size - rank > 3) & (spare.min() > _NEGLIGIBLE)
        penalty = jnp.where(
            defined, (size - 1) / (size - rank - 3) * jnp.sum(mass / spare), jnp.inf
        )
        return (orthonormal.at[index].set(column), column, leverage, rank), penalty

    root_weights = jnp.sqrt(mass * row_weights(ecdf, size))
    start = jnp.zeros((top, len(mass))), root_weights, jnp.zeros(len(mass)), jnp.zeros(())
    return lax.scan(add_order, start, jnp.arange(top))[1]
