"""The rows that the default fit and posterior of compositions work on."""

from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.data.observed.below_limit import BelowLimit
from jaxbern.data.observed.counts import Counts
from jaxbern.data.shares import to_shares
from jaxbern.data.weights import capacity
from jaxbern.methods.problem import SimplexProblem
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.lanes import numpy_or_lanes

_FEWEST_ROWS = 64
"""A plain call pads a smaller sample, so that all such share one compilation."""


class Measurements(NamedTuple):
    values: Numbers
    """The compositions, or else typical ones."""
    mass: Numbers
    """0 for a row that is only there to let nearby sizes share a compilation."""
    ceilings: Numbers | None = None
    """For `BelowLimit`, of the log-amounts on the scale of `values`. Infinite where measured."""
    counts: Numbers | None = None
    """For `Counts`."""

    @property
    def absent(self) -> Array:
        return self.values == 0

    @property
    def unknown(self) -> Array:
        """Which amounts must be inferred."""
        if self.ceilings is not None:
            return jnp.isfinite(self.ceilings)
        return self.absent | (self.counts is not None)

    def take(self, places: np.ndarray) -> "Measurements":
        return Measurements(*(None if each is None else each[places] for each in self))

    def padded(self) -> "Measurements":
        if is_traced(self):
            return self
        count = len(self.mass)
        places = np.arange(capacity(max(count, _FEWEST_ROWS)))
        copies = self.take(places.clip(max=count - 1))
        return copies._replace(mass=copies.mass * (places < count))

    def merged(self) -> "Measurements":
        """With equal counts as one row, if they are concrete. Small totals repeat very often."""
        if self.counts is None or is_traced(self):
            return self
        _, firsts, places = np.unique(self.counts, return_index=True, return_inverse=True, axis=0)
        return self.take(firsts)._replace(mass=np.bincount(places.ravel(), self.mass)).padded()


def read_measurements(problem: SimplexProblem) -> Measurements:
    observed, (values, mass, *_) = problem.observations, to_shares(problem.sample)
    ceilings = observed.log_ceilings(values) if isinstance(observed, BelowLimit) else None
    counts = observed.table if isinstance(observed, Counts) else None
    mass = mass if counts is None else _if_counted(mass, counts)
    return Measurements(values, mass, ceilings, counts).padded()


@numpy_or_lanes
def _if_counted(xp: ModuleType, mass: Numbers, counts: Numbers) -> Numbers:
    """A row with no counts says nothing."""
    return mass * counts.any(axis=1)
