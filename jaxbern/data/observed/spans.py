"""`Censored` rows as a summary of bounded size: the exact ones, the others, and the truncation."""

from types import ModuleType
from typing import NamedTuple

import jax
import numpy as np

from jaxbern.data.intervals import Summary, summarise
from jaxbern.data.observed.censored import Censored
from jaxbern.data.sample import Sample
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.lanes import numpy_or_lanes

MOST_SPANS = 512
"""More rows than these are grouped. Up to `_RUNS` distinct ones still stay as they are."""

_SLABS = 16
_RUNS = MOST_SPANS - 4 * _SLABS
"""Each slab begins a new group for each of the four ways in which ends can be infinite."""

_CAPACITIES = 64, 192, MOST_SPANS
"""The sizes that a plain call compiles."""


class Spans(NamedTuple):
    """In float64. They may overlap, and have infinite ends."""

    lower: Numbers
    upper: Numbers
    mass: Numbers


class Incomplete(NamedTuple):
    """The log-likelihood is the exact rows', plus the sum of mass x log P(span)."""

    spans: Spans
    """The inexact rows; and then the windows of truncation, whose masses are negative."""
    holds: Numbers
    """Shape (spans, point masses): 1 where the span holds that point mass."""
    surprise: Numbers
    """Shape (2, 2): standard normal draws, with which a refit varies what the data leave open."""

    @property
    def matters(self) -> Numbers:
        """False if every row is exact, and none truncated."""
        return (self.spans.mass != 0).any()


def summarise_censored(
    sample: Sample, rows: Censored, named: Numbers | None
) -> tuple[Summary, Incomplete | None]:
    """The first is of the exact rows. `named` is as for `summarise`."""
    exact, has_exact, groups = _split(sample, rows)
    if not is_traced(groups):
        groups = [_padded(each) for each in groups]
    summary, incomplete = _join(summarise(exact, named).padded(), has_exact, groups)
    return summary, incomplete if is_traced(incomplete) or incomplete.matters else None


@numpy_or_lanes
def _split(xp: ModuleType, sample: Sample, rows: Censored) -> tuple[Sample, Numbers, list[Spans]]:
    ones = xp.ones(len(sample.values))
    mass, repeats = (ones if each is None else each for each in (sample.mass, sample.repeats))

    def spans_of(lower: Numbers, upper: Numbers, mass: Numbers) -> Spans:
        says_nothing = (lower < sample.low) & (upper >= sample.high)
        says_nothing |= xp.isinf(lower) & xp.isinf(upper)
        return _grouped(xp, lower.astype(float), upper.astype(float), mass * ~says_nothing)

    exact = (rows.lower == rows.upper) & (mass > 0)
    groups = [spans_of(rows.lower, rows.upper, mass * ~exact)]
    if rows.truncation is not None:
        groups.append(spans_of(*rows.truncation, mass))
    # With no exact rows, the typical values stand in for them until `_join`.
    taken = xp.where(exact.any(), exact, mass > 0)
    values = xp.where(taken, sample.values, xp.max(sample.values, where=taken, initial=-np.inf))
    own = sample._replace(values=values, mass=mass * taken, repeats=repeats * taken)
    return own, exact.any(), groups


@numpy_or_lanes
def _join(
    xp: ModuleType, summary: Summary, has_exact: Numbers, groups: list[Spans]
) -> tuple[Summary, Incomplete]:
    data, atoms, rest, on_bounds = summary
    atoms = atoms._replace(mass=atoms.mass * has_exact, variance=atoms.variance * has_exact)
    groups = [groups[0], *(each._replace(mass=-each.mass) for each in groups[1:])]
    lower, upper, mass = spans = Spans(*map(xp.concatenate, zip(*groups, strict=True)))
    # A window holds its low end, and a row does not.
    above = (atoms.values > lower[:, None]) | (
        (atoms.values == lower[:, None]) & (mass < 0)[:, None]
    )
    holds = 1.0 * (above & (atoms.values <= upper[:, None]))
    summary = Summary(data, atoms, rest * has_exact, on_bounds * has_exact)
    return summary, Incomplete(spans, holds, xp.zeros((2, 2)))


def _padded(spans: Spans) -> Spans:
    kept = spans.mass > 0
    padding = 0, next(each for each in _CAPACITIES if each >= kept.sum()) - kept.sum()
    fills = -np.inf, np.inf, 0.0
    return Spans(
        *(np.pad(a[kept], padding, constant_values=b) for a, b in zip(spans, fills, strict=True))
    )


def _grouped(xp: ModuleType, lower: Numbers, upper: Numbers, mass: Numbers) -> Spans:
    """Slabs of the lower ends are cut into runs of the upper ends."""
    lower, upper = xp.where(mass > 0, lower, -np.inf), xp.where(mass > 0, upper, np.inf)
    if len(mass) <= MOST_SPANS:
        return Spans(lower, upper, mass)

    def changes(*columns: Numbers) -> Numbers:
        return xp.append(False, xp.stack([a[1:] != a[:-1] for a in columns]).any(axis=0))

    def cut(count: int, *columns: Numbers) -> Numbers:
        """Into so many runs with equally many distinct rows."""
        rank = xp.cumsum(changes(*columns))
        return xp.floor(rank * (count / (rank[-1] + 1.0))).astype(np.int32)

    order = xp.lexsort((upper, lower))
    lower, upper, mass = lower[order], upper[order], mass[order]
    slab = 4 * cut(_SLABS, lower, upper) + 2 * xp.isinf(lower) + xp.isinf(upper)
    order = xp.lexsort((upper, slab))
    lower, upper, mass, slab = lower[order], upper[order], mass[order], slab[order]
    labels = xp.cumsum(changes(slab, cut(_RUNS, lower, upper)))

    def total(values: Numbers) -> Numbers:
        if xp is np:
            return np.bincount(labels, mass * values, MOST_SPANS)
        return jax.ops.segment_sum(mass * values, labels, MOST_SPANS)

    # Gaps from a group's first row keep equal rows exactly as they are.
    firsts = xp.searchsorted(labels, np.arange(MOST_SPANS)).clip(max=len(mass) - 1)
    ends, held = xp.stack([lower, upper]), total(1.0)
    finite = xp.where(xp.isinf(ends), 0.0, ends)
    gaps, divisor = finite - finite[:, firsts[labels]], xp.where(held > 0, held, 1.0)
    shifts = xp.stack([total(each) for each in gaps]) / divisor
    # A group of narrow spans must cover what they covered together.
    scatter = total((gaps - shifts[:, labels]).mean(axis=0) ** 2) / divisor
    width = xp.diff(finite[:, firsts] + shifts, axis=0)[0]
    wider = xp.sqrt(xp.where(scatter > 0, width**2 + 12 * scatter, 1.0)) - width
    wider = xp.where((scatter > 0) & xp.isfinite(ends[:, firsts]).all(axis=0), wider / 2, 0.0)
    lower, upper = ends[:, firsts] + shifts
    return Spans(lower - wider, upper + wider, held)
