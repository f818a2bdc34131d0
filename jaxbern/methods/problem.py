"""What a method is handed: a domain, observations and constraints."""

import dataclasses
import functools
from types import ModuleType
from typing import Self

import numpy as np

from jaxbern.constraints.constraint import Constraint, Context
from jaxbern.constraints.on_domains import OnInterval, OnSimplex
from jaxbern.data.compositions import Compositions
from jaxbern.data.observed.below_limit import BelowLimit
from jaxbern.data.observed.censored import Censored
from jaxbern.data.observed.counts import Counts
from jaxbern.data.observed.observations import Observations
from jaxbern.data.sample import Sample
from jaxbern.domains.interval import Interval
from jaxbern.domains.simplex import LabelledSimplex
from jaxbern.numerics.arrays import Numbers, namespace
from jaxbern.numerics.lanes import numpy_or_lanes

DEFAULT_KINDS = Censored, Counts, BelowLimit
"""The observations that the default fit and posterior take. `Binned` is read as `Censored`."""


@dataclasses.dataclass(frozen=True)
class IntervalProblem:
    """For one variable."""

    domain: Interval
    sample: Sample
    """The rows' values and masses, in the data's units."""
    constraints: list[Constraint]
    centre: Numbers | None = None
    """The mode, or the centre of symmetry, once it is known."""
    observations: Observations | None = None
    """How the rows were observed, if not exactly. `sample` then has their typical values."""

    @functools.cached_property
    def constraint_set(self) -> OnInterval:
        return OnInterval(Context(self.domain, self.constraints, self.centre))

    @functools.cached_property
    def unit_sample(self) -> Sample:
        """What the polynomial is fitted to: over a base, the sample on that base's unit scale."""
        if self.domain.cut is None:
            return self.sample
        low, high = (np.asarray(end, self.domain.dtype) for end in (0, 1))
        unit = self.domain.cut.locate(self._inside()).lower.clip(0, 1)
        return self.sample._replace(values=unit, low=low, high=high)

    def base_log_likelihood(self) -> Numbers:
        """What a base adds to the log-likelihood of `unit_sample`."""
        if self.domain.cut is None:
            return np.float64(0)
        return _total(self.domain.cut.log_prob(self._inside()), self.sample.mass)

    def unconstrained(self) -> "IntervalProblem":
        """With no base either. A kind that the default fit does not know counts as exact."""
        known = self.observations if isinstance(self.observations, Censored) else None
        return IntervalProblem(self.domain.over(None), self.sample, [], None, known)

    def _inside(self) -> Numbers:
        values, low, high = self.sample.values, self.domain.low, self.domain.high
        xp = namespace(values, low, high)
        return xp.where(values < low, low, xp.where(values > high, high, values))


@dataclasses.dataclass(frozen=True)
class SimplexProblem:
    """For compositions."""

    domain: LabelledSimplex
    sample: Compositions
    constraints: list[Constraint]
    observations: Observations | None = None

    @property
    def constraint_set(self) -> OnSimplex:
        return OnSimplex(self.domain, self.constraints)

    @property
    def unit_sample(self) -> Compositions:
        return self.sample

    def base_log_likelihood(self) -> Numbers:
        return np.float64(0)

    def unconstrained(self) -> Self:
        return dataclasses.replace(self, constraints=[])


type Problem = IntervalProblem | SimplexProblem


def require_exact(problem: Problem, caller: str, *but: type, remedy: str = "") -> None:
    """Refuse rows that were not observed exactly, but for those kinds."""
    if problem.observations is not None and not isinstance(problem.observations, but):
        remedy = remedy or 'Use fit(x, support, order), whose method is "likelihood"'
        raise ValueError(
            f"{caller} needs exact values, not {type(problem.observations).__name__}. {remedy}."
        )


@numpy_or_lanes
def _total(xp: ModuleType, logs: Numbers, mass: Numbers | None) -> Numbers:
    logs = logs.astype(np.float64)
    return logs.sum() if mass is None else xp.where(mass > 0, logs, 0.0) @ mass
