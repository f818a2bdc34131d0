"""Binomial coefficients, as constants rounded once from exact integers."""

import functools
import itertools
import math

import numpy as np

MAX_ORDER = 20_000
"""The largest order of a basis or a distribution."""


def _exact(degree: int) -> list[int]:
    steps = itertools.accumulate(range(degree), lambda c, k: c * (degree - k) // (k + 1), initial=1)
    return list(steps)


@functools.lru_cache(maxsize=256)
def log_binomials(degree: int) -> np.ndarray:
    """log C(degree, k) for k = 0..degree."""
    return np.array([math.log(c) for c in _exact(degree)])


@functools.lru_cache(maxsize=256)
def halved_binomials(degree: int) -> np.ndarray:
    """C(degree, k) / 2^degree for k = 0..degree."""
    return np.array([c / 2**degree for c in _exact(degree)])
