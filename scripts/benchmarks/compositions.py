"""Densities and fits on a simplex."""

import itertools
import os
from pathlib import Path

import jax
import numpy as np
import numpyro.distributions as dist
from scipy.special import gammaln

import jaxbern as jb
from scripts.benchmarks.timing import report, side_by_side

DATA = Path(os.environ.get("JAXBERN_DATA", Path(__file__).parents[3] / "shared" / "data"))
REAL = {
    "skye_afm": 40,
    "arctic_lake": 25,
    "gemas_texture": 30,
    "glacial_pebbles": 30,
    "llobregat_cations": 60,
    "time_budget": 300,
    "roman_cups_oxides": 3000,
}


def read(name):
    """A real composition, without its empty rows and the columns that are not parts."""
    table = np.genfromtxt(DATA / f"{name}.csv", delimiter=",", names=True, comments=None)
    others = {"COUNTRY", "Count", "River", "depth", "group"}
    rows = np.column_stack([table[label] for label in table.dtype.names if label not in others])
    return np.asarray(jb.close(rows[np.isfinite(rows).all(axis=1)]))


def draw(order, parts, points, dtype=np.float64):
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(len(jb.lattice(order, parts))))
    return weights.astype(dtype), rng.dirichlet(np.ones(parts), points).astype(dtype)


def both(operation, order, parts, *arguments):
    """Calls that apply `operation(build, *arguments)` to jaxbern's and NumPyro's distribution."""
    alpha = np.asarray(jb.lattice(order, parts), arguments[0].dtype)

    def dirichlet_mixture(weights):
        mixing = dist.Categorical(weights, validate_args=False)
        components = dist.Dirichlet(jax.device_put(alpha), validate_args=False)
        return dist.MixtureSameFamily(mixing, components, validate_args=False)

    builders = {"jaxbern": lambda w: jb.SimplexBernstein(w, parts), "NumPyro": dirichlet_mixture}
    arguments, compiled = jax.device_put(arguments), jax.jit(operation, static_argnums=0)
    return {name: lambda b=build: compiled(b, *arguments) for name, build in builders.items()}


def _log_prob(build, weights, y):
    return build(weights).log_prob(y)


def log_prob(points=10**5):
    for dtype, (parts, order) in itertools.product([np.float64, np.float32], [(3, 30), (5, 10)]):
        with jax.enable_x64(dtype == np.float64):
            timings = side_by_side(
                both(_log_prob, order, parts, *draw(order, parts, points, dtype)), 3
            )
        difference = np.abs(np.subtract(*(timing.result for timing in timings.values()))).max()
        title = f"log_prob of {points:,} points, {parts} parts, order {order}, {dtype.__name__}"
        report(title, timings, {"NumPyro": f"differs by {difference:.0e}"})


def other_calls():
    weights, y = draw(30, 3, 10**5)
    many = np.random.default_rng(1).dirichlet(np.ones(len(weights)), 1000)

    def gradient(argument):
        return lambda build, *a: jax.grad(lambda *a: _log_prob(build, *a).sum(), argument)(*a)

    def mapped(build, many, y):
        return jax.vmap(lambda w: _log_prob(build, w, y))(many)

    def sample(build, weights, key):
        return build(weights).sample(key, (2000,))

    cases = {
        "Gradient in the weights, 100,000 points": both(gradient(0), 30, 3, weights, y),
        "Gradient in the points, 100,000 points": both(gradient(1), 30, 3, weights, y),
        "vmap over 1,000 densities, 200 points": both(mapped, 30, 3, many, y[:200]),
        "log_prob of 100 points": both(_log_prob, 30, 3, weights, y[:100]),
        "2,000 draws": both(sample, 30, 3, weights, jax.random.key(0)),
        "log_prob of 20,000 points at order 100": both(_log_prob, 100, 3, *draw(100, 3, 20_000)),
    }
    for title, calls in cases.items():
        report(f"{title}, 3 parts", side_by_side(calls, 3))


def em(y, alpha, goal):
    """EM from equal weights until the log-likelihood reaches `goal`. Returns its steps.

    Components are dropped as they die, which keeps subnormal numbers out and the products small.
    """
    logs = np.log(np.maximum(y, 1e-300)) @ (alpha - 1).T
    table = np.exp(logs + gammaln(alpha.sum(axis=1)) - gammaln(alpha).sum(axis=1))
    weights = np.full(len(alpha), 1 / len(alpha))
    for step in itertools.count():
        density = table @ weights
        if step % 20 == 0:
            if np.log(density).sum() >= goal:
                return step
            alive = weights > 1e-30
            if not alive.all():
                table, weights = np.ascontiguousarray(table[:, alive]), weights[alive]
        weights = weights * ((1 / density) @ table) / len(y)


def likelihood(order=30):
    if not DATA.is_dir():
        print("\nThe real data are absent: set JAXBERN_DATA to their folder.")
        return
    y, alpha = read("gemas_texture"), np.asarray(jb.lattice(order, 3), float)
    best, compiled = (
        float(jb.fit(y, order=order).objective),
        jax.jit(lambda y: jb.fit(y, order=order)),
    )
    calls = {"jaxbern": lambda: jb.fit(y, order=order), "jaxbern, jit": lambda: compiled(y)}
    # A fit is certified to within 1e-7 a row, so the first of these is the same log-likelihood.
    for shortfall in [1e-7, 1e-6, 1e-5]:
        calls[f"NumPy EM, to {shortfall:g} a row"] = lambda s=shortfall: em(
            y, alpha, best - s * len(y)
        )
    timings = side_by_side(calls, 3)
    notes = {name: f"{each.result:,} steps" for name, each in timings.items() if "EM" in name}
    report(f"gemas_texture by likelihood, order {order}", timings, notes)

    print("\nEvery real composition, by a plain call")
    for name, order in REAL.items():
        y = read(name)
        (timing,) = side_by_side({name: lambda y=y, m=order: jb.fit(y, order=m)}, 1).values()
        atoms = np.count_nonzero(timing.result.density.weights)
        print(
            f"  {name:<18} {y.shape!s:>10}, order {order:<5} {atoms:3d} atoms"
            f" {timing.seconds * 1e3:8.1f} ms   first call {timing.first:.1f} s"
        )


def many_likelihoods(lanes=1000, rows=200):
    rng = np.random.default_rng(0)
    for parts, order in [(2, 20), (3, 10)]:
        samples = rng.dirichlet(np.arange(2, 2 + parts), (lanes, rows))
        alpha = np.asarray(jb.lattice(order, parts), float)
        fit_all = jax.jit(jax.vmap(lambda y, m=order: jb.fit(y, order=m)))
        goals = np.asarray(fit_all(samples).objective) - 1e-7 * rows
        calls = {
            "jaxbern, jit(vmap)": lambda f=fit_all, s=samples: f(s),
            "NumPy EM": lambda s=samples, a=alpha, g=goals: list(map(em, s, [a] * lanes, g)),
        }
        report(f"{lanes:,} fits, n = {rows}, {parts} parts, order {order}", side_by_side(calls, 1))
