"""The quadrature rule behind expectations."""

import functools
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.numerics.arrays import Numbers

_PANELS = 64
_NODES_PER_PANEL = 16
_GRADED_PANELS = 13
_DEEP_PANELS = 40
_GRADING = 6.0


@functools.cache
def unit_rule(deep: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Ascending nodes and their weights on (0, 1), symmetric about 1/2.

    Composite Gauss-Legendre. The panels' edges are sin^2 of equal angles, which follows the width
    of the basis functions. The two outer panels are cut into geometrically shrinking ones, for
    integrands such as log u. A `deep` rule goes on to 1e-35, for the power tail of a base. 1 - u is
    exact in the reversed nodes.
    """
    edges = np.sin(np.linspace(0, np.pi / 4, _PANELS // 2 + 1)[1:]) ** 2
    edges = np.concatenate(
        [
            [0],
            edges[0] / _GRADING ** np.arange(_DEEP_PANELS if deep else _GRADED_PANELS, 0, -1),
            edges,
        ]
    )
    nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_PANEL)
    halves = np.diff(edges)[:, None] / 2
    nodes, weights = (edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()
    return np.concatenate([nodes, 1 - nodes[::-1]]), np.concatenate([weights, weights[::-1]])


def normal_rule(dtype: np.dtype, axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoid rule for a standard normal variable, with so many more axes of length 1."""
    nodes = np.linspace(-7, 7, 57).reshape(-1, *[1] * axes)
    heights = np.exp(-(nodes**2) / 2)
    return nodes.astype(dtype), (heights / heights.sum()).astype(dtype)


def divergence(terms: Numbers) -> Numbers:
    """0 if the deep rule's `terms`, on the first axis, die away at both ends; or else their limit.

    An integral diverges if its share does not shrink from panel to panel, anywhere past 1e-12.
    """
    total: Numbers = 0
    for own in (terms, terms[::-1]):
        panels = own[_NODES_PER_PANEL : 29 * _NODES_PER_PANEL].reshape(
            28, _NODES_PER_PANEL, *own.shape[1:]
        )
        outer, inner = panels[:-1].sum(axis=1), panels[1:].sum(axis=1)
        growing = (abs(outer) > 0.9 * abs(inner)) & (abs(outer) > 1e-20 * abs(own).sum(axis=0))
        sign = jnp.sign(jnp.sum(jnp.sign(outer), axis=0, where=growing))
        total += jnp.where(growing.any(axis=0), jax.lax.stop_gradient(sign * jnp.inf), 0)
    return total


def nodes_between(xp: ModuleType, low: Numbers, high: Numbers) -> Numbers:
    """The nodes on (low, high), on a new first axis. None is rounded onto an end."""
    unit = unit_rule()[0].reshape(-1, *[1] * low.ndim).astype(low.dtype)
    width = high - low
    nodes = xp.where(unit < 0.5, low + width * unit, high - width * unit[::-1])
    return off_the_ends(xp, nodes, low, high)


def off_the_ends(xp: ModuleType, nodes: Numbers, low: Numbers, high: Numbers) -> Numbers:
    """Nodes stay finite at an infinite end too."""
    info = np.finfo(low.dtype)
    low, high = (xp.clip(end, -info.max / 2, info.max / 2) for end in (low, high))
    step_in, step_back = (abs(end) * info.eps + info.tiny for end in (low, high))
    return xp.clip(nodes, low + step_in, high - step_back)
