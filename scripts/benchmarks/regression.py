"""`regress` against NGBoost, each in a fresh process and with any compilation included."""

import time

import numpy as np

from experiments import regression_peers
from experiments.regression_truths import TUNING, draw
from scripts.benchmarks.resources import in_fresh_process, peak_memory

TRUTH = TUNING["Friedman"]


def _fit_and_predict(method, rows):
    (y, frame, _), (fresh, new, given) = draw(TRUTH, rows, 0), draw(TRUTH, 2000, 1)
    start = time.perf_counter()
    logs = np.asarray(method(y, frame, None)(new).logpdf(fresh))
    return time.perf_counter() - start, np.mean(given.log_prob(fresh) - logs), peak_memory()


def against_ngboost():
    print("\nA regression on 10 covariates, and 2,000 predictions")
    ours, theirs = regression_peers.jaxbern, regression_peers.ngboost
    for method, rows in [(ours, 10**4), (theirs, 10**4), (ours, 10**6)]:
        seconds, divergence, peak = in_fresh_process(_fit_and_predict, method, rows)
        print(
            f"  {method.__name__:<8} {rows:>9,} rows: {seconds:5.1f} s, KL {divergence:.3f}, "
            f"{peak:.2f} GB",
            flush=True,
        )
