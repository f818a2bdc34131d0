"""Features that the average misses, added wherever the counts clearly show them.

At each of several widths, the smoothed counts are compared with those that the estimate expects. It
is scaled to them where they differ by more than chance allows, and left exactly as it is elsewhere.
"""

import numpy as np
from jax import Array

from jaxbern.methods.smooth.mesh import CELLS
from jaxbern.numerics.arrays import library
from jaxbern.numerics.either import scan
from jaxbern.numerics.lanes import seldom

_WIDTHS = (32.0, 16.0, 8.0, 4.0, 2.0, 1.0)
"""The deviations of the normal kernels, in cells."""

_SWEEPS = 3

_CHANCE, _CLEAR = 0.8, 2.0
"""The worst of a width's m windows is off by about sqrt(2 log m) standard errors. A difference is
ignored up to the first of these past that, and taken in full from the second.

If k windows show features, m / (1 + k) takes the place of m, as in a false discovery rate.
"""

_SLACK = 0.1
"""Added to both counts, so that a lone row makes no peak."""

_COUNTING_WIDTH = 0.5
"""`expected_counts` blurs the data by about this deviation."""

_FROM_END = CELLS / 2 - abs(np.arange(CELLS) + 0.5 - CELLS / 2)
_MIRRORED = 1 + np.exp(-((_FROM_END / np.array(_WIDTHS)[:, None]) ** 2))
"""Near an end a window counts a row and its reflection, which multiplies its variance by this."""

_FREQUENCIES = np.pi * np.arange(CELLS + 1) / CELLS


def add_details(probabilities: Array, counts: Array, variances: Array) -> Array:
    xp = library(probabilities)
    widths, total = xp.array(_WIDTHS)[:, None], counts.sum()
    seen, spread = _window_sums(xp.stack([counts, variances])[:, None], widths, widths)
    # A heap can pass for an ordinary count by chance, so none is trusted more than the average.
    dispersion = xp.maximum(spread / seen, variances.sum() / total) * _MIRRORED
    trust = _compare(probabilities * total, widths, seen, dispersion, CELLS / widths)[1]
    levels = widths, seen, dispersion, 1 + CELLS / (widths + trust.sum(axis=1, keepdims=True))
    return seldom(trust.any(), _sweep, probabilities, probabilities, total, levels)


def _compare(
    means: Array, width: Array, seen: Array, dispersion: Array, windows: Array
) -> tuple[Array, Array]:
    """The log-ratios of the counts to the cells' `means`, and how far each is trusted."""
    xp = library(means)
    expected = _window_sums(means, xp.hypot(width, _COUNTING_WIDTH), width)
    log_ratio = xp.log(seen / expected)
    deviance = 2 * (seen * log_ratio - seen + expected) / dispersion
    worst = xp.sqrt(2 * xp.log(windows))
    chance, clear = (worst + _CHANCE) ** 2, (worst + _CLEAR) ** 2
    return log_ratio, xp.clip((deviance - chance) / (clear - chance), 0, 1)


def _sweep(probabilities: Array, total: Array, levels: tuple[Array, ...]) -> Array:
    xp = library(probabilities)

    def step(probabilities: Array, level: tuple[Array, ...]) -> tuple[Array, None]:
        log_ratio, trust = _compare(probabilities * total, *level)
        scaled = probabilities * xp.exp(_blur(trust * log_ratio, level[0] / 2))
        return scaled / scaled.sum(), None

    return scan(step, probabilities, tuple(xp.tile(each, (_SWEEPS, 1)) for each in levels))[0]


def _window_sums(values: Array, blur: Array, width: Array) -> Array:
    """Scaled so that the variance of a sum of Poisson counts is its mean."""
    return library(values).maximum(_blur(values, blur), 0) * (2 * np.sqrt(np.pi) * width) + _SLACK


def _blur(values: Array, width: Array) -> Array:
    """By a normal kernel, reflected in the ends."""
    xp = library(values)
    spectrum = xp.fft.rfft(xp.concatenate([values, values[..., ::-1]], axis=-1))
    return xp.fft.irfft(spectrum * xp.exp(-((_FREQUENCIES * width) ** 2) / 2))[..., :CELLS]
