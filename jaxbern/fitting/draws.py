"""Bands and intervals from a batch of densities."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.numerics.arrays import Numbers, as_scalar, is_traced, namespace, take_batch
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.records import Record
from jaxbern.numerics.status import Status

_POINTWISE_MARGIN = 1.1
"""The refits of a smoother still fall a little short of a peak. Without this, 95% bands cover 0.88
of them."""


@entry_point
class Draws:
    """What a posterior and a bootstrap share. Results begin with the batch axes of `draws`."""

    draws: Any
    density: Any
    status: Array

    @property
    def ok(self) -> Array:
        """Whether the data were valid."""
        return self.status == Status.OK

    def pdf(self, points: Any) -> Array:
        """Each draw's density."""
        return at_points(self._single().draws, "pdf", points)

    def cdf(self, points: Any) -> Array:
        """Each draw's cdf, for one variable."""
        if self.draws.event_shape:
            raise ValueError("cdf is for one variable. Use apply(lambda d: d.marginal(0).cdf(u)).")
        return at_points(self._single().draws, "cdf", points)

    def band(
        self, points: Any, level: float = 0.95, simultaneous: bool = False
    ) -> tuple[Array, Array]:
        """The density's lower and upper bounds: at each point, or at all of them at once."""
        return central_interval(self._pooled(self.pdf(points)), level, simultaneous)

    def apply(self, function: Callable[[Any], Any]) -> Any:
        """`function` of each density. It is traced."""
        return of_each(self._single().draws, function)

    def interval(self, function: Callable[[Any], Any], level: float = 0.95) -> tuple[Array, Array]:
        """The central interval of an array-valued function of the density."""
        return central_interval(self._pooled(self.apply(function)), level)

    def difference(
        self, other: "Draws", points: Any, level: float = 0.95, simultaneous: bool = False
    ) -> tuple[Array, Array]:
        """Lower and upper bounds for this density less that of `other`, an independent sample."""
        if not isinstance(other, Draws):
            raise ValueError(f"other must be a Posterior or a Bootstrap, not {other!r}.")
        own, theirs = (each._pooled(each.pdf(points)) for each in (self, other))
        # Equal keys give both sides the same noise, so equal places must not be paired.
        turns = np.arange(max(len(own), len(theirs)))
        gaps = own[turns % len(own)] - theirs[(turns + len(theirs) // 2 + 1) % len(theirs)]
        return central_interval(gaps, level, simultaneous)

    def marginal(self, part: Any) -> "Draws":
        """The draws of one part of a composition, or of several, with their own bands and plot."""
        if not self._single().draws.event_shape:
            raise ValueError("marginal is for compositions, and this is one variable.")
        return Ensemble(self.draws.marginal(part), self.density.marginal(part), self.status)

    def mode_probabilities(self, least: float = 0.03) -> Array:
        """The share of draws with each number of modes, indexed by it. See `count_modes`."""
        if self.draws.event_shape:
            raise ValueError("Modes are counted for one variable. Take a marginal first.")
        counts = self._pooled(self.apply(lambda density: density.count_modes(least)))
        return jnp.bincount(counts) / len(counts)

    def __getitem__(self, index: int) -> Self:
        """One of the results that `vmap` returned."""
        return take_batch(self, self.status.shape, index)

    def _pooled(self, values: Array) -> Array:
        return lax.collapse(values, 0, len(self.draws.batch_shape))

    def _single(self) -> Self:
        if self.status.ndim:
            raise ValueError("This is a batch of results. Index it, or use jax.vmap.")
        return self


class Ensemble(Record, Draws):
    """Draws of a density, and their mean: what `sample_prior` and `Draws.marginal` return."""

    draws: Any
    density: Any
    status: Array

    def __repr__(self) -> str:
        return f"Ensemble({self.draws})"


def at_points(density: Any, method: str, points: Any) -> Array:
    """A method of every density at every point: shape `(*batch_shape, *the points' shape)`."""
    first = jax.tree.map(lambda leaf: leaf[(0,) * len(density.batch_shape)], density)
    return _at_points(density, method, first._read(points))


def of_each(density: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of each density in a batch, with the batch's axes first."""
    shape = density.batch_shape
    flat = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, len(shape)), density)
    size = next(size for size in range(250, 0, -1) if np.prod(shape) % size == 0)
    results = lax.map(function, flat, batch_size=size)
    return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), results)


def _evaluate_each(density: Any, method: str, points: Array) -> Array:
    return of_each(density, lambda one: getattr(one, method)(points))


_at_points = jax.jit(_evaluate_each, static_argnums=1)


def central_interval(
    values: Numbers, level: Any, simultaneous: bool = False
) -> tuple[Array, Array]:
    """The lower and upper ends over the first axis of `values`.

    A simultaneous band is the narrowest between matching order statistics that holds `level` of the
    draws at every point at once (Besag, Green, Higdon & Mengersen 1995).
    """
    level = read_level(level)
    xp = namespace(values, level)
    values = xp.asarray(values)
    if not simultaneous:
        # Draws may be infinite, and then there is nothing to interpolate between.
        ends = xp.quantile(values * 1.0, xp.stack([1 - level, 1 + level]) / 2, 0, method="nearest")
        return jnp.asarray(ends[0]), jnp.asarray(ends[1])
    count, ordered = len(values), xp.sort(values, axis=0)
    flat, columns = values.reshape(count, -1).T, ordered.reshape(count, -1).T
    search = xp.vectorize(xp.searchsorted, excluded={2}, signature="(n),(n)->(n)")
    # A draw's depth is how far in from either end the band may be cut without losing it.
    depths = xp.minimum(
        search(columns, flat, "right") - 1, count - 1 - search(columns, flat, "left")
    )
    cut = xp.sort(depths.min(axis=0))[xp.floor((1 - level) * count).astype(int)]
    cut = xp.minimum(cut, (count - 1) // 2)
    return jnp.asarray(ordered[cut]), jnp.asarray(ordered[count - 1 - cut])


def studentised_band(heights: Numbers, level: Any, simultaneous: bool) -> tuple[Array, Array]:
    """A band about the mean of these densities, on the first axis, that holds `level` of them.

    It is a multiple of their deviation above the mean, and of that below. On the cube root, a
    count's noise is nearly normal. Unlike `central_interval`, it rests on no few extreme draws.
    """
    level = read_level(level)
    xp = namespace(heights, level)
    roots = xp.cbrt(xp.asarray(heights))
    centre, info = roots.mean(axis=0), np.finfo(roots.dtype)
    gaps = roots - centre
    down, up = (
        xp.sqrt(xp.mean(xp.maximum(side * gaps, 0) ** 2, axis=0) + info.tiny) for side in (-1, 1)
    )
    scores = xp.maximum(gaps / up, -gaps / down)
    multiple = _POINTWISE_MARGIN * xp.quantile(scores, level, axis=0, method="higher")
    if simultaneous:
        worst = xp.quantile(scores.reshape(len(scores), -1).max(axis=1), level, method="higher")
        # The draw that sets the multiple must not be lost to rounding.
        multiple = xp.maximum(multiple, worst * (1 + info.eps**0.5))
    lower, upper = xp.maximum(centre - multiple * down, 0), centre + multiple * up
    return jnp.asarray(lower**3), jnp.asarray(upper**3)


def read_level(level: Any) -> Numbers:
    level = as_scalar(level, "level")
    if not is_traced(level) and not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}.")
    return level
