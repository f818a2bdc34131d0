"""Densities on bins whose logarithms are linear in some coefficients, under a normal prior."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

_LENGTHS = np.array([1.0, 0.4, 0.1, 0.01])


class Estimates(NamedTuple):
    """One estimate in each row."""

    logs: Array
    """The bins' log-probabilities."""
    freedom: Array
    """The effective number of parameters."""


def fit_log_linear(
    counts: Array, start: Array, offsets: Array, designs: Array, precisions: np.ndarray, steps: int
) -> tuple[Estimates, Array]:
    """The posterior modes of softmax(offsets + coefficients @ designs), and their coefficients.

    `designs` has shape (estimates, terms, bins). Newton's method is written as weighted least
    squares, so it can begin from the log-probabilities `start`, which need not be in the model.
    """
    size, prior = counts.sum(), precisions[:, :, None] * np.eye(precisions.shape[1])

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        coefficients, logs = carry[:2]
        shares = jnp.exp(logs)
        centred = designs - jnp.matvec(designs, shares)[..., None]
        hessian = (centred * (size * shares[:, None])) @ centred.mT + prior
        factor = lax.linalg.cholesky(hessian, symmetrize_input=False)
        response = size * shares * (logs - offsets - 1) + counts
        goal = cho_solve((factor, True), jnp.matvec(centred, response)[..., None])[..., 0]
        goal = jnp.where(jnp.isfinite(goal), goal, coefficients)
        trials = coefficients[:, None] + _LENGTHS[:, None] * (goal - coefficients)[:, None]
        each = jax.nn.log_softmax(offsets[:, None] + trials @ designs)
        merits = each @ counts - jnp.matvec(trials**2, precisions) / 2
        # The full step wins a tie, so that rounding does not choose the derivative.
        best = jnp.argmax(merits + 1e-10 * size * _LENGTHS, axis=1)[:, None, None]
        return (*(jnp.take_along_axis(a, best, 1)[:, 0] for a in (trials, each)), factor), None

    first = jnp.zeros(precisions.shape), jnp.broadcast_to(start, offsets.shape), jnp.asarray(prior)
    coefficients, logs, factor = lax.scan(step, first, length=steps)[0]
    held = lax.linalg.triangular_solve(factor, np.sqrt(prior), left_side=True, lower=True)
    return Estimates(logs, precisions.shape[1] - jnp.sum(held**2, axis=(1, 2))), coefficients
