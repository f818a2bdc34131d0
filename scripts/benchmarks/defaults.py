"""The default fit, against kde1d."""

from unittest import mock

import jax
import numpy as np
from pyvinecopulib.core import Kde1d

import jaxbern as jb
from jaxbern.methods.smooth import estimator
from scripts.benchmarks.timing import report, side_by_side


def kde1d(x, support):
    estimate = Kde1d(*(end if np.isfinite(end) else None for end in support))
    estimate.fit(x)
    return estimate


def plain(x, support, fits_in_numpy):
    with mock.patch.object(estimator, "FITS_IN_NUMPY", fits_in_numpy):
        return jb.fit(x, support)


def default_fit():
    rng = np.random.default_rng(0)
    for n in [200, 2000, 30_000, 10**6]:
        samples = {
            (-np.inf, np.inf): rng.normal(size=n),
            (0, np.inf): rng.gamma(3, size=n),
            (0, 1): rng.beta(2, 5, n),
        }
        for support, x in samples.items():
            calls = {
                "jaxbern, once compiled": lambda x=x, support=support: plain(x, support, 0),
                "jaxbern, in NumPy": lambda x=x, support=support: plain(x, support, np.inf),
                "kde1d": lambda x=x, support=support: kde1d(x, support),
            }
            report(f"The default fit, n = {n:,}, on {support}", side_by_side(calls, 2))


def default_fits():
    rng, support = np.random.default_rng(0), (0, np.inf)
    fits = jax.jit(jax.vmap(lambda x: jb.fit(x, support)))
    for lanes, n in [(200, 200), (50, 2000), (20, 30_000)]:
        shape = lanes, n
        samples = {
            "gamma": rng.gamma(3, size=shape),
            "Weibull, rounded": rng.weibull(1.7, shape).round(3),
            "two modes": rng.lognormal(1.2 * rng.integers(2, size=shape), 0.3),
        }
        for name, x in samples.items():
            calls = {
                "jaxbern, jit(vmap)": lambda x=x: fits(x),
                "kde1d": lambda x=x: [kde1d(row, support) for row in x],
            }
            report(f"{lanes} default fits, n = {n:,}, {name}", side_by_side(calls, 2))
