"""Densities of four parts or more, as a grid of parts and pairs."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbern.plotting.canvas import draw_points, make_axes, name_axes
from jaxbern.plotting.curves import Axis, draw_curve
from jaxbern.plotting.shown import Shown
from jaxbern.plotting.simplexes import contour_style, rising

MAX_PLOTTED_PARTS = 20

_DRAWS, _BINS, _BLUR = 100_000, 64, 1.3
"""A pair's contours come from a histogram of these draws, blurred by so many bins. An exact
marginal for each of 190 pairs would take minutes."""

_PANEL, _WIDEST, _MARGIN = 1.5, 16.0, 0.8
"""In inches."""


def draw_grid(
    ax: Any,
    density: Any,
    shown: Shown | None,
    names: Sequence[str],
    unit: float,
    probabilities: np.ndarray,
    **style: Any,
) -> Any:
    """Each part on the diagonal, and each pair below it."""
    width = min(_PANEL * density.parts, _WIDEST) + _MARGIN
    # Matplotlib's automatic layouts take longer than all the rest.
    margins = {"left": _MARGIN / width, "bottom": _MARGIN / width, "right": 0.99, "top": 0.99}
    spacing = margins | {"wspace": 0.08, "hspace": 0.08}
    axes = make_axes(ax, (len(names),) * 2, figsize=(width,) * 2, layout=None, gridspec_kw=spacing)
    sample = unit * np.asarray(density.continuous.sample(jax.random.key(0), (_DRAWS,)), float).T
    for part, own in enumerate(np.diagonal(axes)):
        draw_curve(own, Axis(unit), density.marginal(part), shown and shown.part(part), **style)
        own.set(ylabel="", yticks=[])
    for (row, column), own in np.ndenumerate(axes):
        if column > row:
            own.set_visible(False)
            continue
        if column < row:
            look = contour_style(own, style)
            if shown is not None:
                pair = unit * shown.values[:, [column, row]]
                draw_points(own, pair, look["colors"][0], shown.mass)
            own.contour(*_smoothed(sample[[column, row]], probabilities), **look)
            own.set(xlim=axes[column, column].get_xlim(), ylim=axes[row, row].get_xlim())
            own.locator_params("y", nbins=3)
        bottom, left = row == len(axes) - 1, column == 0 < row
        own.locator_params("x", nbins=3)
        own.tick_params(bottom=bottom, left=left, labelbottom=bottom, labelleft=left, labelsize=8)
        own.tick_params("x", labelrotation=45 * (len(axes) > 6))
        name_axes(own, names[column] if bottom else None, names[row] if column == 0 else None)
    return axes


def _smoothed(pair: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, ...]:
    """A grid, the heights on it, and their levels. The grid leans with the pair's correlation."""
    # Importing scipy.ndimage takes a tenth of a second, which most programs need not pay.
    from scipy.ndimage import gaussian_filter

    slope = np.cov(pair)[0, 1] / pair[0].var()
    upright = np.stack([pair[0], pair[1] - slope * pair[0]])
    low, high = np.quantile(upright[:, :: _DRAWS // 10_000], [0.002, 0.998], axis=1)[..., None]
    low, step = low - 0.1 * (high - low), 1.2 * (high - low) / _BINS
    cells = np.floor((upright - low) / step).clip(-1, _BINS).astype(int) + 1
    flat = np.bincount(cells[0] * (_BINS + 2) + cells[1], minlength=(_BINS + 2) ** 2)
    counts = flat.reshape(_BINS + 2, -1)[1:-1, 1:-1]
    heights = gaussian_filter(counts * 1.0, _BLUR, mode="constant")
    shares = np.maximum(1 - probabilities * _DRAWS / counts.sum(), 0)
    levels = np.quantile(heights.ravel(), shares, weights=counts.ravel(), method="inverted_cdf")
    first, second = np.meshgrid(*(low + step * (np.arange(_BINS) + 0.5)), indexing="ij")
    return first, second + slope * first, heights, rising(levels)
