"""NUTS on a lattice's weights, with swaps between neighbouring components.

Under a small concentration, few components carry weight. NUTS is slow to hand a weight to the next
component, because both must hold some on the way, and a swap does it in one step.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.infer import NUTS
from numpyro.infer.util import potential_energy

from jaxbern.bayes.chance import choose
from jaxbern.bayes.nuts import model
from jaxbern.bayes.nuts.logits import log_amounts

_SWAPS = 12


class SwappingNUTS(NUTS):
    """For `model.on_lattice`, whose components have these `powers`. Chains must be vectorised."""

    def __init__(self, powers: np.ndarray) -> None:
        super().__init__(model.on_lattice, adapt_mass_matrix=False, target_accept_prob=0.9)
        self._neighbours = _neighbours(powers)

    def sample(self, state: Any, model_args: Any, model_kwargs: Any) -> Any:
        one = functools.partial(self._swap, model_args)
        state = (jax.vmap(one) if state.potential_energy.ndim else one)(state)
        return super().sample(state, model_args, model_kwargs)

    def _swap(self, arguments: Any, state: Any) -> Any:
        (site,) = (name for name in state.z if name.endswith("_raw"))
        potential = functools.partial(potential_energy, self.model, arguments, {})
        neighbours = jnp.asarray(self._neighbours)

        def propose(carry: tuple[Array, Array], uniform: Array) -> tuple[Any, None]:
            # A pair is chosen in proportion to its total weight, which the swap leaves as it is.
            raw, energy = carry
            first = choose(log_amounts(raw)[0], uniform[0])
            second = neighbours[first, (uniform[1] * neighbours.shape[1]).astype(int)]
            swapped = raw.at[first].set(raw[second]).at[second].set(raw[first])
            proposed = potential(state.z | {site: swapped})
            accept = jnp.log(uniform[2]) < energy - proposed
            return (jnp.where(accept, swapped, raw), jnp.where(accept, proposed, energy)), None

        key, used = jax.random.split(state.rng_key)
        start = state.z[site], state.potential_energy
        (raw, _), _ = lax.scan(propose, start, jax.random.uniform(used, (_SWAPS, 3)))
        z = state.z | {site: raw}
        energy, gradient = jax.value_and_grad(potential)(z)
        return state._replace(z=z, z_grad=gradient, potential_energy=energy, rng_key=key)


def _neighbours(powers: np.ndarray) -> np.ndarray:
    """For each component, those one step away. Its own index fills out a short row."""
    powers = powers.astype(float)
    squares = (powers**2).sum(axis=1)
    near = squares[:, None] + squares - 2 * powers @ powers.T == 2
    listed = np.argsort(~near, axis=1)[:, : max(1, near.sum(axis=1).max())]
    return np.where(np.take_along_axis(near, listed, 1), listed, np.arange(len(powers))[:, None])
