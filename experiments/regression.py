"""A NumPyro regression whose errors follow a Bernstein density with mean zero."""

import argparse

import jax
import matplotlib.pyplot as plt
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy import stats

import jaxbern as jb
from experiments.figures import parse, save

ORDER, SUPPORT = 30, (-4.0, 8.0)
ERRORS = stats.gamma(3, loc=-3 / np.sqrt(3), scale=1 / np.sqrt(3))


def model(x, y):
    intercept = numpyro.sample("intercept", dist.Normal(0, 10))
    slope = numpyro.sample("slope", dist.Normal(0, 10))
    free = jb.sample_logits("free", np.full(ORDER, 3 / ORDER), size=len(y))
    # A mean of exactly zero is what tells the intercept from the errors.
    errors = jb.Bernstein(
        logits=jb.softmax_weights(free, SUPPORT, jb.Mean(0.0), log=True),
        low=SUPPORT[0],
        high=SUPPORT[1],
    )
    numpyro.deterministic("weights", errors.weights)
    numpyro.factor("y", errors.log_prob(y - intercept - slope * x).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    arguments = parse(parser, "regression")
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = 1 + 2 * x + ERRORS.rvs(len(x), random_state=rng)
    # Least squares gives a start at which every residual is inside the support.
    start = dict(zip(["slope", "intercept"], np.polyfit(x, y, 1), strict=True))
    kernel = NUTS(model, init_strategy=init_to_value(values=start), max_tree_depth=8)
    mcmc = MCMC(kernel, num_warmup=arguments.draws, num_samples=arguments.draws, progress_bar=False)
    mcmc.run(jax.random.key(0), x, y)
    draws = mcmc.get_samples()
    errors = jb.Bernstein(draws["weights"], *SUPPORT)

    print("           truth  mean   deviation")
    for name, truth in [("intercept", 1), ("slope", 2)]:
        print(f"{name:<11}{truth:<7}{draws[name].mean():<7.3f}{draws[name].std():.3f}")
    print(f"The errors' mean is within {np.abs(errors.mean).max():.0e} of 0 in every draw.")
    grid = np.linspace(-3, 5, 300)
    heights = np.asarray(errors.pdf(grid[:, None]))
    figure, axes = plt.subplots(layout="constrained")
    axes.fill_between(grid, *np.quantile(heights, [0.025, 0.975], axis=1), alpha=0.3)
    axes.plot(grid, heights.mean(axis=1), label="posterior mean")
    axes.plot(grid, ERRORS.pdf(grid), "k:", label="truth")
    axes.set(xlabel="error", ylabel="density")
    axes.legend()
    save(figure, arguments)


if __name__ == "__main__":
    main()
