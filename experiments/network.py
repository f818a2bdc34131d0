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

HIDDEN, ROWS, BATCH = 16, 4000, 100


def true_mean(covariate):
    return 0.3 + 0.4 * covariate


def truth(covariate):
    """A Beta density that narrows as the covariate grows."""
    size = 4 + 14 * covariate
    return stats.beta(size * true_mean(covariate), size * (1 - true_mean(covariate)))


def density(head, layers, covariate):
    hidden = jnp.tanh((covariate[:, None] - 0.5) * layers["slopes"] + layers["offsets"])
    return head(hidden @ layers["output"], mean=true_mean(covariate))


def train(head, data, steps, rng):
    def loss(layers, covariate, y):
        return -density(head, layers, covariate).log_prob(y).mean()

    layers = {
        "slopes": jnp.asarray(3 * rng.normal(size=HIDDEN)),
        "offsets": jnp.asarray(rng.normal(size=HIDDEN)),
        "output": jnp.zeros((HIDDEN, head.size)),
    }
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, steps))

    def step(carry, rows):
        layers, state = carry
        gradient = jax.grad(loss)(layers, *(column[rows] for column in data))
        update, state = optimizer.update(gradient, state)
        return (optax.apply_updates(layers, update), state), None

    batches = rng.integers(ROWS, size=(steps, BATCH))
    return jax.lax.scan(step, (layers, optimizer.init(layers)), batches)[0][0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parse(parser, "network")
    rng = np.random.default_rng(0)
    covariate = rng.random(ROWS)
    y = truth(covariate).rvs(random_state=rng)
    head = jb.density_head(y, support=(0, 1))
    layers = train(head, (jnp.asarray(covariate), jnp.asarray(y)), arguments.steps, rng)

    shown, grid = np.array([0.1, 0.5, 0.9]), np.linspace(0.001, 0.999, 500)[:, None]
    learned = density(head, layers, shown)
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
