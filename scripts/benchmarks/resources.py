"""Peak memory and first calls, each in a fresh process."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np

import jaxbern as jb
from scripts.benchmarks.compositions import draw
from scripts.benchmarks.fits import fit_at, samples


def in_fresh_process(function, *args):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *args).result()


def _timed_fits(sizes, order, compiled):
    jax.config.update("jax_enable_x64", True)
    np.asarray(jax.device_put(0.0))
    fit = jax.jit(fit_at(order)) if compiled else fit_at(order)
    seconds = []
    for n in sizes:
        x = samples(1, n)[0]
        start = time.perf_counter()
        assert fit(x).ok
        seconds.append(time.perf_counter() - start)
    return seconds, peak_memory()


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _simplex_peak(order, parts, gradient):
    jax.config.update("jax_enable_x64", True)
    weights, y = draw(order, parts, 10**6)

    def total(weights):
        return jb.SimplexBernstein(weights, parts).log_prob(y).sum()

    jax.block_until_ready(jax.grad(total)(weights) if gradient else total(weights))
    return peak_memory()


def simplex_memory():
    print("\nlog_prob of 1,000,000 points: the whole process's peak memory")
    for parts, order in [(3, 30), (5, 10), (3, 100)]:
        value, gradient = (in_fresh_process(_simplex_peak, order, parts, g) for g in (False, True))
        print(f"  {parts} parts, order {order}: {value:.2f} GB; with a gradient {gradient:.2f} GB")


def memory():
    print("\nOne fit, n = 10,000,000, order 50: the whole process's peak memory")
    for name, compiled in [("plain", False), ("jit", True)]:
        seconds, peak = in_fresh_process(_timed_fits, [10**7] * 2, 50, compiled)
        print(f"  {name:<6} {peak:.2f} GB, {seconds[1]:.2f} s (first call {seconds[0]:.2f} s)")


def first_call():
    seconds, _ = in_fresh_process(_timed_fits, [200, 201, 260], 20, False)
    print("\nPlain calls in a fresh process, order 20")
    for n, each in zip([200, 201, 260], seconds, strict=True):
        print(f"  n = {n}: {each * 1e3:.1f} ms")
