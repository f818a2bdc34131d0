"""The default fit and posterior of compositions, against kernel and parametric estimates."""

import warnings

import jax
import numpy as np
from scipy import linalg, special, stats
from sklearn.mixture import GaussianMixture

import jaxbern as jb
from scripts.benchmarks.compositions import DATA, REAL, read


def ilr(y):
    """Isometric log-ratios, and the log-Jacobian that takes their density to the simplex."""
    return np.log(y) @ linalg.helmert(y.shape[1]).T, -np.log(y).sum(axis=1) - np.log(y.shape[1]) / 2


def gaussian_kde(train, test):
    z, jacobian = ilr(test)
    return stats.gaussian_kde(ilr(train)[0].T).logpdf(z.T) + jacobian


def gaussian_mixture(train, test):
    (z, jacobian), known = ilr(test), ilr(train)[0]
    fits = [GaussianMixture(k, random_state=0).fit(known) for k in range(1, 7)]
    return min(fits, key=lambda fit: fit.bic(known)).score_samples(z) + jacobian


def student(train, test):
    """On the log-ratios, by EM, with the likeliest of five degrees of freedom."""
    (z, jacobian), known = ilr(test), ilr(train)[0]

    def fitted(freedom):
        weights = np.ones(len(known))
        for _ in range(30):
            mean = weights @ known / weights.sum()
            gaps = known - mean
            shape = (gaps.T * weights) @ gaps / len(known)
            distances = np.sum(gaps @ np.linalg.inv(shape) * gaps, axis=1)
            weights = (freedom + len(mean)) / (freedom + distances)
        return stats.multivariate_t(mean, shape, freedom)

    best = max(map(fitted, (3, 5, 8, 15, 50)), key=lambda each: each.logpdf(known).sum())
    return best.logpdf(z) + jacobian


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


def default_fit(train, test):
    return np.asarray(jb.fit(train).density.log_prob(test))


def posterior_mean(train, test):
    """The default prior. Short chains save time, and can only cost accuracy."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        post = jb.sample_posterior(jax.random.key(0), train, warmup=200, draws=300, progress=False)
    return np.asarray(post.density.log_prob(test))


METHODS = [default_fit, posterior_mean, gaussian_kde, gaussian_mixture, dirichlet_kde, student]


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


def divergence(rows=250, repetitions=10):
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
        pairs = [(draw(rng, rows), draw(rng, 2000)) for _ in range(repetitions)]
        _print_row(name, [np.mean([log_prob(b) - m(a, b) for a, b in pairs]) for m in METHODS])


def held_out():
    if not DATA.is_dir():
        print("\nThe real data are absent: set JAXBERN_DATA to their folder.")
        return
    print("\nMean held-out log-density of the zero-free rows: 10 folds, or 5 past 200 rows")
    _print_row("", [method.__name__ for method in METHODS])
    for name in REAL:
        y = read(name)
        y = np.random.default_rng(0).permutation(y[y.min(axis=1) > 0])
        folds = np.arange(len(y)) % (5 if len(y) > 200 else 10)
        pairs = [(y[folds != fold], y[folds == fold]) for fold in np.unique(folds)]
        _print_row(name, [np.concatenate([m(*pair) for pair in pairs]).mean() for m in METHODS])
