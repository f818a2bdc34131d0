"""How often 95% bands hold the truth: those of the posterior on a simplex."""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np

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
    figure, axes = plt.subplots(layout="constrained")
    axes.loglog(sizes, np.array(errors), "o-", label=["MISE", "KL"])
    axes.set(xlabel="n", title="The error of the posterior mean on a simplex")
    axes.legend()
    save(figure, arguments)


if __name__ == "__main__":
    main()
