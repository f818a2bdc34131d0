"""The posterior mean on compositions, against two kernel estimates and a Gaussian mixture."""

import warnings

import jax
import numpy as np
from scipy import linalg, special, stats
from sklearn.mixture import GaussianMixture

import jaxbern as jb
from scripts.benchmarks.compositions import DATA, REAL, read

FOLDS = 5


def ilr(y):
    """Isometric log-ratios, and the log-Jacobian that takes their density to the simplex."""
    return np.log(y) @ linalg.helmert(y.shape[1]).T, -np.log(y).sum(axis=1) - np.log(y.shape[1]) / 2


def gaussian_kde(train, test):
    z, jacobian = ilr(test)
    return stats.gaussian_kde(ilr(train)[0].T).logpdf(z.T) + jacobian


def gaussian_mixture(train, test):
    (z, jacobian), known = ilr(test), ilr(train)[0]
    fits = [GaussianMixture(k, n_init=3, random_state=0).fit(known) for k in range(1, 9)]
    return min(fits, key=lambda fit: fit.bic(known)).score_samples(z) + jacobian


def dirichlet_kde(train, test):
    """Dirichlet(1 + row / h) kernels, with h by leave-one-out likelihood."""

    def logs(points, h):
        alpha = 1 + train / h
        heights = special.gammaln(alpha.sum(axis=1)) - special.gammaln(alpha).sum(axis=1)
        return np.log(points) @ (alpha - 1).T + heights

    others = ~np.all(train[:, None] == train, axis=2)
    h = max(
        np.geomspace(1e-5, 1, 45),
        key=lambda h: special.logsumexp(np.where(others, logs(train, h), -np.inf), axis=1).sum(),
    )
    return special.logsumexp(logs(test, h), axis=1) - np.log(len(train))


def posterior_mean(train, test):
    """The default prior. Short chains save time, and can only cost accuracy."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        post = jb.sample_posterior(jax.random.key(0), train, warmup=100, draws=150, progress=False)
    return np.asarray(post.density.log_prob(test))


METHODS = [posterior_mean, gaussian_kde, gaussian_mixture, dirichlet_kde]


def _print_row(name, values):
    print(
        f"  {name:<28}"
        + "".join(
            f"{value:>18}" if isinstance(value, str) else f"{value:18.3f}" for value in values
        ),
        flush=True,
    )


def _dirichlets(alpha):
    def draw(rng, n):
        gammas = rng.gamma(np.array(alpha, float)[rng.integers(len(alpha), size=n)])
        return gammas / gammas.sum(axis=1, keepdims=True)

    def log_prob(y):
        return special.logsumexp([stats.dirichlet(a).logpdf(y.T) for a in alpha], 0) - np.log(
            len(alpha)
        )

    return draw, log_prob


def _logistic_normal(covariance):
    normal = stats.multivariate_normal(np.full(len(covariance), 0.3), covariance)
    basis = linalg.helmert(len(covariance) + 1)
    return (
        lambda rng, n: special.softmax(normal.rvs(n, rng) @ basis, axis=1),
        lambda y: normal.logpdf(ilr(y)[0]) + ilr(y)[1],
    )


def divergence(rows=250, repetitions=4):
    truths = {
        "three Dirichlets": _dirichlets([[13.5, 3.2, 4.4], [3.1, 16.3, 5.8], [4.6, 5.2, 21.7]]),
        "mass on the edges": _dirichlets([[1, 6.4, 5.3], [7.2, 1, 2.6], [2.3, 3.6, 1]]),
        "five parts": _dirichlets([[9.3, 3.4, 2.2, 4.7, 2.5], [2.6, 3.1, 11.4, 2.8, 7.5]]),
        "logistic-normal, 3 parts": _logistic_normal([[0.6, 0.35], [0.35, 0.5]]),
        "logistic-normal, 5 parts": _logistic_normal(0.2 * np.eye(4) + 0.15),
    }
    print(f"\nKL to the truth, n = {rows}, mean of {repetitions} samples")
    _print_row("", [method.__name__ for method in METHODS])
    for name, (draw, log_prob) in truths.items():
        rng = np.random.default_rng(0)
        test = draw(rng, 4000)
        trains = [draw(rng, rows) for _ in range(repetitions)]
        _print_row(
            name, [np.mean([log_prob(test) - m(train, test) for train in trains]) for m in METHODS]
        )


def held_out():
    if not DATA.is_dir():
        print("\nThe real data are absent: set JAXBERN_DATA to their folder.")
        return
    print(f"\nMean held-out log-density of the zero-free rows, {FOLDS} folds")
    _print_row("", [method.__name__ for method in METHODS])
    for name in REAL:
        y = read(name)
        y = np.random.default_rng(0).permutation(y[y.min(axis=1) > 0])
        # Folds of one size share a compilation. The few rows left over always train.
        folds = np.arange(len(y) // FOLDS * FOLDS).reshape(FOLDS, -1)
        _print_row(
            name, [np.mean([m(np.delete(y, fold, 0), y[fold]) for fold in folds]) for m in METHODS]
        )
