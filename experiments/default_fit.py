"""The default fit's MISE against kde1d's and SciPy's, on densities that it was not tuned on."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import jaxbern as jb
from experiments.figures import parse, save
from experiments.truths import REPORTING, TUNING
from scripts.benchmarks.defaults import kde1d

SIZES = (100, 500, 5000)


def errors(truth, x):
    """The integrated squared errors of jaxbern, kde1d and SciPy."""
    # One size of grid compiles once.
    grid, coarse = np.resize(truth.grid, 2048), np.append(truth.grid[::4], truth.grid[-1])
    ours = np.asarray(jb.fit(x, truth.support).density.pdf(grid))[: len(truth.grid)]
    gaussian = np.interp(truth.grid, coarse, stats.gaussian_kde(x)(coarse))
    return list(map(truth.squared_error, [ours, kde1d(x, truth.support).pdf(truth.grid), gaussian]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=40)
    parser.add_argument("--tuning", action="store_true", help="use the densities it was tuned on")
    arguments = parse(parser, "default_fit")
    truths, rng, ratios = TUNING if arguments.tuning else REPORTING, np.random.default_rng(1), []
    print(f"{'MISE over that of':<24}{'kde1d at n = 100, 500, 5000':<30}SciPy")
    for name, truth in truths.items():
        samples = ([truth.sample(rng, n) for _ in range(arguments.repetitions)] for n in SIZES)
        mise = np.array([np.mean([errors(truth, x) for x in each], axis=0) for each in samples])
        ratios.append((mise[:, :1] / mise[:, 1:]).T)
        columns = ("".join(f"{ratio:<7.2f}" for ratio in row) for row in ratios[-1])
        print(f"{name:<24}{next(columns):<30}{next(columns)}", flush=True)
    ratios = np.array(ratios)
    for peer, own in zip(["kde1d", "SciPy"], ratios.swapaxes(0, 1), strict=True):
        mean = stats.gmean(own.ravel())
        by_size = ", ".join(f"{each:.2f}" for each in stats.gmean(own))
        print(f"{peer}: geometric mean {mean:.2f} ({by_size}), worst {own.max():.2f}")
    figure, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    axes.plot(ratios[:, 0], list(truths), "o", label=[f"n = {n:,}" for n in SIZES])
    axes.axvline(1, color="k", linewidth=1)
    axes.set(xscale="log", xlabel="MISE over kde1d's")
    axes.legend()
    save(figure, arguments)


if __name__ == "__main__":
    main()
