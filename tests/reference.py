"""Independent answers, from SciPy alone."""

import numpy as np
from scipy import optimize, special, stats


def beta_shapes(order):
    j = np.arange(1, order + 1)
    return j, order + 1 - j


def cdf_design(u, order):
    return special.betainc(*beta_shapes(order), np.asarray(u, float)[..., None])


def weighted_residuals(u, order):
    """(R, total) with S(w) = total |R w|^2 on the simplex. R is never squared."""
    n = len(u)
    points, counts = np.unique(u, return_counts=True)
    share = np.cumsum(counts) / n
    weights = counts * n / ((share + 3 / (8 * n)) * (1 + 3 / (8 * n) - share))
    factor = np.empty((0, order))
    for start in range(0, len(points), 50_000):
        rows = slice(start, start + 50_000)
        block = cdf_design(points[rows], order) - share[rows, None]
        block *= np.sqrt(weights[rows] / weights.sum())[:, None]
        factor = np.linalg.qr(np.vstack([factor, block]), mode="r")
    return factor, weights.sum()


def least_squares(factor, matrix, lower, upper):
    """Minimise |factor w| on the simplex within the rows, by NNLS with heavy row weights."""
    count = factor.shape[1]
    equal = lower == upper
    above, below = np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal
    one_sided = np.vstack([(matrix - lower[:, None])[above], (upper[:, None] - matrix)[below]])
    slacks = len(one_sided)
    system = np.block(
        [
            [1e8 * (matrix - lower[:, None])[equal], np.zeros((equal.sum(), slacks))],
            [1e8 * one_sided, -1e8 * np.eye(slacks)],
            [np.ones((1, count)), np.zeros((1, slacks))],
            [factor, np.zeros((len(factor), slacks))],
        ]
    )
    target = np.zeros(len(system))
    target[equal.sum() + slacks] = 1
    weights = optimize.nnls(system, target, maxiter=200 * count)[0][:count]
    return weights / weights.sum()


def least_violation(matrix, lower, upper):
    """The least, over the simplex, of the largest violation of a row."""
    sides, limits = np.vstack([matrix, -matrix]), np.concatenate([upper, -lower])
    bounded = np.isfinite(limits)
    count = matrix.shape[1]
    return optimize.linprog(
        np.r_[np.zeros(count), 1],
        A_ub=np.c_[sides, -np.ones(len(sides))][bounded],
        b_ub=limits[bounded],
        A_eq=[np.r_[np.ones(count), 0]],
        b_eq=[1],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    ).fun


def violation(weights, matrix, lower, upper):
    levels = matrix @ weights
    return np.max(np.r_[lower - levels, levels - upper], initial=0)


def mixture(name, weights, u):
    """The pdf, cdf or sf of a Beta mixture."""
    components = stats.beta(*beta_shapes(len(weights)))
    return getattr(components, name)(np.asarray(u, float)[..., None]) @ weights


def least_squares_density(x, order):
    """The pdf and support of the paper's estimate with mean 0 and variance 1, on "range"."""
    margin = x.std(ddof=1) / np.sqrt(len(x))
    low, width = x.min() - margin, np.ptp(x) + 2 * margin
    components = stats.beta(*beta_shapes(order), low, width)
    rows, targets = (
        np.stack([components.mean(), components.var() + components.mean() ** 2]),
        np.arange(2.0),
    )
    weights = least_squares(weighted_residuals((x - low) / width, order)[0], rows, targets, targets)
    return lambda t: components.pdf(t) @ weights, (low, low + width)
