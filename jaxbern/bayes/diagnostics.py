"""Whether chains agree, on the rank scale of Vehtari et al. (2021). Values are (chains, draws)."""

import numpy as np
from numpyro import diagnostics
from scipy.special import ndtri

LARGEST_R_HAT = 1.05


def r_hat(values: np.ndarray) -> float:
    """Split R-hat: 1 for a constant, and NaN with fewer than four draws."""
    if values.shape[1] < 4:
        return np.nan
    with np.errstate(all="ignore"):
        return (
            float(diagnostics.split_gelman_rubin(_normal_scores(values))) if np.ptp(values) else 1.0
        )


def effective_size(values: np.ndarray) -> float:
    """The bulk effective sample size: that of the draws for a constant."""
    if values.shape[1] < 4:
        return np.nan
    half = values.shape[1] // 2
    halves = _normal_scores(values)[:, : 2 * half].reshape(-1, half)
    with np.errstate(all="ignore"):
        return float(diagnostics.effective_sample_size(halves)) if np.ptp(values) else values.size


def _normal_scores(values: np.ndarray) -> np.ndarray:
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - counts / 2
    return ndtri(ranks / values.size)[place].reshape(values.shape)
