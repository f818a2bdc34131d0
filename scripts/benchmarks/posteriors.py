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


def _timed(call):
    """The second call's result and time, and the first call's time."""
    seconds = []
    for seed in range(2):
        start = time.perf_counter()
        result = jax.block_until_ready(call(jax.random.key(seed)))
        seconds.append(time.perf_counter() - start)
    return result, seconds[1], seconds[0]


def efficiency():
    path = Path(__file__).parents[2] / "experiments" / "data" / "faithful.csv"
    eruptions, waiting = np.loadtxt(path, delimiter=",", skiprows=1).T
    rng = np.random.default_rng(0)
    samples = {
        "eruptions": (eruptions - 1) / 5,
        "waiting": (waiting - 35) / 70,
        "Beta(2.5, 7), n = 500": rng.beta(2.5, 7, 500),
        "peak on a floor, n = 150": np.append(rng.beta(25, 20, 90), rng.random(60)),
    }
    prior = jb.Prior(1.0, 150, "uniform", shared_order=True)
    for name, u in samples.items():
        points = np.quantile(u, [0.1, 0.3, 0.5, 0.7, 0.9])
        runs = {
            "random order": _timed(
                lambda key, u=u: jb.sample_posterior(key, u, (0, 1), None, prior, progress=False)
            )
        }
        order = int(np.median(runs["random order"][0].order))
        runs["NUTS"] = _timed(
            lambda key, u=u, k=order: jb.sample_posterior(key, u, (0, 1), k, prior, progress=False)
        )
        (weights, diverged), *seconds = _timed(lambda key, t=jb.basis(u, order): plain_nuts(key, t))  # noqa: B008
        heights = np.asarray(weights @ jb.basis(points, order).T)
        size, disagree = (
            effective_sample_size(heights).min(),
            split_gelman_rubin(heights).max() > 1.05,
        )
        if disagree:
            size = sum(effective_sample_size(chain[None]) for chain in heights).min()
        print(f"\n{name}, order {order}: least ESS of five density values, per second")
        peer = size / seconds[0]
        print(
            f"  {'plain NUTS':<13}{peer:8.1f}        {seconds[0]:5.1f} s, {diverged} divergences"
            + ", within chains" * int(disagree)
        )
        for label, (post, taken, first) in runs.items():
            rate = effective_sample_size(np.asarray(post.pdf(points))).min() / taken
            print(
                f"  {label:<13}{rate:8.1f} {rate / peer:5.1f}x {taken:5.1f} s, "
                f"{post.divergences} divergences, first call {first:.0f} s",
                flush=True,
            )


def mixing():
    rng = np.random.default_rng(0)
    alpha = rng.dirichlet(np.full(8, 3.0), 3) * np.array([[40], [60], [90]])
    path = Path(__file__).parents[2] / "experiments" / "data" / "faithful.csv"
    cases = {
        "faithful": (np.loadtxt(path, delimiter=",", skiprows=1)[:, 0], (1, 6)),
        "8 parts, n = 500": (np.array([rng.dirichlet(alpha[k]) for k in rng.choice(3, 500)]), None),
    }
    cases |= {name: (read(name), None) for name in (REAL if DATA.is_dir() else ())}
    print("\nDefault settings: the log-likelihood and seven density values; time with compilation")
    for name, arguments in cases.items():
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            post = jb.sample_posterior(jax.random.key(0), *arguments, progress=False)
        judged = [key for key in post.r_hat if key not in ("order", "concentration")]
        print(
            f"  {name:<20} R-hat {max(map(post.r_hat.get, judged)):.3f}, ESS "
            f"{min(map(post.ess.get, judged)):5.0f}, {time.perf_counter() - start:3.0f} s, "
            f"largest order {post.max_order:,}, {post.draws.weights.shape[-1]} atoms",
            flush=True,
        )


def growth():
    print("\n3 parts, 4 chains, 40 sweeps")
    for rows in [10**3, 10**4, 10**5]:
        y = np.random.default_rng(0).dirichlet([3.3, 5.1, 2.4], rows)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            _, seconds, _ = _timed(
                lambda key, y=y: jb.sample_posterior(
                    key, y, warmup=0, draws=20, sweeps=2, progress=False
                )
            )
        print(f"  n = {rows:>7,}: {seconds / 40 * 1e3:6.1f} ms a sweep", flush=True)
