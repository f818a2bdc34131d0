"""The density of one variable, over its data."""

from typing import Any

import jax
import numpy as np

from jaxbern.distributions.foreign import continuous_of, log_density, masses_of, support_of
from jaxbern.fitting.draws import Draws
from jaxbern.plotting.canvas import DATA_COLOUR, add_legend, name_axes

_MOST_CURVES = 100
_EVEN_POINTS = 400

_HEADROOM = 3.0
"""The axis reaches at most so many times the greatest height at the even points."""


def draw_curve(
    ax: Any,
    density: Any,
    values: np.ndarray | None,
    draws: Draws | None,
    level: float,
    **style: Any,
) -> None:
    if np.prod(density.batch_shape) > _MOST_CURVES:
        raise ValueError(f"A plot takes at most {_MOST_CURVES} densities. Index the batch first.")
    top = ax.get_ylim()[1] if ax.has_data() else 0
    places, held = map(np.asarray, masses_of(density))
    places, held, count = places[held > 0], held[held > 0], 0 if values is None else len(values)
    if values is not None:
        values = values[~np.isin(values.astype(places.dtype), places)]
    grid = _grid(continuous_of(density), values)
    if values is not None and len(values):
        low, high = support_of(density)
        outside = (values < np.nanmin(low)) | (values > np.nanmax(high))
        if outside.mean() > 0.5:
            raise ValueError(
                f"Most of the data lie outside the support of {density}. Check their units."
            )
        edges = _edges(values, grid[0], grid[-1])
        heights = np.histogram(values, edges)[0] / count / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=DATA_COLOUR, zorder=0)
    heights = np.exp(log_density(density, grid.reshape(-1, *[1] * len(density.batch_shape))))
    line, *_ = ax.plot(grid, heights.reshape(len(grid), -1), **style)
    if not density.batch_shape:
        _mark_masses(ax, places, held, line.get_color())
    if draws is not None:
        # On a point mass a band is of its probability.
        off = grid[~np.isin(grid.astype(places.dtype), places)]
        for simultaneous, name in [(True, "simultaneous"), (False, "pointwise")]:
            limits = draws.band(off, level, simultaneous)
            shade = {"alpha": 0.15 if simultaneous else 0.3, "color": line.get_color()}
            ax.fill_between(off, *limits, linewidth=0, label=f"{100 * level:g}% {name}", **shade)
    if draws is not None or "label" in style:
        add_legend(ax)
    ax.set_ylim(0, max(top, 1.05 * min(ax.dataLim.y1, _ceiling(grid, heights))))
    name_axes(ax, y="density")


def _ceiling(grid: np.ndarray, heights: np.ndarray) -> float:
    """A pole or a needle is cut off here, so that the rest of the curve can be seen."""
    even = np.linspace(grid[0], grid[-1], _EVEN_POINTS)[1:-1]
    highest = np.nanmax(heights.reshape(len(grid), -1)[np.searchsorted(grid, even)])
    return _HEADROOM * max(highest, 1 / np.ptp(grid))


def _mark_masses(ax: Any, places: np.ndarray, probabilities: np.ndarray, colour: Any) -> None:
    """A stem's height is its probability, as a share of the Axes' height."""
    by_share = ax.get_xaxis_transform()
    for place, held in zip(places, probabilities, strict=True):
        ax.plot(
            [place, place],
            [0, held],
            "-o",
            markevery=[1],
            color=colour,
            transform=by_share,
            clip_on=False,
        )
        ax.annotate(
            f"{held:.1%}",
            (place, held),
            (0, 6),
            xycoords=by_share,
            textcoords="offset points",
            ha="center",
        )


def _grid(density: Any, values: np.ndarray | None) -> np.ndarray:
    """All the support if the density fills much of it, and otherwise all but a heavy tail."""
    sample = np.asarray(density.sample(jax.random.key(0), (4000,)), float)
    sample = sample[np.isfinite(sample)]
    lower, low, high, upper = np.quantile(sample, [0.0005, 0.05, 0.95, 0.9995])
    if values is not None and len(values):
        lower, upper = min(lower, values.min()), max(upper, values.max())
    lower, upper = max(lower, low - 1.5 * (high - low)), min(upper, high + 1.5 * (high - low))
    first, last = (
        pick(end) for pick, end in zip((np.nanmin, np.nanmax), support_of(density), strict=True)
    )
    width = upper - lower
    lower, upper = (
        first if lower - first < width else lower,
        last if last - upper < width else upper,
    )
    inner = np.quantile(sample, np.linspace(0.02, 0.98, 100))
    return np.sort(np.r_[np.linspace(lower, upper, _EVEN_POINTS), inner])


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
