"""Derivatives through a fit, and the parametrisations."""

import jax
import jax.numpy as jnp
import numpy as np
import qpax
from scipy.special import comb

import jaxbern as jb
from scripts.benchmarks.fits import samples
from scripts.benchmarks.timing import report, side_by_side

ORDER = 20
MOMENTS = (np.arange(1, ORDER + 1) / (ORDER + 1)) ** 3


def by_jaxbern(x, mean):
    return jb.fit(x, "range", ORDER, "wls", [jb.Mean(mean), jb.Variance(1.0)]).density.weights


def by_qpax(x, mean):
    x, n, k = jnp.sort(x), len(x), np.arange(1, ORDER + 1)
    margin = x.std(ddof=1) / np.sqrt(n)
    low, width = x[0] - margin, x[-1] - x[0] + 2 * margin
    u, share = (x[:, None] - low) / width, np.arange(1, n + 1) / n
    weights = 1 / ((share + 3 / (8 * n)) * (1 + 3 / (8 * n) - share))
    terms = jnp.exp(k * jnp.log(u) + (ORDER - k) * jnp.log1p(-u))
    cdfs = terms @ (comb(ORDER, k)[:, None] * (k[:, None] >= k))
    design = (cdfs - share[:, None]) * np.sqrt(weights / weights.sum())[:, None]
    rows = np.stack([k**0, k / (ORDER + 1), k * (k + 1) / (ORDER + 1) / (ORDER + 2)])
    centre = (mean - low) / width
    targets = jnp.array([1, centre, centre**2 + width**-2])
    problem = (
        1e3 * design.T @ design,
        np.zeros(ORDER),
        rows,
        targets,
        -np.eye(ORDER),
        np.zeros(ORDER),
    )
    return qpax.solve_qp_primal(*map(jnp.asarray, problem), solver_tol=1e-7, target_kappa=1e-7)


def through_fits(count=1000):
    x = jnp.asarray(samples(count, 200))

    def total(fit):
        return lambda x, mean: jnp.nansum(jax.vmap(fit, (0, None))(x, mean) @ MOMENTS)

    functions = {
        "jaxbern, value and gradient": jax.jit(jax.value_and_grad(total(by_jaxbern), (0, 1))),
        "jaxbern, value": jax.jit(total(by_jaxbern)),
        "qpax, value and gradient": jax.jit(jax.value_and_grad(total(by_qpax), (0, 1))),
    }
    timings = side_by_side({name: lambda f=f: f(x, 0.0) for name, f in functions.items()}, 5)
    ours, _, theirs = (timing.result for timing in timings.values())
    difference = np.nanmedian(np.abs(theirs[1][0] - ours[1][0])) / np.median(np.abs(ours[1][0]))
    note = f"value differs by {abs(theirs[0] / ours[0] - 1):.0e}, the gradient by {difference:.0e}"
    title = f"{count:,} fits, n = 200, order {ORDER}, differentiated in the data and the mean"
    report(title, timings, {"qpax, value and gradient": note})
