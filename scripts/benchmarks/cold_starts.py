"""What a user waits for in a fresh process, where most of the time goes into compiling."""

import subprocess
import sys
import time

import jax
import numpy as np

import jaxbern as jb
from scripts.benchmarks.resources import in_fresh_process

START = """
import matplotlib.figure, numpy as np, jaxbern as jb
x, ax = np.random.default_rng(0).gamma(3, size=500), matplotlib.figure.Figure().subplots()
"""
PROGRAMS = {
    "jaxbern": """
density = jb.fit(x, (0, np.inf)).density
print(density.mean, density.variance, density.icdf([0.1, 0.9]))
jb.plot(density, x, ax).figure.draw_without_rendering()
""",
    "kde1d": """
from pyvinecopulib.core import Kde1d
estimate, grid = Kde1d(0), np.linspace(0, 20, 400)
estimate.fit(x)
heights = estimate.pdf(grid)
print(np.trapezoid(heights * [grid, grid**2], grid), estimate.icdf(np.array([0.1, 0.9])))
ax.hist(x, density=True), ax.plot(grid, heights), ax.figure.draw_without_rendering()
""",
}
SAMPLE, HALF_LINE = np.random.default_rng(0).gamma(3, size=501), (0, np.inf)


def _seconds(call, *arguments, **options):
    start = time.perf_counter()
    jax.block_until_ready(call(*arguments, **options))
    return time.perf_counter() - start


def _posteriors():
    key = jax.random.key(0)
    return [_seconds(jb.sample_posterior, key, SAMPLE[:n], HALF_LINE) for n in (500, 501)]


def _gradient():
    return _seconds(jax.jit(jax.grad(lambda x: jb.fit(x, HALF_LINE).density.pdf(2.0))), SAMPLE)


def table():
    print("\nA process that fits 500 rows, prints the moments and two quantiles, and plots")
    for name, program in PROGRAMS.items():
        command = [sys.executable, "-c", START + program]
        print(f"  {name:<8}{_seconds(subprocess.check_output, command):5.1f} s", flush=True)
    first, second = in_fresh_process(_posteriors)
    print(f"The default posterior, with its bar: {first:.1f} s at n = 500; {second:.1f} s at 501")
    print(f"The first gradient of a default fit: {in_fresh_process(_gradient):.1f} s")
