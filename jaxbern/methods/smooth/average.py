"""The average of many estimates on bins, each weighted by its likelihood less its complexity."""

import functools

import jax
import numpy as np
from jax import Array

from jaxbern.methods.smooth.evidence import Evidence
from jaxbern.methods.smooth.log_linear import Estimates, Start, fit_families, fit_processes
from jaxbern.methods.smooth.members import LARGE_SAMPLE, Members
from jaxbern.methods.smooth.mixtures import fit_mixtures
from jaxbern.methods.smooth.scales import Terms
from jaxbern.numerics.arrays import library
from jaxbern.numerics.either import log_sum_exp, softmax, special
from jaxbern.numerics.lanes import seldom

_PENALTY, _TEMPERATURE = 1.8, 2.2
"""A member's weight is exp((log-likelihood - penalty x effective parameters) / temperature). The
pair was tuned with the members. The penalty lies between AIC's and BIC's."""

_SIMPLE, _INTRICATE = 4.5, 5.0
"""The fine members join between so many effective parameters of the usual average. They cost
several times as much as the others, and below the second they leave the MISE as it is."""


def average(
    evidence: Evidence, counts: Array, terms: Terms, usual: Members, fine: Members | None
) -> tuple[Array, Array]:
    """The bins' probabilities, and the members' mean effective number of parameters.

    `counts` are those of the `evidence` if all its rows are exact, and otherwise the pilot's.
    """
    rows = evidence, Start(counts, _rough_logs(counts)), terms
    score, result = _averaged(usual, *rows)
    if fine is not None:
        need = library(counts).clip((result[-1] - _SIMPLE) / (_INTRICATE - _SIMPLE), 0, 1)
        joins = (counts.sum() > LARGE_SAMPLE + 0.5) & (need > 0)
        other, second = seldom(joins, functools.partial(_averaged, fine), (score, result), *rows)
        share = need * special(score).expit(other - score)
        result = (1 - share) * result + share * second
    return result[:-1], result[-1]


def _averaged(
    members: Members, evidence: Evidence, start: Start, terms: Terms
) -> tuple[Array, Array]:
    """The logarithm of the members' total weight, and their average with its freedom last."""
    xp = library(evidence)
    logs, freedom = _fit_members(evidence, start, terms, members)
    # As in the corrected AIC, a parameter costs more in a tiny sample.
    penalty = _PENALTY * freedom * (1 + freedom / start.counts.sum())
    scores = (evidence.log_likelihood(logs) - penalty) / _TEMPERATURE
    sound = xp.isfinite(scores)
    scores, logs = xp.where(sound, scores, -1e300), xp.where(sound[:, None], logs, start.logs)
    results = xp.column_stack([xp.exp(logs), xp.where(sound, freedom, 0)])
    return log_sum_exp(scores), softmax(scores) @ results


def _fit_members(evidence: Evidence, start: Start, terms: Terms, members: Members) -> Estimates:
    kinds = zip(members[:3], (fit_families, fit_processes, fit_mixtures), strict=True)
    fits = [fit_kind(evidence, start, terms, members) for listed, fit_kind in kinds if listed]
    return jax.tree.map(lambda *each: library(each).concatenate(each), *fits)


def _rough_logs(counts: Array) -> Array:
    """A moving average of five bins, with one row and a 300th of the others spread evenly."""
    distance = abs(np.arange(len(counts)) - np.arange(len(counts))[:, None])
    blurred = np.maximum(3 - distance, 0) / 9 @ counts + (counts.sum() / 300 + 1) / len(counts)
    return library(counts).log(blurred / blurred.sum())
