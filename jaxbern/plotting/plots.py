"""`plot`."""

from typing import Any, Literal

import numpy as np
import numpyro.distributions as dist

from jaxbern.bayes.posterior import Posterior
from jaxbern.data.compositions import Simplex, read_compositions
from jaxbern.data.observed.observations import Observations
from jaxbern.data.weights import read_column
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.on_simplex import SimplexMixture
from jaxbern.fitting.draws import Draws
from jaxbern.methods.result import Fit
from jaxbern.numerics.arrays import as_numbers
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import read_labelled
from jaxbern.plotting import simplexes, summaries
from jaxbern.plotting.canvas import make_axes, name_axes
from jaxbern.plotting.curves import draw_curve
from jaxbern.plotting.observed import draw_observed
from jaxbern.studies.results import Comparison, Study

MAX_PLOTTED_PARTS = 12


@entry_point
def plot(
    result: Any,
    data: Any = None,
    ax: Any = None,
    *,
    kind: Literal["density", "order", "trace"] = "density",
    level: float = 0.95,
    probabilities: Any = (0.5, 0.8, 0.95),
    **style: Any,
) -> Any:
    """Draw a density, `Fit`, `Posterior`, `Bootstrap`, `Study` or `Comparison`. Nothing is shown.

    One variable is a curve, three parts a triangle, and more a grid of parts and pairs.

    Args:
        data: drawn under the density. Of `Counts` and `BelowLimit`, typical rows are.
        ax: matplotlib's Axes; for a grid or for traces, an array of them.
        kind: for a `Posterior`, also its `"order"` or its chains' `"trace"`.
        level: of the bands of a posterior or bootstrap of one variable.
        probabilities: what the contours of a composition's density hold.
        style: for the lines, such as `color` and `label`.

    Returns:
        The Axes, or the array of them.
    """
    if kind in ("order", "trace") and isinstance(result, Posterior):
        draw = summaries.draw_orders if kind == "order" else summaries.draw_traces
        return draw(ax, result._single(), **style)
    if kind != "density":
        raise ValueError(
            f'kind must be "density" or, for a Posterior, "order" or "trace": {kind!r}.'
        )
    if isinstance(result, Study | Comparison):
        return summaries.draw_studies(
            ax, dict(result) if isinstance(result, Comparison) else {"": result}, **style
        )
    result = getattr(result, "fit_", result)
    density = getattr(result, "density", result)
    if isinstance(density, dist.Dirichlet):
        density = DirichletMixture(np.ones(1), density.concentration[..., None, :])
    if not isinstance(density, dist.Distribution) or (
        density.event_shape and not isinstance(density, SimplexMixture)
    ):
        raise ValueError(
            f"plot takes a density, or a result of jaxbern's, not {type(result).__name__}."
        )
    if not np.any(getattr(result, "ok", True)):
        raise ValueError(f"There is no density to plot: {result}.")
    if density.event_shape:
        return _plot_composition(density, data, ax, probabilities, style)
    observed = data if isinstance(data, Observations) else None
    is_exact = data is not None and observed is None
    values = np.asarray(read_column(data, "data"), float) if is_exact else None
    ax, draws = make_axes(ax), result if isinstance(result, Draws) else None
    if (
        isinstance(result, Fit)
        and result.order.ndim == 1
        and 1 < len(set(result.order.tolist())) <= 10
    ):
        style["label"] = [f"{style.get('label', 'order')} {order}" for order in result.order]
    if observed is not None:
        draw_observed(ax, density, observed)
    draw_curve(
        ax, density, None if values is None else values[np.isfinite(values)], draws, level, **style
    )
    name = getattr(data, "name", None) or next(iter(getattr(data, "columns", [None])))
    name_axes(ax, None if name is None else str(name))
    return ax


def _plot_composition(
    density: Any, data: Any, ax: Any, probabilities: Any, style: dict[str, Any]
) -> Any:
    parts, rows, labels = density.parts, None, density.labels
    if density.batch_shape or parts > MAX_PLOTTED_PARTS:
        raise ValueError(
            f"A plot takes one density of at most {MAX_PLOTTED_PARTS} parts, not {density}. Index "
            "the batch, or choose parts with density.marginal([...])."
        )
    wanted = np.unique(as_numbers(probabilities, "probabilities"))[::-1]
    if not len(wanted) or not np.all((wanted > 0) & (wanted < 1)):
        raise ValueError(f"probabilities must lie between 0 and 1, not {probabilities}.")
    if isinstance(data, Observations):
        reading = data._read_for(density)
        data, labels = reading.typical_values, labels or reading.labels
    if data is not None:
        rows, labels = read_labelled(data, "data", labels)
        rows = np.atleast_2d(rows)
        complete = rows[~np.isnan(rows).any(axis=1)]
        rows = read_compositions(complete, Simplex(parts), None, None)[1].values
    names = labels or [f"part {part}" for part in range(parts)]
    if parts == 2:
        ax = make_axes(ax)
        draw_curve(ax, density.marginal(0), None if rows is None else rows[:, 0], None, 0, **style)
        name_axes(ax, names[0])
    elif parts == 3:
        ax = make_axes(ax)
        simplexes.draw_triangle(ax, density, rows, names, wanted, **style)
    else:
        ax = make_axes(ax, (parts, parts), figsize=(1.5 * parts + 1,) * 2)
        simplexes.draw_grid(ax, density, rows, names, wanted, **style)
    return ax
