"""Weighted sums of the Bernstein monomials over many points, without a table of them all."""

import math

import numpy as np
from jax import lax

from jaxbern.numerics.arrays import Numbers

MAX_DEGREE = 1000
"""The sums lie between 1 and 2^degree where they matter, and float64 ends at 2^1024."""

_BLOCK = 4096


def power_sums(xp: Numbers, u: Numbers, weights: Numbers, degree: int) -> Numbers:
    """sum_i weights_ri (2 u_i)^k (2 - 2 u_i)^(degree - k), with shape (r, degree + 1).

    All is float64, in NumPy or JAX, and each row of weights sums to at most 1. Writing
    k = stride a + b makes the sums one product of two tables of about sqrt(degree) rows each.
    """
    stride, coarse, fine = _split(degree)
    kinds, count = weights.shape

    def block_sums(u: Numbers, weights: Numbers) -> Numbers:
        left, right = 2 * u, 2 - 2 * u
        strides = _monomials(xp, _power(left, stride), _power(right, stride), coarse)
        weighted = (weights[:, None] * strides).reshape(kinds * coarse, -1)
        return (weighted @ _monomials(xp, left, right, fine).T).reshape(kinds, coarse, fine)

    if count <= _BLOCK:
        products = block_sums(u, weights)
    elif xp is np:
        blocks = (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))
        products = np.stack([block_sums(u[rows], weights[:, rows]) for rows in blocks], -1).sum(-1)
    else:
        padding = (0, -count % _BLOCK)
        points = xp.pad(u, padding).reshape(-1, _BLOCK)
        masses = xp.pad(weights, [(0, 0), padding]).reshape(kinds, -1, _BLOCK).swapaxes(0, 1)
        products = lax.map(lambda block: block_sums(*block), (points, masses)).sum(axis=0)
    return xp.concatenate([products[:, :-1, :stride].reshape(kinds, -1), products[:, -1]], axis=1)


def table_rows(degree: int) -> int:
    """The rows of the larger table that `power_sums` builds."""
    return max(_split(degree)[1:])


def _split(degree: int) -> tuple[int, int, int]:
    """The stride, and the rows of the two tables, that cover 0..degree with the least work."""

    def work(rows: int) -> int:
        return rows * (rows - 1).bit_length()

    count = degree + 1
    strides = range(1, 2 * math.isqrt(count) + 1)
    splits = [(s, count // s, s + count % s) for s in strides if s <= count]
    return min(splits, key=lambda split: 2 * work(split[1]) + work(split[2]))


def _power(base: Numbers, exponent: int) -> Numbers:
    # By squaring: NumPy's ** calls pow, which is many times slower.
    if exponent == 1:
        return base
    rest = _power(base * base, exponent // 2)
    return rest * base if exponent % 2 else rest


def _monomials(xp: Numbers, left: Numbers, right: Numbers, rows: int) -> Numbers:
    """The table of left^k right^(rows - 1 - k)."""
    if xp is np:
        powers = np.ones((rows, 2, len(left)))
        both = np.stack([left, right])
        for k in range(1, rows):
            np.multiply(powers[k - 1], both, out=powers[k])
        return powers[:, 0] * powers[::-1, 1]
    # One elementwise kernel, by the bits of k: XLA builds a stack of rows half as fast.
    k = np.arange(rows)[:, None]
    table = xp.ones((rows, len(left)))
    for bit in range((rows - 1).bit_length()):
        table *= xp.where(k >> bit & 1, left, 1.0) * xp.where(k[::-1] >> bit & 1, right, 1.0)
        left, right = left * left, right * right
    return table
