"""The scales on which a regression sees its covariates and its response."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from jaxbern.distributions.links import Link, inside
from jaxbern.numerics.arrays import Numbers, library
from jaxbern.numerics.precision import TINY
from jaxbern.regression.covariates import Columns

_TYPICAL_ROWS = 2048
"""So many rows settle a link, a centre and a spread well enough."""

_REACH = 0.3
"""A link turns straight at about this share of the data's range. If it bent further, a wide atom's
tail would give the moments of values that the data never came near."""

_LOGARITHM_REACH = 3.0
"""For the link that stands for the logarithm: so far past the data that it has hardly turned."""

_KNEES = 0.1, 0.3, 1.0, 3.0
"""On the line, in median distances from the anchor."""

_REACHES = _REACH, 0.01, 0.03, 0.1, _LOGARITHM_REACH
"""From a bound, in distances to the farthest row."""

_GAIN_PER_ROW, _GAIN = 0.02, 2.0
"""The log-likelihood by which a link must beat the plainest one: for each row, and in all."""

_TIE = 1e-9
"""The earlier link wins by this much, so that rounding does not choose between equals."""

_CATEGORY_STEP = 2.0
"""What multiplies an indicator. Two values that are equally common lie so many deviations apart."""

_RIDGE = 1e-3
"""It keeps a regression on standardised features defined when they repeat one another."""


def typical_rows(xp: ModuleType, mass: Numbers) -> Numbers:
    """The places of some rows, each as often as its mass deserves."""
    running = xp.cumsum(mass)
    # An irrational offset keeps the levels off the rows' edges, where rounding would choose.
    levels = (np.arange(_TYPICAL_ROWS) + 0.5**0.5) / _TYPICAL_ROWS
    return xp.minimum(xp.searchsorted(running, running[-1] * levels), len(mass) - 1)


def choose_link(
    xp: ModuleType, x: Numbers, like: Link, size: Numbers, features: Numbers | None = None
) -> Link:
    """The link under which x is likeliest to be normal about a linear function of `features`.

    This is Box and Cox's choice. `x` holds typical rows of `size` observations, and `like` gives
    the support.
    """
    anchor, knee, reach = (each[:, None] for each in _links_to_try(xp, x, like))
    links = Link(like.low, like.high, anchor, knee, reach, like.opened)
    images, log_slopes = links(inside(links, x))
    residuals = images - images.mean(axis=1, keepdims=True)
    if features is not None:
        gram = features @ features.T / len(x) + _RIDGE * np.eye(len(features))
        residuals -= xp.linalg.solve(gram, features @ residuals.T / len(x)).T @ features
    scores = log_slopes.mean(axis=1) - xp.log(xp.mean(residuals**2, axis=1) + TINY) / 2
    places = np.arange(len(scores))
    best = xp.argmax(scores + (places == 0) * (_GAIN_PER_ROW + _GAIN / size) - _TIE * places)
    return Link(like.low, like.high, anchor[best, 0], knee[best, 0], reach[best, 0], like.opened)


def _links_to_try(xp: ModuleType, x: Numbers, like: Link) -> tuple[Numbers, Numbers, Numbers]:
    """Anchors, knees and reaches. The plainest link is first."""
    if not any(like.opened):
        return xp.zeros(1), xp.ones(1), xp.reshape(like.high - like.low, 1)
    if not all(like.opened):
        reach = abs(x - like._bound()[0]).max() * np.array(_REACHES)
        return xp.zeros_like(reach), xp.ones_like(reach), xp.where(reach > 0, reach, 1.0)
    anchors = xp.stack([xp.median(x), x.min(), x.max()])
    reach = _REACH * xp.where(x.max() > x.min(), x.max() - x.min(), 1.0)
    knees = _typical(xp, abs(x - anchors[:, None]))[:, None] * np.array(_KNEES)
    # The last is the logarithm, for data of one sign.
    one_sign, least = x.min() * x.max() > 0, xp.where(x == 0, np.inf, abs(x)).min()
    anchors = xp.hstack([anchors[0], xp.repeat(anchors, len(_KNEES)), ~one_sign * anchors[0]])
    knees = xp.hstack([2 * reach, knees.ravel(), xp.where(one_sign, least / 2, np.inf)])
    reaches = xp.append(
        xp.full(len(knees) - 1, reach), xp.maximum(reach, _LOGARITHM_REACH * abs(x).max())
    )
    return anchors, xp.minimum(knees, 2 * reaches), reaches


def _typical(xp: ModuleType, distances: Numbers) -> Numbers:
    """The median of the positive ones on the last axis, or 1 if there are none."""
    middle = (distances.shape[-1] + xp.sum(distances == 0, axis=-1, keepdims=True) - 1) // 2 + 1
    middle = xp.minimum(middle, distances.shape[-1] - 1)
    found = xp.take_along_axis(xp.sort(distances, axis=-1), middle, axis=-1)[..., 0]
    return xp.where(found > 0, found, 1.0)


class Scaling(NamedTuple):
    """Each number gives two features: itself, and its image under a link that makes it more normal.

    Each category gives an indicator. All are centred, and the numbers are standardised.
    """

    link: Link
    centre: Numbers
    factor: Numbers

    def features(self, table: Numbers, columns: Columns) -> Numbers:
        """From shape (rows, columns) to (features, rows)."""
        raw = _unscaled(self.link, table, columns)
        return (raw - self.centre[:, None]) * self.factor[:, None]


def fit_scaling(
    xp: ModuleType, table: Numbers, mass: Numbers, typical: Numbers, columns: Columns
) -> Scaling:
    """`typical` holds the places of some rows of `table`."""
    line = Link(np.float64(-np.inf), np.float64(np.inf), 0, 1, 1, (True, True))
    size, places = mass.sum(), _numeric(columns)

    def link_of(x: Numbers) -> Numbers:
        link = choose_link(xp, x, line, size)
        return xp.stack([link.anchor, link.knee, link.reach])

    numbers = table[typical][:, places].T
    found = xp.apply_along_axis(link_of, 1, numbers) if len(places) else np.zeros((0, 3))
    anchor, knee, reach = found.T[..., None]
    link = Link(line.low, line.high, anchor, knee, reach, line.opened)
    raw = _unscaled(link, table[typical], columns)
    # A column that is nearly always the same may have its other values in no typical row.
    ends = table.min(axis=0), table.max(axis=0)
    ranges = xp.ptp(_unscaled(link, xp.stack(ends), columns), axis=1)
    spread = xp.maximum(raw.std(axis=1), ranges / _TYPICAL_ROWS**0.5)
    factor = xp.where(ranges > 0, 1 / xp.where(ranges > 0, spread, 1.0), 0.0)
    is_number = np.arange(len(raw)) < 2 * len(places)
    return Scaling(link, raw.mean(axis=1), xp.where(is_number, factor, _CATEGORY_STEP))


def _numeric(columns: Columns) -> np.ndarray:
    return np.flatnonzero([column.categories is None for column in columns])


def _unscaled(link: Link, table: Numbers, columns: Columns) -> Numbers:
    numbers = table[:, _numeric(columns)].T
    indicators = [
        table[:, place] == np.arange(len(column.categories))[:, None]
        for place, column in enumerate(columns)
        if column.categories
    ]
    return library(link, table).concatenate([numbers, link(numbers)[0], *indicators])
