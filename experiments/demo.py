"""Old Faithful by the default fit and under three sets of constraints, and a study of those."""

import argparse
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxbern as jb
from experiments.figures import parse, save

SUPPORT, ORDER = (1.5, 5.5), 30
REPETITIONS, N, STUDY_ORDER = 1000, 200, 20
STYLES = [("#0072B2", "-"), ("#D55E00", "--"), ("#009E73", ":")]


def constraint_sets(mean, variance):
    return {
        "no constraint": [],
        "known mean": [jb.Mean(mean)],
        "known mean and variance": [jb.Mean(mean), jb.Variance(variance)],
    }


def old_faithful(ax):
    path = Path(__file__).parent / "data" / "faithful.csv"
    x = np.loadtxt(path, delimiter=",", skiprows=1, usecols=0)
    print(f"Old Faithful: {len(x)} eruptions on {SUPPORT}, order {ORDER}")
    print(f"The sample has mean {x.mean():.3f} and variance {x.var(ddof=1):.3f}.")
    print("For illustration, the known mean is 3.5 and the known variance 1.25.\n")
    print(f"{'':<26}{'S':>9}{'mean':>9}{'variance':>10}")
    ax.hist(x, np.arange(1.5, 5.51, 0.2), density=True, color="0.88")
    grid = np.linspace(*SUPPORT, 400)
    for (name, known), (colour, dashes) in zip(
        constraint_sets(3.5, 1.25).items(), STYLES, strict=True
    ):
        fit = jb.fit(x, SUPPORT, ORDER, "wls", known)
        density = fit.density
        print(f"{name:<26}{fit.objective:9.2f}{density.mean:9.4f}{density.variance:10.4f}")
        ax.plot(grid, density.pdf(grid), dashes, color=colour, label=name)
    density = jb.fit(x, SUPPORT).density
    print(f"{'the default fit':<26}{'':9}{density.mean:9.4f}{density.variance:10.4f}")
    ax.plot(grid, density.pdf(grid), color="black", linewidth=1, label="the default fit")
    ax.set(
        title=f"Old Faithful, least squares at order {ORDER}",
        xlabel="eruption (minutes)",
        ylabel="density",
    )
    ax.set_ylim(0, 0.92)
    ax.legend(frameon=False, loc="upper left")


def monte_carlo(ax):
    print(f"\n{REPETITIONS:,} vmapped fits: standard normal, n = {N}, order {STUDY_ORDER}\n")
    print(f"{'':<26}{'MISE':>9}{'s.e.':>9}{'failed':>8}{'first call':>12}{'then':>10}")
    samples = jax.random.normal(jax.random.key(0), (REPETITIONS, N))
    grid = jnp.linspace(-6, 6, 601)
    truth = jax.scipy.stats.norm.pdf(grid)
    for (name, known), (colour, dashes) in zip(constraint_sets(0, 1).items(), STYLES, strict=True):
        fit_all = jax.jit(jax.vmap(lambda x, c=known: jb.fit(x, "range", STUDY_ORDER, "wls", c)))
        seconds = []
        for _ in range(2):
            start = time.perf_counter()
            fits = jax.block_until_ready(fit_all(samples))
            seconds.append(time.perf_counter() - start)
        squared = np.asarray(fits.density.pdf(grid[:, None]) - truth[:, None]) ** 2
        ise = np.trapezoid(squared, grid, axis=0)
        print(
            f"{name:<26}{ise.mean():9.5f}{ise.std(ddof=1) / np.sqrt(REPETITIONS):9.5f}"
            f"{np.sum(~fits.ok):8d}{seconds[0]:10.1f} s{seconds[1] * 1e3:7.0f} ms"
        )
        ax.plot(grid, np.sqrt(squared.mean(axis=1)), dashes, color=colour)
    ax.set(title=f"{REPETITIONS:,} normal samples of {N}", xlabel="x", xlim=(-4, 4))
    ax.set_ylabel("root mean squared error of the density")
    ax.set_ylim(bottom=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    arguments = parse(parser, "demo")
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    old_faithful(left)
    monte_carlo(right)
    save(figure, arguments)


if __name__ == "__main__":
    main()
