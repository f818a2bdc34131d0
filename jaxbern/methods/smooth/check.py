"""The last defence: does a density contradict the sample that it came from?"""

from typing import NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.data.intervals import Intervals
from jaxbern.numerics.arrays import library, shifted
from jaxbern.numerics.either import scan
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
    xp = library(cdf)
    total, last = data.mass.sum(), data.mass[xp.sum(data.mass > 0) - 1]
    typical = data.dispersion
    through, noise = xp.cumsum(xp.stack([data.mass, data.variance]), axis=1)
    # Copies of the last interval are that interval again.
    before = xp.minimum(through - data.mass, total - last)
    # At each point: its place, the fitted mass below it, the observed mass before and through it,
    # and the variances of those two.
    columns = data.centres, cdf * total, before, through, noise - data.variance, noise
    lasts: tuple[ArrayLike, ...] = np.inf, total, total, total, noise[-1], noise[-1]
    firsts = -np.inf, 0, 0, 0, 0, 0
    starts = [xp.hstack(each) for each in zip(firsts, columns, lasts, strict=True)]

    def stretches(span: Array) -> tuple[Array, Misfit]:
        """Their squared standard errors, and what each would report."""
        ends = [shifted(each, span) for each in starts]
        fitted = xp.maximum(ends[1] - starts[1], 0)
        least, most = ends[2] - starts[3], ends[3] - starts[2]
        observed = xp.maximum(xp.clip(fitted, least, most), 0)
        dispersion = xp.maximum((ends[5] - starts[4]) / (most + 1e-300), typical)
        squares = 4 * (observed + fitted - 2 * xp.sqrt(observed * fitted)) / dispersion
        squares = xp.where(abs(observed - fitted) > _LEAST_SHARE * total, squares, 0)
        return squares, Misfit(starts[0], ends[0], observed / total, fitted / total)

    def worst() -> Array:
        squares, each = stretches(xp.asarray(_SPANS)[xp.argmax(greatest)])
        return xp.stack(each)[:, xp.argmax(squares)]

    greatest = scan(lambda _, span: (None, stretches(span)[0].max()), None, xp.asarray(_SPANS))[1]
    return Misfit(*when(greatest.max() > _STANDARD_ERRORS**2, worst, xp.zeros(4)))
