"""The simulation study of Thongjaem & Ghosh: does each true constraint lower the error?

The truths are a normal, Beta(2, 5) and Gamma(2), each standardised to mean 0 and variance 1.
"""

import argparse

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
from scipy import stats

import jaxbern as jb
from experiments.figures import parse, save

SIZES, ORDERS = np.array([50, 100, 150, 200]), np.arange(3, 41)
LEVELS = ["no constraint", "mean", "mean and variance"]


def standardised(truth):
    scale = 1 / np.sqrt(float(truth.variance))
    shift = dist.transforms.AffineTransform(-float(truth.mean) * scale, scale, truth.support)
    return dist.TransformedDistribution(truth, shift)


def paths(key, x):
    """A path for each level of constraint and each size, from that many of the first rows.

    An absent constraint has infinite limits, so that all of them share one compilation.
    """

    def path(slack, counts):
        known = [
            jb.Mean(at_least=-slack[0], at_most=slack[0]),
            jb.Expectation(jnp.square, at_least=1 - slack[1], at_most=1 + slack[1]),
        ]
        return jb.fit_path(x, ORDERS, "range", "wls", known, counts)

    slacks = np.array([[np.inf, np.inf], [0, np.inf], [0, 0]])
    return jax.vmap(jax.vmap(path, (None, 0)), (0, None))(slacks, row_counts())


def row_counts():
    return np.arange(SIZES[-1]) < SIZES[:, None]


def record(fits, x):
    scores = jax.vmap(jax.vmap(lambda fits, counts: jb.pdca(fits, x, counts)), (0, None))
    return {"pdca": scores(fits, row_counts())}


def chosen_errors(study):
    """Under each rule for the order: each repetition's order and ISE, by level and size.

    "MISE" is the best order that never failed. "raised" is the best when a repetition in which it
    is infeasible takes the least order that is not. PDCa does the same if no score is finite.
    """
    least = study.ok.argmax(axis=-1)
    raised = np.take_along_axis(study.ise, np.maximum(ORDERS - ORDERS[0], least[..., None]), -1)
    wanted = {
        "MISE": study.best_order - ORDERS[0],
        "raised": raised.mean(axis=0).argmin(axis=-1),
        "PDCa": np.nanargmin(study.recorded["pdca"], axis=-1),
    }
    places = {rule: np.maximum(place, least) for rule, place in wanted.items()}
    return {
        rule: (ORDERS[place], np.take_along_axis(study.ise, place[..., None], -1)[..., 0])
        for rule, place in places.items()
    }


def print_table(name, study):
    for rule, (orders, errors) in chosen_errors(study).items():
        gains = -np.diff(errors, axis=1)
        scores = gains.mean(axis=0) / gains.std(axis=0) * np.sqrt(len(gains))
        for k, n in enumerate(SIZES):
            cells = "".join(
                f"{each.mean():7.2f} +- {stats.sem(each):.2f} ({np.median(order):2.0f})"
                for each, order in zip(1e3 * errors[..., k].T, orders[..., k].T, strict=True)
            )
            print(f"{name:<8}{rule:<8}{n:<5}{cells}{scores[0, k]:+8.1f}{scores[1, k]:+7.1f}")


def draw(axes, name, truth, study):
    """MISE against order at each size, and the mean estimate at the largest."""
    for k, (own, n) in enumerate(zip(axes, SIZES, strict=False)):
        own.semilogy(ORDERS, study.mise[:, k].T, label=LEVELS)
        own.set(title=f"{name}, n = {n}", xlabel="order", ylabel="MISE")
    true = np.exp(truth.log_prob(study.points))
    axes[-1].plot(study.points, true, "k:", label="truth")
    for level, order in enumerate(study.best_order[:, -1]):
        axes[-1].plot(study.points, true + study.bias[level, -1, order - ORDERS[0]])
    axes[-1].set(title=f"mean estimate, n = {SIZES[-1]}", xlabel="x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=1000)
    arguments = parse(parser, "paper")
    truths = {"normal": dist.Normal(), "beta": dist.Beta(2.0, 5.0), "gamma": dist.Gamma(2.0, 1.0)}
    figure, grid = plt.subplots(3, 5, figsize=(17, 9), layout="constrained")
    print("1,000 x MISE +- its standard error (median order). Then, in paired standard errors, the")
    print("fall in MISE from adding the mean, and from adding the variance to that.")
    print(f"{'truth':<8}{'by':<8}{'n':<5}" + "".join(f"{level:>20}" for level in LEVELS))
    for axes, (name, truth) in zip(grid, truths.items(), strict=True):
        truth = standardised(truth)
        study = jb.simulate(
            jax.random.key(0), truth, paths, SIZES[-1], arguments.repetitions, record=record
        )
        print_table(name, study)
        draw(axes, name, truth, study)
    grid[0, 0].legend()
    grid[0, -1].legend()
    save(figure, arguments)


if __name__ == "__main__":
    main()
