"""Censored, truncated and binned rows, under their density."""

from typing import Any

import jax
import numpy as np

from jaxbern.data.observed.censored import Binned, Censored
from jaxbern.data.observed.observations import Observations
from jaxbern.data.observed.spans import Spans
from jaxbern.distributions.foreign import masses_of, support_of
from jaxbern.fitting.reading import read_problem
from jaxbern.methods.problem import require_exact
from jaxbern.methods.smooth.evidence import self_consistent
from jaxbern.methods.smooth.pilot import cover_bins
from jaxbern.plotting.canvas import DATA_COLOUR
from jaxbern.plotting.curves import Axis

_MOST_BINS = 40
"""With narrower bins, the histogram of interval-censored rows is mostly spikes."""


def draw_observed(
    ax: Any, axis: Axis, density: Any, rows: Observations, counts: Any, sample_weight: Any
) -> None:
    """The likeliest histogram, as far as the finite ends go. It owes nothing to the density but its
    scale under truncation, which the rows cannot give."""
    low, high = support_of(density)
    problem = read_problem(
        rows, (float(np.nanmin(low)), float(np.nanmax(high))), (), counts, sample_weight
    )
    require_exact(problem, "plot", Censored, remedy="Plot their typical_values")
    read: Any = problem.observations
    lower, upper = (np.asarray(end, float) for end in (read.lower, read.upper))
    mass = np.ones(len(lower)) if problem.sample.mass is None else problem.sample.mass
    ends = np.r_[lower[mass > 0], upper[mass > 0]]
    edges = np.unique(ends[np.isfinite(ends) & ((ends > 0) | (not axis.log))])
    count = int(np.clip(2 * mass.sum() ** (1 / 3), 5, _MOST_BINS))
    if not isinstance(rows, Binned) and len(edges) > count:
        span = edges[0], edges[-1], count + 1
        edges = np.geomspace(*span) if axis.log else np.linspace(*span)

    exact = lower == upper
    on_mass = exact & np.isin(read.lower, np.asarray(masses_of(density)[0]))
    inside = np.pad(
        np.histogram(lower[exact & ~on_mass], edges, weights=mass[exact & ~on_mass])[0], 1
    )
    spans, seen = Spans(lower[~exact], upper[~exact], mass[~exact]), 1.0
    if read.truncation is not None:
        floor, ceiling = (np.asarray(end, float)[mass > 0] for end in read.truncation)
        spans = Spans(*map(np.append, spans, (floor, ceiling, -mass[mass > 0])))
        seen = np.mean(density.cdf(ceiling.max()) - density.cdf(floor.min()))
    with jax.enable_x64():
        # The rows on point masses make one more bin, which is not drawn.
        cover = np.column_stack([cover_bins(spans, edges, (-np.inf, np.inf)), spans.mass < 0])
        shares = np.asarray(self_consistent(np.append(inside, mass @ on_mass), cover, spans.mass))
    heights = float(seen) * shares[1:-2] / np.diff(axis.even(edges))
    ax.stairs(heights, edges, fill=True, color=DATA_COLOUR, zorder=0)
