"""Increasing maps from a support onto the real line."""

import numpy as np

from jaxbern.numerics.arrays import Numbers, library
from jaxbern.numerics.records import Record, static

_STRAIGHT = 30.0
"""So many reaches out, the link on the line is straight to rounding, and sinh is still finite."""


class Link(Record):
    """Between two bounds, the logit. Otherwise a logarithm that turns straight far out.

    From one bound, it is the logarithm of the distance up to about `reach`, and then straight.
    On the line, it is straight within `knee` of `anchor`, then logarithmic, and straight again past
    `reach`. So a variable that is normal on its scale has normal tails.
    """

    low: Numbers
    high: Numbers
    anchor: Numbers
    knee: Numbers
    reach: Numbers
    opened: tuple[bool, bool] = static()
    """Whether each end is infinite."""

    def __call__(self, x: Numbers) -> tuple[Numbers, Numbers]:
        """The image of x, which must lie inside the support, and the logarithm of the slope."""
        xp = library(self, x)
        if not any(self.opened):
            below, above = xp.log(x - self.low), xp.log(self.high - x)
            return below - above, xp.log(self.high - self.low) - below - above
        if not all(self.opened):
            bound, side = self._bound()
            distance = side * (x - bound) / self.reach
            bend = xp.log(-xp.expm1(-distance))
            return side * (distance + bend), -bend - xp.log(self.reach)
        half, ratio = (x - self.anchor) / (2 * self.reach), self.knee / (2 * self.reach)
        near = xp.clip(half, -_STRAIGHT, _STRAIGHT)
        slope = (1 + xp.cosh(near) / xp.hypot(ratio, xp.sinh(near))) / (2 * self.reach)
        return 2 * half - near + xp.arcsinh(xp.sinh(near) / ratio), xp.log(slope)

    def inverse(self, t: Numbers) -> Numbers:
        xp = library(self, t)
        if not any(self.opened):
            gap = (self.high - self.low) * xp.exp(-xp.logaddexp(0, abs(t)))
            return xp.where(t < 0, self.low + gap, self.high - gap)
        if not all(self.opened):
            bound, side = self._bound()
            return bound + side * self.reach * xp.logaddexp(0, side * t)
        turn = xp.log(2 * self.reach / self.knee)
        near = xp.clip(t, -turn - _STRAIGHT, turn + _STRAIGHT)
        # This is softplus(t - turn) - softplus(-t - turn), with nothing to cancel near the anchor.
        side = xp.where(t < 0, -1, 1)
        rise = 2 * xp.sinh(side * near) / (xp.exp(turn) + xp.exp(-side * near))
        return self.anchor + self.reach * (side * xp.log1p(rise) + (t - near))

    def _bound(self) -> tuple[Numbers, int]:
        """The finite end, and the direction in which the support leaves it."""
        return (self.high, -1) if self.opened[0] else (self.low, 1)


def inside(link: Link, x: Numbers) -> Numbers:
    """x, or the nearest number that has a finite image."""
    info, xp = np.finfo(x.dtype), library(link, x)
    low, high = (xp.clip(end, -(info.max**0.9), info.max**0.9) for end in (link.low, link.high))
    steps = (abs(end) * info.eps + info.tiny * (1 + link.reach) / info.eps for end in (low, high))
    return xp.clip(x, low + next(steps), high - next(steps))
