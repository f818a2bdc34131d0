"""A study's truth, known by what it computes."""

import copy
import dataclasses
import functools
from typing import Any

import jax
from numpyro.distributions import Distribution, constraints

from jaxbern.numerics.closures import Program
from jaxbern.studies.rules import log_truth_at


@dataclasses.dataclass(frozen=True)
class _Truth:
    program: Program
    distribution: Any = dataclasses.field(compare=False)


def read_truth(truth: Any) -> Any:
    """A private copy, which serves all the truths that draw and score alike.

    Compiled code knows a truth by its identity, and the user's own object may yet be changed.
    """
    if (
        not isinstance(truth, Distribution)
        or truth.batch_shape
        or truth.is_discrete
        or (truth.event_shape and truth.support is not constraints.simplex)
    ):
        raise ValueError(
            "truth must be one continuous NumPyro distribution, of one variable or on a simplex, "
            f"such as numpyro.distributions.Beta(2, 5), not {truth!r}."
        )
    own = copy.deepcopy(truth)
    program = Program(lambda key: log_truth_at(own, own.sample(key, (2,))), jax.random.key(0))
    return _first_alike(_Truth(program, own))


@functools.lru_cache
def _first_alike(truth: _Truth) -> Any:
    return truth.distribution
