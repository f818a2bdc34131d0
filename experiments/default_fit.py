"""The default fit's MISE against kde1d's."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import jaxbern as jb
from experiments.bands import short_posterior
from experiments.figures import parse, save
from experiments.truths import FRESH, MARRON_WAND, TUNING
from scripts.benchmarks.defaults import kde1d

SETS = {
    "fresh": (FRESH, (100, 500, 5000)),
    "tuning": (TUNING, (100, 500, 5000)),
    "marron-wand": (MARRON_WAND, (20_000, 10**6)),
}


def errors(truth, x, estimate):
    """The integrated squared errors of jaxbern and kde1d."""
    # One size of grid compiles once.
    grid = np.resize(truth.grid, 2048)
    ours = np.asarray(estimate(x, truth.support).density.pdf(grid))[: len(truth.grid)]
    return list(map(truth.squared_error, [ours, kde1d(x, truth.support).pdf(truth.grid)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=40)
    parser.add_argument("--set", choices=SETS, default="fresh")
    parser.add_argument("--posterior", action="store_true", help="in place of the fit")
    arguments = parse(parser, "default_fit")
    estimate = short_posterior if arguments.posterior else jb.fit
    (truths, sizes), rng, ratios = SETS[arguments.set], np.random.default_rng(1), []
    print(f"MISE over kde1d's, at n = {', '.join(f'{n:,}' for n in sizes)}")
    for name, truth in truths.items():
        samples = ((truth.sample(rng, n) for _ in range(arguments.repetitions)) for n in sizes)
        ours, peer = np.transpose(
            [np.mean([errors(truth, x, estimate) for x in own], 0) for own in samples]
        )
        ratios.append(ours / peer)
        print(f"{name:<26}{''.join(f'{ratio:<7.2f}' for ratio in ratios[-1])}", flush=True)
    by_size = ", ".join(f"{each:.2f}" for each in stats.gmean(ratios))
    print(f"Geometric mean {stats.gmean(ratios, None):.2f} ({by_size}); worst {np.max(ratios):.2f}")
    figure, axes = plt.subplots(figsize=(7, 6), layout="constrained")
    axes.plot(ratios, list(truths), "o", label=[f"n = {n:,}" for n in sizes])
    axes.axvline(1, color="k", linewidth=1)
    axes.set(xscale="log", xlabel="MISE over kde1d's")
    axes.legend()
    save(figure, arguments)


if __name__ == "__main__":
    main()
