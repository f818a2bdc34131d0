"""The quadrature rule behind expectations."""

import functools

import numpy as np

from jaxbern.numerics.arrays import Numbers

_PANELS = 64
_NODES_PER_PANEL = 16
_GRADED_PANELS = 13
_GRADING = 6.0


@functools.cache
def unit_rule() -> tuple[np.ndarray, np.ndarray]:
    """Ascending nodes and their weights on (0, 1), symmetric about 1/2.

    Composite Gauss-Legendre. The panels' edges are sin^2 of equal angles, which follows the width
    of the basis functions. The two outer panels are cut into geometrically shrinking ones, for
    integrands such as log u.
    """
    edges = np.sin(np.linspace(0, np.pi / 4, _PANELS // 2 + 1)[1:]) ** 2
    edges = np.concatenate([[0], edges[0] / _GRADING ** np.arange(_GRADED_PANELS, 0, -1), edges])
    nodes, weights = np.polynomial.legendre.leggauss(_NODES_PER_PANEL)
    halves = np.diff(edges)[:, None] / 2
    nodes, weights = (edges[:-1, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()
    return np.concatenate([nodes, 1 - nodes[::-1]]), np.concatenate([weights, weights[::-1]])


def nodes_between(xp: Numbers, low: Numbers, high: Numbers) -> Numbers:
    """The nodes on (low, high), on a new first axis. None is rounded onto an end."""
    info = np.finfo(low.dtype)
    unit = unit_rule()[0].reshape(-1, *[1] * low.ndim).astype(low.dtype)
    width = high - low
    nodes = xp.where(unit < 0.5, low + width * unit, high - width * unit[::-1])
    step_in, step_back = (abs(end) * info.eps + info.tiny for end in (low, high))
    return xp.clip(nodes, low + step_in, high - step_back)
