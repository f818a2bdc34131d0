"""Simulation-based calibration (Talts et al. 2018) of the posterior samplers.

NumPy draws a density from the prior and rows from that density. If the sampler is right, the rank
of a quantity of the true density among the posterior's draws is uniform.
"""

import argparse

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import jaxbern as jb
from experiments.figures import parse, save

ROWS, KEPT, THINNING, BINS, STICKS = 25, 19, 12, 10, 80
CASES = {
    "interval, shared order, Gibbs": (2, "gibbs", None, jb.Prior(1.0, 40, "uniform", True)),
    "4 parts, own orders, Gibbs": (4, "gibbs", None, jb.Prior(max_order=200, base="symmetric")),
    "3 parts, order 8, NUTS": (3, "nuts", 8, jb.Prior(1.0)),
}


def draw_truth(rng, parts, order, prior):
    concentration = prior.concentration or rng.gamma(2)
    cuts = rng.beta(1, concentration, STICKS)
    weights = cuts * np.cumprod(np.append(1, 1 - cuts[:-1]))
    orders = np.array([order]) if order else np.arange(1, prior.max_order + 1)
    mass = np.ones(len(orders)) if prior.order_prior == "uniform" else 1 / orders
    own = rng.choice(orders, 1 if prior.shared_order else STICKS, p=mass / mass.sum())
    # A multinomial with flat Dirichlet chances is uniform on the lattice.
    alpha = 1 + rng.multinomial(own - 1, rng.dirichlet(np.ones(parts), STICKS))
    rows = [
        rng.dirichlet(alpha[atom]) for atom in rng.choice(STICKS, ROWS, p=weights / weights.sum())
    ]
    return weights, alpha.astype(float), np.array(rows)


def quantities(density, rows):
    return {
        "mean": density.mean[0],
        "density at a row": density.log_prob(rows[0]),
        "log-likelihood": density.log_prob(rows).sum(),
    }


def ranks(parts, sampler, order, prior, repetitions):
    def one(key, weights, alpha, rows):
        post = jb.sample_posterior(
            key,
            rows,
            None,
            order,
            prior,
            sampler=sampler,
            chains=1,
            warmup=150,
            draws=KEPT * THINNING,
        )
        kept = jax.tree.map(lambda leaf: leaf[0, ::THINNING], post.draws)
        drawn = jax.vmap(quantities, (0, None))(kept, rows)
        true = quantities(jb.DirichletMixture(weights, alpha), rows)
        return {
            name: (
                (drawn[name] < true[name] - 1e-9).sum(),
                (drawn[name] <= true[name] + 1e-9).sum(),
            )
            for name in true
        }

    rng = np.random.default_rng(0)
    truths = zip(*(draw_truth(rng, parts, order, prior) for _ in range(repetitions)), strict=True)
    keys = jax.random.split(jax.random.key(0), repetitions)
    bounds = jax.jit(jax.vmap(one))(keys, *map(np.array, truths))
    # A density that is nearly one atom ties with the draws, and a tie is broken at random.
    return {name: rng.integers(low, high + 1) for name, (low, high) in bounds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=300)
    arguments = parse(parser, "calibration")
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    print("p-values of a chi-square test that the ranks are uniform")
    for axes, (case, settings) in zip(
        figure.subplots(3, 3, sharey=True), CASES.items(), strict=True
    ):
        with jax.enable_x64():
            results = ranks(*settings, arguments.repetitions)
        for ax, (name, values) in zip(axes, results.items(), strict=True):
            counts = ax.hist(values, BINS, range=(0, KEPT + 1), color="#0072B2")[0]
            ax.axhline(counts.mean(), color="black", linestyle="--")
            ax.set(title=case, xlabel=f"rank of the {name}")
            print(f"{case:<32}{name:<18}{stats.chisquare(counts).pvalue:6.3f}", flush=True)
    save(figure, arguments)


if __name__ == "__main__":
    main()
