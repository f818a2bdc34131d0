"""The functions in which the default posterior of one variable departs from the fit."""

import numpy as np
from jax import Array

from jaxbern.distributions.spline import Spline
from jaxbern.numerics.arrays import library
from jaxbern.numerics.either import scan
from jaxbern.numerics.precision import TINY

DEGREES = np.arange(1, 41)

IN_LOGARITHM = np.sqrt(2 * DEGREES + 1) / (DEGREES * (DEGREES + 1))
IN_LOGARITHM = -np.stack([(-1.0) ** DEGREES, np.ones(len(DEGREES))]) * IN_LOGARITHM
"""The orthonormal polynomials' coefficients in log u and in log(1 - u)."""

WAVES = np.arange(1, 21)
"""The valleys' cosines, in half-turns across the bulk of the fit. Each has the variance of a
polynomial of half its degree. With that of its whole degree, simultaneous bands covered two modes
0.75 of the time."""

_BULK = 0.01
"""That bulk leaves out this share on each side."""


def make_terms(spline: Spline, shares: Array, size: Array) -> Array:
    """The polynomials, the valleys' cosines, and the two tails' logarithms. Their means are 0.

    `shares` are the probabilities of the low tail, the cells and the high tail.
    """
    xp = library(shares)
    below, above = xp.cumsum(shares) - shares / 2, xp.cumsum(shares[::-1])[::-1] - shares / 2
    tails = xp.log(xp.stack([below, above]) + 1e-30) * (spline.tail_scale > 0)[:, None]
    valleys = _valley_terms(shares[1:-1] / shares[1:-1].sum(), xp.diff(spline.knots), size)
    terms = xp.concatenate([_legendre(below - above), valleys, tails])
    return terms - (terms @ shares)[:, None]


def _legendre(x: Array) -> Array:
    """Orthonormal on a uniform x in (-1, 1)."""
    xp = library(x)

    def advance(pair: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
        following = ((2 * j + 1) * x * pair[1] - j * pair[0]) / (j + 1)
        return (pair[1], following), xp.sqrt(2 * j + 1) * pair[1]

    return scan(advance, (xp.ones_like(x), x), xp.asarray(DEGREES, float))[1]


def _valley_terms(shares: Array, widths: Array, size: Array) -> Array:
    """Cosines on a scale halfway between x and the cdf, times the depth below the peaks each side.

    They are 0 for a fit with one mode. In a deep valley, they are nearly orthonormal.
    """
    xp = library(shares)
    in_bulk = abs(xp.cumsum(shares) - shares / 2 - 0.5) < 0.5 - _BULK
    heights = in_bulk * shares / (widths + TINY)
    rim = xp.minimum(xp.maximum.accumulate(heights), xp.maximum.accumulate(heights[::-1])[::-1])
    depth = (rim - heights) / (rim + TINY)
    steps = in_bulk * xp.sqrt(shares * widths)
    steps /= steps.sum()
    cosines = 2**0.5 * xp.cos(np.pi * WAVES[:, None] * (xp.cumsum(steps) - steps / 2))
    # Where no row is expected, the floor keeps a draw within a few times the fit.
    crowding = shares / (steps + TINY) + len(WAVES) / size
    return xp.pad(cosines * xp.sqrt(depth / crowding), [(0, 0), (1, 1)])
