"""How often 95% bands of the posterior on a simplex hold the truth, and regions fresh rows."""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax

import jaxbern as jb
from experiments.figures import parse, save

SOILS = jb.DirichletMixture([0.6, 0.4], [[9.3, 3.4, 4.2], [2.6, 7.1, 8.4]])


def coverage(truth, points, quantity):
    """A `record`: whether the bands hold the density at the points, and an interval `quantity`."""

    def inside(limits, value):
        return (limits[0] <= value) & (value <= limits[1])

    def record(result, x):
        heights = truth.pdf(points)
        return {
            "pointwise": inside(result.band(points), heights).mean(),
            "simultaneous": inside(result.band(points, simultaneous=True), heights).all(),
            "interval": inside(result.interval(quantity), quantity(truth)),
        }

    return record


def posterior(key, x):
    return jb.sample_posterior(key, x, chains=1, warmup=300, draws=700)


def print_row(name, n, study):
    shares = "".join(f"{values.mean():14.2f}" for values in study.recorded.values())
    print(f"{name:<28}{n:<6}{study.mise:<9.4f}{study.kl.mean():<9.4f}{shares}", flush=True)


def regions(repetitions):
    """The share of fresh rows in the default fit's 50% and 95% regions, from 100 rows."""
    rng = np.random.default_rng(0)
    truths = {
        "two Dirichlets, 3 parts": lambda n: SOILS.sample(
            jax.random.key(rng.integers(2**31)), (n,)
        ),
        "Dirichlet, 11 parts": lambda n: rng.dirichlet(np.geomspace(2, 500, 11), n),
        "correlated, 11 parts": lambda n: softmax(
            0.2 * rng.normal(size=(n, 11)) + rng.normal(size=(n, 1)) * np.linspace(-0.6, 0.6, 11), 1
        ),
    }

    def shares(draw):
        density = jb.fit(draw(100)).density
        levels = density.density_level([0.5, 0.95], draws=4000, log=True)
        return np.mean(density.log_prob(draw(4000))[:, None] >= levels, axis=0)

    for name, draw in truths.items():
        half, most = np.mean([shares(draw) for _ in range(repetitions)], axis=0)
        print(f"{name:<28}50% region {half:.3f}, 95% region {most:.3f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=40)
    arguments = parse(parser, "coverage")
    key, sizes, errors = jax.random.key(0), [50, 200, 800], []
    print(
        f"{'':<28}{'n':<6}{'MISE':<9}{'KL':<9}{'interval':>14}{'pointwise':>14}{'simultaneous':>14}"
    )
    record = coverage(SOILS, SOILS.sample(key, (30,)), lambda density: density.mean[0])
    for n in sizes:
        study = jb.simulate(key, SOILS, posterior, n, arguments.repetitions, record=record)
        errors.append([study.mise, study.kl.mean()])
        print_row("posterior, two Dirichlets", n, study)
    regions(arguments.repetitions)
    figure, axes = plt.subplots(layout="constrained")
    axes.loglog(sizes, np.array(errors), "o-", label=["MISE", "KL"])
    axes.set(xlabel="n", title="The error of the posterior mean on a simplex")
    axes.legend()
    save(figure, arguments)


if __name__ == "__main__":
    main()
