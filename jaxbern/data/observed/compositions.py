"""What the kinds of observation of compositions share."""

from typing import Any

import numpy as np

from jaxbern.data.observed.observations import Given, Observations, Reading
from jaxbern.distributions.on_simplex import SimplexMixture
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.frames import Labels, Table, read_labelled
from jaxbern.polynomials.lattices import MAX_PARTS


class ObservedCompositions(Observations):
    """Their `likelihoods` take Dirichlet concentrations, with shape (components, parts)."""

    has_parts = True

    def _read_for(self, density: Any) -> Reading:
        name = type(self).__name__
        if not isinstance(density, SimplexMixture) or density.batch_shape:
            raise ValueError(
                f"{name} needs one density of compositions, such as fit.density, not {density!r}. "
                "For a batch, use jax.vmap."
            )
        reading = self.read(Given(labels=density.labels))
        if (parts := reading.typical_values.shape[1]) != density.parts:
            raise ValueError(f"{name} has {parts} parts, but the density has {density.parts}.")
        return reading


def read_table(table: Table, name: str, wanted: Labels) -> tuple[Numbers, Labels]:
    values, labels = read_labelled(table, name, wanted)
    if values.ndim != 2 or not len(values) or not 2 <= values.shape[1] <= MAX_PARTS:
        raise ValueError(
            f"{name} needs shape (n, parts), with some rows and 2 to {MAX_PARTS} parts, not "
            f"{np.shape(values)}."
        )
    return values, labels
