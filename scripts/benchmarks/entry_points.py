"""The main entry points at sizes that fill a GPU, in order of importance, with their CPU peers."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy import special

import jaxbern as jb
from scripts.benchmarks import peers
from scripts.benchmarks.defaults import kde1d
from scripts.benchmarks.fits import KNOWN

KEY, HALF_LINE = jax.random.key(0), (0, np.inf)
POINTS = np.linspace(0.1, 0.9, 5, dtype=np.float32)
COMPOSITIONS = np.array([[0.3, 0.2, 0.2, 0.3], [0.2, 0.1, 0.3, 0.4]], np.float32)


class EntryPoint(NamedTuple):
    call: Callable
    """From a batch to an array with the same first axis."""
    draw: Callable
    """From a generator and a length to a batch."""
    length: int
    peer: Callable | None = None
    """The same work on the CPU. It gets a short batch."""
    tolerance: float = 1e-3
    """Between devices, relative to the largest result."""


def gammas(n):
    return lambda rng, length: rng.gamma(3, size=(length, n))


def betas(*shape):
    return lambda rng, length: rng.beta(2, 5, (length, *shape))


def normals(n):
    return lambda rng, length: rng.normal(size=(length, n))


def dirichlets(*shape):
    return lambda rng, length: rng.dirichlet([3, 1.5, 2, 4], (length, *shape))


def default_fit(x):
    return jb.fit(x, HALF_LINE).density.pdf(6 * POINTS)


def kde1d_fits(x):
    return [kde1d(row, HALF_LINE) for row in x]


def least_squares(x):
    return jb.fit(x, "range", 20, "wls", KNOWN).density.pdf(POINTS)


def likelihood(x):
    return jb.fit(x, (0, 1), 20).density.pdf(POINTS)


def composition_fit(y):
    return jb.fit(y).density.pdf(COMPOSITIONS)


def regression(table):
    model = jb.regress(table[:, 0] + table[:, 1], table[:, 1:])
    return model.predict(table[:5, 1:]).mean


def log_prob(order):
    weights = special.softmax(np.sin(np.arange(order, dtype=np.float32)))
    return lambda x: jb.Bernstein(weights).log_prob(x)


def log_prob_gradient(x):
    def total(logits):
        return jb.Bernstein(logits=logits).log_prob(x).sum()

    return jax.grad(total)(np.zeros(30, np.float32))


def simplex_log_prob(y):
    return jb.SimplexBernstein(np.arange(1, 221, dtype=np.float32), 4).log_prob(y)


def posterior(points, x, **options):
    options |= {"chains": 2, "warmup": 100, "draws": 100}
    return jb.sample_posterior(KEY, x, **options).density.pdf(points)


_MONTE_CARLO = 0.25
"""Rounding sends two devices' chains apart, and these are short."""

_gibbs = functools.partial(posterior, POINTS, support=(0, 1), prior=jb.Prior(max_order=50))

ENTRY_POINTS = {
    "default fits, n = 200": EntryPoint(jax.vmap(default_fit), gammas(200), 10_000, kde1d_fits),
    "default fits, n = 2,000": EntryPoint(jax.vmap(default_fit), gammas(2000), 2000, kde1d_fits),
    "default fits, n = 30,000": EntryPoint(jax.vmap(default_fit), gammas(30_000), 500, kde1d_fits),
    "least squares, n = 200, order 20": EntryPoint(
        jax.vmap(least_squares), normals(200), 100_000, lambda x: peers.numpy_daqp(x, [20])
    ),
    "log_prob, order 30": EntryPoint(log_prob(30), betas(), 10**8),
    "log_prob, order 256": EntryPoint(log_prob(256), betas(), 10**8),
    "its gradient, order 30, 10,000 points": EntryPoint(
        jax.vmap(log_prob_gradient), betas(10_000), 1000
    ),
    "log_prob, 4 parts, order 10": EntryPoint(simplex_log_prob, dirichlets(), 10**7),
    "likelihood fits, n = 200, order 20": EntryPoint(jax.vmap(likelihood), betas(200), 20_000),
    "default fits, 200 rows of 4 parts": EntryPoint(
        jax.vmap(composition_fit), dirichlets(200), 1000
    ),
    "regressions, n = 200": EntryPoint(jax.vmap(regression), betas(200, 3), 200),
    "default posteriors, n = 200": EntryPoint(
        jax.vmap(functools.partial(posterior, POINTS, support=(0, 1))),
        betas(200),
        200,
        tolerance=_MONTE_CARLO,
    ),
    "default posteriors, 200 rows of 4 parts": EntryPoint(
        jax.vmap(functools.partial(posterior, COMPOSITIONS)),
        dirichlets(200),
        100,
        tolerance=_MONTE_CARLO,
    ),
    "Gibbs posteriors, n = 200": EntryPoint(
        jax.vmap(_gibbs), betas(200), 200, tolerance=_MONTE_CARLO
    ),
}
