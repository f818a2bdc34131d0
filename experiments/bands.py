"""How often the 95% bands of the default bootstrap or posterior hold the truth."""

import argparse
import warnings

import jax
import numpy as np

import jaxbern as jb
from experiments.truths import TUNING

NAMES = [
    *["skewed beta", "two betas", "peak on a floor", "logit-normal"],
    *["gamma", "two gammas", "exponential", "Lomax"],
    *["normal", "t, 5", "two modes", "skew-normal"],
]
SIZES = (100, 1000, 10_000)


def short_posterior(x, support, key=None):
    """One short chain saves time, and can only cost accuracy."""
    options = {"chains": 1, "warmup": 100, "draws": 400, "progress": False}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return jb.sample_posterior(jax.random.key(0) if key is None else key, x, support, **options)


def judge(truth, boot):
    """The coverage pointwise, simultaneously and at the peak, and the two bands' mean widths."""
    points = truth.between(0.01, 0.99, 50)
    heights, bands = truth.pdf(points), [boot.band(points, simultaneous=s) for s in (False, True)]
    pointwise, everywhere = ((low <= heights) & (heights <= high) for low, high in np.array(bands))
    widths = np.diff(bands, axis=1).mean(axis=(1, 2)) / heights.mean()
    return [pointwise.mean(), everywhere.all(), pointwise[heights.argmax()], *widths]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="of the tuning densities")
    parser.add_argument("--repetitions", type=int, default=100)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--posterior", action="store_true", help="in place of the bootstrap")
    arguments = parser.parse_args()

    def estimate(key, x, support):
        if arguments.posterior:
            return short_posterior(x, support, key)
        return jb.bootstrap(key, x, arguments.draws, support=support)

    print(f"{'':<18}{'n':>7}  pointwise  simultaneous  at the peak  widths over the mean height")
    rows = []
    for name in arguments.names:
        truth = TUNING[name]
        for n in SIZES:
            rng, keys = np.random.default_rng(n), map(jax.random.key, range(arguments.repetitions))
            each = [judge(truth, estimate(k, truth.sample(rng, n), truth.support)) for k in keys]
            rows.append(np.mean(each, axis=0))
            print(f"{name:<18}{n:>7}{''.join(f'{a:12.3f}' for a in rows[-1])}", flush=True)
    print(f"{'all':<25}{''.join(f'{a:12.3f}' for a in np.mean(rows, axis=0))}")


if __name__ == "__main__":
    main()
