"""The default fit of censored, binned and truncated rows, against R's oldlogspline.

python -m experiments.censoring [--tuning] [--n 300] [--samples 30]
"""

import argparse
import functools
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxbern as jb
from experiments.truths import FRESH, HALF, TUNING

_POINTS = 100


def quantiles(truth, levels):
    return np.interp(levels, np.cumsum(truth.heights * truth.widths), truth.grid)


def right_censored(rng, truth, x):
    """A third of the rows are."""
    times = quantiles(truth, rng.random(len(x)) ** 0.5)
    return np.minimum(x, times), np.where(x > times, np.inf, x)


def interval_censored(rng, truth, x):
    """Each row has six visits of its own."""
    visits = np.sort(rng.uniform(*quantiles(truth, [0.01, 0.97]), (len(x), 6)))
    visits = np.pad(visits, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    place = np.sum(visits < x[:, None], axis=1)
    return visits[np.arange(len(x)), place - 1], visits[np.arange(len(x)), place]


def binned(rng, truth, x):
    """Ten equal brackets, and two open ones."""
    edges = np.r_[-np.inf, np.linspace(*quantiles(truth, [0.03, 0.93]), 11), np.inf]
    place = np.searchsorted(edges, x)
    return edges[place - 1], edges[place]


SCHEMES = {"right": right_censored, "interval": interval_censored, "binned": binned}


@functools.partial(jax.jit, static_argnums=2)
def _heights(rows, points, support):
    return jax.vmap(lambda rows: jb.fit(rows, support).density.pdf(points))(rows)


def as_held(lower, upper):
    """Rows that share their brackets come as a table of those."""
    edges = np.unique([lower, upper])
    if len(edges) > _POINTS:
        return jb.Censored(lower, upper)
    counts = np.sum(upper[..., None] == edges[1:], axis=1)
    return jb.Binned(np.tile(edges, (len(counts), 1)), counts)


def ours(lower, upper, points, support):
    """The heights, and the seconds for each sample."""
    rows = as_held(lower, upper)
    _heights(rows, points, support).block_until_ready()
    start = time.perf_counter()
    heights = np.asarray(_heights(rows, points, support))
    return heights, (time.perf_counter() - start) / len(lower)


def oldlogspline(lower, upper, points, support):
    with tempfile.TemporaryDirectory() as folder:
        rows, grid = Path(folder, "rows"), Path(folder, "grid")
        table = np.c_[np.arange(lower.size) // lower.shape[1], lower.ravel(), upper.ravel()]
        np.savetxt(rows, table, delimiter=",", header="sample,lower,upper", comments="")
        np.savetxt(grid, points)
        script = Path(__file__).with_name("logspline.R")
        command = ["Rscript", script, rows, grid, *map(str, support)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = [line.split()[1:] for line in lines.splitlines() if line.startswith("fit ")]
    found = np.array(found, float)
    return found[:, 1:], np.nanmedian(found[:, 0])


def compare(truth, scheme, n, samples, rng):
    """The ratios of MISE and of speed, where both succeed; and each one's failures."""
    rows = [scheme(rng, truth, truth.sample(rng, n)) for _ in range(samples)]
    lower, upper = np.array(rows).swapaxes(0, 1)
    points = truth.between(0.03, 0.9, _POINTS)
    results = [each(lower, upper, points, truth.support) for each in (ours, oldlogspline)]
    errors = np.array([np.mean((own - truth.pdf(points)) ** 2, axis=1) for own, _ in results])
    own, peer = errors[:, np.isfinite(errors).all(axis=0)].mean(axis=1)
    return own / peer, results[1][1] / results[0][1], *np.sum(~np.isfinite(errors), axis=1)


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, 0, None))
def _survivals(x, entry, points):
    """Given the first point: with the truncation stated, and with it ignored."""
    fits = jb.fit(jb.Censored(x, x, (entry, np.inf)), HALF), jb.fit(x, HALF)
    return [fit.density.sf(points) / fit.density.sf(points[0]) for fit in fits]


def truncation_bias(truth, n, samples, rng):
    """The greatest bias of the survival function, if rows enter up to the 70% quantile."""
    x = truth.sample(rng, 4 * n * samples)
    entry = quantiles(truth, rng.uniform(0.05, 0.7, len(x)))
    x, entry = (each[x > entry][: n * samples].reshape(samples, n) for each in (x, entry))
    levels = np.linspace(0.15, 0.95, 17)
    found = np.array(_survivals(x, entry, quantiles(truth, levels)))
    return abs(found.mean(axis=1) - (1 - levels) / (1 - levels[0])).max(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="take truths that were tuned on")
    parser.add_argument("--n", type=int, default=300)
    parser.add_argument("--samples", type=int, default=30)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    truths = dict(list(TUNING.items())[:36:3] if options.tuning else list(FRESH.items())[::2])
    size = options.n, options.samples
    for name, scheme in SCHEMES.items() if shutil.which("Rscript") else ():
        table = np.array([compare(truth, scheme, *size, rng) for truth in truths.values()])
        mise, speed = np.exp(np.log(table[:, :2]).mean(axis=0))
        failures = table[:, 2:].sum(axis=0).astype(int)
        print(f"{name}: {mise:.2f} of the MISE, {speed:.1f} times the speed, failures {failures}")
        print("  " + ", ".join(f"{a} {b:.2f}" for a, b in zip(truths, table[:, 0], strict=True)))
    for name, truth in truths.items():
        if truth.support == HALF:
            stated, ignored = truncation_bias(truth, *size, rng)
            print(f"{name}, truncated: a bias of {stated:.3f}; {ignored:.3f} if that is ignored")


if __name__ == "__main__":
    main()
