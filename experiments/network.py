"""A small network maps a covariate to a density whose mean is prescribed, trained by optax."""

import argparse

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from scipy import stats

import jaxbern as jb
from experiments.figures import parse, save

ORDER, HIDDEN, ROWS, BATCH = 24, 16, 4000, 250


def true_mean(covariate):
    return 0.3 + 0.4 * covariate


def truth(covariate):
    """A Beta density that narrows as the covariate grows."""
    size = 4 + 14 * covariate
    return stats.beta(size * true_mean(covariate), size * (1 - true_mean(covariate)))


def density(layers, covariate, mean):
    hidden = jnp.tanh((covariate[:, None] - 0.5) * layers["slopes"] + layers["offsets"])
    logits = jb.softmax_weights(hidden @ layers["output"], (0, 1), jb.Mean(mean), log=True)
    return jb.Bernstein(logits=logits)


def loss(layers, covariate, mean, y):
    logs = density(layers, covariate, mean).log_prob(y)
    # A row whose mean is out of reach has NaN weights and no gradient. It is left out.
    return -jnp.mean(logs, where=jnp.isfinite(logs))


def train(data, steps, rng):
    layers = {
        "slopes": jnp.asarray(3 * rng.normal(size=HIDDEN)),
        "offsets": jnp.asarray(rng.normal(size=HIDDEN)),
        "output": jnp.zeros((HIDDEN, ORDER)),
    }
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, steps))

    def step(carry, rows):
        layers, state = carry
        gradient = jax.grad(loss)(layers, *(column[rows] for column in data))
        update, state = optimizer.update(gradient, state)
        return (optax.apply_updates(layers, update), state), None

    batches = rng.integers(ROWS, size=(steps, BATCH))
    batches[:, 0] = 0
    return jax.lax.scan(step, (layers, optimizer.init(layers)), batches)[0][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parse(parser, "network")
    rng = np.random.default_rng(0)
    covariate = rng.random(ROWS)
    means = true_mean(covariate)
    means[0] = 0.999
    least, most = jb.reachable_means(ORDER, (0, 1))
    print(f"Order {ORDER} reaches means from {least:.2f} to {most:.2f}. Each batch asks for 0.999.")
    data = [jnp.asarray(a) for a in (covariate, means, truth(covariate).rvs(random_state=rng))]
    layers = train(data, arguments.steps, rng)

    shown, grid = np.array([0.1, 0.5, 0.9]), np.linspace(0.001, 0.999, 500)[:, None]
    learned = density(layers, jnp.asarray(shown), true_mean(shown))
    heights, true_heights = learned.pdf(grid), truth(shown).pdf(grid)
    print("covariate  prescribed mean  mean      absolute error")
    for row in zip(shown, learned.mean, np.abs(heights - true_heights).mean(axis=0), strict=True):
        print(f"{row[0]:<11}{true_mean(row[0]):<17.6f}{row[1]:<10.6f}{row[2]:.3f}")
    figure, axes = plt.subplots(layout="constrained")
    axes.plot(grid, heights, label=[f"covariate {value}" for value in shown])
    axes.plot(grid, true_heights, "k:", linewidth=1)
    axes.set(xlabel="y", ylabel="density", title="Learned densities, and the truth (dotted)")
    axes.legend()
    save(figure, arguments)


if __name__ == "__main__":
    main()
