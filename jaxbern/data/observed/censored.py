"""`Censored` and `Binned`: rows of one variable that are known to lie between two ends."""

from types import ModuleType
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.data.observed.observations import Given, Observations, Reading
from jaxbern.data.weights import read_column
from jaxbern.domains.components import Densities
from jaxbern.domains.interval import Ends, read_ends
from jaxbern.numerics.arrays import Numbers, as_numbers, namespace
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.precision import float_dtype
from jaxbern.numerics.status import Checks, Status, checked, keeping_first, list_rows


@entry_point
class Censored(Observations):
    """Each row lies in (lower, upper]. Equal ends are an exact value, and an end may be infinite.

    Args:
        lower, upper: a column each, or one number for all the rows.
        truncation: `(low, high)`, outside which a row would never have been seen, such as a
            deductible or an age at entry. Each is a column or one number, and may be infinite.

    Example:
        >>> times = jb.Censored.right([2, 3, 5, 8, 8], censored=[0, 0, 0, 1, 1])
        >>> jb.fit(times, (0, 20), order=4).density.sf(8)
        Array(0.39, dtype=float32)
    """

    lower: Numbers
    upper: Numbers
    truncation: Ends | None = None

    @classmethod
    @entry_point
    def right(cls, time: Table, censored: Table, truncation: Ends | None = None) -> Self:
        """Rows that are exact, or that lie past their `time` where `censored` is true."""
        (times, flags), _ = _columns({"time": time, "censored": censored})
        xp, unclear = namespace(times, flags), (flags != 0) & (flags != 1)
        Checks().refuse_rows(
            flags,
            unclear,
            Status.BAD_OBSERVATIONS,
            "censored must be true or false, not {}. Compare it with the code for a censored row, "
            "as in status == 1.",
        )
        times = times * 1.0
        upper = xp.where(unclear, np.nan, xp.where(flags == 1, np.inf, times))
        return cls(times, upper.astype(times.dtype), truncation)

    def read(self, given: Given) -> Reading:
        named = {"lower": self.lower, "upper": self.upper} | _name_window(self.truncation)
        columns, dtype = _columns(named)
        kept = given.kept(self.lower, len(columns[0]))
        ends = (-np.inf, np.inf) if given.bounds is None else read_ends(given.bounds)
        found = _check(columns, ends, kept, dtype=dtype, is_sample=given.is_sample)
        window = None if self.truncation is None else found.window
        return Reading(Censored(*found.ends, window), found.typical, given.counts, found.status)

    def likelihoods(self, components: Densities) -> Array:
        exact = jnp.equal(self.lower, self.upper)
        heights = components.pdf(jnp.where(exact, self.lower, 0.0))
        return jnp.where(exact[:, None], heights, components.probability(self.lower, self.upper))

    def chances(self, components: Densities) -> Array | None:
        if self.truncation is None:
            return None
        return components.probability(*self.truncation, closed=True)


@entry_point
class Binned(Observations):
    """`counts[k]` rows lie in (edges[k], edges[k + 1]]. The outer edges may be infinite.

    Args:
        truncation: as for `Censored`.

    Example:
        >>> brackets = jb.Binned([0, 10, 20, 40], counts=[30, 50, 20])
        >>> jb.fit(brackets, (0, 40), order=5).density.cdf([10, 20])
        Array([0.34, 0.78], dtype=float32)
    """

    edges: Table
    counts: Table
    truncation: Ends | None = None

    def read(self, given: Given) -> Reading:
        edges, counts = read_column(self.edges, "edges"), read_column(self.counts, "counts")
        if len(edges) != len(counts) + 1:
            raise ValueError(
                f"Binned needs one more edge than counts, not {len(edges):,} and {len(counts):,}. "
                "An open bracket ends at np.inf."
            )
        if given.counts is not None:
            raise ValueError("Binned has its counts already. Leave out counts=.")
        unordered, checks = ~(edges[1:] > edges[:-1]), Checks()
        message = "edges must rise, but do not after {}."
        checks.refuse_rows(edges, unordered, Status.BAD_OBSERVATIONS, message)
        rows = Censored(edges[:-1], edges[1:], self.truncation)
        reading = rows.read(given._replace(counts=counts))
        return reading._replace(status=keeping_first(checks.status, reading.status))


def _name_window(truncation: Any) -> dict[str, Any]:
    if truncation is None:
        return {}
    if not isinstance(truncation, tuple | list) or [a is None for a in truncation] != [False] * 2:
        raise ValueError(
            "truncation must be (low, high), each a number or a column. For no limit, use np.inf."
        )
    return dict(zip(["truncation's low end", "truncation's high end"], truncation, strict=True))


def _columns(named: dict[str, Any]) -> tuple[list[Numbers], np.dtype]:
    """Of one length, to which a single number is stretched; and the whole columns' precision."""
    arrays = [as_numbers(each, name) for name, each in named.items()]
    arrays = [read_column(a, name) if a.ndim else a for name, a in zip(named, arrays, strict=True)]
    lengths = {name: len(a) for name, a in zip(named, arrays, strict=True) if a.ndim}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        raise ValueError(f"Censored needs columns of one length, with some rows, not {lengths}.")
    columns = [namespace(a).broadcast_to(a, (max(lengths.values()),)) for a in arrays]
    return columns, float_dtype(*(a for a in arrays if a.ndim))


class _Checked(NamedTuple):
    ends: Ends
    """Within the row's window. A dropped row has the whole line for both."""
    window: Ends
    typical: Numbers
    status: Numbers


@checked
def _check(
    xp: ModuleType,
    columns: list[Numbers],
    support: Ends | None,
    kept: Numbers,
    *,
    dtype: np.dtype,
    is_sample: bool,
) -> _Checked:
    checks, line = Checks(), (-np.inf, np.inf)
    # Ends that are equal in the result's precision are equal in a plain call too.
    lower, upper, floor, ceiling = (
        xp.where(kept, xp.asarray(each).astype(dtype), line[place % 2]).astype(np.float64)
        for place, each in enumerate([*columns, *line][:4])
    )

    def refuse(faulty: Numbers, message: str, status: Status = Status.BAD_OBSERVATIONS) -> None:
        rows = faulty & kept
        checks.refuse(rows, status, lambda: message.format(list_rows(np.c_[*columns[:2]], rows)))

    refuse(
        xp.isnan(lower) | xp.isnan(upper) | xp.isnan(floor) | xp.isnan(ceiling),
        "An end, or its truncation, is missing: {}. Write an open end as np.inf or -np.inf.",
        Status.NOT_FINITE,
    )
    refuse(lower > upper, "Some ends are reversed, with lower above upper: {}.")
    refuse(~(floor < ceiling), "The truncation needs low below high, but is empty for {}.")
    exact = lower == upper
    refuse(exact & xp.isinf(lower), "An exact value is infinite: {}.", Status.NOT_FINITE)
    astray = ((lower < floor) & xp.isfinite(lower)) | ((upper > ceiling) & xp.isfinite(upper))
    refuse(
        astray | (~exact & ((lower >= ceiling) | (upper <= floor))),
        "Some rows lie outside their truncation, and so could not have been seen: {}.",
    )
    for end, side in [(lower, "below"), (upper, "above")] * is_sample:
        checks.refuse(
            xp.all(xp.isinf(end)) & xp.any(kept),
            Status.BAD_OBSERVATIONS,
            lambda side=side: (  # type: ignore[misc]
                f"Every row is open {side}, so nothing says where the distribution lies. It needs "
                "an exact row, or one with a finite end on that side."
            ),
        )
    if support is None:
        refuse(~exact, 'support="range" needs exact values, not {}. Give it as (low, high).')
    low, high = line if support is None else (end.astype(np.float64) for end in support)
    lower, upper = xp.where(lower < floor, floor, lower), xp.where(upper > ceiling, ceiling, upper)
    refuse(
        ~exact & ((lower >= high) | (upper <= low)) & (low < high),
        "Some rows leave no room inside the support: {}. Widen it, or drop those rows.",
        Status.OUTSIDE_SUPPORT,
    )
    ends = xp.stack([xp.maximum(lower, low), xp.minimum(upper, high)])
    known = xp.isfinite(ends)
    middles = xp.where(known, ends, 0.0).sum(axis=0) / xp.maximum(known.sum(axis=0), 1)
    typical = xp.where(exact, lower, middles)
    stand_in = xp.max(typical, where=known.any(axis=0), initial=-np.inf)
    typical = xp.where(known.any(axis=0), typical, stand_in)
    lower, upper, floor, ceiling, typical = (
        each.astype(dtype) for each in (lower, upper, floor, ceiling, typical)
    )
    return _Checked((lower, upper), (floor, ceiling), typical, checks.status)
