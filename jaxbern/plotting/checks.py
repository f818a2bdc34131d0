"""Whether a model could have given the data."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from scipy.special import betaincinv, ndtri

from jaxbern.fitting.draws import Draws
from jaxbern.plotting.canvas import add_legend, make_axes, name_axes
from jaxbern.plotting.curves import choose_axis
from jaxbern.plotting.shown import Shown

_REPLICATES = 40
_MOST_ROWS = 20_000
"""In a replicate. The cdf of a larger one would look the same."""

_LEVELS = (np.arange(500) + 0.5) / 500
_PANELS_ACROSS = 4


def draw_replicates(
    ax: Any, density: Any, draws: Draws | None, shown: Shown, names: Sequence[Any], **style: Any
) -> Any:
    """The sample's cdf among those of samples of its size from the model, part by part."""
    size, key = int(np.clip(shown.mass.sum().round(), 1, _MOST_ROWS)), jax.random.key(0)
    if draws is None:
        replicates = density.sample(key, (size, _REPLICATES))
    else:
        shape = draws.draws.batch_shape
        chosen = np.linspace(0, np.prod(shape) - 1, _REPLICATES).astype(int)
        replicates = draws.draws[np.unravel_index(chosen, shape)].sample(key, (size,))
    replicates = np.asarray(replicates, float).reshape(size, _REPLICATES, -1)
    axes, values = _panels(ax, len(names)), shown.values.reshape(len(shown.mass), -1)
    for part, (own, name) in enumerate(zip(np.ravel(axes), names, strict=False)):
        unit = choose_axis(own, shown._replace(values=values[:, part]), None).unit
        quantiles = np.quantile(replicates[..., part], _LEVELS, axis=0, method="inverted_cdf")
        seen = np.quantile(values[:, part], _LEVELS, weights=shown.mass, method="inverted_cdf")
        own.plot(unit * seen, _LEVELS, color="black", zorder=3, label="data")
        limits = own.get_xlim()
        look = {"color": "C0", "alpha": 0.25, "linewidth": 0.7, "label": "draws"} | style
        own.plot(unit * quantiles[:, 0], _LEVELS, **look)
        own.plot(unit * quantiles[:, 1:], _LEVELS, **look | {"label": None})
        own.set(xlim=limits)
        name_axes(own, name, "cdf" if part % _PANELS_ACROSS == 0 else None)
    add_legend(np.ravel(axes)[0])
    return axes


def draw_residuals(
    ax: Any, residuals: np.ndarray, names: Sequence[Any], level: float, **style: Any
) -> Any:
    """Against normal quantiles, with the band that holds each one with probability `level`."""
    axes, count = _panels(ax, len(names)), len(residuals)
    ranks = np.arange(1, count + 1)
    expected = ndtri((ranks - 0.5) / count)
    band = ndtri(betaincinv(ranks, count + 1 - ranks, np.array([[1 - level], [1 + level]]) / 2))
    for own, name, values in zip(
        np.ravel(axes), names, residuals.reshape(count, -1).T, strict=False
    ):
        own.fill_between(expected, *band, color="0.88", linewidth=0)
        own.plot(expected, np.sort(values), **{"marker": ".", "linestyle": ""} | style)
        name_axes(own, "normal quantile", "residual" if name is None else f"residual of {name}")
    return axes


def _panels(ax: Any, count: int) -> Any:
    if count <= _PANELS_ACROSS:
        return make_axes(
            ax, (count,) * (count > 1), **{"figsize": (3 * count, 3)} if count > 1 else {}
        )
    down = -(-count // _PANELS_ACROSS)
    axes = make_axes(ax, (down, _PANELS_ACROSS), figsize=(3 * _PANELS_ACROSS, 2.4 * down))
    for spare in axes.ravel()[count:]:
        spare.set_visible(False)
    return axes
