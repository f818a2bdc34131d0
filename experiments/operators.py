"""The two operators of Barrientos, Jara & Quintana, applied to an empirical cdf on three parts.

Each operator's density is its mixed derivative, taken here by automatic differentiation and
integrated by a Gauss-Legendre rule that is exact for it. The sample grows with the order.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxbern as jb
from experiments.figures import parse, save

STYLES = {1: ("#D55E00", "s--"), 2: ("#0072B2", "o-")}


def empirical_cdf(sample, order):
    """The cdf of the first two parts, as a function of nodes on the grid of `order`."""
    edges = np.arange(order + 1) / order
    counts = np.histogram2d(sample[:, 0], sample[:, 1], [edges, edges])[0]
    table = np.pad(counts.cumsum(axis=0).cumsum(axis=1), (1, 0)) / len(sample)
    return lambda nodes: table[tuple(np.rint(nodes * order).astype(int).T)]


def triangle_rule(size):
    """Points (nodes, 3) and weights that integrate polynomials of degree 2 size - 2 exactly."""
    nodes, weights = np.polynomial.legendre.leggauss(size)
    u, v = np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2, indexing="ij")
    points = np.stack([u, (1 - u) * v, (1 - u) * (1 - v)], axis=-1)
    return points.reshape(-1, 3), (np.outer(weights, weights) * (1 - u) / 4).ravel()


def mixed_derivative(function, points):
    def along(function, direction):
        step = jnp.broadcast_to(jnp.array(direction), points.shape)
        return lambda y: jax.jvp(function, (y,), (step,))[1]

    return jax.jit(along(along(function, [1.0, 0.0, -1.0]), [0.0, 1.0, -1.0]))(points)


def measure(truth, order, definition):
    """The area under the operator's density, and its integrated absolute error."""
    sample = np.asarray(truth.sample(jax.random.key(order), (order**3,)))
    cdf = empirical_cdf(sample, order)
    points, weights = triangle_rule(max(order, 40))
    density = mixed_derivative(lambda y: jb.simplex_operator(cdf, y, order, definition), points)
    return weights @ density, weights @ abs(density - truth.pdf(points))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, nargs="+", default=[5, 10, 20, 40, 80])
    arguments = parse(parser, "operators")
    orders = arguments.orders
    with jax.enable_x64():
        truth = jb.DirichletMixture([0.6, 0.4], [[2.0, 3.0, 1.0], [5.0, 1.5, 4.0]])
        results = {d: np.array([measure(truth, order, d) for order in orders]) for d in STYLES}

    print(f"{'':>15}{'area':>28}{'absolute error':>28}")
    print(f"{'order':>6}{'n':>9}" + f"{'Definition 1':>14}{'Definition 2':>14}" * 2)
    for k, order in enumerate(orders):
        row = "".join(f"{results[d][k, column]:14.6f}" for column in (0, 1) for d in STYLES)
        print(f"{order:6d}{order**3:9,d}{row}")

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    titles = ["Area under the density", "Integrated absolute error"]
    for column, (ax, title) in enumerate(zip(figure.subplots(1, 2), titles, strict=True)):
        for definition, (colour, line) in STYLES.items():
            label = f"Definition {definition}"
            ax.plot(orders, results[definition][:, column], line, color=colour, label=label)
        ax.set(title=title, xlabel="order k, with k³ rows", xscale="log")
        ax.set_xticks(orders, map(str, orders))
        ax.minorticks_off()
    ax.set_ylim(bottom=0)
    ax.legend(frameon=False)
    save(figure, arguments)


if __name__ == "__main__":
    main()
