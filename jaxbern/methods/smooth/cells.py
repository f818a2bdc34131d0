"""Intervals as counts in cells, and the coarser bins on which the members are fitted."""

import numpy as np
from jax import Array

from jaxbern.data.intervals import Intervals
from jaxbern.data.observed.spans import Spans
from jaxbern.methods.smooth.mesh import CELLS
from jaxbern.numerics.arrays import library
from jaxbern.numerics.either import add_at, scan
from jaxbern.numerics.sorting import interpolate

BINS = 128

_PER_BIN = CELLS // BINS

_DISTANCES = abs((np.arange(_PER_BIN) + 0.5) / _PER_BIN - 0.5 - np.arange(-2, 3)[:, None])
"""From a bin and two to either side of it, to each of its cells; in bins."""

_LINEAR = np.maximum(1 - _DISTANCES[1:-1], 0)
_CUBIC = (np.maximum(2 - _DISTANCES, 0) ** 3 - 4 * np.maximum(1 - _DISTANCES, 0) ** 3) / 6

_REFINEMENTS = 3
"""After these, what the two kernels lack is below the noise of a million rows."""


def to_bins(values: Array) -> Array:
    """Each cell on the last axis is shared between the two nearest bins."""
    xp = library(values)
    down, own, up = xp.unstack(values.reshape(-1, BINS, _PER_BIN) @ _LINEAR.T, axis=-1)
    # What would leave by an end stays there.
    from_above = xp.hstack([down[:, 1:], up[:, -1:]])
    from_below = xp.hstack([down[:, :1], up[:, :-1]])
    return (own + from_above + from_below).reshape(*values.shape[:-1], BINS)


def to_cells(probabilities: Array, widths: Array) -> Array:
    """A smooth density's probabilities for the cells, which give these for the bins."""
    xp = library(probabilities)
    around = np.arange(BINS)[:, None] + np.arange(len(_CUBIC))

    def refine(cells: Array, _: None) -> tuple[Array, None]:
        logs = xp.log((probabilities + 1e-12) / to_bins(cells))
        logs = xp.pad(logs, 2, "reflect", reflect_type="odd")
        return cells * xp.exp(logs[around] @ _CUBIC).ravel(), None

    return scan(refine, widths, length=_REFINEMENTS)[0]


def locate(data: Intervals | Spans, knots: Array) -> Array:
    """The intervals' lower and upper ends, counted in cells, with shape (2, intervals).

    Each covers at least one cell's width, so that the counts are continuous in the data.
    """
    xp = library(knots)
    ends = xp.stack([data.lower, data.upper])
    lower, upper = interpolate(ends, knots, xp.arange(CELLS + 1.0))
    middle = xp.clip((lower + upper) / 2, 0.5, CELLS - 0.5)
    return xp.stack([xp.minimum(lower, middle - 0.5), xp.maximum(upper, middle + 0.5)])


def cover(ends: Array, count: int) -> Array:
    """The share of each of so many equal runs of cells that lies between each pair of `ends`."""
    lower, upper = library(ends).clip(ends[..., None] * (count / CELLS) - np.arange(count), 0, 1)
    return upper - lower


def expected_counts(data: Intervals, ends: Array, probabilities: Array) -> Array:
    """The cells' masses and their variances, if each interval is shared out as `probabilities` are.

    This is the E step for grouped data. `ends` is from `locate`.
    """
    xp = library(ends)
    cell = xp.minimum(ends.astype(np.int32), CELLS - 1)
    inside, before = ends - cell, xp.cumsum(probabilities) - probabilities
    held = xp.diff(before[cell] + inside * probabilities[cell], axis=0)
    # Rows for each unit of probability: they step up at a lower end, and down at an upper.
    rates = (np.array([[1], [-1]]) / held)[..., None] * xp.column_stack([data.mass, data.variance])
    steps = add_at(CELLS, cell, xp.concatenate([rates, inside[..., None] * rates], -1))
    return xp.maximum((xp.cumsum(steps[:, :2], axis=0) - steps[:, 2:]).T * probabilities, 0)
