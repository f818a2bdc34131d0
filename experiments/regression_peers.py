"""The regressions that `regress` is compared with.

Each maps a response and a frame of covariates to a function from new covariates to a batch of
distributions, with SciPy's `logpdf` and, for one variable, its `cdf`.
"""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import jaxbern as jb


def jaxbern(y, frame, support):
    model = jb.regress(y, frame, support, progress=False)

    def predict(new):
        density = model.predict(new)
        return SimpleNamespace(logpdf=density.log_prob, cdf=getattr(density, "cdf", None))

    return predict


def design_of(frame):
    """From a frame like this one to a constant, standardised numbers and indicators."""
    known = pd.get_dummies(frame, drop_first=True, dtype=float)

    def design(new):
        columns = pd.get_dummies(new, dtype=float).reindex(columns=known.columns, fill_value=0.0)
        return np.c_[np.ones(len(new)), (columns - known.mean()) / known.std()]

    return design


def ngboost(y, frame, support, family="Normal"):
    """Stopped early on a fifth of the rows."""
    from ngboost import NGBRegressor, distns

    design, held = design_of(frame), np.random.default_rng(0).permutation(len(y)) % 5 == 0
    x = design(frame)[:, 1:]
    model = NGBRegressor(
        getattr(distns, family),
        n_estimators=1000,
        learning_rate=0.03,
        verbose=False,
        random_state=0,
    )
    model.fit(x[~held], y[~held], x[held], y[held], early_stopping_rounds=30)
    return lambda new: model.pred_dist(design(new)[:, 1:], model.best_val_loss_itr + 1).dist


def lognormal_ngboost(y, frame, support):
    return ngboost(y, frame, support, "LogNormal")


def beta_regression(y, frame, support, varying=False):
    """Rows on a bound are moved in, as Smithson and Verkuilen advise."""
    from statsmodels.othermod.betareg import BetaModel

    design, width = design_of(frame), None if varying else 1
    y = (y * (len(y) - 1) + 0.5) / len(y) if np.isin(y, [0, 1]).any() else y
    with warnings.catch_warnings(action="ignore"):
        found = BetaModel(y, design(frame), design(frame)[:, :width]).fit(maxiter=2000, disp=False)

    def predict(new):
        x = design(new)
        mean = special.expit(x @ found.params[: x.shape[1]])
        precision = np.exp(x[:, :width] @ found.params[x.shape[1] :])
        return stats.beta(mean * precision, (1 - mean) * precision)

    return predict


def varying_beta_regression(y, frame, support):
    return beta_regression(y, frame, support, varying=True)


def _log_dirichlet(alpha, y):
    heights = special.gammaln(alpha.sum(axis=1)) - special.gammaln(alpha).sum(axis=1)
    return heights + np.sum((alpha - 1) * np.log(y), axis=1)


def dirichlet_regression(y, frame, support):
    design = design_of(frame)
    x = design(frame)

    def loss(slopes):
        alpha = np.exp(np.clip(x @ slopes.reshape(x.shape[1], -1), -20, 20))
        pull = special.digamma(alpha.sum(axis=1))[:, None] - special.digamma(alpha) + np.log(y)
        return -_log_dirichlet(alpha, y).mean(), -(x.T @ (alpha * pull)).ravel() / len(y)

    found = optimize.minimize(loss, np.zeros(x.shape[1] * y.shape[1]), jac=True, method="BFGS")
    slopes = found.x.reshape(x.shape[1], -1)
    return lambda new: SimpleNamespace(
        logpdf=lambda rows: _log_dirichlet(np.exp(design(new) @ slopes), rows)
    )


def logistic_normal_regression(y, frame, support):
    def ratios(rows):
        return np.log(rows[:, :-1] / rows[:, -1:])

    design = design_of(frame)
    slopes, _, rank, _ = np.linalg.lstsq(design(frame), ratios(y))
    residuals = ratios(y) - design(frame) @ slopes
    errors = stats.multivariate_normal(cov=residuals.T @ residuals / (len(y) - rank))
    return lambda new: SimpleNamespace(
        logpdf=lambda rows: errors.logpdf(ratios(rows) - design(new) @ slopes) - np.log(rows).sum(1)
    )


def peers_for(y, support):
    if np.ndim(y) == 2:
        return [dirichlet_regression, logistic_normal_regression]
    if support == (0, 1):
        return [ngboost, beta_regression, varying_beta_regression]
    return [ngboost, lognormal_ngboost] if np.min(y) > 0 else [ngboost]
