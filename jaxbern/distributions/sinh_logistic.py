"""The family of the fitted bases."""

from typing import NamedTuple

import numpy as np

from jaxbern.numerics.arrays import Numbers, library
from jaxbern.numerics.either import special


class Bend(NamedTuple):
    """A hyperbola whose slope turns from 1 to `ratio` around `start`."""

    start: Numbers
    ratio: Numbers

    def __call__(self, t: Numbers) -> Numbers:
        past = t - self.start
        return t + (self.ratio - 1) / 2 * (past + (past**2 + 1) ** 0.5)

    def inverse(self, value: Numbers) -> tuple[Numbers, Numbers]:
        """The argument that gives `value`, and the slope there."""
        past, half = value - self.start, (self.ratio - 1) / 2
        t = ((1 + half) * past - half * (past**2 + self.ratio) ** 0.5) / self.ratio
        return self.start + t, 1 + half * (1 + t / (t**2 + 1) ** 0.5)


class SinhLogistic(NamedTuple):
    """x = centre + scale sinh(shift + slope t), for a logistic t that is bent in each tail.

    Near the centre it is logistic. Far from it, each tail is a power of index 1 / (slope ratio).
    """

    centre: Numbers
    scale: Numbers
    shift: Numbers
    slope: Numbers
    lower: Bend
    upper: Bend

    def log_prob(self, x: Numbers) -> Numbers:
        t, slope = self._logit(x)
        xp = library(t)
        distance = xp.where(t < 0, -t, t)
        jacobian = xp.log(slope) + xp.log(xp.hypot(x - self.centre, self.scale))
        return -distance - 2 * xp.log1p(xp.exp(-distance)) - jacobian

    def cdf(self, x: Numbers) -> Numbers:
        return self.tails(x)[0]

    def tails(self, x: Numbers) -> tuple[Numbers, Numbers]:
        """The probabilities below and above x."""
        t = self._logit(x)[0]
        sigmoid = special(t).expit
        return sigmoid(t), sigmoid(-t)

    def between(self, below: Numbers, above: Numbers) -> Numbers:
        """The inverse of `tails`."""
        xp = library(self, below)
        bent = -self.lower(-self.upper(xp.log(below) - xp.log(above)))
        return self.centre + self.scale * xp.sinh(self.shift + self.slope * bent)

    def _logit(self, x: Numbers) -> tuple[Numbers, Numbers]:
        """t, and the slope of the argument of sinh."""
        y = (x - self.centre) / self.scale
        xp, most = library(y), np.finfo(y.dtype).max / 4
        z = xp.arcsinh(xp.minimum(xp.maximum(y, -most), most))
        mirrored, lower_slope = self.lower.inverse((self.shift - z) / self.slope)
        t, upper_slope = self.upper.inverse(-mirrored)
        return t, self.slope * lower_slope * upper_slope
