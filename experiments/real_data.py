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
    """Each method's mean log-density, with equal rows in one fold."""
    groups = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    logs = []
    for seed in range(splits):
        folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS
        for fold in range(FOLDS):
            logs.append([method(rows[folds != fold], rows[folds == fold]) for method in methods])
    return np.concatenate(logs, axis=1).mean(axis=1)


def ours(support):
    def method(train, test):
        # One size of test set compiles once.
        padded = np.resize(test, (2 ** max(9, len(test).bit_length()), *test.shape[1:]))
        return np.asarray(jb.fit(train, support).density.log_prob(padded))[: len(test)]

    return method


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["variables", "compositions"])
    arguments = parse(parser, "real_data")
    figure, grid = plt.subplots(4, 2, figsize=(12, 11), layout="constrained")
    print(f"{'Held-out log-density':<34}{'jaxbern':>9}{'kernel':>9}")
    variables = [] if arguments.only == "compositions" else VARIABLES
    for axes, (name, column, support) in zip(grid.flat, variables, strict=False):
        frame = pd.read_csv(DATA / f"{name}.csv")
        x = frame[column or frame.columns[0]].to_numpy(float)

        def peer(train, test, support=support):
            return np.log(np.maximum(kde1d(train, support).pdf(test), 1e-300))

        title, scores = f"{name} {column or ''}", held_out(x, [ours(support), peer], 3)
        print(f"{title:<34}{scores[0]:9.3f}{scores[1]:9.3f}", flush=True)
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
        scores = held_out(y, [ours(None), dirichlet_kde], 3 if len(y) < 100 else 1)
        print(f"{name:<34}{scores[0]:9.3f}{scores[1]:9.3f}", flush=True)
    save(figure, arguments)


if __name__ == "__main__":
    main()
