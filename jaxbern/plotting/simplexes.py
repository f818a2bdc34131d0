"""Densities of compositions: in a triangle, or as a grid of parts and pairs."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import read_labelled
from jaxbern.plotting.canvas import add_legend, name_axes
from jaxbern.plotting.curves import draw_curve
from jaxbern.polynomials.closure import close

_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
_MOST_POINTS = 20_000


@entry_point
def ternary(y: Any, labels: Sequence[str] | None = None) -> np.ndarray:
    """Where `plot` draws compositions of three parts: shape `(..., 2)`, in any total.

    The parts' corners are (0, 0), (1, 0) and (1/2, sqrt(3)/2). With `labels`, such as a density's,
    labelled columns are put in that order.
    """
    values = read_labelled(y, "y", None if labels is None else tuple(labels))[0]
    if values.shape[-1:] != (3,):
        raise ValueError(f"ternary needs three parts on the last axis, not shape {values.shape}.")
    return np.asarray(close(values), float) @ _CORNERS


def draw_triangle(
    ax: Any,
    density: Any,
    rows: np.ndarray | None,
    names: Sequence[str],
    probabilities: np.ndarray,
    **style: Any,
) -> None:
    ax.plot(*_CORNERS[[0, 1, 2, 0]].T, color="0.2", linewidth=1)
    for share in np.arange(1, 5) / 5:
        for turn in range(3):
            ends = np.roll([[share, 1 - share, 0], [share, 0, 1 - share]], turn, axis=1)
            ax.plot(*(ends @ _CORNERS).T, color="0.9", linewidth=0.6, zorder=0)
    for name, corner, offset in zip(names, _CORNERS, (-6, -6, 6), strict=True):
        place = {
            "ha": "center",
            "va": "top" if offset < 0 else "bottom",
            "textcoords": "offset points",
        }
        ax.annotate(name, corner, (0, offset), parse_math=False, **place)
    contours = _draw_contours(ax, density, rows, _CORNERS, probabilities, 140, style)
    ax.clabel(
        contours, fmt=dict(zip(contours.levels, _percent(probabilities), strict=False)), fontsize=8
    )
    ax.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.08, 0.94))
    ax.set_axis_off()
    if "label" in style:
        add_legend(ax)


def draw_grid(
    axes: Any,
    density: Any,
    rows: np.ndarray | None,
    names: Sequence[str],
    probabilities: np.ndarray,
    **style: Any,
) -> None:
    """Each part on the diagonal, and each pair below it."""
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_axis_off()
            continue
        if column == row:
            draw_curve(
                ax, density.marginal(row), None if rows is None else rows[:, row], None, 0, **style
            )
            ax.set(ylabel="", yticks=[])
        else:
            pair = (
                None
                if rows is None
                else np.c_[rows[:, [column, row]], 1 - rows[:, column] - rows[:, row]]
            )
            _draw_contours(
                ax, density.marginal([column, row]), pair, np.eye(3, 2), probabilities, 50, style
            )
            ax.set_xlim(axes[column, column].get_xlim())
        bottom = row == len(axes) - 1
        ax.tick_params(labelbottom=bottom, labelleft=column == 0 < row, labelsize=8)
        ax.locator_params("x", nbins=3)
        name_axes(ax, names[column] if bottom else None, names[row] if column == 0 else None)
    for row, column in zip(*np.tril_indices(len(axes), -1), strict=True):
        axes[row, column].set_ylim(axes[row, row].get_xlim())


def _percent(probabilities: np.ndarray) -> list[str]:
    return [f"{100 * each:g}%" for each in probabilities]


def _draw_contours(
    ax: Any,
    density: Any,
    rows: np.ndarray | None,
    corners: np.ndarray,
    probabilities: np.ndarray,
    steps: int,
    style: dict[str, Any],
) -> Any:
    """The least regions that hold `probabilities`, which descend, of a density of three parts."""
    if rows is not None:
        shown = rows[:: -(-len(rows) // _MOST_POINTS)]
        ax.scatter(
            *(shown @ corners).T, s=np.clip(1500 / len(shown), 2, 12), color="0.45", linewidths=0
        )
    density = density.continuous
    # The grid is in the first part and the second's share of the rest, about where draws lie.
    draws = np.asarray(density.sample(jax.random.key(0), (4000,)), float)
    sticks = draws[:, 0], draws[:, 1] / np.maximum(draws[:, 1:].sum(axis=1), 1e-300)
    first, share = np.meshgrid(*(_around(each, steps) for each in sticks))
    points = np.stack([first, (1 - first) * share, (1 - first) * (1 - share)], axis=-1)
    heights = np.asarray(density.pdf(points), float)
    levels = np.quantile(np.asarray(density.pdf(draws), float), 1 - probabilities)
    levels *= 1 + 1e-9 * np.arange(len(levels))
    place = np.moveaxis(points @ corners, -1, 0)
    # An empty line reads the style as `Axes.plot` does, and stands for the contours in a legend.
    (line,) = ax.plot([], [], **style)
    look = {"linewidths": line.get_linewidth(), "linestyles": line.get_linestyle()}
    return ax.contour(
        *place, heights, levels, colors=[line.get_color()], alpha=line.get_alpha(), **look
    )


def _around(values: np.ndarray, steps: int) -> np.ndarray:
    low, high = np.quantile(values, [0.002, 0.998])
    margin = 0.15 * (high - low)
    return np.linspace(max(low - margin, 1e-6), min(high + margin, 1 - 1e-6), steps)
