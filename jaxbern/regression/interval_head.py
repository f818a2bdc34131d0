"""The head for one variable."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr

from jaxbern.data.intervals import Summary
from jaxbern.data.observed.censored import Censored
from jaxbern.distributions.links import Link, inside
from jaxbern.distributions.log_ratios.atoms import UNSEEN
from jaxbern.distributions.normal_mixture import LOG_ROOT_TAU, NormalMixture
from jaxbern.distributions.point_masses import PointMasses
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced
from jaxbern.numerics.status import list_rows
from jaxbern.regression.head import LOG_SCALE_RANGE, Head, Role, first_atoms
from jaxbern.regression.scaling import choose_link
from jaxbern.solvers.roots import increasing_root

_NEVER = -1e4
"""A log-probability that is 0 in any precision, and keeps infinities out of the gradients."""

_FARTHEST_SHIFT = 1e4
"""A known mean may move the atoms by so many of the sample's deviations."""


class _Parts(NamedTuple):
    logits: Array
    location: Array
    log_scale: Array
    log_masses: Array
    log_rest: Array
    """The log-probability of the continuous part."""


class IntervalHead(Head):
    """Normal atoms on the scale of a link, and point masses."""

    link: Link
    values: Numbers
    """Of the point masses, ascending. Each finite bound is one."""
    log_odds: Numbers
    """Of each against the continuous part, in the sample."""
    step: Numbers
    """That of the sample's rounding, or 0."""

    @property
    def _layout(self) -> list[tuple[Role, int]]:
        shape = [(Role.SHAPE, self.atoms), (Role.SHAPE, self.atoms), (Role.WIDTH, self.atoms)]
        return [(Role.PLACE, 1), (Role.SPREAD, 1), *shape, (Role.MASS, self.values.shape[-1])]

    def _decode(self, outputs: Array) -> _Parts:
        place, log_spread, *own, log_odds = self._split(outputs)
        column = (-1, *[1] * (outputs.ndim - 1))
        logits, offsets, log_widths = (
            each + first.reshape(column).astype(each.dtype)
            for each, first in zip(own, first_atoms(self.atoms), strict=True)
        )
        log_spread = jnp.clip(log_spread, *LOG_SCALE_RANGE)
        seen = (self.log_odds > np.log(2 * UNSEEN)).reshape(column)
        log_odds = self.log_odds.reshape(column) + seen * log_odds
        shares = jax.nn.log_softmax(jnp.concatenate([log_odds, 0 * place]), axis=0)
        return _Parts(
            jax.nn.log_softmax(logits, axis=0),
            self.centre + self.spread * (place + jnp.exp(log_spread) * offsets),
            jnp.log(self.spread) + jnp.clip(log_spread + log_widths, *LOG_SCALE_RANGE),
            shares[:-1],
            shares[-1],
        )

    def _read_rows(self, y: Any) -> Numbers:
        return as_numbers(y, "y")

    def _score(self, outputs: Array, rows: Array | Censored) -> Array:
        parts = self._decode(outputs)
        if not isinstance(rows, Censored):
            return self._log_height(parts, rows)
        exact = rows.lower == rows.upper
        heights = self._log_height(parts, jnp.where(exact, rows.lower, self.link.inverse(0.0)))
        logs = jnp.where(exact, heights, self._log_between(parts, rows.lower, rows.upper))
        if rows.truncation is None:
            return logs
        return logs - self._log_between(parts, *rows.truncation, closed=True)

    def _log_height(self, parts: _Parts, y: Array) -> Array:
        t, log_slope = self.link(inside(self.link, y))
        z = (t - parts.location) * jnp.exp(-parts.log_scale)
        logs = jax.nn.logsumexp(parts.logits - parts.log_scale - z**2 / 2, axis=0)
        logs += parts.log_rest + log_slope - LOG_ROOT_TAU
        on_mass = self._on_masses(jnp.broadcast_to(y, logs.shape))
        return jnp.where(on_mass.any(axis=0), jnp.sum(on_mass * parts.log_masses, axis=0), logs)

    def _on_masses(self, y: Array) -> Array:
        values, held = (a.reshape(-1, *[1] * y.ndim) for a in (self.values, self.log_odds > _NEVER))
        return held & (jnp.clip(y, self.link.low, self.link.high) == values)

    def _log_between(
        self, parts: _Parts, lower: Array, upper: Array, closed: bool = False
    ) -> Array:
        """The log-probability of (lower, upper], or of [lower, upper] if it is `closed`."""
        first, last = (
            (self.link(inside(self.link, end))[0] - parts.location) * jnp.exp(-parts.log_scale)
            for end in (lower, upper)
        )
        # The smaller tails keep their precision. Past 1,000 deviations no tail counts.
        mirrored = first + last > 0
        near, far = (
            log_ndtr(jnp.clip(jnp.where(mirrored, -one, other), -1e3, 1e3))
            for one, other in [(first, last), (last, first)]
        )
        gaps = jnp.minimum(far - near, -np.finfo(near.dtype).eps)
        logs = parts.log_rest + parts.logits + near + jnp.log(-jnp.expm1(gaps))
        values = self.values.reshape(-1, *[1] * (logs.ndim - 1))
        within = ((lower <= values) if closed else (lower < values)) & (values <= upper)
        masses = jnp.where(within, parts.log_masses, np.finfo(near.dtype).min)
        return jax.nn.logsumexp(jnp.concatenate([logs, masses]), axis=0)

    def _blurred(self, rows: Array | Censored, uniform: Array) -> Array | Censored:
        """Without this, atoms would shrink onto the values that rounding repeats."""
        y = rows.lower if isinstance(rows, Censored) else rows
        step = jnp.minimum(self.step, jnp.minimum(y - self.link.low, self.link.high - y))
        shift = jnp.where(self._on_masses(y).any(axis=0), 0, step * (uniform - 0.5))
        if not isinstance(rows, Censored):
            return y + shift
        shift = jnp.where(rows.lower == rows.upper, shift, 0)
        return Censored(rows.lower + shift, rows.upper + shift, rows.truncation)

    def _mixture(self, outputs: Array, logits: Array) -> NormalMixture:
        parts, batch = self._decode(outputs), outputs.shape[1:-1]
        log_rest = jax.nn.logsumexp(logits + parts.log_rest, axis=-1, keepdims=True)
        own = parts.logits + logits + parts.log_rest - log_rest
        own, location, log_scale = (
            jnp.moveaxis(each, 0, -1).reshape(*batch, -1)
            for each in (own, parts.location, parts.log_scale)
        )
        held = jnp.moveaxis(jnp.exp(logits + parts.log_masses).sum(axis=-1), 0, -1)
        masses = PointMasses(
            jnp.broadcast_to(self.values, held.shape), held, jnp.exp(log_rest[..., 0])
        )
        link = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, batch), self.link)
        return NormalMixture._from_fields(
            _values=own,
            _in_logs=True,
            _masses=masses if len(self.values) else None,
            _known_open=link.opened,
            low=link.low,
            high=link.high,
            link=link,
            location=location,
            scale=jnp.exp(log_scale),
        )

    def _read_mean(self, mean: Any) -> Numbers:
        mean, low, high = as_numbers(mean, "The mean"), self.link.low, self.link.high
        faulty = ~((mean > low) & (mean < high))
        if not is_traced(faulty) and faulty.any():
            raise ValueError(
                f"The mean must lie inside the support ({low:g}, {high:g}), not at "
                f"{list_rows(np.ravel(mean), np.ravel(faulty))}."
            )
        return mean

    def _places(self, mean: Array) -> Array:
        return ((self.link(mean)[0] - self.centre) / self.spread)[None]

    @jax.jit
    def _with_mean(self, density: NormalMixture, mean: Numbers) -> NormalMixture:
        """One number shifts the atoms, and tilts the masses toward the same side of the mean."""
        mean = jnp.broadcast_to(mean, density.batch_shape).astype(density.low.dtype)
        unit = self.spread.astype(mean.dtype)

        def moved(density: NormalMixture, shift: Array) -> NormalMixture:
            density = density._replace(location=density.location + unit * shift[..., None])
            if density._masses is None:
                return density
            values, held, rest = density._masses
            tilt = jnp.sign(values - lax.stop_gradient(mean)[..., None]) * shift[..., None]
            logs = jnp.where(held > 0, jnp.log(jnp.where(held > 0, held, 1)) + tilt, -np.inf)
            shares = jax.nn.softmax(jnp.concatenate([logs, jnp.log(rest)[..., None]], -1))
            return density._replace(_masses=PointMasses(values, shares[..., :-1], shares[..., -1]))

        def mismatch(density: NormalMixture, mean: Array, shift: Array) -> tuple[Array, Array]:
            def miss(shift: Array) -> Array:
                return moved(density, shift).expect(lambda x: x - mean)

            return jax.jvp(miss, (shift,), (jnp.ones_like(shift),))

        fixed, far = lax.stop_gradient((density, mean)), jnp.full_like(mean, _FARTHEST_SHIFT)
        shift = increasing_root(lambda shift: mismatch(*fixed, shift), 0 * far, -far, far)
        miss, slope = mismatch(density, mean, shift)
        reached = (mean > density.low) & (mean < density.high)
        shift -= jnp.where(reached, miss, 0) / lax.stop_gradient(jnp.where(reached, slope, 1))
        result = moved(density, jnp.where(reached, shift, 0))
        # A mean out of reach gives NaN, and no gradient.
        return result._replace(_values=jnp.where(reached[..., None], result._values, np.nan))


def fit_interval_head(
    xp: ModuleType,
    y: Numbers,
    summary: Summary,
    like: Link,
    size: Numbers,
    features: Numbers | None,
    atoms: int,
) -> IntervalHead:
    """From typical rows of `size` observations, with their `features`. `like` gives the support."""
    found, bounds = summary.atoms, xp.stack([like.low, like.high])
    is_inner = (found.mass > 0) & (found.values > like.low) & (found.values < like.high)
    closed = ~np.array(like.opened)
    values = xp.concatenate([bounds[closed], found.values])
    shares = xp.concatenate([summary.on_bounds[closed], is_inner * found.mass / size])
    log_odds = xp.log(xp.maximum(shares / xp.maximum(1 - shares.sum(), UNSEEN), UNSEEN))
    used = xp.concatenate([np.ones(closed.sum(), bool), is_inner])
    order = xp.argsort(xp.where(used, values, np.inf), stable=True)
    order = order[: used.sum()] if xp is np else order

    # The continuous part is scaled to the rows on no mass, if there are some.
    inner = (y > like.low) & (y < like.high)
    free = inner & ~((y == values[:, None]) & used[:, None]).any(axis=0)
    free = xp.where(free.any(), free, inner)
    again = xp.argsort(~free, stable=True)[np.arange(len(y)) % xp.maximum(free.sum(), 1)]
    y = xp.where(free.any(), y[again], like.inverse(xp.linspace(-1, 1, len(y))))
    if features is not None:
        features = features[:, again] - features[:, again].mean(axis=1, keepdims=True)
    link = choose_link(xp, y, like, size, features)
    t = link(y)[0]
    cells = summary.intervals
    whole = (cells.mass > 0) & (cells.lower > like.low) & (cells.upper < like.high)
    step = xp.min(cells.upper - cells.lower, where=whole, initial=np.inf)
    return IntervalHead(
        atoms,
        t.mean(),
        xp.where(t.max() > t.min(), t.std(), 1.0),
        link,
        values[order],
        xp.where(used, log_odds, _NEVER)[order],
        xp.where(whole.any(), step, 0.0),
    )
