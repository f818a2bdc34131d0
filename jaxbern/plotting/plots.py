"""`plot`."""

from typing import Any, Literal

import numpy as np
import numpyro.distributions as dist

from jaxbern.bayes.posterior import Posterior
from jaxbern.data.observed.observations import Observations
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.on_simplex import SimplexMixture
from jaxbern.fitting.draws import Draws
from jaxbern.methods.result import Fit
from jaxbern.numerics.arrays import as_numbers
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.plotting import checks, simplexes, summaries
from jaxbern.plotting.canvas import make_axes, name_axes, name_of
from jaxbern.plotting.curves import choose_axis, draw_curve
from jaxbern.plotting.observed import draw_observed
from jaxbern.plotting.pairs import MAX_PLOTTED_PARTS, draw_grid
from jaxbern.plotting.regressions import draw_regression
from jaxbern.plotting.shown import read_shown, round_total
from jaxbern.regression.model import Regression
from jaxbern.studies.results import Comparison, Study

_MOST_LABELLED_ORDERS = 10
"""A longer path's legend would hide its curves."""


@entry_point
def plot(
    result: Any,
    data: Any = None,
    ax: Any = None,
    *,
    kind: Literal["density", "check", "order", "trace"] = "density",
    level: float = 0.95,
    probabilities: Any = (0.5, 0.8, 0.95),
    counts: Table | None = None,
    sample_weight: Table | None = None,
    log: bool | None = None,
    covariates: Table | None = None,
    over: str | int | None = None,
    **style: Any,
) -> Any:
    """Draw a density, or any result of jaxbern's, over its data. No window is shown.

    One variable is a curve, three parts a triangle, and more a grid of parts and pairs.

    Args:
        result: a density, `Fit`, `Posterior`, `Bootstrap`, `Regression`, `Study` or `Comparison`.
        data: drawn under the density. Of `Counts` and `BelowLimit`, typical rows are.
        ax: matplotlib's Axes; for several panels, an array of them.
        kind: `"check"` sets the data against draws from the model. A `Posterior` also has its
            `"order"`, and its chains' `"trace"`.
        level: of the bands.
        probabilities: what a composition's contours, or a regression's intervals, hold.
        counts, sample_weight: of the data, as for `fit`.
        log: whether one variable's axis is logarithmic. By default, the data decide.
        covariates: for a `Regression`, those of the data.
        over: the covariate to vary, if there are several.
        style: for the lines, such as `color` and `label`.

    Returns:
        The Axes, or the array of them.

    Example:
        >>> ax = jb.plot(jb.Bernstein([1, 2, 3, 4]), [0.3, 0.6, 0.7, 0.9])
        >>> ax.get_ylabel()
        'density'
    """
    if kind in ("order", "trace") and isinstance(result, Posterior):
        draw = summaries.draw_orders if kind == "order" else summaries.draw_traces
        return draw(ax, result._single(), **style)
    if kind not in ("density", "check"):
        raise ValueError(
            f'kind must be "density", "check" or, for a Posterior, "order" or "trace": {kind!r}.'
        )
    if isinstance(result, Study | Comparison):
        studies = dict(result) if isinstance(result, Comparison) else {"": result}
        return summaries.draw_studies(ax, studies, **style)
    if kind == "check" and data is None:
        raise ValueError('kind="check" needs the data.')
    result = getattr(result, "fit_", getattr(result, "regression_", result))
    if not np.any(getattr(result, "ok", True)):
        raise ValueError(f"There is no density to plot: {result}.")
    wanted = np.unique(as_numbers(probabilities, "probabilities"))[::-1]
    if not len(wanted) or not np.all((wanted > 0) & (wanted < 1)):
        raise ValueError(f"probabilities must lie between 0 and 1, not {probabilities}.")
    weights = counts, sample_weight
    if isinstance(result, Regression):
        if covariates is None:
            raise ValueError("To plot a regression, pass covariates= too.")
        if kind == "density":
            return draw_regression(ax, result, data, weights, covariates, over, wanted, **style)
        names = read_shown(result.predict(covariates)[0], data)[1]
        residuals = np.asarray(result.residuals(data, covariates))
        return checks.draw_residuals(ax, residuals, names or [name_of(data)], level, **style)

    density, draws = _density_of(result), result if isinstance(result, Draws) else None
    if kind == "check":
        if isinstance(data, Observations) or density.batch_shape:
            raise ValueError('kind="check" needs one density, and rows that were observed exactly.')
        shown, names = read_shown(density, data, *weights)
        assert shown is not None
        return checks.draw_replicates(ax, density, draws, shown, names or [name_of(data)], **style)
    if density.event_shape:
        return _plot_composition(ax, density, draws, data, weights, level, wanted, style)
    orders = result.order.tolist() if isinstance(result, Fit) and result.order.ndim == 1 else []
    if 1 < len(set(orders)) <= _MOST_LABELLED_ORDERS:
        style["label"] = [f"{style.get('label', 'order')} {order}" for order in orders]
    ax, exact = make_axes(ax), not isinstance(data, Observations)
    shown = read_shown(density, data if exact else None, *weights)[0]
    axis = choose_axis(ax, shown, log)
    if not exact:
        draw_observed(ax, axis, density, data, *weights)
    draw_curve(ax, axis, density, shown, draws, level, **style)
    name_axes(ax, name_of(data))
    return ax


def _density_of(result: Any) -> Any:
    density = getattr(result, "density", result)
    if isinstance(density, dist.Dirichlet):
        return DirichletMixture(np.ones(1), density.concentration[..., None, :])
    if not isinstance(density, dist.Distribution) or (
        density.event_shape and not isinstance(density, SimplexMixture)
    ):
        raise ValueError(
            f"plot takes a density, or a result of jaxbern's, not {type(result).__name__}."
        )
    return density


def _plot_composition(
    ax: Any,
    density: Any,
    draws: Draws | None,
    data: Any,
    weights: tuple[Any, Any],
    level: float,
    probabilities: np.ndarray,
    style: dict[str, Any],
) -> Any:
    if density.batch_shape or density.parts > MAX_PLOTTED_PARTS:
        raise ValueError(
            f"A plot takes one density of at most {MAX_PLOTTED_PARTS} parts, not {density}. Index "
            "the batch, or choose parts with density.marginal([...])."
        )
    shown, names = read_shown(density, data, *weights)
    unit = round_total(density.total) if shown is None else shown.unit
    if density.parts > 3:
        return draw_grid(ax, density, shown, names, unit, probabilities, **style)
    ax = make_axes(ax)
    if density.parts == 3:
        simplexes.draw_frame(ax, names, unit)
        simplexes.draw_triangle(ax, density, shown, draws, probabilities, **style)
        return ax
    shown, draws = shown and shown.part(0), None if draws is None else draws.marginal(0)
    axis = choose_axis(ax, shown, None, unit)
    draw_curve(ax, axis, density.marginal(0), shown, draws, level, **style)
    name_axes(ax, names[0])
    return ax
