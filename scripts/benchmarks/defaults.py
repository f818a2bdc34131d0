"""The default fit, against kde1d."""

import numpy as np
from pyvinecopulib.core import Kde1d

import jaxbern as jb
from scripts.benchmarks.timing import report, side_by_side


def kde1d(x, support):
    estimate = Kde1d(*(end if np.isfinite(end) else None for end in support))
    estimate.fit(x)
    return estimate


def default_fit():
    rng = np.random.default_rng(0)
    for n in [200, 10**6]:
        samples = {
            (-np.inf, np.inf): rng.normal(size=n),
            (0, np.inf): rng.gamma(3, size=n),
            (0, 1): rng.beta(2, 5, n),
        }
        for support, x in samples.items():
            calls = {
                "jaxbern": lambda x=x, support=support: jb.fit(x, support),
                "kde1d": lambda x=x, support=support: kde1d(x, support),
            }
            report(f"The default fit, n = {n:,}, on {support}", side_by_side(calls, 2))
