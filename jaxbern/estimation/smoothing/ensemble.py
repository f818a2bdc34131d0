"""The average of two dozen estimates, each weighted by its likelihood less its complexity.

No one kind is best. Small families win near their own members, mixtures on separate modes and
peaks, and Gaussian processes on all else. The constants were chosen on `experiments.truths.TUNING`.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.estimation.smoothing.grid import Terms, unit_bins
from jaxbern.estimation.smoothing.log_linear import fit_log_linear
from jaxbern.estimation.smoothing.mixtures import fit_mixtures
from jaxbern.numerics.lanes import each_lane


class Effort(NamedTuple):
    bins: int
    waves: int
    newton_steps: int
    mixture_steps: int
    sharpening_steps: int


SMALL, LARGE = Effort(112, 22, 5, 24, 12), Effort(224, 46, 8, 50, 40)
LARGEST_SMALL_SAMPLE = 768

_PENALTY = 2.0
_TEMPERATURE = 3.0

_NORMAL, _NATURAL, _WARPED, _GENTLE = range(4)
_FREE, _ABSENT = 0.25, 1e9

_FAMILIES = [
    (_NORMAL, _ABSENT, _ABSENT),
    (_NATURAL, _ABSENT, _ABSENT),
    (_WARPED, _ABSENT, _ABSENT),
    (_NORMAL, 100, 100),
    (_NATURAL, 10, _ABSENT),
    (_NATURAL, 10, 10),
    (_WARPED, 100, 100),
    (_GENTLE, 10, _ABSENT),
    (_GENTLE, 10, 10),
    (_GENTLE, 100, 100),
]
"""A family of four terms, and the prior precisions of the last two."""

_MIXTURES = np.array([(_NORMAL, 2), (_NORMAL, 3), (_NATURAL, 2), (_NATURAL, 3)])

_PROCESSES = [
    (_NATURAL, 0, 3, 1, 1.0),
    (_NATURAL, 0, 2, 2, 4.0),
    (_NATURAL, 0, 9, 4, 1.5),
    (_NATURAL, 0, 9, 8, 1.5),
    (_NORMAL, 0, 9, 2, 2.0),
    (_NORMAL, 0, 9, 4, 0.3),
    (_WARPED, 1, 9, 4, 1.5),
    (_WARPED, 1, 3, 2, 0.3),
    (_NORMAL, 1, 9, 8, 1.5),
    (_WARPED, 1, 9, 24, 1.0),
]
"""A family's first two terms, plus a process on the gentle or the strong scale, whose j-th cosine
has a variance in proportion to (1 + (j / reach)^2 / decay)^-decay: then decay, reach, deviation."""

_FINE_PROCESSES = [(_NORMAL, 0, 9, 24, 0.6), (_NORMAL, 1, 3, 2, 1.0), (_WARPED, 1, 3, 8, 2.0)]


@functools.partial(jax.jit, static_argnums=3)
def average(counts: Array, log_widths: Array, terms: Array, effort: Effort) -> Array:
    """The bins' probabilities."""
    elements = len(_PROCESSES) * effort.waves * effort.bins
    return each_lane(functools.partial(_average, effort), elements)(counts, log_widths, terms)


def _average(effort: Effort, counts: Array, log_widths: Array, stacked: Array) -> Array:
    terms, size, widths = Terms(*stacked), counts.sum(), unit_bins(effort.bins)[1]
    distance = abs(np.arange(effort.bins) - np.arange(effort.bins)[:, None])
    blurred = np.maximum(3 - distance, 0) / 9 @ counts + 0.02 * size * widths + 0.01
    start = jnp.log(blurred / blurred.sum())
    designs = _families(terms, (counts + widths) / (size + 1))
    offsets = log_widths + (np.arange(4) == _WARPED)[:, None] * terms.log_warp

    def log_linear(kinds: np.ndarray, designs: Array, others: np.ndarray) -> tuple:
        precisions = np.column_stack([np.full((len(kinds), 2), _FREE), others])
        return fit_log_linear(
            counts, start, offsets[kinds], designs, precisions, effort.newton_steps
        )

    kinds = np.array([family[0] for family in _FAMILIES])
    families, coefficients = log_linear(kinds, designs[kinds], np.array(_FAMILIES)[:, 1:])
    kinds, members = _MIXTURES.T
    arrays = offsets[kinds], designs[kinds, :2], coefficients[kinds, :2]
    mixtures = fit_mixtures(counts, start, *arrays, members, effort.mixture_steps)

    table = np.array(_PROCESSES + _FINE_PROCESSES * (effort == LARGE))
    (kinds, scales), (decay, reach, deviation) = table.T[:2].astype(int), table.T[2:, :, None]
    variances = (1 + (np.arange(1, effort.waves + 1) / reach) ** 2 / decay) ** -decay
    variances *= 2 * deviation**2 / variances.sum(axis=1, keepdims=True)
    waves = _cosines(jnp.stack([terms.gentle, terms.strong]), counts, effort.waves)
    # A product, since XLA would fuse an index with the cosines and compute them for each process.
    waves = jnp.tensordot(np.eye(2)[scales], waves, 1)
    designs = jnp.concatenate([designs[kinds, :2], waves], axis=1)
    processes, _ = log_linear(kinds, designs, 1 / (variances + 1 / _ABSENT))

    logs, freedom = jax.tree.map(lambda *each: jnp.concatenate(each), families, mixtures, processes)
    scores = (logs @ counts - _PENALTY * freedom) / _TEMPERATURE
    sound = jnp.isfinite(scores)
    scores = jnp.where(sound, scores, -1e300)
    return jax.nn.softmax(scores) @ jnp.exp(jnp.where(sound[:, None], logs, start))


def _families(terms: Terms, shares: Array) -> Array:
    """Shape (4, 4, bins): each family's terms, made orthonormal under `shares`."""
    x, gentle, warped = terms.linear, terms.gentle, terms.warped
    designs = jnp.array(
        [
            [x, x**2, gentle**3, gentle**4],
            [terms.first, terms.second, terms.third, terms.fourth],
            [warped, warped**2, warped**3, warped**4],
            [gentle, gentle**2, gentle**3, gentle**4],
        ]
    )
    designs -= (designs @ shares)[..., None]
    gram = (designs * shares) @ designs.mT
    factor = jnp.linalg.cholesky(gram * (1 + 1e-12 * np.eye(4)))
    return jax.lax.linalg.triangular_solve(factor, designs, left_side=True, lower=True)


def _cosines(scales: Array, counts: Array, waves: int) -> Array:
    """Shape (scales, waves, bins), over the range of the data with a margin."""
    seen = counts > 1e-9 * counts.sum()
    low = jnp.min(scales, axis=1, where=seen, initial=jnp.inf, keepdims=True)
    high = jnp.max(scales, axis=1, where=seen, initial=-jnp.inf, keepdims=True)
    unit = jnp.clip(((scales - low) / (high - low + 1e-9) + 0.12) / 1.24, 0, 1)
    return jnp.cos(np.pi * np.arange(1, waves + 1)[:, None] * unit[:, None])
