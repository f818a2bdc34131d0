"""Every public function, called plainly, under jit and under vmap, on a small and a large input.

It prints a Markdown table. Memory is what XLA sets aside for the large call under jit. Growth is
the plain call's time on ten times the large input, over its time on that input.
"""

import os
import re
import time

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats
from scipy.interpolate import BPoly

import jaxbern as jb
from scripts.benchmarks.defaults import kde1d

LANES = 8
KEY, RNG = jax.random.key(0), np.random.default_rng(7)
WEIGHTS = RNG.dirichlet(np.ones(35))
ALPHA = np.asarray(jb.lattice(9, 4), float)
J = np.arange(1, 36)


def unit(n):
    return RNG.beta(1.7, 3.1, n)


def parts(n):
    return RNG.dirichlet([3, 1.5, 2, 4], n)


def rows(n):
    return RNG.normal(size=(n, 35))


def line():
    return jb.Bernstein(WEIGHTS)


def lattice_density():
    return jb.SimplexBernstein(np.arange(1.0, len(ALPHA) + 1), 4)


def dirichlets(y):
    return np.log(y) @ (ALPHA - 1).T + special.gammaln(12) - special.gammaln(ALPHA).sum(axis=1)


def posterior(x, **options):
    return jb.sample_posterior(
        KEY, x, (0, 1), chains=1, warmup=50, draws=50, progress=False, **options
    ).log_likelihood


def short_path(x):
    return jb.fit_path(x, [5, 11, 23], (0, 1), "wls")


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
    "sample_posterior, gibbs": (unit, 70, 1000, posterior, None),
    "sample_posterior, nuts": (unit, 70, 1000, lambda x: posterior(x, order=9), None),
}


def measure(call, argument):
    """The first call's seconds, and the least of the next few."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.1 and len(times) < 30):
        start = time.perf_counter()
        jax.block_until_ready(call(argument))
        times.append(time.perf_counter() - start)
    return times[0], min(times[1:])


def in_ms(*seconds):
    return "; ".join(f"{float(f'{1e3 * each:.2g}'):,g}" for each in seconds)


def row(make, small, large, call, peer):
    inputs = [make(small), make(large)]
    plain = [measure(call, each) for each in inputs]
    compiled = [jax.jit(call).lower(each).compile() for each in inputs]
    jitted = [measure(f, jnp.asarray(each))[1] for f, each in zip(compiled, inputs, strict=True)]
    batches = [jnp.stack([make(size) for _ in range(LANES)]) for size in (small, large)]
    mapped = [measure(jax.jit(jax.vmap(call)), each) for each in batches]
    memory = compiled[1].memory_analysis()
    return [
        f"{small:,}; {large:,}",
        in_ms(*(each[1] for each in plain)),
        in_ms(*jitted),
        in_ms(*(each[1] / LANES for each in mapped)),
        f"{plain[0][0]:.1f}; {mapped[0][0]:.1f}",
        f"{(memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1e6:.1f}",
        f"{measure(call, make(10 * large))[1] / plain[1][1]:.0f}",
        in_ms(*(measure(peer, each)[1] for each in inputs)) if peer else "",
    ]


def table():
    """SURVEY may hold a regular expression, for only the rows that match it."""
    names = [name for name in CASES if re.search(os.environ.get("SURVEY", ""), name)]
    print(
        "\n| call | rows | plain, ms | jit, ms | vmap, ms a lane "
        "| first call, s: plain; vmap | MB | growth | peer, ms |"
    )
    print("|---" * 9 + "|")
    for name in names:
        print(f"| `{name}` | {' | '.join(row(*CASES[name]))} |", flush=True)
