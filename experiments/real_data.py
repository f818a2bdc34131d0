"""The default fit on real data: held-out log-density against a kernel estimate, and its plots."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxbern as jb
from experiments.figures import parse, save
from scripts.benchmarks.accuracy import dirichlet_kde
from scripts.benchmarks.compositions import DATA, REAL, read
from scripts.benchmarks.defaults import kde1d

FOLDS = 10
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


def held_out(rows, methods, splits):
    """Each method's log-density at each row, with equal rows in one fold; and the rows' groups."""
    groups = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    logs = np.zeros((len(methods), len(rows)))
    for seed in range(splits):
        folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS
        for fold in range(FOLDS):
            out = folds == fold
            logs[:, out] += [method(rows[~out], rows[out]) for method in methods]
    return logs / splits, groups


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["variables", "compositions"])
    arguments = parse(parser, "real_data")
    figure, grid = plt.subplots(4, 2, figsize=(12, 11), layout="constrained")
    print(f"{'Held-out log-density':<34}{'jaxbern':>9}{'kernel':>9}{'error':>9}")
    variables = [] if arguments.only == "compositions" else VARIABLES
    for axes, (name, column, support) in zip(grid.flat, variables, strict=False):
        frame = pd.read_csv(DATA / f"{name}.csv")
        x = frame[column or frame.columns[0]].to_numpy(float)
        # A probability cannot be compared with a density, so the point masses' rows are left out.
        x = x[~np.isin(np.float32(x), np.float32(jb.fit(x, support).density.point_masses[0]))]

        def peer(train, test, support=support):
            return np.log(np.maximum(kde1d(train, support).pdf(test), 1e-300))

        title = f"{name} {column or ''}"
        report(title, *held_out(x, [ours(support, point_masses=()), peer], 3))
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
    for name in [] if arguments.only == "variables" else REAL:
        y = read(name)
        y = y[y.min(axis=1) > 0]
        report(name, *held_out(y, [ours(None), dirichlet_kde], 3 if len(y) < 100 else 1))
    save(figure, arguments)


if __name__ == "__main__":
    main()
