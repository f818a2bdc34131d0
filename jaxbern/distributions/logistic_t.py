"""Student's distribution of the log-ratios. Unlike a Dirichlet, it has any correlations."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from scipy.linalg import helmert

from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.lanes import numpy_or_lanes

FREEDOM = 8
_SHRINKAGE = 0.3
"""So many rows for each dimension are imagined to scatter as a Dirichlet's do."""

_SCALE = 0.8
"""The share of the rows' covariance that the scale matrix takes. The heavy tails add the rest."""


class LogisticT(NamedTuple):
    """log y = centre + t @ spread, up to a constant, for a standard t of parts - 1 variables."""

    centre: Numbers
    spread: Numbers
    whitening: Numbers
    """From log y - centre back to t."""
    log_height: Numbers

    def log_prob(self, parts: Sequence[Array]) -> Array:
        """Inside the unit simplex. With an array for each part, the logarithms vectorise."""
        logs = [jnp.log(each) for each in parts]
        t = jnp.tensordot(
            self.whitening,
            jnp.stack([a - b for a, b in zip(logs, self.centre, strict=True)]),
            1,
            precision="highest",
        )
        tail = (FREEDOM + len(t)) / 2 * jnp.log(1 + sum(t**2) / FREEDOM)
        return self.log_height - tail - sum(logs)

    def place(self, normal: Array, uniform: Array) -> Array:
        """Draws, each from parts - 1 normal variates and `FREEDOM` / 2 uniform ones."""
        chi_square = -2 * jnp.log(uniform.prod(axis=-1, keepdims=True))
        return jax.nn.softmax(self.centre + (normal * jnp.sqrt(FREEDOM / chi_square)) @ self.spread)


@numpy_or_lanes
def fit_logistic_t(xp: ModuleType, rows: Numbers, mass: Numbers, order: Numbers) -> LogisticT:
    """By moments. A component of `order` sets what a zero stands for, and the least spread."""
    parts, size = rows.shape[1], mass.sum()
    sides, contrasts, shares = parts - 1, helmert(parts), mass / size
    logs = xp.log(rows + 0.25 / order)
    centre = shares @ logs
    ratios = (logs - centre) @ contrasts.T
    dirichlet = contrasts / (order * xp.exp(centre) + 0.5) @ contrasts.T
    seen = (ratios.T * shares) @ ratios + dirichlet / size
    dirichlet *= xp.exp((xp.linalg.slogdet(seen)[1] - xp.linalg.slogdet(dirichlet)[1]) / sides)
    pull = _SHRINKAGE * sides / (size + _SHRINKAGE * sides)
    factor = xp.linalg.cholesky(_SCALE * (seen + pull * (dirichlet - seen)))
    constant = math.lgamma((FREEDOM + sides) / 2) - math.lgamma(FREEDOM / 2)
    constant -= sides / 2 * math.log(FREEDOM * math.pi) + math.log(parts) / 2
    log_height = constant - xp.log(xp.diag(factor)).sum()
    return LogisticT(centre, factor.T @ contrasts, xp.linalg.solve(factor, contrasts), log_height)
