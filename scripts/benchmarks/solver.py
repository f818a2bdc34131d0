"""The QP solver alone, on many weights."""

import daqp
import jax
import jax.numpy as jnp
import numpy as np

from jaxbern.solvers.simplex_qp import Rows, solve_simplex_qp
from scripts.benchmarks.peers import DAQP_SETTINGS
from scripts.benchmarks.timing import report, side_by_side


def deconvolution(count):
    """Mix narrow bumps to match a noisy curve, with a fixed mean: singular, and sparse."""
    rng = np.random.default_rng(0)
    centres, grid = np.linspace(0, 1, count), np.linspace(0, 1, 500)
    design = np.exp(-(((grid[:, None] - centres) / 0.03) ** 2))
    target = design @ rng.dirichlet(np.full(count, 20 / count)) + rng.normal(0, 0.01, len(grid))
    residuals = (design - target[:, None]) / np.sqrt(len(grid))
    return residuals.T @ residuals, centres


def many_weights():
    for count in [300, 1000, 3000]:
        gram, centres = deconvolution(count)
        half = jnp.full((1, 1), 0.5)
        program = jnp.asarray(gram[None]), Rows(centres[None, None], half, half, half * 2e-10)
        rows = np.stack([np.ones(count), centres])
        bounds = np.r_[np.full(count, 1e30), 1, 0.5], np.r_[np.zeros(count), 1, 0.5]
        arguments = gram, np.zeros(count), rows, *bounds, np.r_[np.zeros(count), 5, 5].astype("i4")
        calls = {
            "jaxbern": lambda p=program: jax.jit(solve_simplex_qp)(*p).weights[0],
            "DAQP": lambda a=arguments: daqp.solve(*a, **DAQP_SETTINGS)[0],
        }
        if count > 1000:
            del calls["DAQP"]
        timings = side_by_side(calls, 1)
        notes = {name: f"objective {t.result @ gram @ t.result:.9e}" for name, t in timings.items()}
        report(f"One QP with {count:,} weights", timings, notes)
