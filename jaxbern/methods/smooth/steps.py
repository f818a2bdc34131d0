"""From intervals with masses to a smooth density, in float64 and for one lane.

1. `mesh` lays out cells that follow the data.
2. `cells` counts the intervals in them, and in coarser bins.
3. `average` weighs the `members`, each fitted to the bins.
4. `details` adds what the counts show and the average lacks.
5. `tails` says how the density goes on past the data.
6. A spline is given the cells' probabilities.

Censored or truncated rows first get a `pilot`, which stands in for the sample in steps 1 and 5.

Every step is a fixed series of array operations, and a derivative goes through them.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxbern.data.intervals import Intervals, Summary
from jaxbern.data.observed.spans import Incomplete, Spans
from jaxbern.distributions.spline import Spline
from jaxbern.methods.smooth import cells, members, mesh, tails
from jaxbern.methods.smooth.average import average
from jaxbern.methods.smooth.details import add_details
from jaxbern.methods.smooth.evidence import Covering, Evidence
from jaxbern.methods.smooth.mesh import CELLS, Extent, Support
from jaxbern.methods.smooth.open_tails import blend_tails, silent_cells, surprised
from jaxbern.methods.smooth.pilot import Pilot, exact_counts, make_pilot
from jaxbern.methods.smooth.scales import make_terms
from jaxbern.numerics.arrays import library
from jaxbern.numerics.either import scan
from jaxbern.numerics.lanes import when

FLOOR = 0.02
"""So many observations are spread evenly over the cells, so that no point has a density of 0."""

_FEW = 4.0
"""(This / n)^4 observations are spread evenly first, so that one or two rows make no spike."""

_STAIRCASE = 3.0
"""The steps between g rounded values become significant at about this times g^3 observations."""

_REFIT_NOISE = 3.0
"""A bootstrap refit's counts have twice a sample's variance, and longer tails. Sharp features are
judged as if it were so many times, or they would put needles into the bands."""

_UNTRUNCATED = 1.0
"""So many rows are imagined that were seen although nothing truncated them. Without them a member
could hide nearly all its mass."""

_SPREAD_SHARE, _SPREAD_ROWS = 0.04, 4.0
"""The members see up to this share of the n rows in closed spans, and up to so many times sqrt(n),
as shared out like exact intervals. The likelihood alone would let them leave holes in a bracket."""

_MOST_IN_SPANS = 2e5
"""With more, the members would chase the error of cutting a span at a fraction of a bin."""

_MATCHING_STEPS = 4
"""Each leaves about half of the gap between a spline's cell probabilities and their goals."""


class Recipe(NamedTuple):
    """The parts of the estimator, for an ablation to leave out."""

    usual: members.Members = members.USUAL
    fine: members.Members | None = members.FINE
    details: bool = True


class Data(NamedTuple):
    """The continuous part of a sample."""

    layout: Intervals
    """Where it lies: the rows themselves if all are exact, and otherwise the pilot's points."""
    exact: Intervals
    pilot: Pilot | None = None

    def covering(self, knots: Array, count: int) -> Covering | None:
        """The spans on so many equal runs of cells."""
        xp = library(knots)
        if self.pilot is None:
            return None
        spans, holds, _ = self.pilot.rows
        cover = cells.cover(cells.locate(spans, knots), count)
        seen = cells.cover(
            cells.locate(Spans(self.pilot.seen[0], self.pilot.seen[1], None), knots), count
        )
        return Covering.of(
            xp.vstack([cover, seen]),
            xp.append(spans.mass, _UNTRUNCATED * xp.isfinite(self.pilot.seen).any()),
            xp.append(holds @ self.pilot.odds, 0),
        )


def gather(summary: Summary, incomplete: Incomplete | None, support: Support) -> Data:
    if incomplete is None:
        return Data(summary.intervals, summary.intervals)
    pilot, matters = make_pilot(summary, incomplete, support), incomplete.matters
    size = max(len(pilot.intervals.mass), len(summary.intervals.mass))
    choose = functools.partial(jax.tree.map, functools.partial(library(summary).where, matters))
    layout = choose(pilot.intervals.padded(size), summary.intervals.padded(size))
    return Data(layout, choose(exact_counts(summary), summary.intervals), pilot)


def estimate(
    data: Data, support: Support, recipe: Recipe, refit: bool = False
) -> tuple[Spline, Array]:
    """The density, and its effective number of parameters."""
    layout, noise = data.layout, _REFIT_NOISE if refit else 1.0
    extent = mesh.find_extent(layout, support)
    knots = mesh.make_knots(layout, extent, support, noise)
    probabilities, (counts, variances), freedom = _averaged(data, knots, extent, support, recipe)
    probabilities += FLOOR / layout.mass.sum() / CELLS
    if recipe.details:
        completed = Evidence(counts, data.covering(knots, CELLS)).completed(probabilities)
        variances += completed - counts
        probabilities = add_details(probabilities, completed, variances * noise)
    tail = tails.find_tails(layout, knots, extent, support)
    tapered = tails.taper(probabilities, knots, extent, tail)
    if data.pilot is not None:
        quiet = silent_cells(knots, data.pilot)
        blended = blend_tails(probabilities, knots, data.pilot, quiet[0])
        tapered = library(data).where(quiet[0].any(axis=0), blended, tapered)
        tapered = surprised(tapered, quiet, data.pilot.rows.surprise)
    return to_spline(knots, tapered, tail.scale, tail.far_index), freedom


def _averaged(
    data: Data, knots: Array, extent: Extent, support: Support, recipe: Recipe
) -> tuple[Array, Array, Array]:
    """The cells' probabilities; their exact counts and those counts' variances; and the freedom.

    Coarse intervals take two rounds. The first spreads each evenly, and counts too few rows to
    follow the steps that this makes. The second shares each out as the first estimate does.
    """
    xp = library(knots)
    (layout, exact), widths = data[:2], xp.diff(knots)
    total, spans = layout.mass.sum(), data.covering(knots, cells.BINS)
    bin_widths, moments = cells.to_bins(xp.stack([widths, widths * (knots[1:] + knots[:-1]) / 2]))
    closed = xp.zeros(0)
    if spans is not None and data.pilot is not None:
        lower, upper, mass = data.pilot.rows.spans
        closed = xp.append(xp.where(xp.isfinite(upper - lower), xp.maximum(mass, 0), 0), 0)
        spans = spans.stored()
    values = total**2 / (exact.mass @ exact.mass + closed @ closed + 1e-9)
    most = xp.where(closed.any(), xp.minimum(layout.size, _MOST_IN_SPANS), layout.size)
    capped = xp.minimum(most, _STAIRCASE * values**3)
    ends, even = cells.locate(exact, knots), (_FEW / layout.size) ** 4 / cells.BINS

    def one_round(shape: Array, size: Array) -> tuple[Array, Array, Array]:
        counts = cells.expected_counts(exact, ends, shape + 1e-9)
        evidence = Evidence(cells.to_bins(counts[0]), spans)
        if spans is not None:
            share = _SPREAD_ROWS / (xp.sqrt(size) + _SPREAD_ROWS / _SPREAD_SHARE)
            within = xp.where(size > capped, cells.to_bins(shape), bin_widths / bin_widths.sum())
            evidence = evidence.sharing_out(closed * share, within)
        evidence = evidence.scaled(size / total)
        evidence = evidence._replace(counts=evidence.counts + even)
        rough = evidence.counts
        if spans is not None:
            rough = cells.expected_counts(layout, cells.locate(layout, knots), shape + 1e-9)[0]
            rough = cells.to_bins(rough) * (size / total) + even
        shares = (rough + 1 / cells.BINS) / (size + 1)
        terms = make_terms(moments / bin_widths, bin_widths, shares, extent, support)
        probabilities, freedom = average(evidence, rough, terms, recipe.usual, recipe.fine)
        return cells.to_cells(probabilities, widths), counts, freedom

    def step(last: Any, plan: tuple[Array, Array]) -> tuple[Any, None]:
        return when(plan[0], lambda: one_round(last[0], plan[1]), last), None

    plans = xp.stack([True, capped < most]), xp.stack([capped, most])
    return scan(step, (xp.ones(CELLS), xp.ones((2, CELLS)), xp.zeros(())), plans)[0]


def to_spline(knots: Array, probabilities: Array, tail_scale: Array, tail_index: Array) -> Spline:
    """The spline that gives the cells these positive probabilities, as nearly as it can."""
    xp = library(knots)
    widths = xp.diff(knots)
    spline = Spline(knots, xp.zeros(len(knots) + 1), tail_scale, tail_index)
    areas = xp.exp(spline.log_areas())

    def weights_of(heights: Array) -> Array:
        # An end's height goes on from the last two cells', by the half of a cell that is left.
        ends = heights[np.array([0, -1])]
        ends *= xp.sqrt(xp.clip(ends / heights[np.array([1, -2])], 0.1, 10))
        return xp.concatenate([ends[:1], heights, ends[1:]]) * areas

    def match(heights: Array, _: None) -> tuple[Array, None]:
        reached = spline.pieces(weights_of(heights))[0] @ np.ones(3)
        return heights * (probabilities / reached), None

    return spline.with_weights(
        weights_of(scan(match, probabilities / widths, length=_MATCHING_STEPS)[0])
    )
