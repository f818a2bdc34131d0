"""A regression along one covariate: quantile curves, or a composition's path."""

from typing import Any

import narwhals
import numpy as np
from narwhals.dependencies import is_into_dataframe

from jaxbern.plotting.canvas import add_legend, draw_points, make_axes, name_axes, name_of
from jaxbern.plotting.shown import Shown, read_shown, round_total
from jaxbern.plotting.simplexes import draw_frame, ternary
from jaxbern.regression.covariates import read_covariates
from jaxbern.regression.model import Regression

_STEPS = 200
_MARKS = 5
"""So many values of the covariate, or nearly, are written along a path."""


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
    name, seen, grid, varied = _vary(model, covariates, over)
    density = model.predict(varied)
    shown, names = read_shown(density[0], y, *weights)
    if shown is not None and len(shown.kept) != len(seen):
        raise ValueError(f"data has {len(shown.kept):,} rows, but the covariates {len(seen):,}.")
    if not names:
        ax = make_axes(ax)
        _draw_quantiles(ax, grid, density, seen, shown, probabilities, style)
        name_axes(ax, name, name_of(y))
        add_legend(ax)
        return ax
    if len(names) == 3 and np.shape(ax) != (3,):
        ax = make_axes(ax)
        draw_frame(ax, names, round_total(density.total[0]))
        _draw_path(ax, name, grid, ternary(density.mean), shown, style)
        return ax
    axes = make_axes(ax, (len(names),), sharex=True, figsize=(6, 1 + 1.3 * len(names)))
    for part, own in enumerate(axes):
        shares = shown and shown.part(part)
        _draw_quantiles(own, grid, density.marginal(part), seen, shares, probabilities, style)
        name_axes(own, name if own is axes[-1] else None, names[part])
    add_legend(axes[0])
    return axes


def _vary(model: Regression, covariates: Any, over: str | int | None) -> tuple[str, Any, Any, Any]:
    """One covariate's name, its values, a grid over them, and covariates along that grid.

    The others are held at their medians, or their commonest categories.
    """
    table, columns, _ = read_covariates(covariates, model._design.columns)
    table = np.asarray(table, float)
    names = [place if each.name is None else each.name for place, each in enumerate(columns)]
    numeric = [name for name, each in zip(names, columns, strict=True) if not each.categories]
    over = numeric[0] if over is None and len(numeric) == 1 else over
    if over not in numeric:
        raise ValueError(f"over must name the covariate to vary, one of {numeric}, not {over!r}.")
    seen = table[:, names.index(over)]
    grid, varied = np.linspace(seen.min(), seen.max(), _STEPS), {}
    for name, column, values in zip(names, columns, table.T, strict=True):
        usual = np.median(values)
        if column.categories:
            usual = column.categories[np.bincount(values.astype(int)).argmax()]
        varied[name] = grid if name == over else np.full(_STEPS, usual)
    # A known mean gets the covariates in the form that it knows.
    if columns[0].name is None:
        array = np.column_stack(list(varied.values()))
        return f"covariate {over}", seen, grid, array.reshape(_STEPS, *np.shape(covariates)[1:])
    named = {str(name): values for name, values in varied.items()}
    if is_into_dataframe(covariates):
        backend = narwhals.get_native_namespace(covariates)
        return str(over), seen, grid, narwhals.from_dict(named, backend=backend).to_native()
    return str(over), seen, grid, named


def _draw_quantiles(
    ax: Any,
    grid: np.ndarray,
    density: Any,
    seen: np.ndarray,
    shown: Shown | None,
    probabilities: np.ndarray,
    style: dict[str, Any],
) -> None:
    levels = np.r_[0.5, (1 - probabilities) / 2, (1 + probabilities) / 2]
    median, *ends = np.asarray(density.icdf(levels[:, None])) * (shown.unit if shown else 1)
    (line,) = ax.plot(grid, median, **{"label": "median"} | style)
    for place, probability in enumerate(probabilities):
        shade = {"color": line.get_color(), "alpha": 0.12 + 0.06 * place, "linewidth": 0}
        limits = ends[place :: len(probabilities)]
        ax.fill_between(grid, *limits, label=f"{100 * probability:g}%", **shade)
    if shown is not None:
        places = np.c_[seen[shown.kept], shown.unit * shown.values]
        draw_points(ax, places, line.get_color(), shown.mass)


def _draw_path(
    ax: Any,
    name: str,
    grid: np.ndarray,
    path: np.ndarray,
    shown: Shown | None,
    style: dict[str, Any],
) -> None:
    from matplotlib.ticker import MaxNLocator

    (line,) = ax.plot(*path.T, **{"label": f"mean, by {name}", "linewidth": 2} | style)
    if shown is not None:
        draw_points(ax, ternary(shown.values), line.get_color(), shown.mass)
    text = {
        "textcoords": "offset points",
        "ha": "right",
        "color": line.get_color(),
        "weight": "bold",
    }
    marks = MaxNLocator(_MARKS).tick_values(grid[0], grid[-1])
    for mark in marks[(marks >= grid[0]) & (marks <= grid[-1])]:
        place = [np.interp(mark, grid, each) for each in path.T]
        ax.plot(*place, "o", color=line.get_color(), markerfacecolor="white")
        ax.annotate(f"{mark:g}", place, (-6, 3), **text)
    add_legend(ax)
