"""Seeded likelihood problems, and a judge of their fits that uses only NumPy and SciPy."""

import itertools

import numpy as np
from scipy.optimize import linprog
from scipy.special import gammaln, logsumexp, xlogy


def all_alphas(order, parts):
    """The lattice, by stars and bars."""
    total = order + parts - 1
    cuts = np.array(list(itertools.combinations(range(1, total), parts - 1)))
    return np.diff(cuts, prepend=0, append=total)


def log_dirichlets(y, alpha):
    """Shape (rows, components)."""
    y, alpha = np.asarray(y, float), np.asarray(alpha, float)
    heights = gammaln(alpha.sum(axis=1)) - gammaln(alpha).sum(axis=1)
    return heights + sum(xlogy(alpha[:, k] - 1, y[:, k, None]) for k in range(y.shape[1]))


def log_mixture(y, weights, alpha):
    weights = np.asarray(weights, float)
    used = weights > 0
    return logsumexp(log_dirichlets(y, np.asarray(alpha)[used]) + np.log(weights[used]), axis=1)


def with_neighbours(alpha):
    parts = alpha.shape[1]
    moves = (np.eye(parts)[:, None] - np.eye(parts)).reshape(-1, parts)
    moved = (np.asarray(alpha, float)[:, None] + moves).reshape(-1, parts)
    return np.unique(moved[moved.min(axis=1) >= 1], axis=0)


def optimality_gap(y, weights, alpha, candidates=None, mass=None, rows=None, signs=None):
    """The least, over the multipliers, of the largest directional derivative.

    `rows(alpha)` is each constraint's entry less its bound. A sign of 1 marks a lower bound, -1 an
    upper one and 0 an equality.
    """
    candidates = alpha if candidates is None else candidates
    mass = np.ones(len(y)) if mass is None else mass
    logs = log_dirichlets(y, candidates) - log_mixture(y, weights, alpha)[:, None]
    slopes = mass @ np.exp(np.minimum(logs, 30)) / mass.sum() - 1
    if rows is None:
        return slopes.max()
    entries = rows(np.asarray(candidates, float))
    signs = [0] * entries.shape[1] if signs is None else signs
    bounds = [{0: (None, None), 1: (0, None), -1: (None, 0)}[sign] for sign in signs]
    result = linprog(
        np.append(np.zeros(len(bounds)), 1),
        A_ub=np.column_stack([entries, -np.ones(len(slopes))]),
        b_ub=-slopes,
        bounds=[*bounds, (-1, None)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    return (slopes + entries @ result.x[:-1]).max()


def means_less(target):
    return lambda alpha: (alpha / alpha.sum(axis=1, keepdims=True) - target)[:, :-1]


def draw_problem(rng, parts, most_rows=300):
    """Rows in clusters of any tightness, at times with zeros, ties or uneven weights."""
    rows = int(np.exp(rng.uniform(0, np.log(most_rows))))
    centres = rng.dirichlet(np.full(parts, rng.choice([0.5, 3])), rng.integers(1, 4))
    tightness = np.exp(rng.uniform(0, 7))
    y = np.array([rng.dirichlet(0.1 + tightness * rng.choice(centres)) for _ in range(rows)])
    if rng.random() < 0.4:
        y = np.round(y * rng.choice([10, 100]) * parts)
    if rng.random() < 0.2:
        y[0] = np.eye(parts)[0]
    mass = np.exp(rng.normal(0, rng.choice([0, 1, 3]), rows))
    return y / y.sum(axis=1, keepdims=True), mass


def draw_mean(rng, y, order):
    """A mean that the order can reach: near the data's, or anywhere."""
    parts = y.shape[1]
    share = rng.choice([0.02, 0.2, 1.0])
    inside = (1 - share) * y.mean(axis=0) + share * rng.dirichlet(np.ones(parts))
    return (1 + (order - 1) * inside) / (order + parts - 1)
