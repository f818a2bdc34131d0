"""The functions of x from which the members of the average are built.

They depend on which bounds are near enough to shape the density. Where three names are given below,
they are for two near bounds, for one and for none.
"""

import enum
from typing import NamedTuple

import numpy as np
from jax import Array

from jaxbern.methods.smooth.mesh import Extent, Support
from jaxbern.numerics.arrays import SIDES, library
from jaxbern.numerics.either import scan

_NEAR = 8.0
"""A bound within so many interquartile ranges of the median shapes the density."""


class Scale(enum.IntEnum):
    """The first four are a logit, log or asinh of x, which is linear within its own softening."""

    SHARP = 0
    SOFT = 1
    STRONG = 2
    GENTLE = 3
    LINEAR = 4
    INDEX = 5
    """The place among the cells, which follows the data."""


_SOFTENING_BESIDE_BOUND = np.array([[1e-100], [0.02], [0.2], [3.0]])
"""In distances of the median from the bound."""

_SOFTENING_ON_LINE = np.array([[0.25], [1.0], [0.5], [3.0]])
"""In interquartile ranges."""


class Family(enum.IntEnum):
    """An exponential family of two terms, with two more that can widen it."""

    NORMAL = 0
    NATURAL = 1
    """Beta, gamma or hyperbolic."""
    LOGNORMAL = 2
    """Logit-normal, lognormal or Johnson's: normal on the sharp scale."""
    SOFT = 3
    """Normal on the soft scale, and so finite and positive on a bound."""
    GENTLE = 4
    """Nearly normal, with longer tails."""
    HEAVY = 5
    """Hyperbolic on the soft scale, which gives power tails."""
    SKEWED = 6
    """Log-gamma, such as Gumbel's, leaning as the data do."""
    SOFT_SKEWED = 7
    """The same on the soft scale, such as Weibull's and Frechet's."""


_ROUNDED_TIP, _ROUNDED_SOFT_TIP = 0.8, 1.2
"""Of the two hyperbolas: in interquartile ranges, and in deviations on the soft scale."""

_SKEW, _SOFT_SKEW = 0.7, 0.5
"""The rates of the log-gammas' exponential terms, for each deviation."""

_LARGEST_SCORE = 20.0
"""Keeps those exponentials finite."""

_INVERSE_SOFTENING = 0.05
"""Of the term 1 / x, which widens the gamma toward the inverse Gaussian."""


class Terms(NamedTuple):
    scales: Array
    """Shape (scales, bins)."""
    ranges: Array
    """Shape (scales, 2): the first and the last observation."""
    scale_offsets: Array
    """The logarithms of the bins' widths on each scale."""
    families: Array
    """Shape (families, 4, bins), orthonormal under the data."""
    family_offsets: Array


def make_terms(x: Array, widths: Array, shares: Array, extent: Extent, support: Support) -> Terms:
    """At the bins' centres `x`, where the data have these positive `shares`."""
    xp = library(x)
    near, distances = _distances_from_bounds(x, extent, support)
    linear = (x - extent.median) / extent.spread
    softened = distances[:, None] + _SOFTENING_BESIDE_BOUND
    logs = xp.log(softened)
    beside = near[0] * logs[0] - near[1] * logs[1], near[0] / softened[0] + near[1] / softened[1]
    on_line = xp.arcsinh(linear / _SOFTENING_ON_LINE), 1 / xp.hypot(linear, _SOFTENING_ON_LINE)
    warps, slopes = (xp.where(near.any(), *pair) for pair in zip(beside, on_line, strict=True))
    scales = xp.vstack([warps, linear, np.linspace(-1, 1, len(x))])
    offsets = xp.log(xp.vstack([slopes * widths, widths, xp.ones(len(x))]))

    standard = _standardised(scales, shares)
    sharp, soft, _, gentle, plain, _ = standard
    # The sign must not be left to rounding when the data are symmetric.
    leaning = xp.where(standard**3 @ shares > 1e-9, 1.0, -1.0)

    def log_gamma(z: Array, rate: Array) -> Array:
        return xp.exp(-rate * z.clip(-_LARGEST_SCORE, _LARGEST_SCORE))

    low_log, high_log = logs[:, Scale.SHARP]
    nearer = xp.where(near[0], distances[0], distances[1])
    natural = [
        [linear, xp.hypot(linear, _ROUNDED_TIP), linear**2, gentle**3],
        [
            xp.where(near[0], low_log, high_log),
            linear,
            1 / (nearer + _INVERSE_SOFTENING),
            linear**2,
        ],
        [low_log, high_log, nearer**2, nearer**3],
    ]
    skewed = log_gamma(plain, _SKEW * leaning[Scale.GENTLE])
    soft_skewed = log_gamma(soft, _SOFT_SKEW * leaning[Scale.SOFT])
    table = {
        Family.NORMAL: (Scale.LINEAR, [linear, linear**2, gentle**3, gentle**4]),
        Family.NATURAL: (Scale.LINEAR, list(xp.array(natural)[near.sum()])),
        Family.LOGNORMAL: (Scale.SHARP, [sharp, sharp**2, sharp**3, sharp**4]),
        Family.SOFT: (Scale.SOFT, [soft, soft**2, soft**3, soft**4]),
        Family.GENTLE: (Scale.LINEAR, [gentle, gentle**2, gentle**3, gentle**4]),
        Family.HEAVY: (Scale.SOFT, [soft, xp.hypot(soft, _ROUNDED_SOFT_TIP), soft**2, soft**3]),
        Family.SKEWED: (Scale.LINEAR, [linear, skewed, linear**2, gentle**3]),
        Family.SOFT_SKEWED: (Scale.SOFT, [soft, soft_skewed, soft**2, soft**3]),
    }
    measures, families = zip(*(table[family] for family in Family), strict=True)
    ends = xp.stack([extent.first, extent.last])
    passed = xp.clip((ends - x[:-1, None]) / (xp.diff(x)[:, None] + 1e-300), 0, 1)
    ranges = scales[:, :1] + xp.diff(scales) @ passed
    terms = _orthonormal(xp.array(families), shares)
    return Terms(scales, ranges, offsets, terms, offsets[np.array(measures)])


def _distances_from_bounds(x: Array, extent: Extent, support: Support) -> tuple[Array, Array]:
    """Whether each bound is near, and x's distances from them. A far one has a stand-in."""
    xp = library(x)
    bounds = xp.stack([support.low, support.high])
    near = SIDES * (bounds - extent.median) < _NEAR * extent.spread
    bounds = xp.where(near, bounds, x[np.array([0, -1])] + SIDES * extent.spread)
    reaches = xp.where(near, SIDES * (bounds - extent.median), 0.0)
    unit = reaches.sum() / xp.maximum(near.sum(), 1) + extent.spread / 100
    return near, xp.maximum(SIDES[:, None] * (bounds[:, None] - x) / unit, 0)


def _standardised(terms: Array, shares: Array) -> Array:
    centred = terms - (terms @ shares)[..., None]
    return centred * (1 / library(terms).sqrt(centred**2 @ shares + 1e-100))[..., None]


def _orthonormal(families: Array, shares: Array) -> Array:
    """By Gram and Schmidt."""
    xp = library(families)

    def step(rest: Array, _: None) -> tuple[Array, Array]:
        own = _standardised(rest[:, 0], shares)
        rest = rest - xp.matvec(rest, own * shares)[..., None] * own[:, None]
        return xp.roll(rest, -1, axis=1), own

    return scan(step, families, length=families.shape[1])[1].swapaxes(0, 1)
