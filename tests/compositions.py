"""Kinds of compositional data, all of four parts, and what it is to describe them."""

import itertools

import jax
import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax


def logistic_normal(rng, n, medians, own, common=0.0):
    noise = own * rng.normal(size=(n, 4)) + common * rng.normal(size=(n, 1)) * [1, -1, 0.5, -0.3]
    return softmax(np.log(medians) + noise, axis=1)


def two_groups(rng, n):
    first = logistic_normal(rng, n // 3, [1, 7, 2, 0.2], 0.05)
    return np.r_[first, logistic_normal(rng, n - n // 3, [8, 2, 1, 0.003], 0.1, 0.3)]


def absent_parts(rng, n):
    rows = logistic_normal(rng, n, [50, 30, 5, 0.1], 0.25, 0.2)
    rows *= rng.random((n, 4)) >= [0, 0.05, 0.3, 0.75]
    return rows / rows.sum(axis=1, keepdims=True)


KINDS = {
    "trace part": lambda rng, n: logistic_normal(rng, n, [70, 25, 5, 0.002], 0.1),
    "correlated": lambda rng, n: logistic_normal(rng, n, [4, 3, 2, 1], 0.03, 0.8),
    "tight": lambda rng, n: rng.dirichlet([9000, 3000, 400, 30], n),
    "two groups": two_groups,
    "absent parts": absent_parts,
}


def assert_describes(density, rows):
    def same_moments(own, seen):
        assert abs(own.mean() - seen.mean()) < 1.5 * seen.std() / np.sqrt(len(seen))
        assert_allclose(own.std(), seen.std(), rtol=2 / np.sqrt(len(seen)))

    draws = np.asarray(density.sample(jax.random.key(0), (40_000,)), float)
    assert_allclose(np.mean(draws == 0, axis=0), np.mean(rows == 0, axis=0), atol=0.015)
    for own, seen in zip(draws.T, rows.T, strict=True):
        same_moments(own, seen)
    for pair in itertools.combinations(range(4), 2):
        both = (each[:, pair][each[:, pair].all(axis=1)] for each in (draws, rows))
        same_moments(*(np.log(each[:, 0] / each[:, 1]) for each in both))
