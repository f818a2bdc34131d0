"""A quadratic spline density with power tails: the base of the default fit.

Between two knots it is a Bernstein density of order 3, and the pieces join with equal heights and
slopes. It is a mixture of B-splines, one for each cell and one more for each end. Like a Bernstein
density, it rises, bends and turns no more than its coefficients do.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.arrays import SIDES, library, without_derivative
from jaxbern.numerics.sorting import search_sorted
from jaxbern.polynomials.quadrature import unit_rule
from jaxbern.solvers.roots import increasing_root

_NODES_PER_CELL = 4
"""They integrate a polynomial of degree 5 exactly."""


def _elementwise(method: Callable[..., Any]) -> Callable[..., Any]:
    """From a method of one spline, to one whose arguments broadcast against a batch."""

    @functools.wraps(method)
    def broadcasting(self: "Spline", *values: Any) -> Any:
        if not self.batch_shape:
            return method(*jax.tree.map(library(self, values).asarray, (self, *values)))

        def of_one(*leaves: Array) -> Any:
            return jnp.stack(jax.tree.leaves(method(Spline(*leaves[:4]), *leaves[4:])))

        signature = "(k),(c),(2),(2)" + ",()" * len(values) + "->(r)"
        results = jnp.unstack(jnp.vectorize(of_one, signature=signature)(*self, *values), axis=-1)
        return results if len(results) > 1 else results[0]

    return broadcasting


class Spline(NamedTuple):
    """Past an end knot, the height falls as (1 + distance / tail_scale)^-(1 + 1 / tail_index)."""

    knots: Array
    """Shape (..., cells + 1), ascending. Neighbours may be equal."""
    log_heights: Array
    """Shape (..., cells + 2): the logarithms of the coefficients, for an area of 1."""
    tail_scale: Array
    """Shape (..., 2). It is 0 where the knot is a bound."""
    tail_index: Array
    """Shape (..., 2). The moments of order 1 / tail_index and above are infinite."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.knots.shape[:-1]

    def __repr__(self) -> str:
        return f"Spline(knots of shape {np.shape(self.knots)})"

    @_elementwise
    def log_prob(self, x: Array) -> Array:
        xp = library(self)
        cell, t, rest = self._locate(x)
        before, own, after = (self._widths()[cell + k] for k in range(1, 4))
        middle = _share(before, own) * rest**2 + 2 * t * rest + _share(after, own) * t**2
        basis = _share(own, before) * rest**2, middle, _share(own, after) * t**2
        logs = [self.log_heights[cell + k] for k in range(3)]
        top = without_derivative(functools.reduce(xp.maximum, logs))
        height = sum(each * xp.exp(log - top) for each, log in zip(basis, logs, strict=True))
        side, log_distance = self._past_end(x)
        tiny = np.finfo(t.dtype).tiny
        return top + xp.log(height + tiny) - (1 + 1 / self.tail_index[side]) * log_distance

    def cdf(self, x: Array) -> Array:
        return self.tails(x)[0]

    @_elementwise
    def tails(self, x: Array) -> tuple[Array, Array]:
        """The probabilities below and above x. The smaller is summed, and the other follows."""
        xp = library(self)
        below, above = self.masses_beside(self.weights(), x)
        low = below <= above
        return xp.where(low, below, 1 - above), xp.where(low, 1 - below, above)

    @_elementwise
    def between(self, below: Array, above: Array) -> Array:
        """The inverse of `tails`, for positive probabilities."""
        pieces, ends = self.pieces(self.weights())
        side, goal = (above < below) * 1, jnp.minimum(below, above)
        running, count = _running(pieces, ends), len(pieces)
        passed = jnp.where(side, _cell_of(running[1], goal), _cell_of(running[0], goal))
        cell = jnp.where(side, count - 1 - passed, passed)
        masses = [pieces[cell, k] for k in (2 * side, 1, 2 - 2 * side)]
        t = _invert_piece(masses, jnp.maximum(goal - running[side, passed], 0))
        start, end = self.knots[cell + side], self.knots[cell + 1 - side]
        in_tail = goal < ends[side]
        rarity = jnp.log(jnp.where(in_tail, ends[side], 1)) - jnp.log(jnp.where(in_tail, goal, 1))
        beyond = self.tail_scale[side] * jnp.expm1(self.tail_index[side] * rarity)
        return start + (end - start) * t + (2 * side - 1) * beyond

    @_elementwise
    def moments(self, centre: Array) -> tuple[Array, Array]:
        """E[X - centre] and E[(X - centre)^2], for one centre to each spline."""
        pieces, ends = self.pieces(self.weights())
        starts, widths = (self.knots[:-1] - centre)[:, None], jnp.diff(self.knots)[:, None]
        means = starts + widths * np.array([1, 2, 3], widths.dtype) / 4
        variances = widths * (widths * np.array([3, 4, 3], widths.dtype) / 80)
        # The excess past an end is a generalised Pareto variable.
        index, offsets = self.tail_index, self._ends() - centre
        has_mean, has_variance = ((self.tail_scale == 0) | (index < limit) for limit in (1.0, 0.5))
        excess = SIDES * self.tail_scale * index / jnp.where(index < 1, 1 - index, 1)
        spread = ends * excess * excess / jnp.where(index < 0.5, 1 - 2 * index, 1)
        first = jnp.where(has_mean, ends * (offsets + excess), SIDES * np.inf)
        second = jnp.where(
            has_variance, ends * (offsets + excess) * (offsets + excess) + spread, np.inf
        )
        return (
            jnp.sum(pieces * means) + first.sum(),
            jnp.sum(pieces * means * means + pieces * variances) + second.sum(),
        )

    # The rest is for one spline, with no batch axes.

    def log_areas(self) -> Array:
        """Of the components, when their coefficients are 1. The outer two include the tails."""
        spans = self._spans() + 3 * _at_ends(self.tail_scale * self.tail_index, len(self.knots) + 1)
        return library(self).log(spans / 3 + np.finfo(spans.dtype).tiny)

    def abscissae(self) -> Array:
        """Greville's: where the coefficients lie, if the spline is a straight line."""
        knots = library(self).pad(self.knots, 1, "edge")
        return knots[:-1] / 2 + knots[1:] / 2

    def weights(self) -> Array:
        """The components' probabilities."""
        return library(self).exp(self.log_heights + self.log_areas())

    def with_weights(self, weights: Array) -> "Spline":
        """In proportion to these positive `weights`."""
        return self._replace(
            log_heights=library(self).log(weights / weights.sum()) - self.log_areas()
        )

    def pieces(self, weights: Array) -> tuple[Array, Array]:
        """The masses of each cell's three Beta densities, and of the tails. Linear in `weights`."""
        xp = library(self)
        widths, tails = self._widths(), 3 * self.tail_scale * self.tail_index
        spans = self._spans() + _at_ends(tails, len(weights))
        spans = xp.where(spans > 0, spans, 1)
        before, own, after = widths[1:-3], widths[2:-2], widths[3:-1]
        count = len(own)
        left, middle, right = (
            weights[k : k + count] * (own / spans[k : k + count]) for k in range(3)
        )
        first = _share(own, before) * left + _share(before, own) * middle
        last = _share(own, after) * right + _share(after, own) * middle
        outer = np.array([0, -1])
        return xp.stack([first, middle, last], axis=1), weights[outer] * (tails / spans[outer])

    def masses_beside(self, weights: Array, x: Array) -> tuple[Array, Array]:
        """The masses below and above one point. Linear in `weights`."""
        xp = library(self)
        pieces, ends = self.pieces(weights)
        (cell, t, rest), running = self._locate(x), _running(pieces, ends)
        masses = [pieces[cell, k] for k in range(3)]
        below = running[0, cell] + _piece_cdf(masses, t)
        above = running[1, len(pieces) - 1 - cell] + _piece_cdf(masses[::-1], rest)
        side, log_distance = self._past_end(x)
        left = xp.exp(-log_distance / self.tail_index[side])
        moved = ends[side] * (1 - left)
        return (
            xp.where(side, below + moved, below * left),
            xp.where(side, above * left, above + moved),
        )

    def rule(self, weights: Array) -> tuple[Array, Array]:
        """The nodes of a quadrature rule, and their masses, which are linear in `weights`.

        Each outermost part, a tail or else the cell on a bound, takes half of the deep rule.
        """
        pieces, ends = self.pieces(weights)
        dtype, opened = pieces.dtype, (self.tail_scale > 0)[:, None]
        t, spacing = (
            (a / 2).astype(dtype) for a in np.polynomial.legendre.leggauss(_NODES_PER_CELL)
        )
        widths = jnp.diff(self.knots)[:, None]
        inner = self.knots[:-1, None] + widths * (t + 0.5)
        on_bound = _at_ends(~opened[:, 0], len(pieces))[:, None]
        masses = jnp.where(on_bound, 0, _piece_pdf(pieces.T[..., None], t + 0.5) * spacing)
        t, spacing = (2 * a[: len(a) // 2].astype(dtype) for a in unit_rule(deep=True))
        beyond = self.tail_scale[:, None] * jnp.expm1(-self.tail_index[:, None] * np.log(t))
        outward = jnp.where(opened, beyond, -widths[np.array([0, -1])] * t)
        outer = self._ends()[:, None] + SIDES[:, None] * outward
        cells = jnp.stack([pieces[0], pieces[-1, ::-1]], axis=1)[..., None]
        heights = jnp.where(opened, ends[:, None], _piece_pdf(cells, t)) * spacing
        return (
            jnp.concatenate([outer[0], inner.ravel(), outer[1, ::-1]]),
            jnp.concatenate([heights[0], masses.ravel(), heights[1, ::-1]]),
        )

    def _ends(self) -> Array:
        return self.knots[np.array([0, -1])]

    def _widths(self) -> Array:
        """With two empty cells past each end."""
        xp = library(self)
        return xp.pad(xp.diff(self.knots), 2)

    def _spans(self) -> Array:
        widths = self._widths()
        return widths[:-2] + widths[1:-1] + widths[2:]

    def _locate(self, x: Array) -> tuple[Array, Array, Array]:
        """The cell, and the shares of it below and above x, or else the nearest end."""
        xp = library(self)
        first, last = self._ends()
        x = xp.where(x < first, first, xp.where(x > last, last, x))
        cell = _cell_of(self.knots, x)
        start, end = self.knots[cell], self.knots[cell + 1]
        width = xp.where(end > start, end - start, 1)
        return cell, xp.where(end > start, (x - start) / width, 1), (end - x) / width

    def _past_end(self, x: Array) -> tuple[Array, Array]:
        """Which tail x is in, and log(1 + distance / scale), which is 0 between the knots."""
        xp = library(self)
        side = (x > self.knots[0]) * 1
        distance, scale = (2 * side - 1) * (x - self._ends()[side]), self.tail_scale[side]
        past = (distance > 0) & (scale > 0)
        distance, scale = xp.where(past, distance, 0), xp.where(past, scale, 1)
        return side, xp.log(scale + distance) - xp.log(scale)


def _at_ends(pair: Array, length: int) -> Array:
    xp = library(pair)
    return xp.concatenate([pair[:1], xp.zeros(length - 2, pair.dtype), pair[1:]])


def _share(one: Array, other: Array) -> Array:
    """one / (one + other), and a half if both are 0."""
    xp = library(one)
    total = one + other
    return xp.where(total > 0, one / xp.where(total > 0, total, 1), 0.5)


def _cell_of(edges: Array, x: Array) -> Array:
    return search_sorted(edges[1:-1], x, side="right")


def _running(pieces: Array, ends: Array) -> Array:
    """The mass before each knot: from the low end, and from the high."""
    xp = library(pieces)
    masses = pieces[:, 0] + pieces[:, 1] + pieces[:, 2]
    return xp.cumsum(xp.column_stack([ends, xp.stack([masses, masses[::-1]])]), axis=1)


def _piece_pdf(masses: Any, t: Any) -> Array:
    return 3 * (masses[0] * (1 - t) ** 2 + 2 * masses[1] * t * (1 - t) + masses[2] * t**2)


def _piece_cdf(masses: Any, t: Array) -> Array:
    return t * (masses[0] * (3 - 3 * t + t**2) + t * (masses[1] * (3 - 2 * t) + masses[2] * t))


def _invert_piece(masses: list[Array], goal: Array) -> Array:
    """A search, and then two Newton steps that carry the derivatives."""
    total = sum(masses) + np.finfo(goal.dtype).tiny
    masses, goal = [each / total for each in masses], jnp.minimum(goal / total, 1)

    def mismatch(masses: list[Array], goal: Array, t: Array) -> tuple[Array, Array]:
        return _piece_cdf(masses, t) - goal, _piece_pdf(masses, t) + np.finfo(t.dtype).eps

    fixed = lax.stop_gradient((masses, goal))
    t = increasing_root(
        functools.partial(mismatch, *fixed), fixed[1], 0 * fixed[1], 0 * fixed[1] + 1
    )
    for _ in range(2):
        miss, slope = mismatch(masses, goal, t)
        t -= miss / slope
    return jnp.where(t < 0, 0, jnp.where(t > 1, 1, t))
