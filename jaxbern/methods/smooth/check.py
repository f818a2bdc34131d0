"""The last defence: does a density contradict the sample that it came from?"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbern.data.intervals import Intervals
from jaxbern.numerics.arrays import shifted
from jaxbern.numerics.lanes import when

_SPANS = 4 ** np.arange(6)
"""Stretches run from each interval's centre to that so many further on."""

_STANDARD_ERRORS = 8.0
"""Chance stays below about 5, and the estimate follows any feature past that."""

_LEAST_SHARE = 0.005
"""A huge sample can prove a smaller misfit, which is no reason to refuse the estimate."""


class Misfit(NamedTuple):
    """Where the rows that are on no point mass contradict their density. All 0 if they do not."""

    low: Array
    high: Array
    observed: Array
    """Their share between `low` and `high`."""
    fitted: Array

    def __str__(self) -> str:
        return (
            f"between {self.low:.6g} and {self.high:.6g} it has {self.fitted:.1%} of its "
            f"continuous part, where the sample has {self.observed:.1%}"
        )


def find_misfit(data: Intervals, cdf: Array) -> Misfit:
    """Of the density with this `cdf` at the intervals' centres.

    The intervals at a stretch's ends may count as inside it or outside, whichever fits better.
    """
    total, last = data.mass.sum(), data.mass[jnp.sum(data.mass > 0) - 1]
    typical = data.dispersion
    through, noise = jnp.cumsum(jnp.stack([data.mass, data.variance]), axis=1)
    # Copies of the last interval are that interval again.
    before = jnp.minimum(through - data.mass, total - last)
    # At each point: its place, the fitted mass below it, the observed mass before and through it,
    # and the variances of those two.
    columns = data.centres, cdf * total, before, through, noise - data.variance, noise
    lasts: tuple[ArrayLike, ...] = np.inf, total, total, total, noise[-1], noise[-1]
    firsts = -np.inf, 0, 0, 0, 0, 0
    starts = [jnp.hstack(each) for each in zip(firsts, columns, lasts, strict=True)]

    def stretches(span: Array) -> tuple[Array, Misfit]:
        """Their squared standard errors, and what each would report."""
        ends = [shifted(each, span) for each in starts]
        fitted = jnp.maximum(ends[1] - starts[1], 0)
        least, most = ends[2] - starts[3], ends[3] - starts[2]
        observed = jnp.maximum(jnp.clip(fitted, least, most), 0)
        dispersion = jnp.maximum((ends[5] - starts[4]) / (most + 1e-300), typical)
        squares = 4 * (observed + fitted - 2 * jnp.sqrt(observed * fitted)) / dispersion
        squares = jnp.where(abs(observed - fitted) > _LEAST_SHARE * total, squares, 0)
        return squares, Misfit(starts[0], ends[0], observed / total, fitted / total)

    def worst() -> Array:
        squares, each = stretches(jnp.asarray(_SPANS)[jnp.argmax(greatest)])
        return jnp.stack(each)[:, jnp.argmax(squares)]

    greatest = lax.map(lambda span: stretches(span)[0].max(), _SPANS)
    return Misfit(*when(greatest.max() > _STANDARD_ERRORS**2, worst, jnp.zeros(4)))
