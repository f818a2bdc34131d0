"""The density of one variable, over its data."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbern.distributions.foreign import continuous_of, log_density, masses_of, support_of
from jaxbern.fitting.draws import Draws
from jaxbern.plotting.canvas import DATA_COLOUR, add_legend, name_axes
from jaxbern.plotting.shown import Shown

_MOST_CURVES = 100
_EVEN_POINTS = 400

_HEADROOM = 3.0
"""The axis reaches at most so many times the greatest height at the even points."""

_LEAST_STEM = 5e-4
"""A smaller point mass would be labelled 0.0%."""

_MANY_DECADES = 100.0
"""Positive data get a logarithmic axis if the greatest is so many times their median."""


class Axis(NamedTuple):
    """The horizontal one. A density is drawn so that areas on it are probabilities."""

    unit: float = 1.0
    log: bool = False

    def even(self, x: Any) -> np.ndarray:
        """Where values lie along the axis, in decades or in the data's units."""
        return np.log10(self.unit * np.asarray(x)) if self.log else self.unit * np.asarray(x)

    def value(self, place: np.ndarray) -> np.ndarray:
        return (10**place if self.log else place) / self.unit

    def stretch(self, x: np.ndarray) -> Any:
        """What multiplies a density at x."""
        return np.log(10) * x if self.log else np.full_like(x, 1 / self.unit)


def choose_axis(ax: Any, shown: Shown | None, log: bool | None, unit: float = 1.0) -> Axis:
    """A second curve keeps the axis of the first."""
    if log is None and ax.has_data():
        log = ax.get_xscale() == "log"
    if log is None and shown is not None and len(values := shown.values):
        log = values.min() > 0 and values.max() > _MANY_DECADES * np.median(values)
    if log:
        ax.set_xscale("log")
    return Axis(unit if shown is None else shown.unit, bool(log))


def draw_curve(
    ax: Any,
    axis: Axis,
    density: Any,
    shown: Shown | None,
    draws: Draws | None = None,
    level: float = 0.95,
    **style: Any,
) -> None:
    if np.prod(density.batch_shape) > _MOST_CURVES:
        raise ValueError(f"A plot takes at most {_MOST_CURVES} densities. Index the batch first.")
    top, is_first = ax.get_ylim()[1] if ax.has_data() else 0, not ax.lines
    places, held = map(np.asarray, masses_of(density))
    places, held = places[held > 0], held[held > 0]
    values, shares = (np.zeros(0),) * 2 if shown is None else (shown.values, shown.mass)
    free = ~np.isin(values.astype(places.dtype), places)
    values, shares = values[free], shares[free] / shares.sum()
    grid = _grid(axis, continuous_of(density), values)
    heights = np.exp(log_density(density, grid.reshape(-1, *[1] * len(density.batch_shape))))
    heights = heights.reshape(len(grid), -1) * axis.stretch(grid)[:, None]
    line, *_ = ax.plot(axis.unit * grid, heights, **style)
    colour = line.get_color()
    if len(values):
        look = {"color": DATA_COLOUR} if is_first else {"color": colour, "alpha": 0.2}
        _draw_histogram(ax, axis, density, values, shares, grid, look)
    if not density.batch_shape:
        _mark_masses(ax, axis.unit * places, held, colour)
    if draws is not None:
        # On a point mass a band is of its probability.
        off = grid[~np.isin(grid.astype(places.dtype), places)]
        for simultaneous, name in [(True, "simultaneous"), (False, "pointwise")]:
            limits = np.asarray(draws.band(off, level, simultaneous)) * axis.stretch(off)
            shade = {"alpha": 0.15 if simultaneous else 0.3, "color": colour, "linewidth": 0}
            label = f"{100 * level:g}% {name}" if is_first else None
            ax.fill_between(axis.unit * off, *limits, label=label, **shade)
    if draws is not None or "label" in style:
        add_legend(ax)
    ax.set_ylim(0, max(top, 1.05 * min(ax.dataLim.y1, _ceiling(axis.even(grid), heights))))
    name_axes(ax, y="probability per decade" if axis.log else "density")


def _draw_histogram(
    ax: Any,
    axis: Axis,
    density: Any,
    values: np.ndarray,
    shares: np.ndarray,
    grid: np.ndarray,
    look: dict[str, Any],
) -> None:
    low, high = support_of(density)
    if np.mean((values < np.nanmin(low)) | (values > np.nanmax(high))) > 0.5:
        raise ValueError(
            f"Most of the data lie outside the support of {density}. Check their units."
        )
    shown = values > 0 if axis.log else slice(None)
    places = axis.even(values[shown])
    edges = _edges(places, *axis.even(grid[[0, -1]]))
    heights = np.histogram(places, edges, weights=shares[shown])[0] / np.diff(edges)
    ax.stairs(heights, axis.unit * axis.value(edges), fill=True, zorder=0, **look)


def _ceiling(places: np.ndarray, heights: np.ndarray) -> float:
    """A pole or a needle is cut off here, so that the rest of the curve can be seen."""
    even = np.linspace(places[0], places[-1], _EVEN_POINTS)[1:-1]
    return _HEADROOM * max(np.nanmax(heights[np.searchsorted(places, even)]), 1 / np.ptp(places))


def _mark_masses(ax: Any, places: np.ndarray, probabilities: np.ndarray, colour: Any) -> None:
    """A stem's height is its probability, as a share of the Axes' height."""
    for place, held in zip(places, probabilities, strict=True):
        if held < _LEAST_STEM:
            continue
        across, label, side = ax.get_xaxis_transform(), f"{held:.1%}", "center"
        if ax.get_xscale() == "log" and place <= 0:
            # The axis has no such place, so the stem stands at its left end.
            across, label, side, place = ax.transAxes, f"{label} at {place:g}", "left", 0.01
        stem = {"markevery": [1], "color": colour, "transform": across, "clip_on": False}
        ax.plot([place, place], [0, held], "-o", **stem)
        text = {"xycoords": across, "textcoords": "offset points", "ha": side}
        ax.annotate(label, (place, held), (0, 6), **text)


def _grid(axis: Axis, density: Any, values: np.ndarray) -> np.ndarray:
    """The data's range and the density's bulk, less any heavy tail; and a bound if it is near."""
    sample = np.asarray(density.sample(jax.random.key(0), (4000,)), float)
    with np.errstate(all="ignore"):
        sample, seen = (each[np.isfinite(each)] for each in (axis.even(sample), axis.even(values)))
        first, last = np.nanmin(support_of(density)[0]), np.nanmax(support_of(density)[1])
        first, last = axis.even([first, last])
    if not len(sample):
        raise ValueError(f"A logarithmic axis needs positive values, and {density} has none.")
    lower, low, high, upper = np.quantile(sample, [0.001, 0.05, 0.95, 0.999])
    if len(seen):
        margin = 0.1 * np.ptp(seen)
        lower = min(max(lower, min(low, seen.min() - margin)), seen.min())
        upper = max(min(upper, max(high, seen.max() + margin)), seen.max())
    if not axis.log:
        lower, upper = max(lower, low - 1.5 * (high - low)), min(upper, high + 1.5 * (high - low))
    near = (0.3 if len(seen) else 1) * (upper - lower)
    lower, upper = first if lower - first < near else lower, last if last - upper < near else upper
    inner = np.quantile(sample, np.linspace(0.02, 0.98, 100)).clip(lower, upper)
    return axis.value(np.sort(np.r_[np.linspace(lower, upper, _EVEN_POINTS), inner]))


def _edges(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Bins of rounded data hold whole steps, so that the rounding draws no comb."""
    shown = values[(values >= low) & (values <= high)]
    width = (high - low) / np.clip(2.5 * len(values) ** (1 / 3) + 5, 10, 100).round()
    steps = np.diff(np.unique(shown))
    if not 0 < len(steps) < len(shown) / 3:
        return np.arange(low, high + width / 2, width)
    step = np.median(steps)
    width, start = step * max(1, round(width / step)), shown.min() - step / 2
    return np.unique(np.arange(start, shown.max() + width, width).clip(low, high))
