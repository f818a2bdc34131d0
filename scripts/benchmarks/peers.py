"""The same fit by other means: mean 0 and variance 1, on the support "range"."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import daqp
import numpy as np
from scipy.special import comb

CACHED_SAMPLES = 25

DAQP_SETTINGS = {"eps_prox": 1e-7, "eta_prox": 1e-9, "primal_tol": 1e-9, "eq_reduction": -1}
"""The fastest found that brings S within 1e-6 of its least. The defaults stop 3e-3 above it."""


def prepare(x):
    """Sorted points on the unit scale, the empirical cdf, the weights of S, and the targets."""
    x = np.sort(x, axis=1)
    n = x.shape[1]
    margin = x.std(axis=1, ddof=1) / np.sqrt(n)
    low, width = x[:, 0] - margin, np.ptp(x, axis=1) + 2 * margin
    share = np.arange(1, n + 1) / n
    weights = n / ((share + 3 / (8 * n)) * (1 + 3 / (8 * n) - share))
    targets = np.stack([np.ones(len(x)), -low / width, (1 + low**2) / width**2], axis=1)
    return (x - low[:, None]) / width[:, None], share, weights / weights.sum(), targets


def gram_matrices(u, share, weights, order):
    """Binomial terms by recurrence and one batched product, a cache-sized block at a time."""
    grams = np.zeros((len(u), order, order))
    binomials, roots = comb(order, np.arange(order + 1)), np.sqrt(weights)
    for first in range(0, len(u), CACHED_SAMPLES):
        for start in range(0, u.shape[1], 5000):
            samples, rows = slice(first, first + CACHED_SAMPLES), slice(start, start + 5000)
            points = u[samples, rows]
            odds, term = points / (1 - points), (1 - points) ** order * roots[rows]
            design = np.empty((order, *points.shape))
            for k in range(order):
                term *= odds
                np.multiply(term, binomials[k + 1], out=design[k])
            design[-1] -= share[rows] * roots[rows]
            for k in range(order - 2, -1, -1):
                design[k] += design[k + 1]
            grams[samples] += design.transpose(1, 0, 2) @ design.transpose(1, 2, 0)
    return grams


def solve_each(grams, targets):
    samples, order, _ = grams.shape
    j = np.arange(1, order + 1)
    rows = np.stack([np.ones(order), j / (order + 1), j * (j + 1) / (order + 1) / (order + 2)])
    upper = np.c_[np.full((samples, order), 1e30), targets]
    lower = np.c_[np.zeros((samples, order)), targets]
    sense, linear = np.r_[np.zeros(order), 5, 5, 5].astype(np.int32), np.zeros(order)
    weights = np.full((samples, order), np.nan)
    for k in range(samples):
        w, _, flag, _ = daqp.solve(
            grams[k], linear, rows, upper[k], lower[k], sense, **DAQP_SETTINGS
        )
        if flag > 0:
            weights[k] = w
    return weights


def elevation(order, top):
    j, k = np.ogrid[:order, :top]
    entries = comb(order - 1, j) * comb(top - order, k - j) / comb(top - 1, k)
    return entries * order / top


def numpy_daqp(x, orders, share_gram=False):
    """Weights for each order. With `share_gram`, lower orders reuse the top one's Gram matrix."""
    *data, targets = prepare(x)
    if not share_gram:
        return [solve_each(gram_matrices(*data, order), targets) for order in orders]
    top = gram_matrices(*data, max(orders))
    matrices = (elevation(order, max(orders)) for order in orders)
    return [solve_each(e @ top @ e.T, targets) for e in matrices]


def r_quadprog(x, order):
    """The seconds that R itself measures, and its weights; None without R and quadprog."""
    with tempfile.NamedTemporaryFile() as result:
        printed = _run_r("quadprog", x, result.name, *x.shape, order)
        return printed and (printed[0], np.fromfile(result.name).reshape(len(x), order))


def r_mixsqp(x, order):
    """The seconds that R itself measures, and its mean log-likelihood; None without mixsqp."""
    return _run_r("mixsqp", x, len(x), order)


def _run_r(package, x, *arguments):
    """The numbers that the script of that name prints. It gets a file that holds x."""
    rscript = shutil.which("Rscript")
    probe = [rscript, "-e", f"library({package})"]
    if not rscript or subprocess.run(probe, capture_output=True).returncode:
        return None
    with tempfile.NamedTemporaryFile() as data:
        x.tofile(data.name)
        script = Path(__file__).with_name(f"{package}.R")
        command = [rscript, script, data.name, *map(str, arguments)]
        printed = subprocess.run(command, capture_output=True, check=True).stdout
    return list(map(float, printed.split()))
