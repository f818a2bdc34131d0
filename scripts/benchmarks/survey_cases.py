"""The calls of the survey, with their inputs and peers."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from matplotlib.figure import Figure
from numpyro.infer.util import log_density
from scipy import special, stats
from scipy.interpolate import BPoly
from sklearn.neighbors import KernelDensity

import jaxbern as jb
from jaxbern.sklearn import BernsteinDensity
from scripts.benchmarks.defaults import kde1d

KEY, RNG = jax.random.key(0), np.random.default_rng(7)
WEIGHTS = RNG.dirichlet(np.ones(35))
ALPHA = np.asarray(jb.lattice(9, 4), float)
J = np.arange(1, 36)
TRUTH = dist.Beta(1.7, 3.1)


def unit(n):
    return RNG.beta(1.7, 3.1, n)


def parts(n):
    return RNG.dirichlet([3, 1.5, 2, 4], n)


def rows(n):
    return RNG.normal(size=(n, 35))


def counted(n):
    return RNG.multinomial(30, parts(n))


def censored(x):
    return jb.Censored.right(x.clip(max=0.6), x > 0.6)


@functools.cache
def head():
    return jb.density_head(np.linspace(-2, 2, 50))


def line():
    return jb.Bernstein(WEIGHTS)


def lattice_density():
    return jb.SimplexBernstein(np.arange(1.0, len(ALPHA) + 1), 4)


def dirichlets(y):
    return np.log(y) @ (ALPHA - 1).T + special.gammaln(12) - special.gammaln(ALPHA).sum(axis=1)


def posterior(x, **options):
    options |= {"chains": 1, "warmup": 50, "draws": 50, "sweeps": 2, "progress": False}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return jb.sample_posterior(KEY, x, (0, 1), **options).log_likelihood


def short_path(x):
    return jb.fit_path(x, [5, 11, 23], (0, 1), "wls")


def model_density(x):
    def model():
        jb.model(x, (0, 1), 35, jb.Prior(1.0))

    return log_density(model, (), {}, {"weights_raw": jnp.zeros(35)})[0]


def logits_density(raw):
    def model():
        jb.sample_logits("weights", jnp.full(raw.shape, 0.1))

    return log_density(model, (), {}, {"weights_raw": raw})[0]


def triples(n):
    return RNG.dirichlet([3, 1.5, 2], n)


def drawn(density, data):
    figure = Figure()
    jb.plot(density, data, figure.subplots())


def histogram(key, x):
    return jb.fit(x, (0, 1), 9, "histogram")


# The input, its small and large size, the call, and a peer in NumPy, SciPy or kde1d.
CASES = {
    "basis": (
        unit,
        70,
        30_000,
        lambda x: jb.basis(x, 35),
        lambda x: stats.beta.pdf(x[:, None], J, 36 - J),
    ),
    "cdf_basis": (
        unit,
        70,
        30_000,
        lambda x: jb.cdf_basis(x, 35),
        lambda x: special.betainc(J, 36 - J, x[:, None]),
    ),
    "simplex_basis": (
        parts,
        70,
        10_000,
        lambda y: jb.simplex_basis(y, 9),
        lambda y: np.exp(dirichlets(y)),
    ),
    "close": (parts, 70, 100_000, jb.close, lambda y: y / y.sum(axis=1, keepdims=True)),
    "elevate": (rows, 7, 10_000, lambda w: jb.elevate(w, 70), None),
    "bernstein_operator": (
        unit,
        70,
        100_000,
        lambda x: jb.bernstein_operator(jnp.sin, x, 35),
        BPoly(np.sin(np.arange(36) / 35)[:, None], [0, 1]),
    ),
    "simplex_operator": (
        parts,
        70,
        30_000,
        lambda y: jb.simplex_operator(lambda u: u.prod(axis=1), y, 6),
        None,
    ),
    "Bernstein.log_prob": (
        unit,
        70,
        100_000,
        lambda x: line().log_prob(x),
        lambda x: np.log(BPoly(WEIGHTS[:, None], [0, 1])(x)),
    ),
    "Bernstein.cdf": (
        unit,
        70,
        100_000,
        lambda x: line().cdf(x),
        BPoly(np.r_[0, WEIGHTS.cumsum()][:, None], [0, 1]),
    ),
    "Bernstein.sample": (
        unit,
        70,
        100_000,
        lambda x: jb.Bernstein(WEIGHTS + x[0]).sample(KEY, x.shape),
        lambda x: RNG.beta(j := RNG.choice(J, len(x), p=WEIGHTS), 36 - j),
    ),
    "BetaMixture.log_prob": (
        unit,
        70,
        30_000,
        lambda x: jb.DirichletMixture(WEIGHTS, np.c_[J + 0.5, 36 - J]).marginal(0).log_prob(x),
        lambda x: np.log(stats.beta.pdf(x[:, None], J + 0.5, 36 - J) @ WEIGHTS),
    ),
    "CdfTransform.inv, icdf": (unit, 70, 30_000, lambda x: jb.CdfTransform(line()).inv(x), None),
    "SimplexBernstein.log_prob": (
        parts,
        70,
        30_000,
        lambda y: lattice_density().log_prob(y),
        lambda y: special.logsumexp(dirichlets(y), axis=1),
    ),
    "DirichletMixture.log_prob": (
        parts,
        70,
        30_000,
        lambda y: jb.DirichletMixture(np.ones(len(ALPHA)), ALPHA).log_prob(y),
        lambda y: special.logsumexp(dirichlets(y), axis=1),
    ),
    "fit": (unit, 70, 30_000, jb.fit, lambda x: kde1d(x, (-np.inf, np.inf))),
    "fit, Unimodal": (
        unit,
        70,
        30_000,
        lambda x: jb.fit(x, (0, 1), constraints=jb.Unimodal(0.25)),
        None,
    ),
    "fit, likelihood": (unit, 70, 30_000, lambda x: jb.fit(x, (0, 1), 35), None),
    "fit, wls": (unit, 70, 30_000, lambda x: jb.fit(x, (0, 1), 35, "wls"), None),
    "fit, histogram": (unit, 70, 30_000, lambda x: jb.fit(x, (0, 1), 35, "histogram"), None),
    "fit, compositions": (parts, 70, 4000, jb.fit, None),
    "fit_path and pdca": (unit, 70, 10_000, lambda x: jb.pdca(short_path(x), x), None),
    "bootstrap": (
        unit,
        70,
        3000,
        lambda x: jb.bootstrap(KEY, x, 50, support=(0, 1), order=11, method="wls"),
        None,
    ),
    "leave_one_out": (unit, 70, 3000, lambda x: jb.leave_one_out(x, (0, 1), 11, "wls"), None),
    "wls_objective": (unit, 70, 30_000, lambda x: jb.wls_objective(WEIGHTS, x, (0, 1)), None),
    "softmax_weights": (rows, 7, 3000, lambda z: jb.softmax_weights(z, (0, 1), jb.Mean(0.3)), None),
    "project_weights": (rows, 7, 3000, lambda z: jb.project_weights(z, (0, 1), jb.Mean(0.3)), None),
    "minimize": (
        unit,
        70,
        3000,
        lambda x: jb.minimize(lambda d: -d.log_prob(x).mean(), 9, (0, 1)),
        None,
    ),
    "model": (unit, 70, 30_000, model_density, None),
    "sample_logits": (unit, 70, 30_000, logits_density, None),
    "reachable_means": (unit, 1, 1, lambda x: jb.reachable_means(35, (x[0], 2)), None),
    "sample_posterior": (unit, 70, 1000, posterior, None),
    "sample_posterior, gibbs": (
        unit,
        70,
        1000,
        lambda x: posterior(x, prior=jb.Prior(base="symmetric")),
        None,
    ),
    "sample_prior": (unit, 70, 1000, lambda x: jb.sample_prior(KEY, x, (0, 1), draws=100), None),
    "fit, Censored": (unit, 70, 30_000, lambda x: jb.fit(censored(x), (0, 1)), None),
    "fit, Counts": (counted, 70, 4000, lambda table: jb.fit(jb.Counts(table)), None),
    "regress": (rows, 70, 1000, lambda z: jb.regress(z[:, 0], z[:, 1:4], progress=False), None),
    "Head.log_prob": (rows, 70, 30_000, lambda z: head().log_prob(z[:, :14], z[:, 14]), None),
    "Head, icdf": (rows, 70, 30_000, lambda z: head()(z[:, :14]).icdf(0.9), None),
    "mode": (rows, 7, 100, lambda z: jb.Bernstein(logits=z).mode, None),
    "tail_mean": (unit, 7, 300, lambda q: line().tail_mean(q), None),
    "sample_posterior, nuts": (unit, 70, 1000, lambda x: posterior(x, order=9), None),
}


ON_HOST = {
    "lattice": (int, 70, 30_000, lambda count: jb.lattice(count, 2), None),
    "plot, one variable": (unit, 70, 100_000, lambda x: drawn(line(), x), None),
    "plot, triangle": (
        triples,
        70,
        30_000,
        lambda y: drawn(jb.SimplexBernstein(np.arange(1.0, 46), 3), y),
        None,
    ),
    "ternary": (triples, 70, 100_000, jb.ternary, None),
    "simulate": (
        int,
        70,
        3000,
        lambda count: jb.simulate(KEY, TRUTH, histogram, 90, count, progress=False),
        None,
    ),
    "BernsteinDensity": (
        unit,
        70,
        1000,
        lambda x: BernsteinDensity().fit(x[:, None]).score(x[:, None]),
        lambda x: KernelDensity(bandwidth=0.05, rtol=1e-4).fit(x[:, None]).score(x[:, None]),
    ),
}
"""Calls that are not for `jit` or `vmap`. The rows of `simulate` are its repetitions."""
