"""`CompositionMixture`."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.distributions.log_ratios import nodes
from jaxbern.distributions.log_ratios.atoms import Atoms
from jaxbern.distributions.log_ratios.densities import log_density
from jaxbern.distributions.log_ratios.part import PartMixture
from jaxbern.distributions.log_ratios.regroup import regroup
from jaxbern.distributions.on_simplex import SimplexMixture
from jaxbern.distributions.parts import Groups, group_labels
from jaxbern.distributions.point_masses import PointMasses
from jaxbern.numerics.closures import as_pytree
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Labels
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import cast_floats
from jaxbern.polynomials.cubature import at_each


@entry_point
class CompositionMixture(SimplexMixture):
    """A mixture of Dirichlet and logistic-normal atoms, in which parts may be exactly 0.

    The default fit and the default posterior of compositions make these. At a row with zeros, `pdf`
    is the probability of that pattern times the density of the other parts.

    Attributes:
        weights: those of the Dirichlet atoms, and then those of the normal ones.
        concentration: of the Dirichlet atoms.
        location, spread: a normal atom draws softmax(location + spread @ z), for a standard z.
        absence: each atom drops each part with this probability, unless that would drop them all.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    _leaves = (*SimplexMixture._leaves, *Atoms._fields[1:])
    _settings = (*SimplexMixture._settings, "_nodes")
    absence: Array
    location: Array
    spread: Array
    _nodes: int = 4096
    """For each atom, where an integral has no closed form."""

    @classmethod
    def _template(cls, total: Array, labels: Labels) -> Self:
        """One that has no atoms yet."""
        blank = dict.fromkeys(cls._leaves)
        return cls._from_fields(**blank | {"total": total, "labels": labels})

    @property
    def parts(self) -> int:  # type: ignore[override]
        return self.absence.shape[-1]

    @property
    @jax.jit
    def continuous(self) -> Self:
        """The distribution of the rows that have no zero."""
        weights = self._atoms.inside() + np.finfo(self._values.dtype).tiny * self._values
        weights /= weights.sum(axis=-1, keepdims=True)
        return self._replace(_values=weights, absence=jnp.zeros_like(self.absence))

    @property
    @jax.jit
    def mean(self) -> Array:
        return self._average(_mean)

    @property
    @jax.jit
    def covariance_matrix(self) -> Array:
        def moments(each: nodes.Nodes) -> tuple[Array, Array]:
            gaps = each.points() - _mean(each)
            return _mean(each), jnp.matmul(gaps.T * each.weights, gaps, precision="highest")

        means, within = nodes.over_atoms(moments, self._atoms, self._nodes)
        gaps = means - jnp.sum(self._values[..., None] * means, axis=-2, keepdims=True)
        total = within + gaps[..., None] * gaps[..., None, :]
        return jnp.sum(self._values[..., None, None] * total, axis=-3)

    @property
    @jax.jit
    def centre(self) -> Array:
        return jax.nn.softmax(self._atoms.pair_moments()[0].mean(axis=-1))

    @property
    @jax.jit
    def variation_matrix(self) -> Array:
        return self._atoms.pair_moments()[1]

    def expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        points = jax.ShapeDtypeStruct((self._nodes, self.parts), self._values.dtype)
        return self._expect(as_pytree(functools.partial(at_each, function), points))

    @jax.jit
    def _expect(self, function: Callable[[Array], Array]) -> Array:
        def of_atom(each: nodes.Nodes) -> Array:
            return jnp.sum(each.weights * jnp.where(each.weights > 0, function(each.points()), 0))

        return self._average(of_atom)

    def _average(self, function: Callable[[nodes.Nodes], Array]) -> Array:
        each = nodes.over_atoms(function, self._atoms, self._nodes)
        weights = jnp.expand_dims(self._values, range(self._values.ndim, each.ndim))
        return jnp.sum(weights * jnp.where(weights == 0, 0, each), axis=self._values.ndim - 1)

    @property
    def _atoms(self) -> Atoms:
        return Atoms(self._values, self.absence, self.concentration, self.location, self.spread)

    def _with_atoms(self, atoms: Atoms) -> Self:
        return self._replace(_values=atoms.weights, **dict(list(atoms._asdict().items())[1:]))

    def _broadcast(self, batch: tuple[int, ...]) -> Self:
        axes = len(self.batch_shape)
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, batch + leaf.shape[axes:]), self)

    def _of_each(self, function: Callable[..., Any], elements: int, *arrays: Any) -> Any:
        """`function(atoms, *arrays)` in float64, for each member of the batch."""
        dtype = jnp.result_type(*jax.tree.leaves((self._values, arrays)))
        mapped = each_lane(
            lambda *own: cast_floats(function(*cast_floats(own, np.float64)), dtype), elements
        )
        for _ in self.batch_shape:
            mapped = jax.vmap(mapped)
        return mapped(self._atoms, *arrays)

    @functools.partial(jax.jit, static_argnames="in_logs")
    def _density(self, value: Array, in_logs: bool) -> Array:
        y, outside = self._locate(value)
        shape = y.shape[:-1]
        split = len(shape) - len(self.batch_shape)
        count, batch = math.prod(shape[:split]), shape[split:]
        rows = jnp.moveaxis(y.reshape(count, *batch, self.parts), 0, -2)
        elements = (count + self.parts**2) * self._values.shape[-1]
        logs = self._broadcast(batch)._of_each(log_density, elements, rows)
        logs = jnp.where(outside, -jnp.inf, jnp.moveaxis(logs, -1, 0).reshape(shape))
        return logs if in_logs else jnp.exp(logs)

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return nodes.draw(key, self._atoms, shape)

    def _regroup(self, groups: Groups) -> Self:  # type: ignore[override]
        return self._onto(groups, None)

    def _condition(self, shares: Array, known: Groups, rest: Groups) -> tuple[Self, Array, Array]:  # type: ignore[override]
        shares = jnp.asarray(shares, self._values.dtype)
        given = jnp.sum(shares[..., None] * _members(known, self.parts), axis=-2)
        result = self._onto(rest, given)
        return result, jnp.broadcast_to(1 - given.sum(axis=-1), result.batch_shape), jnp.array(True)

    def _onto(self, groups: Groups, given: Array | None) -> Self:
        # The groups are an array, so that all of one number share a compilation.
        result = self._summed(_members(groups, self.parts), given)
        return result._replace(labels=group_labels(groups, self.labels))

    @jax.jit
    def _summed(self, members: Array, given: Array | None) -> Self:
        batch = np.broadcast_shapes(self.batch_shape, () if given is None else given.shape[:-1])
        if given is not None:
            sound = (given.min(axis=-1) >= 0) & (given.sum(axis=-1) < 1)
            given = jnp.broadcast_to(
                jnp.where(sound[..., None], given, np.nan), (*batch, self.parts)
            )
        each, members = self._broadcast(batch), jnp.broadcast_to(members, (*batch, *members.shape))
        function = functools.partial(regroup, nodes=self._nodes)
        elements = self._nodes * self._values.shape[-1] * self.parts
        return each._with_atoms(each._of_each(function, elements, members, given))

    @jax.jit
    def _first_part(self, high: Array) -> PartMixture:
        atoms = self._atoms
        shares = atoms.weights / atoms.not_empty()
        held = jnp.sum(shares[..., None] * atoms.absence * atoms.presence()[..., ::-1], axis=-2)
        ends = jnp.stack([jnp.zeros_like(high), high], axis=-1)
        return PartMixture._from_fields(
            _values=self.continuous._values,
            _masses=PointMasses(ends, held, atoms.inside().sum(axis=-1)),
            concentration=self.concentration,
            location=self.location[..., 0] - self.location[..., 1],
            scale=jnp.linalg.norm(self.spread[..., 0, :] - self.spread[..., 1, :], axis=-1),
            **self._interval_fields(high),
        )


def _mean(each: nodes.Nodes) -> Array:
    return jnp.sum(each.weights[:, None] * each.points(), axis=0)


def _members(groups: Groups, parts: int) -> np.ndarray:
    return np.array([np.isin(np.arange(parts), group) for group in groups])
