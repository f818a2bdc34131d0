"""What `simulate` adds to drawing and fitting."""

import resource

import jax
import numpyro.distributions as dist

import jaxbern as jb
from scripts.benchmarks.fits import KNOWN
from scripts.benchmarks.timing import report, side_by_side

TRUTH, CHUNK = dist.Normal(), 4000


def estimator(key, x):
    return jb.fit(x, "range", 20, "wls", KNOWN)


@jax.jit
def draw_and_fit(key):
    keys = jax.random.split(key, CHUNK)
    return jax.vmap(lambda key: estimator(key, TRUTH.sample(key, (200,))))(keys)


def overhead(repetitions=10**6):
    key = jax.random.key(0)

    def alone():
        for own in jax.random.split(key, repetitions // CHUNK):
            jax.block_until_ready(draw_and_fit(own))

    calls = {
        "drawing and fitting alone": alone,
        "simulate": lambda: jb.simulate(key, TRUTH, estimator, 200, repetitions, progress=False),
    }
    timings = side_by_side(calls, 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    note = f"{timings['simulate'].result}; the process has peaked at {peak:.2f} GB"
    report(f"{repetitions:,} repetitions, n = 200, order 20", timings, {"simulate": note})
