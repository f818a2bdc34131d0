"""From a caller's arguments to the right kind of data."""

from typing import Any

import numpy as np

from jaxbern.constraints.anchoring import require_possible
from jaxbern.constraints.domains.domain import Domain
from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.domains.simplex import SimplexData
from jaxbern.distributions.bases import ends_of, read_base
from jaxbern.inputs.compositions import Simplex, has_parts
from jaxbern.inputs.sample import open_ends, read_support
from jaxbern.numerics.arrays import is_traced, namespace


def read_data(
    x: Any,
    support: Any,
    constraints: list[Any],
    counts: Any = None,
    sample_weight: Any = None,
    base: Any = None,
) -> IntervalData | SimplexData:
    """Checked data. One variable has the user's `base`, but not yet a fitted one."""
    if isinstance(support, Simplex) or (support is None and has_parts(x)):
        if base is not None:
            raise ValueError("A base is for one variable, and not for compositions.")
        return SimplexData(x, support, constraints, counts, sample_weight)
    own = base is not None and not (isinstance(base, str) and base == "fitted")
    base = read_base(base) if own else base
    if support is None:
        support = ends_of(base) if own else (-np.inf, np.inf)
    data = IntervalData(x, support, constraints, counts, sample_weight)
    require_possible(constraints, data.opened, base)
    if not own:
        return data
    data = data.on_base(base)
    logs = data.base_log_likelihood()
    if not is_traced(logs) and not np.isfinite(logs):
        raise ValueError(
            "The base's density must be positive and finite at every row of x, and its support "
            "must hold the one given."
        )
    unit, given = data.sample.values, data.given
    if not is_traced(unit, given):
        lost = (abs(unit - 0.5) > 0.499) & (given.values > given.low) & (given.values < given.high)
        if np.average(lost, weights=given.mass) > 0.25:
            raise ValueError(
                "Much of x lies in the outer thousandth of the base, where no order can follow it. "
                "Move or widen the base, or leave it out."
            )
    return data


def read_domain(support: Any, constraints: list[Any], dtype: np.dtype) -> Domain:
    """A support with no data: one point on it stands in for them."""
    if isinstance(support, Simplex):
        return SimplexData(np.eye(1, support.parts, dtype=dtype), support, constraints, None, None)
    ends = None if support is None else read_support(support)
    if ends is None or any(open_ends(ends)):
        raise ValueError(
            "Without data the support must be a finite (low, high) or jb.Simplex(parts), "
            f"not {support!r}."
        )
    xp = namespace(ends[0])
    point = xp.where(xp.isfinite(ends[0]), ends[0], 0).astype(dtype)
    return IntervalData(point[None], ends, constraints, None, None)
