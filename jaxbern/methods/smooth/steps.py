"""From intervals with masses to a smooth density, in float64 and for one lane.

1. `mesh` lays out cells that follow the data.
2. `cells` counts the intervals in them, and in coarser bins.
3. `average` weighs the `members`, each fitted to the bins.
4. `details` adds what the counts show and the average lacks.
5. `tails` says how the density goes on past the data.
6. A spline is given the cells' probabilities.

Every step is a fixed series of array operations, and a derivative goes through them.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.data.intervals import Intervals
from jaxbern.distributions.spline import Spline
from jaxbern.methods.smooth import cells, members, mesh, tails
from jaxbern.methods.smooth.average import average
from jaxbern.methods.smooth.details import add_details
from jaxbern.methods.smooth.mesh import CELLS, Extent, Support
from jaxbern.methods.smooth.scales import make_terms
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

_MATCHING_STEPS = 4
"""Each leaves about half of the gap between a spline's cell probabilities and their goals."""


class Recipe(NamedTuple):
    """The parts of the estimator, for an ablation to leave out."""

    usual: members.Members = members.USUAL
    fine: members.Members | None = members.FINE
    details: bool = True


def estimate(
    data: Intervals, support: Support, recipe: Recipe, refit: bool = False
) -> tuple[Spline, Array]:
    """The density, and its effective number of parameters."""
    extent, noise = mesh.find_extent(data, support), _REFIT_NOISE if refit else 1.0
    knots = mesh.make_knots(data, extent, support, noise)
    probabilities, (counts, variances), freedom = _averaged(data, knots, extent, support, recipe)
    probabilities += FLOOR / data.mass.sum() / CELLS
    if recipe.details:
        probabilities = add_details(probabilities, counts, variances * noise)
    tail = tails.find_tails(data, knots, extent, support)
    probabilities = tails.taper(probabilities, knots, extent, tail)
    return to_spline(knots, probabilities, tail.scale, tail.far_index), freedom


def _averaged(
    data: Intervals, knots: Array, extent: Extent, support: Support, recipe: Recipe
) -> tuple[Array, Array, Array]:
    """The cells' probabilities; their counts and the counts' variances; and the average's freedom.

    Coarse intervals take two rounds. The first spreads each evenly, and counts too few rows to
    follow the steps that this makes. The second shares each out as the first estimate does.
    """
    widths, total = jnp.diff(knots), data.mass.sum()
    bin_widths, moments = cells.to_bins(jnp.stack([widths, widths * (knots[1:] + knots[:-1]) / 2]))
    capped = jnp.minimum(data.size, _STAIRCASE * (total**2 / (data.mass @ data.mass)) ** 3)

    ends = cells.locate(data, knots)

    def one_round(shape: Array, size: Array) -> tuple[Array, Array, Array]:
        counts = cells.expected_counts(data, ends, shape + 1e-9)
        binned = cells.to_bins(counts[0]) * (size / total) + (_FEW / data.size) ** 4 / cells.BINS
        shares = (binned + 1 / cells.BINS) / (size + 1)
        terms = make_terms(moments / bin_widths, bin_widths, shares, extent, support)
        probabilities, freedom = average(binned, terms, recipe.usual, recipe.fine)
        return cells.to_cells(probabilities, widths), counts, freedom

    def step(last: Any, plan: tuple[Array, Array]) -> tuple[Any, None]:
        return when(plan[0], lambda: one_round(last[0], plan[1]), last), None

    plans = jnp.stack([True, capped < data.size]), jnp.stack([capped, data.size])
    return lax.scan(step, (jnp.ones(CELLS), jnp.ones((2, CELLS)), jnp.zeros(())), plans)[0]


def to_spline(knots: Array, probabilities: Array, tail_scale: Array, tail_index: Array) -> Spline:
    """The spline that gives the cells these positive probabilities, as nearly as it can."""
    widths = jnp.diff(knots)
    spline = Spline(knots, jnp.zeros(len(knots) + 1), tail_scale, tail_index)
    areas = jnp.exp(spline.log_areas())

    def weights_of(heights: Array) -> Array:
        # An end's height goes on from the last two cells', by the half of a cell that is left.
        ends = heights[np.array([0, -1])]
        ends *= jnp.sqrt(jnp.clip(ends / heights[np.array([1, -2])], 0.1, 10))
        return jnp.concatenate([ends[:1], heights, ends[1:]]) * areas

    def match(heights: Array, _: None) -> tuple[Array, None]:
        reached = spline.pieces(weights_of(heights))[0] @ np.ones(3)
        return heights * (probabilities / reached), None

    return spline.with_weights(
        weights_of(lax.scan(match, probabilities / widths, length=_MATCHING_STEPS)[0])
    )
