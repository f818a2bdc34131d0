"""Counts, for the samplers that give each observation an atom of its own."""

import dataclasses
from typing import Any

import numpy as np

from jaxbern.bayes.effort import require_memory
from jaxbern.methods.problem import IntervalProblem, Problem
from jaxbern.numerics.arrays import is_traced

_FEWEST_ATOMS = 16
"""A sampler holds about so many numbers for each row, or more."""


def one_row_each[P: Problem](problem: P) -> P:
    """With each row as many times as it was observed."""
    sample: Any = problem.sample
    if sample.mass is None:
        return problem
    if is_traced(sample):
        raise ValueError(
            "A Gibbs sampler cannot take counts under jit or vmap, since they set its arrays' "
            'shapes. Repeat the rows, or give an order with sampler="nuts".'
        )
    require_memory(round(sample.mass.sum()) * _FEWEST_ATOMS)
    places = np.repeat(np.arange(len(sample.mass)), sample.mass.round().astype(int))
    sample = sample._replace(values=sample.values[places], mass=None)
    if isinstance(problem, IntervalProblem):
        sample = sample._replace(repeats=None)
    observations = problem.observations and problem.observations.take(places)
    return dataclasses.replace(problem, sample=sample, observations=observations)
