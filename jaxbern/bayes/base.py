"""The base measure: the mass of each component of an order, and draws from those masses."""

import dataclasses
import functools
import math
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.bayes.chance import Uniforms
from jaxbern.domains.reading import Domain
from jaxbern.domains.simplex import LabelledSimplex
from jaxbern.numerics.arrays import as_numbers, is_traced, namespace, over_parts

_GRID = 2**14


class Atoms(NamedTuple):
    """Any leading axes, and a last one over the parts."""

    powers: Array
    offsets: Any = None
    """Under a `FittedBase`, where each lies in its cell: from 0 to 1."""

    def where(self, kept: Array, others: "Atoms") -> "Atoms":
        """These where `kept`, which lacks the last axis, and `others` elsewhere."""
        return jax.tree.map(functools.partial(jnp.where, kept[..., None]), self, others)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Base:
    """log mass = log_constant(order) + the sum over the parts of log_factor."""

    kind: str = dataclasses.field(metadata={"static": True})
    parts: int = dataclasses.field(metadata={"static": True})
    cdf: Array | None = None
    """On an even grid of the unit interval; it is linear in between."""

    def log_mass(self, atoms: Atoms) -> Array:
        order = over_parts(atoms.powers) + 1
        factors = self.log_factor(np.arange(self.parts), atoms.powers, order[..., None])
        return self.log_constant(order) + over_parts(factors)

    def log_constant(self, order: Array) -> Array | float:
        sides = self.parts - 1
        if self.kind == "symmetric":
            return math.lgamma(self.parts) - sum(
                # Four factors at a time stay in range, and save logarithms.
                jnp.log(math.prod(order + k for k in range(start, min(start + 4, sides))))
                for start in range(0, sides, 4)
            )
        if self.kind == "cells":
            return math.lgamma(self.parts) - sides * jnp.log(order)
        return jnp.zeros_like(order)

    def log_factor(self, part: Any, power: Array, order: Array) -> Array:
        if self.kind == "symmetric":
            return jnp.zeros_like(power)
        if self.kind == "cells":
            shares = jnp.asarray(_log_shares_inside(self.parts - 1), power.dtype)
            inside = shares.at[power.astype(jnp.int32)].get(mode="clip")
            return jnp.where(part == self.parts - 1, inside, 0.0)
        mass = self._cdf_at((power + 1) / order) - self._cdf_at(power / order)
        return jnp.where(part == 0, jnp.log(jnp.maximum(mass, np.finfo(power.dtype).tiny)), 0.0)

    def propose(self, uniforms: Uniforms, powers: Array) -> Atoms:
        """Atoms anywhere in these components' cells."""
        return Atoms(powers)

    def judge(self, uniforms: Uniforms, atoms: Atoms, moved: Array) -> Atoms:
        """The atoms after a move of their exponents that heeded only `log_factor`."""
        return Atoms(moved)

    def draw(self, uniforms: Uniforms, order: Array) -> Atoms:
        """One atom at each of `order`."""
        (uniform,) = uniforms((len(order), self.parts))
        if self.kind == "symmetric" and self.parts > 2:
            return Atoms(_draw_evenly(order, uniform[:, 1:]))
        if self.cdf is None:
            shares = flat_shares(uniform)[:, :-1]
        else:
            shares = jnp.interp(uniform[:, :1], self.cdf, np.linspace(0, 1, _GRID + 1))
        first = jnp.minimum(jnp.floor(order[:, None] * shares), order[:, None] - 1)
        return Atoms(jnp.column_stack([first, order - 1 - first.sum(axis=1)]))

    def _cdf_at(self, u: Array) -> Array:
        cdf, place = jnp.asarray(self.cdf, u.dtype), jnp.clip(u, 0, 1) * _GRID
        below = jnp.minimum(place.astype(jnp.int32), _GRID - 1)
        return cdf[below] + (place - below) * (cdf[below + 1] - cdf[below])


def read_base(base: Any, domain: Domain) -> Base:
    """The base for a `Prior` that does not use a fitted one."""
    if base == "fitted":
        raise ValueError('A "fitted" base is for compositions, with a random order.')
    if not callable(base):
        return Base(base or "symmetric", domain.parts)
    if isinstance(domain, LabelledSimplex):
        raise ValueError('Only an interval takes a cdf as its base. Use "symmetric" or "cells".')
    grid = domain.from_unit(np.linspace(0, 1, _GRID + 1))
    values = as_numbers(base(grid), "The base's values")
    xp = namespace(values)
    values = xp.asarray(values)
    if values.shape != grid.shape or not (
        is_traced(values) or (np.diff(values).min() > -1e-6 and np.inf > values[-1] > values[0])
    ):
        raise ValueError("base must be a cdf: one value for each point, rising over the support.")
    return Base("cdf", 2, (values - values[0]) / (values[-1] - values[0]))


def _log_shares_inside(sides: int) -> np.ndarray:
    """The share of a cell inside the simplex, by the last exponent: the Irwin-Hall cdf."""
    return np.log(
        [
            float(
                Fraction(
                    sum((-1) ** j * math.comb(sides, j) * (t - j) ** sides for j in range(t)),
                    math.factorial(sides),
                )
            )
            for t in range(1, sides + 1)
        ]
    )


def flat_shares(uniform: Array) -> Array:
    return jnp.log(uniform) / jnp.log(uniform).sum(axis=1, keepdims=True)


def _draw_evenly(order: Array, uniform: Array) -> Array:
    """Stars and bars, with the bars drawn without replacement by Floyd's algorithm."""
    sides = uniform.shape[1]

    def add_bar(k: Array, bars: Array) -> Array:
        bar = jnp.floor(uniform[:, k] * (order + k))
        repeated = jnp.any(bars == bar[:, None], axis=1)
        return bars.at[:, k].set(jnp.where(repeated, order + k - 1, bar))

    bars = jnp.sort(lax.fori_loop(0, sides, add_bar, -jnp.ones_like(uniform)), axis=1)
    return jnp.diff(bars, axis=1, prepend=-1.0, append=(order + sides - 1)[:, None]) - 1
