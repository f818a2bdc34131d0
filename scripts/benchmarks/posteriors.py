"""How quickly the posterior samplers mix."""

import time
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS

import jaxbern as jb
from scripts.benchmarks.compositions import DATA, REAL, read

FAITHFUL = Path(__file__).parents[2] / "experiments" / "data" / "faithful.csv"


@jax.jit
def plain_nuts(key, table):
    def model():
        order = table.shape[1]
        weights = numpyro.sample(
            "weights", dist.Dirichlet(jnp.full(order, 1 / order), validate_args=False)
        )
        numpyro.factor("rows", jnp.log(table @ weights).sum())

    mcmc = MCMC(
        NUTS(model),
        num_warmup=500,
        num_samples=1000,
        num_chains=4,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(key)
    return mcmc.get_samples(True)["weights"], mcmc.get_extra_fields()["diverging"].sum()


def _timed(call, repeats=1):
    """The results of the calls after the first, their total time, and the first call's time."""
    results, seconds = [], []
    for seed in range(repeats + 1):
        start = time.perf_counter()
        results.append(jax.block_until_ready(call(jax.random.key(seed))))
        seconds.append(time.perf_counter() - start)
    return results[1:], sum(seconds[1:]), seconds[0]


def _size(heights, forgiving=False):
    """ESS at each point. If `forgiving`, chains that disagree get their own ESS, summed."""
    heights = np.asarray(heights)
    if forgiving and split_gelman_rubin(heights).max() > 1.05:
        return sum(effective_sample_size(chain[None]) for chain in heights)
    return effective_sample_size(heights)


def efficiency():
    rng = np.random.default_rng(0)
    eruptions, waiting = np.loadtxt(FAITHFUL, delimiter=",", skiprows=1).T
    samples = {
        "eruptions": (eruptions - 1) / 5,
        "waiting": (waiting - 35) / 70,
        "Beta(2.5, 7), n = 500": rng.beta(2.5, 7, 500),
        "peak on a floor, n = 150": np.append(rng.beta(25, 20, 90), rng.random(60)),
    }
    for name, u in samples.items():
        _compare(name, u)


def _compare(name, u, repeats=3):
    points = np.quantile(u, [0.1, 0.3, 0.5, 0.7, 0.9])
    prior = jb.Prior(1.0, 150, "uniform", shared_order=True)

    def ours(order):
        return _timed(
            lambda key: jb.sample_posterior(key, u, (0, 1), order, prior, progress=False), repeats
        )

    runs = {"random order": ours(None)}
    order = int(np.median([post.order for post in runs["random order"][0]]))
    runs["NUTS"] = ours(order)
    table, at_points = jb.basis(u, order), jb.basis(points, order)
    plain, seconds, _ = _timed(lambda key: plain_nuts(key, table), repeats)
    peer = sum(_size(weights @ at_points.T, True) for weights, _ in plain).min() / seconds
    print(f"\n{name}, order {order}: least ESS of five density values, per second")
    print(f"  {'plain NUTS':<13}{peer:8.1f}, {sum(count for _, count in plain)} divergences")
    for label, (posts, taken, first) in runs.items():
        rate = sum(_size(post.pdf(points)) for post in posts).min() / taken
        print(
            f"  {label:<13}{rate:8.1f}, {rate / peer:.1f}x, {taken / repeats:.1f} s a run, "
            f"{sum(post.divergences for post in posts)} divergences, first call {first:.0f} s",
            flush=True,
        )


def default_efficiency(order=10):
    """On smooth data, which plain NUTS can fit at a low order."""
    print(f"\nThe default posterior, against plain NUTS at order {order}: least ESS a second")
    for n in [650, 5000]:
        u = np.random.default_rng(n).beta(2.2, 4.1, n)
        points = np.quantile(u, [0.1, 0.3, 0.5, 0.7, 0.9])
        table, at_points = jb.basis(u, order), jb.basis(points, order)
        (post,), ours, _ = _timed(lambda k, u=u: jb.sample_posterior(k, u, (0, 1), progress=False))
        (plain,), theirs, _ = _timed(lambda key, table=table: plain_nuts(key, table))
        rate = _size(post.pdf(points)).min() / ours
        peer = _size(plain[0] @ at_points.T, True).min() / theirs
        print(f"  n = {n:,}: {rate:.0f} against {peer:.0f}, {rate / peer:.1f}x", flush=True)


def mixing():
    rng = np.random.default_rng(0)
    alpha = rng.dirichlet(np.full(8, 3.0), 3) * np.array([[40], [60], [90]])
    cases = {
        "faithful": (np.loadtxt(FAITHFUL, delimiter=",", skiprows=1)[:, 0], (1, 6)),
        "8 parts, n = 500": (np.array([rng.dirichlet(alpha[k]) for k in rng.choice(3, 500)]), None),
    }
    cases["normal, n = 2,000"] = rng.normal(size=2000), None
    cases |= {name: (read(name), None) for name in (REAL if DATA.is_dir() else ())}
    print("\nDefault settings: the log-likelihood and seven density values; time with compilation")
    for name, arguments in cases.items():
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            post = jb.sample_posterior(jax.random.key(0), *arguments, progress=False)
        judged = [key for key in post.r_hat if key not in ("order", "concentration")]
        print(
            f"  {name:<20} R-hat {max(map(post.r_hat.get, judged)):.3f}, ESS "
            f"{min(map(post.ess.get, judged)):5.0f}, {time.perf_counter() - start:3.0f} s",
            flush=True,
        )


def growth():
    def run(key, y):
        prior = jb.Prior(atoms=48)
        return jb.sample_posterior(key, y, prior=prior, warmup=0, draws=20, sweeps=2)

    print("\n3 parts, 48 atoms, 4 chains, 40 sweeps, under jit")
    for rows in [10**3, 10**4, 10**5]:
        y = np.random.default_rng(0).dirichlet([3.3, 5.1, 2.4], rows)
        compiled = jax.jit(run).lower(jax.random.key(0), y).compile()
        seconds = _timed(lambda key, f=compiled, y=y: f(key, y))[1]
        print(
            f"  n = {rows:>7,}: {seconds / 40 * 1e3:6.1f} ms a sweep, "
            f"{compiled.memory_analysis().temp_size_in_bytes / 1e6:.0f} MB",
            flush=True,
        )
