"""Densities of three parts, in a triangle."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxbern.fitting.draws import Draws, at_points
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import read_labelled
from jaxbern.plotting.canvas import add_legend, draw_points, percentages
from jaxbern.plotting.shown import Shown
from jaxbern.polynomials.closure import close

_CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
_TICKS = np.arange(1, 5) / 5
_STEPS = 140

_FAINT_DRAWS = 25
"""So many draws of a posterior or a bootstrap show how far the middle contour could move."""


@entry_point
def ternary(y: Any, labels: Sequence[str] | None = None) -> np.ndarray:
    """Where `plot` draws compositions of three parts, so that you can add to its triangle.

    Args:
        y: shape `(..., 3)`, in any total.
        labels: such as a density's. Labelled columns are put in this order.

    Returns:
        Shape `(..., 2)`. The parts' corners are (0, 0), (1, 0) and (1/2, sqrt(3)/2).

    Example:
        >>> jb.ternary([50, 50, 0])
        array([0.5, 0. ])
    """
    values = read_labelled(y, "y", None if labels is None else tuple(labels))[0]
    if values.shape[-1:] != (3,):
        raise ValueError(f"ternary needs three parts on the last axis, not shape {values.shape}.")
    return np.asarray(close(values), float) @ _CORNERS


def draw_frame(ax: Any, names: Sequence[str], unit: float) -> None:
    """Each part's ticks lie on the side that leads anticlockwise to its corner."""
    if ax.findobj(lambda artist: artist.get_gid() == "triangle"):
        return
    ax.plot(*_CORNERS[[0, 1, 2, 0]].T, color="0.2", linewidth=1, gid="triangle")
    for part, (name, corner) in enumerate(zip(names, _CORNERS, strict=True)):
        for share in _TICKS:
            far, near = np.roll([[share, 1 - share, 0], [share, 0, 1 - share]], part, 1) @ _CORNERS
            outward = (near - far) / np.linalg.norm(near - far)
            ax.plot(*np.c_[far, near], color="0.9", linewidth=0.6, zorder=0)
            ax.plot(*np.c_[near, near + 0.015 * outward], color="0.2", linewidth=0.8)
            tick = {"ha": "center", "va": "center", "fontsize": "small", "color": "0.3"}
            ax.text(*near + 0.05 * outward, f"{unit * share:g}", **tick)
        side = {"va": "top" if corner[1] == 0 else "bottom", "ha": "center"}
        offset = 0, -8 if corner[1] == 0 else 6
        ax.annotate(name, corner, offset, textcoords="offset points", parse_math=False, **side)
    ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 0.95))
    ax.set_axis_off()


def draw_triangle(
    ax: Any,
    density: Any,
    shown: Shown | None,
    draws: Draws | None,
    probabilities: np.ndarray,
    **style: Any,
) -> None:
    """The least regions that hold `probabilities`, which descend."""
    from matplotlib.patheffects import withStroke

    look = contour_style(ax, style)
    if shown is not None:
        draw_points(ax, shown.values @ _CORNERS, look["colors"][0], shown.mass)
    density = density.continuous
    # The grid is in the first part and the second's share of the rest, about where draws lie.
    sample = np.asarray(density.sample(jax.random.key(0), (4000,)), float)
    sticks = sample[:, 0], sample[:, 1] / np.maximum(sample[:, 1:].sum(axis=1), 1e-300)
    first, share = np.meshgrid(*map(_around, sticks))
    points = np.stack([first, (1 - first) * share, (1 - first) * (1 - share)], axis=-1)
    places = np.moveaxis(points @ _CORNERS, -1, 0)
    levels = rising(np.quantile(np.asarray(density.pdf(sample), float), 1 - probabilities))
    contours = ax.contour(*places, np.asarray(density.pdf(points), float), levels, **look)
    if draws is not None:
        middle = probabilities[len(probabilities) // 2]
        _draw_faint(ax, draws, points[::2, ::2], middle, look["colors"])
    # Each label sits on its contour, at its own bearing from the middle of the sample.
    centre, paths = np.median(sample @ _CORNERS, axis=0), contours.get_paths()
    halo = {"path_effects": [withStroke(linewidth=3, foreground="white")], "fontsize": "small"}
    for turn, (path, text) in enumerate(zip(paths, percentages(probabilities), strict=True)):
        if len(path.vertices):
            bearing = np.array([np.sin(turn), np.cos(turn)])
            place = path.vertices[np.argmax((path.vertices - centre) @ bearing)]
            ax.text(*place, text, ha="center", va="center", color=look["colors"][0], **halo)
    if "label" in style:
        add_legend(ax)


def _draw_faint(
    ax: Any, draws: Draws, points: np.ndarray, probability: float, colours: Any
) -> None:
    shape = draws.draws.batch_shape
    chosen = np.linspace(0, np.prod(shape) - 1, _FAINT_DRAWS).astype(int)
    some = draws.draws[np.unravel_index(chosen, shape)].continuous
    places, areas = np.moveaxis(points @ _CORNERS, -1, 0), (1 - points[..., 0]).ravel()
    for heights in np.asarray(at_points(some, "pdf", points), float):
        masses = heights.ravel() * areas
        level = np.quantile(heights.ravel(), 1 - probability, weights=masses, method="inverted_cdf")
        ax.contour(*places, heights, [level], colors=colours, linewidths=0.5, alpha=0.25)


def contour_style(ax: Any, style: dict[str, Any]) -> dict[str, Any]:
    """An empty line reads the style as `Axes.plot` does, and stands for contours in a legend."""
    (line,) = ax.plot([], [], **style)
    look = {"linewidths": line.get_linewidth(), "linestyles": line.get_linestyle()}
    return look | {"colors": [line.get_color()], "alpha": line.get_alpha()}


def rising(levels: np.ndarray) -> np.ndarray:
    """Matplotlib refuses equal levels, which a flat density has."""
    return levels * (1 + 1e-9 * np.arange(len(levels)))


def _around(values: np.ndarray) -> np.ndarray:
    low, high = np.quantile(values, [0.002, 0.998])
    margin = 0.15 * (high - low)
    return np.linspace(max(low - margin, 1e-6), min(high + margin, 1 - 1e-6), _STEPS)
