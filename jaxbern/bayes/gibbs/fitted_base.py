"""A base measure that follows the data, so that a new cluster is cheap where the rows lie."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.bayes.base import Atoms, flat_shares
from jaxbern.bayes.chance import Uniforms, choose, to_normal
from jaxbern.data.shares import Shares
from jaxbern.distributions.logistic_t import FREEDOM, LogisticT, fit_logistic_t
from jaxbern.numerics.arrays import Numbers, over_parts
from jaxbern.numerics.precision import at_largest

_LEAST_FLAT = 0.03
_MOVED, _SHIFTED = np.divmod(np.arange(4)[:, None, None], 2)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FittedBase:
    """The paper's cells, under a distribution that follows the data and a share of a flat one.

    A cell's mass has no closed form, so each atom keeps its place in its cell. The part that the
    cells leave out is the data's largest, whatever the order of the columns.
    """

    fitted: LogisticT
    flat: Numbers

    def log_mass(self, atoms: Atoms) -> Array:
        """A density in the offsets."""
        order, last = over_parts(atoms.powers) + 1, at_largest(self.fitted.centre)
        places = jnp.where(last, 0.0, atoms.powers + atoms.offsets)
        rest = order - over_parts(places)
        y = [
            (each + mask * rest) / order
            for each, mask in zip(jnp.unstack(places, axis=-1), last, strict=True)
        ]
        # Single precision is enough here, and its logarithm vectorises.
        fitted, flat, y, k = jax.tree.map(
            lambda each: each.astype(jnp.float32), (self.fitted, self.flat, y, order)
        )
        logs = jnp.log1p(-flat) + fitted.log_prob([jnp.maximum(each, 1e-30) for each in y])
        floor = jnp.log(flat) + math.lgamma(len(last))
        logs = jnp.maximum(logs, floor) + jnp.log(1 + jnp.exp(-abs(logs - floor)))
        return jnp.where(rest > -1e-6, logs - (len(last) - 1) * jnp.log(k), -jnp.inf)

    def log_factor(self, part: Any, power: Array, order: Array) -> float:
        return 0.0

    def propose(self, uniforms: Uniforms, powers: Array) -> Atoms:
        return Atoms(powers, *uniforms(powers.shape))

    def judge(self, uniforms: Uniforms, atoms: Atoms, moved: Array) -> Atoms:
        """Under a flat base, old and new exponents are exchangeable, and so are offsets."""
        (pick,), new = uniforms((len(moved),)), self.propose(uniforms, moved)
        four = Atoms(
            jnp.where(_MOVED, moved, atoms.powers), jnp.where(_SHIFTED, new.offsets, atoms.offsets)
        )
        chosen = choose(self.log_mass(four), pick)[:, None]
        return Atoms(
            jnp.where(chosen >= 2, moved, atoms.powers),
            jnp.where(chosen % 2, new.offsets, atoms.offsets),
        )

    def draw(self, uniforms: Uniforms, order: Array) -> Atoms:
        last = at_largest(self.fitted.centre)
        uniform, tail, pick = uniforms(*((len(order), k) for k in (len(last), FREEDOM // 2, 1)))
        fitted = self.fitted.place(to_normal(uniform[:, 1:]), tail)
        places = order[:, None] * jnp.where(pick < self.flat, flat_shares(uniform), fitted)
        powers = jnp.where(last, 0.0, jnp.floor(places * (1 - 1e-12)))
        return Atoms(powers + last * (order - 1 - over_parts(powers))[:, None], places - powers)


def fit_base(shares: Shares, top: int) -> FittedBase:
    """The fewer the rows, the more of the base is flat."""
    flat = np.float64(
        _LEAST_FLAT + 0.9 * min(1, (shares.values.shape[1] / len(shares.values)) ** 2)
    )
    return FittedBase(fit_logistic_t(shares.values, shares.mass, np.float64(top)), flat)
