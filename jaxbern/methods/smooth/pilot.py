"""A rough estimate from censored or truncated rows.

The pilot is a histogram. It stands in for the sample where a step needs to know where the data lie:
in laying out the cells, and in choosing the members' scales and starts.
"""

import functools
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxbern.data.intervals import Intervals, Summary
from jaxbern.data.observed.spans import Incomplete, Spans
from jaxbern.methods.smooth.evidence import self_consistent
from jaxbern.methods.smooth.mesh import Support
from jaxbern.numerics.arrays import SIDES, Numbers, library
from jaxbern.numerics.either import add_at, for_each
from jaxbern.numerics.precision import TINY
from jaxbern.numerics.sorting import search_sorted

_BINS = 64
"""Enough to place the cells. With more, EM would make spikes, which would draw cells to them."""

_LEVELS = np.sin(np.linspace(0, np.pi / 2, 257)) ** 2
"""The pilot is given as a point between each two of these."""

_INDEX, _INDEX_DEVIATION = 0.1, 0.3
"""The prior of an open tail's index."""

_INDICES = 0.02, 0.8
"""The least and the greatest."""

_INNER_SHARE = 0.6
"""A tail is judged by this share of the rest of the mass."""

_LEAST_ROWS = 0.1
"""A tail with fewer is not open."""


class OpenTails(NamedTuple):
    """Past the last finite end on each side, as generalised Pareto distributions."""

    start: Array
    share: Array
    scale: Array
    tail_index: Array

    def survival(self, distances: Array) -> Array:
        """Within each tail, at distances of shape (2, points)."""
        xp = library(distances)
        relative = self.tail_index[:, None] * xp.maximum(distances, 0) / self.scale[:, None]
        return xp.exp(-xp.log1p(relative) / self.tail_index[:, None])


class Pilot(NamedTuple):
    rows: Incomplete
    intervals: Intervals
    """The continuous part, as if it had been observed exactly."""
    odds: Array
    """Of each point mass, against that part."""
    tails: OpenTails
    seen: Array
    """The ends of the stretch in which any row could have been seen."""

    @property
    def open_starts(self) -> Array:
        """Of the two tails, or infinite for one in which hardly any row may lie."""
        is_open = self.tails.share * self.intervals.mass.sum() > _LEAST_ROWS
        return library(self).where(is_open, self.tails.start, SIDES * np.inf)


def exact_counts(summary: Summary) -> Intervals:
    """The intervals, without those that only stand in for the rows."""
    data, is_real = summary.intervals, summary.continuous > 0
    return data._replace(mass=data.mass * is_real, variance=data.variance * is_real)


def make_pilot(summary: Summary, incomplete: Incomplete, support: Support) -> Pilot:
    xp = library(summary)
    data, atoms, spans = exact_counts(summary), summary.atoms, incomplete.spans
    bounds = xp.stack([support.low, support.high])
    edges = _edges(data, spans, bounds)
    places = search_sorted(edges[1:-1], data.centres, side="left") + 1
    counts = add_at(_BINS + 2, places, data.mass)
    cover = xp.hstack([cover_bins(spans, edges, bounds), incomplete.holds * (atoms.mass > 0)])
    shares = self_consistent(xp.append(counts, atoms.mass), cover, spans.mass)
    own, held = xp.split(shares, [_BINS + 2])
    inexact = xp.maximum(spans.mass, 0)
    total = data.mass.sum() + inexact @ (cover[:, : _BINS + 2] @ own / (cover @ shares + TINY))
    dispersion = (data.variance.sum() + total - data.mass.sum()) / total

    own, odds = own / own.sum(), held / own.sum()
    running = xp.cumsum(own)[:-1]
    tails = for_each(
        functools.partial(_open_tail, size=total),
        xp.stack([edges, -edges[::-1]]),
        xp.stack([running, 1 - running[::-1]]),
    )
    tails = tails._replace(start=edges[np.array([0, -1])])
    extreme = 0.5 / (total / dispersion + 1)
    levels = xp.clip((_LEVELS[1:] + _LEVELS[:-1]) / 2, extreme, 1 - extreme)
    levels = xp.hstack([extreme, levels[1:-1], 1 - extreme])
    points, mass = _quantiles(levels, edges, running, tails, bounds), total * np.diff(_LEVELS)

    is_window = spans.mass < 0
    ends = xp.where(is_window, SIDES[:, None] * xp.stack(spans[:2]), -np.inf).max(axis=1)
    all_truncated = data.mass.sum() + atoms.mass.sum() + spans.mass.sum() < 1e-6 * total
    seen = SIDES * xp.where(all_truncated & is_window.any(), ends, np.inf)
    return Pilot(incomplete, Intervals(points, points, mass, mass * dispersion), odds, tails, seen)


def _edges(data: Intervals, spans: Spans, bounds: Array) -> Array:
    """The distinct finite ends and exact values, or else equally spaced ones among them."""
    xp = library(bounds)
    marks = xp.concatenate([data.centres, spans.lower, spans.upper])
    used = (xp.concatenate([data.mass, spans.mass, spans.mass]) > 0) & xp.isfinite(marks)
    marks = xp.sort(xp.where(used, xp.clip(xp.where(used, marks, 0), *bounds), np.inf))
    ranks = xp.cumsum(xp.append(True, marks[1:] > marks[:-1]) & xp.isfinite(marks))
    wanted = 1 + (np.arange(_BINS + 1) * (ranks[-1] - 1) + _BINS // 2) // _BINS
    return marks[search_sorted(ranks, wanted)]


def cover_bins(spans: Spans, edges: Numbers, bounds: Numbers) -> Array:
    """The share of each bin that each span covers. One more bin lies past each outer edge."""
    xp = library(spans, edges)
    lower, upper = (xp.clip(end, edges[0], edges[-1])[:, None] for end in spans[:2])
    widths = xp.diff(edges)
    overlap = xp.maximum(xp.minimum(upper, edges[1:]) - xp.maximum(lower, edges[:-1]), 0)
    before = (spans.lower < edges[0]) & (bounds[0] < edges[0])
    after = (spans.upper > edges[-1]) & (bounds[1] > edges[-1])
    return xp.column_stack([before, overlap / xp.where(widths > 0, widths, 1), after])


def _quantile(levels: Array, edges: Array, running: Array) -> Array:
    # The slight slope keeps the cdf invertible across an empty bin.
    return library(levels).interp(levels, running + 1e-12 * np.arange(len(running)), edges)


def _open_tail(edges: Array, running: Array, size: Array) -> OpenTails:
    """The low one. Pickands's index compares two spacings with equal ratios of probability."""
    xp = library(edges)
    share = running[0]
    outer = share + 0.5 / size
    ratio = xp.sqrt(1 + _INNER_SHARE * xp.maximum(running[-1] - outer, 0.01) / outer)
    levels = outer * ratio ** np.arange(3)
    floor = 1e-3 * (edges[-1] - edges[0]) + 1e-9 * abs(edges[0]) + 1e-100
    near, far = xp.diff(_quantile(levels, edges, running)) + floor
    variance = xp.sum(1 / (size * xp.diff(levels))) / xp.log(ratio) ** 2
    trust = _INDEX_DEVIATION**2 / (_INDEX_DEVIATION**2 + variance)
    index = xp.clip(_INDEX + trust * (xp.log(near / far) / xp.log(ratio) - _INDEX), *_INDICES)
    return OpenTails(edges[0], share, index * near / (1 - ratio**-index), index)


def _quantiles(
    levels: Array, edges: Array, running: Array, tails: OpenTails, bounds: Array
) -> Array:
    xp = library(levels)
    outer, share = xp.stack([levels, 1 - levels]), tails.share[:, None]
    is_open = xp.isinf(bounds)
    room = abs(xp.where(is_open, 0, bounds) - tails.start)[:, None]
    cut = xp.where(is_open[:, None], 0, tails.survival(room))
    survival = cut + (1 - cut) * outer / xp.maximum(share, outer)
    index = tails.tail_index[:, None]
    beyond = tails.scale[:, None] / index * xp.expm1(-index * xp.log(survival))
    return _quantile(levels, edges, running) + SIDES @ beyond
