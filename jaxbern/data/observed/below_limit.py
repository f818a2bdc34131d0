"""`BelowLimit`: compositions whose zeros are amounts too small to measure."""

import functools
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammainc, gammaln

from jaxbern.data.observed.compositions import ObservedCompositions, read_table
from jaxbern.data.observed.observations import Given, Reading
from jaxbern.distributions.simplex_bernstein import SimplexBernstein
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.chunks import rows_per_chunk
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import read_labelled
from jaxbern.numerics.lanes import each_lane, numpy_or_lanes
from jaxbern.numerics.precision import TINY, float_dtype, widen
from jaxbern.numerics.status import Checks, Status, checked
from jaxbern.polynomials.closure import TOTAL_TOLERANCE

_TYPICAL_SHARE = 0.65
"""A typical row has this share of the limit for a zero (Martin-Fernandez and others, 2003)."""

_NODES = 128
"""Of the rule over the root of the measured amount. At order 500 they lie 0.35 apart."""

_MARGIN = 6.0
"""The root of a gamma variable has a deviation of about a half, so none goes this far astray."""


@entry_point
class BelowLimit(ObservedCompositions):
    """Compositions in which a 0 lies below its part's limit of detection.

    Args:
        rows: with one total, as for `fit`. A row may fall short by the limits of its zeros.
        limits: one for each part or one for all, in the rows' units. A mapping from labels needs
            only the parts that have zeros.

    Example:
        >>> rows = jb.BelowLimit([[60, 40, 0], [50, 45, 5], [70, 28, 2]], limits=1)
        >>> jb.fit(rows, order=5).density.mean
        Array([0.57, 0.29, 0.14], dtype=float32)
    """

    rows: Numbers
    limits: Numbers

    def read(self, given: Given) -> Reading:
        """The rows are then closed, and the limits are shares."""
        rows, labels = read_table(self.rows, "The rows of BelowLimit", given.labels)
        limits = read_labelled(self.limits, "limits", labels, fill=0.0)[0]
        if limits.shape not in [(), rows.shape[1:]]:
            raise ValueError(
                f"limits needs one number for each of {rows.shape[1]} parts, or one for all, but "
                f"has shape {limits.shape}."
            )
        found = _check(rows, limits, given.kept(self.rows, len(rows)), dtype=float_dtype(rows))
        read = BelowLimit(found.rows, found.limits)
        return Reading(read, found.typical, given.counts, found.status, labels)

    def take(self, places: np.ndarray) -> "BelowLimit":
        return BelowLimit(self.rows[places], self.limits)

    def log_ceilings(self, typical: Array) -> Array:
        """Of the logarithms of the `typical` rows. They are infinite for a measured part."""
        return _log_ceilings(self.rows, typical)

    def likelihoods(self, concentration: Any) -> Array:
        """A Dirichlet closes independent gamma amounts. The measured ones have a Dirichlet density
        of their own, and given their sum the others are below their ceilings independently."""
        reach = (jnp.sqrt(concentration.sum(axis=1).max()) + _MARGIN) / 2
        nodes, weights = np.polynomial.legendre.leggauss(_NODES)
        roots, limits = reach * (nodes + 1), self.limits
        ceilings = (limits / (1 - limits) + 1e-30)[:, None] * roots**2
        below = jnp.log(gammainc(concentration[..., None], ceilings) + TINY)
        spacing = jnp.log(2 * reach * weights / roots) - roots**2

        def of_row(row: Array) -> Array:
            hidden = 1.0 * (row == 0)
            shape = concentration @ (1 - hidden)
            terms = spacing + 2 * shape[:, None] * jnp.log(roots) + hidden @ below
            powers = (concentration - 1) @ jnp.log(row + hidden)
            return jax.nn.logsumexp(terms, axis=1) + powers - gammaln(concentration) @ (1 - hidden)

        size = min(rows_per_chunk(len(concentration) * len(roots)), len(self.rows))
        return jnp.exp(lax.map(of_row, self.rows, batch_size=size))

    @jax.jit
    def _score(self, density: Any) -> Array:
        if not isinstance(density, SimplexBernstein):
            raise ValueError(
                "The likelihood of BelowLimit needs a SimplexBernstein. Give the fit or the "
                "posterior an order."
            )

        def one_lane(*arrays: Any) -> Array:
            rows, weights, concentration = widen(arrays)
            return jnp.log(rows.likelihoods(concentration) @ weights).astype(density.weights.dtype)

        elements = len(self.rows) * len(density.weights)
        return each_lane(one_lane, elements)(self, density.weights, density.concentration)


@numpy_or_lanes
def _log_ceilings(xp: ModuleType, rows: Numbers, typical: Numbers) -> Numbers:
    return xp.where(rows == 0, xp.log(typical / _TYPICAL_SHARE), np.inf)


class _Checked(NamedTuple):
    rows: Numbers
    limits: Numbers
    typical: Numbers
    status: Numbers


@checked
def _check(
    xp: ModuleType, given: Numbers, limits: Numbers, kept: Numbers, *, dtype: np.dtype
) -> _Checked:
    checks, rows = Checks(), xp.where(kept[:, None], given.astype(np.float64), 1.0)
    sums, hidden = rows.sum(axis=1), rows == 0

    refuse = functools.partial(checks.refuse_rows, given)
    refuse(
        ~(xp.isfinite(sums) & (rows >= 0).all(axis=1) & (sums > 0)),
        Status.BAD_OBSERVATIONS,
        "Each row must be finite, not negative and not all zero: {}. Write a part that is below "
        "its limit as 0.",
    )
    whole = kept & ~hidden.any(axis=1)
    total = xp.where(
        whole.any(),
        xp.sum(sums * whole) / xp.maximum(whole.sum(), 1),
        xp.max(sums, where=kept, initial=0.0),
    )
    limits = xp.where(hidden.any(axis=0), limits / total, 0.0)
    refuse(
        (hidden & ~((limits > 0) & (limits < 1))).any(axis=1),
        Status.BAD_OBSERVATIONS,
        "Each zero needs a limit above 0 and below the rows' total, in the rows' units: {}.",
    )
    missing, most = 1 - sums / total, xp.sum(hidden * limits, axis=1)
    refuse(
        kept & ((missing < -TOTAL_TOLERANCE) | (missing > most + TOTAL_TOLERANCE)),
        Status.UNEQUAL_TOTALS,
        "The rows must share one total to within 3%, less what is below the limits: {}. If a part "
        "is missing, append it with jb.close(rows, total=...).",
    )
    closed = rows / sums[:, None]
    typical = closed + hidden * (_TYPICAL_SHARE * limits / (1 - limits))
    typical *= total / typical.sum(axis=1, keepdims=True)
    return _Checked(
        closed.astype(dtype), limits.astype(dtype), typical.astype(dtype), checks.status
    )
