"""The default fit of real variables: its held-out log-density against kde1d, and its plots."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import logsumexp

import jaxbern as jb
from experiments.figures import parse, save
from scripts.benchmarks.compositions import DATA
from scripts.benchmarks.defaults import kde1d

FOLDS, SPLITS = 10, 3
LINE, POSITIVE = (-np.inf, np.inf), (0, np.inf)
VARIABLES = [
    ("faithful", "eruptions", LINE),
    ("faithful", "waiting", LINE),
    ("treatment_spells", 0, POSITIVE),
    ("loss_aversion_invest", 0, (0, 1)),
    ("hidalgo_stamps", 0, POSITIVE),
    ("danish_fire", 0, (1, np.inf)),
    ("diamonds", "price", POSITIVE),
    ("diamonds", "carat", POSITIVE),
]


def held_out(rows, methods):
    """Each method's log-density at each row."""
    logs = np.zeros((len(methods), len(rows)))
    for seed in range(SPLITS):
        folds = np.random.default_rng(seed).permutation(len(rows)) % FOLDS
        for fold in range(FOLDS):
            out = folds == fold
            logs[:, out] += [method(rows[~out], rows[out]) for method in methods]
    return logs / SPLITS


def report(title, logs, groups):
    """The standard error of the difference takes each group of equal rows as one observation."""
    gaps = logs[0] - logs[1]
    error = np.linalg.norm(np.bincount(groups, gaps - gaps.mean())) / len(gaps)
    print(f"{title:<34}{logs[0].mean():9.3f}{logs[1].mean():9.3f}{error:9.3f}", flush=True)


def ours(support, **options):
    def method(train, test):
        # One size of test set compiles once.
        padded = np.resize(test, (2 ** max(9, len(test).bit_length()), *test.shape[1:]))
        return np.asarray(jb.fit(train, support, **options).density.log_prob(padded))[: len(test)]

    return method


def peer(support):
    return lambda train, test: np.log(np.maximum(kde1d(train, support).pdf(test), 1e-300))


def over_cells(method, step):
    """The log of the mean density over each row's rounding cell, which no spike can raise."""

    def averaged(train, test):
        logs = method(train, (test + step * np.linspace(-0.4, 0.4, 5)[:, None]).ravel())
        return logsumexp(logs.reshape(5, -1), axis=0, b=1 / 5)

    return averaged


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    arguments = parse(parser, "real_data")
    figure, grid = plt.subplots(4, 2, figsize=(12, 11), layout="constrained")
    print(f"{'Held-out log-density':<34}{'jaxbern':>9}{'kernel':>9}{'error':>9}")
    for axes, (name, column, support) in zip(grid.flat, VARIABLES, strict=True):
        frame = pd.read_csv(DATA / f"{name}.csv")
        x = frame[column or frame.columns[0]].to_numpy(float)
        # A probability cannot be compared with a density, so the point masses' rows are left out.
        x = x[~np.isin(np.float32(x), np.float32(jb.fit(x, support).density.point_masses[0]))]
        step, title = np.diff(np.unique(x)).min(), f"{name} {column or ''}"
        methods = [
            over_cells(each, step) for each in (ours(support, point_masses=()), peer(support))
        ]
        report(title, held_out(x, methods), np.unique(x, return_inverse=True)[1])
        fit, points = jb.fit(x, support), np.linspace(x.min(), np.quantile(x, 0.98), 500)
        axes.hist(
            x,
            points[::6],
            weights=np.full(len(x), 1 / len(x) / (points[6] - points[0])),
            color="0.8",
        )
        axes.plot(points, fit.density.pdf(points), points, kde1d(x, support).pdf(points), ":")
        axes.set_ylim(0, 1.6 * fit.density.pdf(points).max())
        axes.set_title(f"{title}, order {fit.order}; kde1d dotted")
    save(figure, arguments)


if __name__ == "__main__":
    main()
