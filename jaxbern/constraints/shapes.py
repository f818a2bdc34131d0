"""Promises about the shape of one variable's density, as rows on its weights.

A Bernstein density rises, bends and turns no more than its weights do, so a shape of the weights is
one of the density.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.polynomials.bases import basis

MAX_SHAPE_ORDER = 500


@dataclasses.dataclass(frozen=True)
class Shape:
    """What all the shapes are."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Increasing(Shape):
    """The density never falls. It needs a finite high end."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Decreasing(Shape):
    """The density never rises. It needs a finite low end."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Convex(Shape):
    """The density is convex on a finite support."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Concave(Shape):
    """The density is concave on a finite support."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Symmetric(Shape):
    """About an interval's middle. On the whole line, about a given mean or mode, or the median."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Unimodal(Shape):
    """The density rises to `mode` and then falls. Without one, the data say where."""

    mode: ArrayLike | None = None


def _differences(order: int, times: int) -> np.ndarray:
    return np.diff(np.eye(order), times, axis=0)


SIGNS: dict[type, tuple[int, int]] = {
    Increasing: (1, 1),
    Decreasing: (-1, 1),
    Convex: (1, 2),
    Concave: (-1, 2),
}
"""The sign of a derivative, and which derivative it is."""


def signed_rows(shape: type, order: int) -> np.ndarray:
    """Rows that must not be negative."""
    sign, derivative = SIGNS[shape]
    return sign * _differences(order, derivative)


def symmetry_rows(order: int) -> np.ndarray:
    """Rows that must be zero."""
    return (np.eye(order) - np.eye(order)[::-1])[: order // 2]


def mode_rows(mode: Array, order: int, pinned: bool) -> tuple[Array, Array]:
    """Rows that must not be negative, and one that must be zero, for a mode on the unit scale.

    The weights rise before the mode and fall after it, and the step nearest it may do either. If
    `pinned`, the slope is zero at the mode itself.
    """
    inside, steps = (mode > 0) & (mode < 1), _differences(order, 1)
    signs = jnp.sign(jnp.round(mode * (order - 2)) - np.arange(order - 1))
    signs = jnp.where(inside, signs, 2 * mode - 1)
    slope = basis(mode, order - 1) @ steps / order if order > 1 else jnp.zeros(1)
    return jax.lax.stop_gradient(signs)[:, None] * steps, jnp.where(inside & pinned, slope, 0.0)
