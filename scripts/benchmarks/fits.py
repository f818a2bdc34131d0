"""Least-squares fits, from raw unsorted samples to weights."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxbern as jb
from scripts.benchmarks import peers
from scripts.benchmarks.timing import Timing, report, side_by_side

KNOWN = [jb.Mean(0.0), jb.Variance(1.0)]


def samples(count, n):
    return np.random.default_rng(0).standard_normal((count, n))


def fit_at(order):
    return lambda x: jb.fit(x, "range", order, "wls", KNOWN)


def agreement(x, ours, theirs):
    """How a peer's objective compares with ours, both recomputed here. One array for each order."""
    top = ours.shape[-1]
    ours = np.asarray(ours, float).reshape(len(x), -1, top)
    theirs = np.stack([w @ peers.elevation(w.shape[1], top) for w in theirs], axis=1)
    grams = peers.gram_matrices(*peers.prepare(x)[:3], top)
    mine, other = (np.sum(w @ grams * w, axis=-1) for w in (ours, theirs))
    excess = other / mine - 1
    return (
        f"S over ours {np.nanmin(excess):+.0e} to {np.nanmax(excess):+.0e}, "
        f"{np.sum(np.isnan(mine) != np.isnan(other))} verdicts differ"
    )


def compare(title, x, calls, rounds, extra=None):
    timings = side_by_side(calls, rounds) | (extra or {})
    ours = next(iter(timings.values())).result.density.weights
    notes = {
        name: agreement(x, ours, timing.result)
        for name, timing in timings.items()
        if isinstance(timing.result, list)
    }
    report(title, timings, notes)


def many(count=1000, n=200, order=20, with_r=True, rounds=7):
    x = samples(count, n)
    on_device, narrow = jnp.asarray(x), jnp.asarray(x, jnp.float32)
    mapped = jax.vmap(fit_at(order))
    compiled = jax.jit(mapped)
    calls = {
        "jaxbern, jit(vmap)": lambda: compiled(on_device),
        "jaxbern, vmap": lambda: mapped(on_device),
        "jaxbern, jit(vmap), float32": lambda: compiled(narrow),
        "NumPy + DAQP": lambda: peers.numpy_daqp(x, [order]),
    }
    r = peers.r_quadprog(x, order) if with_r else None
    if with_r and r is None:
        print("\nR with quadprog is absent: skipped")
    extra = r and {"R pbeta + quadprog": Timing([r[1]], r[0], r[0])}
    compare(f"{count:,} fits, n = {n:,}, order {order}", x, calls, rounds, extra)


def at_scale():
    many(100_000, with_r=False, rounds=2)


def other_sizes():
    for n, order in [(50, 10), (200, 32), (200, 33), (2000, 70)]:
        many(1000 if n < 1000 else 200, n, order, with_r=False)


def path(count=1000, orders=range(3, 41)):
    x = samples(count, 200)
    on_device = jnp.asarray(x)
    compiled = jax.jit(jax.vmap(lambda x: jb.fit_path(x, orders, "range", "wls", KNOWN)))
    calls = {
        "jaxbern, jit(vmap)": lambda: compiled(on_device),
        "NumPy + DAQP": lambda: peers.numpy_daqp(x, orders),
        "NumPy + DAQP, one Gram matrix": lambda: peers.numpy_daqp(x, orders, share_gram=True),
    }
    compare(f"{count:,} paths, n = 200, orders {orders[0]} to {orders[-1]}", x, calls, 5)


def single():
    for n, order in [(200, 20), (10**4, 30), (10**6, 50)]:
        x = samples(1, n)
        on_device, compiled = jnp.asarray(x[0]), jax.jit(fit_at(order))
        calls = {
            "jaxbern, plain": lambda x=x, order=order: fit_at(order)(x[0]),
            "jaxbern, jit": lambda compiled=compiled, on_device=on_device: compiled(on_device),
            "NumPy + DAQP": lambda x=x, order=order: peers.numpy_daqp(x, [order]),
        }
        compare(f"One fit, n = {n:,}, order {order}", x, calls, 5)
    x, orders = samples(1, 200), range(3, 41)
    calls = {
        "jaxbern, plain": lambda: jb.fit_path(x[0], orders, "range", "wls", KNOWN),
        "NumPy + DAQP": lambda: peers.numpy_daqp(x, orders),
    }
    compare("One path, n = 200, orders 3 to 40", x, calls, 5)


def against_mixsqp(n=10**5):
    rng = np.random.default_rng(3)
    x = np.append(rng.beta(2.5, 9, n // 2), rng.beta(14, 6, n // 2))
    for order in [30, 100]:
        if (peer := peers.r_mixsqp(x, order)) is None:
            print("\nR with mixsqp is absent: skipped")
            return
        timings = side_by_side({"jaxbern": lambda order=order: jb.fit(x, (0, 1), order)}, 3)
        lead = timings["jaxbern"].result.objective / n - peer[1]
        timings["R mixsqp"] = Timing(None, peer[0], peer[0])
        note = {"R mixsqp": f"its mean log-likelihood is {lead:.0e} lower"}
        report(f"A likelihood fit, n = {n:,}, order {order}", timings, note)
