"""Run benchmarks on the default JAX device: python -m scripts.benchmarks [name ...]"""

import argparse
import os

import jax
import numpyro

from scripts.benchmarks import (
    accuracy,
    cold_starts,
    compositions,
    defaults,
    densities,
    fits,
    gradients,
    posteriors,
    regression,
    resources,
    solver,
    studies,
    survey,
)

BENCHMARKS = {
    "fits": fits.many,
    "path": fits.path,
    "log_prob": densities.log_prob,
    "memory": resources.memory,
    "first_call": resources.first_call,
    "scale": fits.at_scale,
    "single": fits.single,
    "sizes": fits.other_sizes,
    "calls": densities.other_calls,
    "gradients": gradients.through_fits,
    "default": defaults.default_fit,
    "defaults": defaults.default_fits,
    "study": studies.overhead,
    "survey": survey.table,
    "solver": solver.many_weights,
    "simplex": compositions.log_prob,
    "simplex_calls": compositions.other_calls,
    "simplex_memory": resources.simplex_memory,
    "likelihood": compositions.likelihood,
    "likelihoods": compositions.many_likelihoods,
    "ess": posteriors.efficiency,
    "default_ess": posteriors.default_efficiency,
    "mixsqp": fits.against_mixsqp,
    "cold": cold_starts.table,
    "mixing": posteriors.mixing,
    "growth": posteriors.growth,
    "regression": regression.against_ngboost,
    "kl": accuracy.divergence,
    "held_out": accuracy.held_out,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
names = parser.parse_args().names or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    parser.error(f"unknown benchmarks: {', '.join(sorted(unknown))}")
# Some benchmarks start a second process, which needs a share of a GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_enable_x64", True)
print(
    f"{jax.devices()[0].device_kind}, {os.cpu_count()} CPU cores, "
    f"jax {jax.__version__}, numpyro {numpyro.__version__}"
)
for name in names:
    BENCHMARKS[name]()
