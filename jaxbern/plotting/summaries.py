"""What a posterior's chains did, and what a study found."""

from typing import Any

import numpy as np

from jaxbern.bayes.posterior import Posterior
from jaxbern.plotting.canvas import add_legend, make_axes, name_axes
from jaxbern.studies.results import Study


def draw_orders(ax: Any, posterior: Posterior, **style: Any) -> Any:
    ax, orders = make_axes(ax), np.asarray(posterior.order).ravel()
    width = -(-(np.ptp(orders) + 1) // 60)
    edges = np.arange(orders.min() - 0.5, orders.max() + width, width)
    ax.stairs(np.histogram(orders, edges, density=True)[0], edges, fill=True, **style)
    name_axes(ax, "order", "posterior probability")
    return ax


def draw_traces(ax: Any, posterior: Posterior, **style: Any) -> Any:
    traces = {
        "log-likelihood": posterior.log_likelihood,
        "order": posterior.order,
        "concentration": posterior.concentration,
    }
    axes = make_axes(ax, (len(traces),), sharex=True)
    for own, (name, values) in zip(axes, traces.items(), strict=True):
        own.plot(np.asarray(values).T, **{"linewidth": 0.5} | style)
        name_axes(own, y=name)
    name_axes(axes[-1], "draw")
    return axes


def draw_studies(ax: Any, studies: dict[str, Study], **style: Any) -> Any:
    """MISE, within two standard errors: against the order for a path, and else as a level."""
    ax = make_axes(ax)
    if not any(study.ise.ndim > 1 for study in studies.values()):
        mise, errors = np.array([[each.mise, 2 * each.mise_error] for each in studies.values()]).T
        ax.errorbar(mise, np.arange(len(mise)), xerr=errors, **{"fmt": "o"} | style)
        ax.set_yticks(np.arange(len(mise)), list(map(str, studies)), parse_math=False)
        ax.set(xlim=(0, None), ylim=(len(mise) - 0.5, -0.5))
        name_axes(ax, "MISE")
        return ax
    for name, study in studies.items():
        own = ({"label": str(name)} if name != "" else {}) | style
        if study.ise.ndim == 1:
            ax.axhline(study.mise, **{"linestyle": "--", "color": f"C{len(ax.lines)}"} | own)
            continue
        orders = study.order[0].reshape(-1, study.order.shape[-1])[0]
        for mise, error in zip(
            *(a.reshape(-1, len(orders)) for a in (study.mise, study.mise_error)), strict=True
        ):
            (line,) = ax.plot(orders, mise, **{"marker": ".", "color": f"C{len(ax.lines)}"} | own)
            shade = {"color": line.get_color(), "alpha": 0.25, "linewidth": 0}
            ax.fill_between(orders, mise - 2 * error, mise + 2 * error, **shade)
    ax.set_yscale("log")
    ax.locator_params("x", integer=True)
    name_axes(ax, "order", "MISE")
    if ax.get_legend_handles_labels()[0]:
        add_legend(ax)
    return ax
