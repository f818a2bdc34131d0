"""What the kinds of observation of compositions share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.data.observed.observations import Given, Observations, Reading
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.distributions.on_simplex import SimplexMixture
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.frames import Labels, Table, read_labelled
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import widen
from jaxbern.polynomials.lattices import MAX_PARTS


class ObservedCompositions(Observations):
    """Their components are Dirichlet densities, given by concentrations of shape (atoms, parts)."""

    has_parts = True

    def log_likelihoods(self, concentration: Array) -> Array:
        """Shape `(rows, atoms)`."""
        raise NotImplementedError

    def likelihoods(self, components: Any) -> Array:
        return jnp.exp(self.log_likelihoods(components))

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

    @jax.jit
    def _score(self, density: SimplexMixture) -> Array:
        def total(rows: Any, joint: Array, concentration: Array) -> Array:
            return jax.nn.logsumexp(joint, axis=1)

        return self._over_atoms(total, density)

    def _over_atoms(self, function: Any, density: SimplexMixture) -> Array:
        """`function(rows, joint log-probabilities of rows and atoms, concentration)` in float64."""

        def one_lane(*arrays: Any) -> Array:
            rows, weights, concentration = widen(arrays)
            joint = rows.log_likelihoods(concentration) + jnp.log(weights + 1e-300)
            return function(rows, joint, concentration).astype(density.weights.dtype)

        concentration = density.concentration
        if isinstance(density, CompositionMixture):
            concentration = density._atoms.as_dirichlets()
        elements = jax.tree.leaves(self)[0].size * len(concentration)
        return each_lane(one_lane, elements)(self, density.weights, concentration)


def read_table(table: Table, name: str, wanted: Labels) -> tuple[Numbers, Labels]:
    values, labels = read_labelled(table, name, wanted)
    if values.ndim != 2 or not len(values) or not 2 <= values.shape[1] <= MAX_PARTS:
        raise ValueError(
            f"{name} needs shape (n, parts), with some rows and 2 to {MAX_PARTS} parts, not "
            f"{np.shape(values)}."
        )
    return values, labels
