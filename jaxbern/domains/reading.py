"""From a caller's `support` and `base` to a domain."""

from typing import Literal

import numpy as np

from jaxbern.distributions.bases import Base, ends_of, read_base
from jaxbern.domains.interval import Bounds, Interval, make_interval, read_ends
from jaxbern.domains.simplex import LabelledSimplex, Simplex

type Support = Bounds | Simplex | None
type BaseChoice = Base | Literal["fitted"] | None

type Domain = Interval | LabelledSimplex
"""Each has its number of `parts`, the result's `dtype`, a `status`, and a density's `template`."""


def read_support(
    support: Support, base: BaseChoice, has_parts: bool = False
) -> tuple[Support, Base | None]:
    """The support, and the caller's own base if there is one. It is None only for compositions."""
    if isinstance(support, Simplex) or (support is None and has_parts):
        if base is not None:
            raise ValueError("A base is for one variable, and not for compositions.")
        return support, None
    own = None if base is None or (isinstance(base, str) and base == "fitted") else read_base(base)
    return ends_of(own) if support is None else support, own


def read_domain(support: Support, dtype: np.dtype, base: Base | None = None) -> Domain:
    """A domain that has no data to be taken from."""
    bounds, own = read_support(support, base)
    if isinstance(bounds, Simplex):
        return LabelledSimplex(bounds.parts, np.ones((), dtype))
    ends = None if bounds is None else read_ends(bounds)
    interval = None if ends is None else make_interval(ends, dtype)
    if interval is None or (own is None and (any(interval.opened) or base is not None)):
        raise ValueError(
            "Without data the support must be a finite (low, high) or jb.Simplex(parts), not "
            f"{support!r}. In minimize, an unbounded one needs a base that sets its scale, such as "
            "base=numpyro.distributions.Normal(0, 1)."
        )
    return interval.over(own, own is not None)
