"""Densities on bins whose logarithms are linear in some coefficients, under a normal prior."""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxbern.methods.smooth.evidence import Evidence
from jaxbern.methods.smooth.members import Members
from jaxbern.methods.smooth.scales import Terms
from jaxbern.numerics.arrays import library
from jaxbern.numerics.chunks import on_cpu
from jaxbern.numerics.either import log_sum_exp, scan
from jaxbern.numerics.inverse import invert_definite

_FREE, _SHRUNKEN, _ABSENT = 0.25, 10.0, 1e9
"""The prior precisions of a family's orthonormal terms: its own two, and those that widen it."""

_EXTRA_STEPS = 2
"""A family's tails have further to go from the start than a process's, and its steps are cheap."""

_MARGIN = 0.12
"""The cosines go on past the data by this share of their range, so that no slope is forced to 0."""

_LENGTHS = np.array([1.0, 0.3, 0.03])
"""The shares of Newton's step that are tried."""

_TIE = 1e-10
"""The longer step wins by this much for each row, so that rounding does not choose a derivative."""


class Start(NamedTuple):
    """Rough values for the bins, from which every member begins."""

    counts: Array
    logs: Array


class Estimates(NamedTuple):
    """One estimate in each row."""

    logs: Array
    """The bins' log-probabilities."""
    freedom: Array
    """The effective number of parameters."""


def fit_families(evidence: Evidence, start: Start, terms: Terms, members: Members) -> Estimates:
    families, widening = np.array(members.parametric).T
    precisions = np.where(np.arange(2) < widening[:, None], _SHRUNKEN, _ABSENT)
    offsets, designs = terms.family_offsets[families], terms.families[families]
    return _posterior_modes(
        evidence, start.logs, offsets, designs, precisions, members.newton_steps + _EXTRA_STEPS
    )


def fit_processes(evidence: Evidence, start: Start, terms: Terms, members: Members) -> Estimates:
    table = np.array(members.processes).T
    (families, scales), (reach, decay, deviation) = table[:2].astype(int), table[2:, :, None]
    variances = (1 + (np.arange(1, members.cosines + 1) / reach) ** 2 / decay) ** -decay
    variances *= 2 * deviation**2 / variances.sum(axis=1, keepdims=True)
    used, which = np.unique(scales, return_inverse=True)
    cosines = _cosines(terms.scales[used], terms.ranges[used], members.cosines)[which]
    offsets = terms.family_offsets[families]
    designs = library(cosines).concatenate([terms.families[families, :2], cosines], axis=1)
    precisions = 1 / (variances + 1 / _ABSENT)
    return _posterior_modes(
        evidence, start.logs, offsets, designs, precisions, members.newton_steps
    )


def _cosines(scales: Array, ranges: Array, count: int) -> Array:
    """Shape (scales, count, bins), by Chebyshev's recurrence, which is far quicker than `cos`."""
    xp = library(scales)
    unit = (scales - ranges[:, :1]) / (xp.diff(ranges) + 1e-9)
    first = xp.cos(np.pi * xp.clip((unit + _MARGIN) / (1 + 2 * _MARGIN), 0, 1))

    def advance(pair: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        return (pair[1], 2 * first * pair[1] - pair[0]), pair[1]

    start = xp.ones_like(first), first
    return scan(advance, start, length=count, unroll=not on_cpu())[1].swapaxes(0, 1)


def _posterior_modes(
    evidence: Evidence,
    start: Array,
    offsets: Array,
    designs: Array,
    precisions: np.ndarray,
    steps: int,
) -> Estimates:
    """Of softmax(offsets + coefficients @ designs).

    `designs` has shape (estimates, terms, bins), and `precisions` leaves out the first two terms.
    Newton's method is written as weighted least squares, so it can begin from the
    log-probabilities `start`, which need not be in the model.
    """
    xp = library(start)
    precisions = np.pad(precisions, [(0, 0), (2, 0)], constant_values=_FREE)
    size, prior = evidence.counts.sum(), precisions[:, :, None] * np.eye(precisions.shape[1])

    def step(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        coefficients, logs = carry
        information, pull = evidence.newton_terms(xp.exp(logs), designs, logs - offsets)
        covariance = invert_definite(information + prior)
        goal = xp.matvec(covariance, pull)
        trials = coefficients[:, None] + _LENGTHS[:, None] * (goal - coefficients)[:, None]
        each = offsets[:, None] + trials @ designs
        each -= log_sum_exp(each)[..., None]
        merits = evidence.log_likelihood(each) - xp.matvec(trials**2, precisions) / 2
        best = xp.argmax(merits + _TIE * size * _LENGTHS, axis=1)[:, None, None]
        coefficients, logs = (xp.take_along_axis(a, best, 1)[:, 0] for a in (trials, each))
        return (coefficients, logs), xp.sum(covariance * prior, axis=(1, 2))

    first = xp.zeros(precisions.shape), xp.broadcast_to(start, offsets.shape)
    (_, logs), held_by_prior = scan(step, first, length=steps)
    return Estimates(logs, precisions.shape[1] - held_by_prior[-1])
