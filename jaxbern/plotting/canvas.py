"""Axes, and users' text on them."""

from typing import Any

import numpy as np

DATA_COLOUR = "0.8"

_MOST_POINTS = 20_000
"""More would only darken a scatter plot."""


def make_axes(ax: Any, shape: tuple[int, ...] = (), **options: Any) -> Any:
    """`ax`, which must have this shape, or new Axes."""
    if ax is not None:
        if np.shape(ax) != shape:
            wanted = f"an array of Axes with shape {shape}" if shape else "one Axes"
            raise ValueError(f"This plot needs {wanted} as ax, not shape {np.shape(ax)}.")
        return np.asarray(ax) if shape else ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('jb.plot needs matplotlib: pip install "jaxbern[plot]"') from error
    options.setdefault("layout", "constrained")
    return pyplot.subplots(*shape, **options)[1]


def name_axes(ax: Any, x: str | None = None, y: str | None = None) -> None:
    """A label is text as typed, even with dollar signs in it."""
    for setter, label in [(ax.set_xlabel, x), (ax.set_ylabel, y)]:
        if label is not None:
            setter(label, parse_math=False)


def add_legend(ax: Any, **options: Any) -> None:
    for text in ax.legend(frameon=False, **options).get_texts():
        text.set_parse_math(False)


def name_of(data: Any) -> str | None:
    """That of a Series, or of a data frame's one column."""
    name = getattr(data, "name", None) or next(iter(getattr(data, "columns", [None])))
    return None if name is None else str(name)


def draw_points(ax: Any, places: np.ndarray, colour: Any, mass: np.ndarray | None = None) -> None:
    """A point's area is in proportion to its `mass`. Of very many, some are left out."""
    step = -(-len(places) // _MOST_POINTS)
    shown, weights = places[::step], 1 if mass is None else mass[::step] / mass.mean()
    look = {"color": colour, "alpha": 0.45, "linewidths": 0, "rasterized": len(shown) > 2000}
    ax.scatter(*shown.T, s=np.clip(2500 / len(shown), 2, 16) * weights, **look)


def percentages(probabilities: Any) -> list[str]:
    return [f"{100 * each:g}%" for each in probabilities]
