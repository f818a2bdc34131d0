"""`regress` on simulated truths: KL against its peers, and the coverage of its bands."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import jaxbern as jb
from experiments.regression_peers import jaxbern, peers_for

FRESH, POSITIVE, UNIT = 4000, (0, np.inf), (0, 1)


class Truth(NamedTuple):
    covariates: int
    support: tuple | None
    given: Callable
    """From the covariates, each uniform on (0, 1), to a batch of distributions."""


def mixture(share, first, second):
    shares = jnp.stack(jnp.broadcast_arrays(share, 1 - share), axis=-1)
    shape = jnp.broadcast_shapes(shares.shape[:-1], first.batch_shape, second.batch_shape)
    chooser = dist.Categorical(jnp.broadcast_to(shares, (*shape, 2)))
    return dist.MixtureGeneral(chooser, [first.expand(shape), second.expand(shape)])


def shifted(base, place, scale=1.0):
    base = base.expand(np.shape(place))
    return dist.TransformedDistribution(base, dist.transforms.AffineTransform(place, scale))


def dirichlet(*alpha):
    return dist.Dirichlet(jnp.stack(jnp.broadcast_arrays(*alpha), axis=-1) * 1.0)


def friedman(a, b, c, d, e, *_):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


TUNING = {
    "a fork": Truth(
        2, None, lambda a, _: mixture(0.5, dist.Normal(2 * a, 0.4), dist.Normal(-2 * a, 0.4))
    ),
    "skewed about a wave": Truth(
        3, None, lambda a, b, _: shifted(dist.Gumbel(), 3 * np.sin(6 * a), 0.3 + b)
    ),
    "heavy tails": Truth(3, None, lambda a, b, _: dist.StudentT(2.5, 4 * a * b, 0.5)),
    "two shares": Truth(
        2, UNIT, lambda a, b: mixture(0.1 + 0.8 * a, dist.Beta(3, 12), dist.Beta(10 + 20 * b, 5))
    ),
    "Friedman": Truth(10, None, lambda *x: dist.Laplace(friedman(*x), 1.0)),
    "a step": Truth(3, POSITIVE, lambda a, b, _: dist.Weibull(1 + 2 * (a > 0.4), 2 + 4 * b)),
    "two soils": Truth(
        2,
        None,
        lambda a, b: mixture(0.2 + 0.6 * a, dirichlet(20, 5 + 10 * b, 3), dirichlet(4, 6, 15)),
    ),
}

REPORTED = {
    "a rising second mode": Truth(
        3, None, lambda a, b, _: mixture(0.6 * a, dist.Normal(4 + b, 0.5), dist.Normal(2 * b, 0.8))
    ),
    "a ring": Truth(
        2,
        None,
        lambda a, _: mixture(
            0.5, *(dist.Normal(side * np.sin(np.pi * a), 0.2) for side in (-1, 1))
        ),
    ),
    "outliers": Truth(
        4,
        None,
        lambda a, b, *_: mixture(
            0.9, *(dist.Normal(3 * a - 2 * b**2, scale) for scale in (0.3, 2.0))
        ),
    ),
    "skew that turns": Truth(
        2, None, lambda a, b: dist.AsymmetricLaplace(2 * b, 0.5, np.exp(2 * a - 1))
    ),
    "two waiting times": Truth(
        3,
        POSITIVE,
        lambda a, b, _: mixture(0.3 + 0.4 * b, dist.Gamma(2, 2), dist.Gamma(30, 10 - 6 * a)),
    ),
    "a share that swings": Truth(
        3, UNIT, lambda a, b, _: dist.Kumaraswamy(np.exp(1 + np.sin(7 * a)), 1 + 4 * b)
    ),
    "a bending path": Truth(
        2, None, lambda a, _: dirichlet(2 + 20 * a, 3 + 60 * a * (1 - a), 12 + 10 * np.cos(5 * a))
    ),
    "five parts in two groups": Truth(
        3,
        None,
        lambda a, b, _: mixture(a, dirichlet(30, 10, 5, 3 + 9 * b, 2), dirichlet(8, 25, 4, 6, 9)),
    ),
}

USELESS = {
    "normal": Truth(5, None, lambda a, *_: dist.Normal(0 * a)),
    "two modes": Truth(
        5, None, lambda a, *_: mixture(0.4 + 0 * a, dist.Normal(-2, 0.5), dist.Normal(1, 1))
    ),
    "gamma": Truth(5, POSITIVE, lambda a, *_: dist.Gamma(2 + 0 * a)),
    "beta": Truth(5, UNIT, lambda a, *_: dist.Beta(0.8 + 0 * a, 3)),
    "Dirichlet": Truth(5, None, lambda a, *_: dirichlet(2 + 0 * a, 3, 6)),
}


def draw(truth, rows, seed):
    """The response, its covariates, and its distributions."""
    x = np.random.default_rng(seed).random((rows, truth.covariates))
    given = truth.given(*x.T)
    return (
        np.asarray(given.sample(jax.random.key(seed)), float),
        pd.DataFrame(x).add_prefix("x"),
        given,
    )


def divergence(method, truth, rows, seed):
    fresh, new, given = draw(truth, FRESH, 10_000 + seed)
    predicted = method(*draw(truth, rows, seed)[:2], truth.support)(new)
    return float(np.mean(given.log_prob(fresh) - predicted.logpdf(fresh)))


def plain_fit(y, frame, support):
    return lambda new: argparse.Namespace(logpdf=jb.fit(y, support).density.log_prob)


def coverage(truth, rows, seed):
    """The share of 200 conditional means that lie in their 95% intervals, and their width."""
    _, new, given = draw(truth, 200, 10_000 + seed)
    model = jb.regress(*draw(truth, rows, seed)[:2], truth.support, progress=False)
    lower, upper = model.interval(new, lambda density: density.mean)
    mean = given.sample(jax.random.key(0), (20_000,)).mean(axis=0)
    return np.mean((lower <= mean) & (mean <= upper)), np.mean(upper - lower)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="the truths that set the constants")
    options = parser.parse_args()

    def average(function, *arguments):
        return np.mean([function(*arguments, options.rows, s) for s in range(options.samples)], 0)

    for name, truth in (TUNING if options.tuning else REPORTED).items():
        peers = peers_for(draw(truth, options.rows, 0)[0], truth.support)
        ours, *others = (average(divergence, method, truth) for method in [jaxbern, *peers])
        print(
            f"{name:<26} KL {ours:.3f}, {ours / np.nanmin(others):.2f} of "
            f"{peers[np.nanargmin(others)].__name__}'s; "
            "bands cover {:.3f}, and are {:.3g} wide".format(*average(coverage, truth))
        )
    for name, truth in USELESS.items():
        ours, plain = (average(divergence, method, truth) for method in [jaxbern, plain_fit])
        print(f"useless covariates, {name:<10} KL {ours:.4f}; the plain fit's {plain:.4f}")


if __name__ == "__main__":
    main()
