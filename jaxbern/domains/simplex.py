"""The support of compositions."""

import dataclasses

import jax
import numpy as np

from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.mixture import Mixture
from jaxbern.distributions.simplex_bernstein import SimplexBernstein
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.frames import Labels
from jaxbern.numerics.status import Status
from jaxbern.polynomials.lattices import as_parts


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Simplex:
    """The support of compositions with so many parts."""

    parts: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", as_parts(self.parts))


@dataclasses.dataclass(frozen=True)
class LabelledSimplex:
    """A simplex with the caller's names and units."""

    parts: int
    total: Numbers
    """What a composition sums to, in the precision of the result."""
    labels: Labels = None

    status = np.int32(Status.OK)

    @property
    def dtype(self) -> np.dtype:
        return self.total.dtype

    def template(self, listed: bool) -> Mixture:
        fields = {"_values": None, "total": self.total, "labels": self.labels}
        if listed:
            return SimplexBernstein._from_fields(**fields, parts=self.parts)
        return DirichletMixture._from_fields(**fields, concentration=None)
