"""A regression along one covariate: quantile curves, or a composition's path."""

from typing import Any, NamedTuple

import narwhals
import numpy as np
from narwhals.dependencies import is_into_dataframe

from jaxbern.data.observed.censored import Censored
from jaxbern.data.observed.observations import Given
from jaxbern.plotting.canvas import (
    add_legend,
    draw_points,
    make_axes,
    name_axes,
    name_of,
    percentages,
)
from jaxbern.plotting.shown import Shown, read_shown, round_total
from jaxbern.plotting.simplexes import draw_frame, ternary
from jaxbern.regression.covariates import read_covariates
from jaxbern.regression.model import Regression

_STEPS = 200
_BOX = 0.3
"""Half the width of a category's box."""

_MOST_NAMED = 3
"""An axis names the values of the other covariates, if they are so few."""

_MARKS = 5
"""So many values of the covariate, or nearly, are written along a path."""


class _Along(NamedTuple):
    """One covariate. A category stands at its index."""

    name: str
    seen: np.ndarray
    grid: np.ndarray
    categories: tuple[str, ...] | None
    held: str
    """The other covariates' values, in words."""


def draw_regression(
    ax: Any,
    model: Regression,
    y: Any,
    weights: tuple[Any, Any],
    covariates: Any,
    over: str | int | None,
    probabilities: np.ndarray,
    **style: Any,
) -> Any:
    along, varied = _vary(model, covariates, over)
    density = model.predict(varied)
    shown, names = read_shown(density[0], y, *weights)
    if shown is not None and len(shown.kept) != len(along.seen):
        raise ValueError(
            f"data has {len(shown.kept):,} rows, but the covariates {len(along.seen):,}."
        )
    if len(names) == 3 and np.shape(ax) != (3,):
        ax = make_axes(ax)
        draw_frame(ax, names, round_total(density.total[0]))
        _draw_path(ax, along, ternary(density.mean), shown, style)
        return ax
    size = {"figsize": (6, 1 + 1.3 * len(names)), "sharex": True} if names else {}
    axes = make_axes(ax, (len(names),) * bool(names), **size)
    panels = np.ravel(axes)
    for part, own in enumerate(panels):
        one, rows = (
            (density.marginal(part), shown and shown.part(part)) if names else (density, shown)
        )
        colour = _draw_quantiles(own, along, one, rows.unit if rows else 1, probabilities, style)
        if rows is not None:
            _draw_rows(own, along, rows, y, colour)
        name_axes(own, y=names[part] if names else name_of(y))
    name_axes(panels[-1], along.name + along.held)
    add_legend(panels[0], ncols=4, loc="lower left", bbox_to_anchor=(0, 1), fontsize="small")
    return axes


def _vary(model: Regression, covariates: Any, over: str | int | None) -> tuple[_Along, Any]:
    """The covariate to vary, and all the covariates along its grid.

    The others are held at their medians, or their commonest categories.
    """
    table, columns, _ = read_covariates(covariates, model._design.columns)
    table = np.asarray(table, float)
    names = [place if each.name is None else each.name for place, each in enumerate(columns)]
    numeric = [name for name, each in zip(names, columns, strict=True) if not each.categories]
    over = (numeric or names)[0] if over is None and len(numeric or names) == 1 else over
    if over not in names:
        raise ValueError(f"over must name the covariate to vary, one of {names}, not {over!r}.")
    seen, categories = table[:, names.index(over)], columns[names.index(over)].categories
    grid = np.arange(len(categories)) if categories else np.linspace(seen.min(), seen.max(), _STEPS)
    varied, held = {}, []
    for name, column, values in zip(names, columns, table.T, strict=True):
        usual = np.bincount(values.astype(int)).argmax() if column.categories else np.median(values)
        own = grid if name == over else np.full(len(grid), usual)
        varied[str(name)] = (
            np.take(column.categories, own.astype(int)) if column.categories else own
        )
        if name != over:
            held.append(f"{name} {varied[str(name)][0]:{'' if column.categories else '.3g'}}")
    words = f", at {', '.join(held)}" if 0 < len(held) <= _MOST_NAMED else ""
    along = _Along(
        over if isinstance(over, str) else f"column {over}", seen, grid, categories, words
    )
    # A known mean gets the covariates in the form that it knows.
    if columns[0].name is None:
        array = np.column_stack(list(varied.values()))
        return along, array.reshape(_STEPS, *np.shape(covariates)[1:])
    if is_into_dataframe(covariates):
        backend = narwhals.get_native_namespace(covariates)
        return along, narwhals.from_dict(varied, backend=backend).to_native()
    return along, varied


def _draw_quantiles(
    ax: Any,
    along: _Along,
    density: Any,
    unit: float,
    probabilities: np.ndarray,
    style: dict[str, Any],
) -> Any:
    """Curves or, for categories, boxes. It returns their colour."""
    levels = np.r_[0.5, (1 - probabilities) / 2, (1 + probabilities) / 2]
    places, quantiles = along.grid, unit * np.asarray(density.icdf(levels[:, None]))
    if along.categories:
        ax.set_xticks(places, along.categories, parse_math=False)
        # A NaN after each box breaks the line.
        places = (places[:, None] + [-_BOX, _BOX, np.nan]).ravel()
        quantiles = np.repeat(quantiles, 3, axis=1)
    (line,) = ax.plot(places, quantiles[0], **{"label": "median"} | style)
    for place, label in enumerate(percentages(probabilities)):
        shade = {"color": line.get_color(), "alpha": 0.12 + 0.06 * place, "linewidth": 0}
        ax.fill_between(places, *quantiles[1 + place :: len(probabilities)], label=label, **shade)
    return line.get_color()


def _draw_rows(ax: Any, along: _Along, shown: Shown, y: Any, colour: Any) -> None:
    places = np.c_[along.seen[shown.kept], shown.unit * shown.values]
    if along.categories:
        places[:, 0] += np.random.default_rng(0).uniform(-_BOX, _BOX, len(places)) / 2
    exact = np.ones(len(places), bool)
    if isinstance(y, Censored):
        rows: Any = y.read(Given()).rows
        exact = (rows.lower == rows.upper)[shown.kept]
        ax.plot(*places[~exact].T, "+", color="0.4", markersize=4, label="censored")
    if exact.any():
        draw_points(ax, places[exact], colour, shown.mass[exact])


def _draw_path(
    ax: Any, along: _Along, path: np.ndarray, shown: Shown | None, style: dict[str, Any]
) -> None:
    from matplotlib.ticker import MaxNLocator

    look = {"label": f"mean, by {along.name}", "linewidth": 0 if along.categories else 2}
    (line,) = ax.plot(*path.T, **look | style)
    if shown is not None:
        draw_points(ax, ternary(shown.values), line.get_color(), shown.mass)
    marks = along.grid
    if not along.categories:
        ticks = np.asarray(MaxNLocator(_MARKS).tick_values(marks[0], marks[-1]))
        marks = ticks[(ticks >= marks[0]) & (ticks <= marks[-1])]
    text = {"textcoords": "offset points", "ha": "right", "weight": "bold", "parse_math": False}
    for mark, label in zip(marks, along.categories or map("{:g}".format, marks), strict=True):
        place = [np.interp(mark, along.grid, each) for each in path.T]
        ax.plot(*place, "o", color=line.get_color(), markerfacecolor="white")
        ax.annotate(label, place, (-6, 3), color=line.get_color(), **text)
    add_legend(ax)
