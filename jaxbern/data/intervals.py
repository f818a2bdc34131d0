"""One variable as point masses, and as a bounded number of intervals with masses for the rest."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbern.data import ties
from jaxbern.data.distinct import Distinct, find_distinct
from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import Numbers, is_traced, library, namespace, without_derivative
from jaxbern.numerics.lanes import numpy_or_lanes, seldom
from jaxbern.numerics.sorting import search_sorted

MOST_INTERVALS = 2048

_CAPACITIES = 256, 768, MOST_INTERVALS
"""The sizes that a plain call compiles. Padding to the largest would slow a small fit."""

_LEVELS = np.sin(np.linspace(0, np.pi / 2, MOST_INTERVALS + 1)[1:]) ** 2
"""Where more distinct values than that are cut. The cuts crowd toward the tails."""

_LEAST_MASS = 1e-12
"""A row whose weight is lost in the rounding of a running sum keeps this much."""

_NONE = np.zeros(0, int)

_GAP = 8.0
"""A run of values spans a gap if it is so many times as wide as a run beside it."""


class Intervals(NamedTuple):
    """Ascending, in float64. Copies of the last, with no mass, may follow the others.

    A value stands for the cell that it may have been rounded from.
    """

    lower: Numbers
    upper: Numbers
    mass: Numbers
    """How many observations lie in the interval."""
    variance: Numbers
    """Of `mass`, which it equals but for unequal weights and heaps."""

    @property
    def centres(self) -> Numbers:
        return (self.lower + self.upper) / 2

    @property
    def levels(self) -> jax.Array:
        """The share of the mass below each centre."""
        xp = library(self)
        levels = (xp.cumsum(self.mass) - self.mass / 2) / self.mass.sum()
        return xp.where(self.mass > 0, levels, xp.max(levels * (self.mass > 0)))

    def quantiles(self, levels: Numbers) -> jax.Array:
        """For a few levels. They are interpolated between the centres."""
        xp = library(self)
        own, centres = self.levels, self.centres
        above = search_sorted(own, xp.asarray(levels)).clip(1, len(own) - 1)
        rise = own[above] - own[above - 1]
        share = xp.clip((levels - own[above - 1]) / xp.where(rise > 0, rise, 1.0), 0, 1)
        return centres[above - 1] + share * (centres[above] - centres[above - 1])

    @property
    def size(self) -> Numbers:
        """The effective number of observations. Heaps leave at least one for each value."""
        xp = library(self)
        total = self.mass.sum()
        return xp.maximum(total / self.dispersion, xp.minimum(xp.sum(self.mass > 0), total))

    @property
    def dispersion(self) -> Numbers:
        """The variance of a count over its mean."""
        return self.variance.sum() / self.mass.sum()

    def padded(self, size: int) -> "Intervals":
        count, places = len(self.mass), np.arange(size)
        lower, upper, mass, variance = namespace(self).stack(self)[:, places.clip(max=count - 1)]
        return Intervals(lower, upper, mass * (places < count), variance * (places < count))


class Atoms(NamedTuple):
    """The point masses, in ascending order, and then places with no mass."""

    values: Numbers
    mass: Numbers
    variance: Numbers


class Summary(NamedTuple):
    intervals: Intervals
    atoms: Atoms
    continuous: Numbers
    """The mass that is not in atoms. If it is 0, the intervals only say where the atoms are."""
    on_bounds: Numbers
    """The shares of the observations that lie exactly on the low and the high bound."""

    def padded(self) -> "Summary":
        """A concrete summary takes one of a few sizes, so that a new sample seldom compiles."""
        if is_traced(self):
            return self
        count = len(self.intervals.mass)
        size = next(each for each in _CAPACITIES if each >= count)
        return self._replace(intervals=self.intervals.padded(size))


@numpy_or_lanes
def summarise(xp: ModuleType, sample: Sample, named: Numbers | None) -> Summary:
    """`named` holds the values of the point masses, or is None for the ties to decide."""
    distinct, bounds = find_distinct(xp, sample), xp.stack([sample.low, sample.high]).astype(float)
    ends = np.arange(2) * distinct.last
    on_bounds = (distinct.at(ends) == bounds) * distinct.sums(xp, ends, ends + 1)[1] / sample.size

    tied = distinct.last + 1 < distinct.rows[-1]
    if xp is np and not tied and named is None and not _is_large(distinct):
        return _untied(distinct, on_bounds)

    # Any value with a 1,300th of the rows is among these.
    seen = _at_levels(xp, distinct)
    rows = distinct.sums(xp, seen, seen + 1)[0] * xp.append(True, seen[1:] > seen[:-1])
    steps, excess, chosen = _read_ties(xp, tied, distinct, seen, rows, bounds)
    if named is None:
        held, places = chosen < len(seen), seen[xp.minimum(chosen, len(seen) - 1)]
        named = distinct.at(places)
    else:
        named = xp.sort(named.astype(sample.low.dtype))
        places = xp.minimum(search_sorted(distinct.values, named), distinct.last)
        held = (distinct.values[places] == named) & (xp.diff(named, prepend=-np.inf) > 0)
    taken = held * distinct.sums(xp, places, places + 1)
    atoms = Atoms(named.astype(float), taken[1], taken[2])

    nothing_left = held.sum() > distinct.last
    taken = taken * ~nothing_left
    excess = excess * ~((places[:, None] == seen) & held[:, None]).any(axis=0)
    cuts = _cut_at_gaps(xp, distinct, _at_levels(xp, distinct, places, taken[0]))
    nearest = search_sorted(seen, cuts) if _is_large(distinct) else cuts
    dispersion = ties.heap_dispersion(xp, rows, excess)[nearest]
    mean, reach, mass, squares = _runs(xp, distinct, cuts, places, taken)
    reach += steps[nearest] / 2
    lower, upper = (xp.clip(mean + side * reach, *bounds) for side in (-1, 1))
    variance = xp.where(nothing_left, mass**2, squares * dispersion)
    intervals = _compact(xp, Intervals(lower, upper, mass, variance))
    return Summary(intervals, atoms, mass.sum() * ~nothing_left, on_bounds)


def _read_ties(
    xp: ModuleType, tied: Numbers, distinct: Distinct, seen: Numbers, rows: Numbers, bounds: Numbers
) -> tuple[Numbers, Numbers, Numbers]:
    """For the values `seen`: their rounding steps, their heaps, and which are point masses."""

    def read(distinct: Distinct, seen: Numbers, rows: Numbers, bounds: Numbers) -> Any:
        neighbours = distinct.neighbours(xp, seen)
        excess = ties.heap_excess(xp, rows, neighbours)
        on_bound = (distinct.at(seen) == bounds[:, None]).any(axis=0)
        chosen = ties.find_point_masses(xp, rows, neighbours, excess, on_bound)
        return neighbours.step, excess, chosen.astype(int)

    none = xp.zeros(len(seen)), xp.zeros(len(seen)), xp.full(ties.MOST_POINT_MASSES, len(seen))
    return seldom(tied, read, none, distinct, seen, rows, bounds)


def _untied(distinct: Distinct, on_bounds: np.ndarray) -> Summary:
    """What `summarise` comes to when each row is its own interval. It saves a small fit a sixth."""
    values = distinct.values.astype(float)
    mass, squares = (np.diff(a).clip(_LEAST_MASS) for a in (distinct.mass, distinct.squares))
    none = np.zeros(ties.MOST_POINT_MASSES)
    return Summary(
        Intervals(values, values, mass, squares),
        Atoms(none + values[-1], none, none),
        mass.sum(),
        on_bounds,
    )


def _is_large(distinct: Distinct) -> bool:
    return len(distinct.values) > MOST_INTERVALS


def _at_levels(
    xp: ModuleType, distinct: Distinct, places: Numbers = _NONE, taken: Numbers = _NONE
) -> Numbers:
    """The indices of the values at `_LEVELS`, or of all the values if they are few enough.

    The levels are of the rows that remain, once so many are `taken` at these `places`.
    """
    every = xp.minimum(np.arange(min(len(distinct.values), MOST_INTERVALS)), distinct.last)
    if not _is_large(distinct):
        return every
    ranks = xp.ceil((distinct.rows[-1] - taken.sum()) * _LEVELS)
    before = distinct.rows[places + 1] - xp.cumsum(taken)
    ranks += xp.sum(taken[:, None] * (ranks > before[:, None]), axis=0)
    chosen = search_sorted(distinct.rows, ranks.astype(distinct.rows.dtype)) - 1
    chosen = xp.where(_LEVELS < 1, xp.minimum(chosen, distinct.last), distinct.last)
    return xp.where(distinct.last < MOST_INTERVALS, every, chosen)


def _cut_at_gaps(xp: ModuleType, distinct: Distinct, cuts: Numbers) -> Numbers:
    """`cuts` are the last indices of runs. One that closes a run across a gap moves back to it."""
    if not _is_large(distinct):
        return cuts
    counts = xp.diff(cuts, prepend=-1)
    first, final = distinct.at(xp.minimum(cuts - counts + 1, cuts)), distinct.at(cuts)
    spacing = xp.where(counts > _GAP, (final - first) / xp.maximum(counts - 1, 1), np.inf)
    beside = xp.minimum(xp.append(np.inf, spacing[:-1]), xp.append(spacing[1:], np.inf))
    across = (counts > 1) & (final - first > _GAP * counts * beside) & (cuts < cuts[-1])
    middles = ((first + final) / 2).astype(distinct.values.dtype)
    return xp.where(
        across, xp.maximum(search_sorted(distinct.values, middles) - 1, cuts - counts + 1), cuts
    )


def _runs(
    xp: ModuleType, distinct: Distinct, cuts: Numbers, places: Numbers, taken: Numbers
) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Each run's mean, its distance to the nearer end, its mass and its squared weights.

    The sums that are `taken` at `places` are left out.
    """
    starts = xp.append(0, cuts[:-1] + 1)
    within = ((starts <= places[:, None]) & (places[:, None] <= cuts)) * 1.0
    rows, mass, squares = distinct.sums(xp, starts, cuts + 1) - xp.einsum(
        "sp,pr->sr", taken, within
    )
    total = distinct.totals(xp, cuts + 1) - xp.einsum(
        "p,pr", taken[1] * distinct.at(places), within
    )
    mass, squares = (xp.where(rows > 0, xp.maximum(a, _LEAST_MASS), 0.0) for a in (mass, squares))
    first, final = distinct.at(xp.minimum(starts, cuts)), distinct.at(cuts)
    mean = total / xp.where(rows > 0, mass, 1.0)
    # Rounding is taken out, and a tied value's derivative stays shared among its rows.
    mean += without_derivative(xp.clip(mean, first, final) - mean)
    return mean, xp.where(first < final, xp.minimum(mean - first, final - mean), 0.0), mass, squares


def _compact(xp: ModuleType, data: Intervals) -> Intervals:
    """With those that have no mass replaced by copies of the last, at the end."""
    count, places = xp.cumsum(data.mass > 0), np.arange(1, len(data.mass) + 1)
    lower, upper, mass, variance = xp.stack(data)[
        :, search_sorted(count, xp.minimum(places, count[-1]))
    ]
    return Intervals(lower, upper, mass * (places <= count[-1]), variance * (places <= count[-1]))
