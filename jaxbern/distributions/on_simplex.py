"""What the distributions on a simplex share. The closed forms are those of Dirichlet mixtures."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float
from numpyro.distributions import constraints

from jaxbern.distributions import dirichlets, regions, summaries
from jaxbern.distributions.mixture import Mixture
from jaxbern.distributions.on_interval import IntervalMixture
from jaxbern.distributions.parameters import as_leaf, normalise, not_positive
from jaxbern.distributions.parts import (
    Groups,
    Part,
    find_groups,
    group_labels,
    is_several,
    with_remainder,
)
from jaxbern.numerics.arrays import Numbers, as_numbers, as_size, is_traced, namespace
from jaxbern.numerics.derivatives import constant
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Labels, as_labels
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials.closure import locate, read_points, sums_to
from jaxbern.polynomials.dirichlet_evaluation import mixture, terms

MAX_DRAWS = 10**7


@entry_point
class SimplexMixture(Mixture):
    """Subclasses supply `concentration`, `parts` and the methods that raise here."""

    support = constraints.simplex
    _leaves = (*Mixture._leaves, "total")
    _settings = (*Mixture._settings, "labels")
    total: Array
    labels: Labels
    parts: int
    concentration: Array
    _order: int | None = None
    """The order, if the components are a whole lattice."""

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.parts,)

    @property
    def continuous(self) -> Self:
        """The distribution of the rows that have no zero."""
        return self

    @property
    @jax.jit
    def mean(self) -> Float[Array, "*batch parts"]:
        return dirichlets.mean(self.weights, self.concentration)

    @property
    @jax.jit
    def covariance_matrix(self) -> Float[Array, "*batch parts parts"]:
        return dirichlets.covariance(self.weights, self.concentration)

    @property
    def variance(self) -> Float[Array, "*batch parts"]:
        return jnp.diagonal(self.covariance_matrix, axis1=-2, axis2=-1)

    @property
    @jax.jit
    def centre(self) -> Float[Array, "*batch parts"]:
        """Aitchison's: the parts' geometric means, closed."""
        return dirichlets.centre(self.weights, self.concentration)

    @property
    @jax.jit
    def variation_matrix(self) -> Float[Array, "*batch parts parts"]:
        """Entry (i, j) is the variance of log(Y_i / Y_j)."""
        return dirichlets.variation(self.weights, self.concentration)

    @property
    def mode(self) -> Float[Array, "*batch parts"]:
        """Where the density of `continuous` is highest, by ascent from the best of some draws."""
        return summaries.find_simplex_mode(self.continuous)

    def entropy(self) -> Float[Array, "*batch"]:
        """The differential entropy of `continuous`, in nats, by the rule of `expect`."""
        return summaries.entropy(self.continuous)

    def pdf(self, value: Any) -> Array:
        """The density on the unit simplex, with respect to all the parts but the last.

        Rows must sum to 1 or to `total`, within 3%. Labelled columns are matched by name.
        """
        return self._density(self._read(value), in_logs=False)

    def log_prob(self, value: Any) -> Array:
        """The logarithm of `pdf`, finite wherever that is positive, however small."""
        return self._density(self._read(value), in_logs=True)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draws with shape `(*sample_shape, *batch_shape, parts)`."""
        return self._sample(key, tuple(sample_shape))

    def expect(self, function: Callable[[Array], ArrayLike]) -> Array:
        """E[function(Y)] for a function of one composition, by the rule of `Expectation`."""
        return dirichlets.expect(function, self.weights, self.concentration)

    def marginal(self, part: Part | Iterable[Part]) -> Any:
        """The distribution of one part; or, for several, of those parts and the remainder."""
        if is_several(part):
            return self.amalgamate([[each] for each in part])  # type: ignore[union-attr]
        return self.sum_of([part])  # type: ignore[list-item]

    def sum_of(self, parts: Iterable[Part]) -> IntervalMixture:
        """The distribution of the sum of some parts, on [0, 1]."""
        pair = self.amalgamate([parts])
        return pair._first_part(jnp.ones_like(self.total))

    def amalgamate(self, groups: Iterable[Part | Iterable[Part]]) -> "SimplexMixture":
        """The distribution of the sums of groups of parts. Parts left out make a last group."""
        found = with_remainder(find_groups(groups, self.parts, self.labels), self.parts)
        if len(found) < 2:
            raise ValueError("The sum of all the parts is always 1. Leave at least one out.")
        return self._regroup(found)

    def conditional(self, part: Part | None = None, *, given: Mapping[Part, ArrayLike]) -> Any:
        """The distribution of one part, given the shares of others: on [0, 1 - their sum].

        Without `part`, that of all the other parts, closed to sum to 1. Arrays of shares broadcast
        with the batch shape, and give a batch of distributions.
        """
        given = dict(given)
        known = find_groups([[key] for key in given], self.parts, self.labels)
        if self.parts - len(known) < 2:
            raise ValueError(
                f"{len(known)} of {self.parts} parts leave nothing random. Give fewer of them."
            )
        shares = [as_numbers(share, f"given[{key!r}]") for key, share in given.items()]
        xp = namespace(shares)
        shares = xp.stack(xp.broadcast_arrays(*shares), axis=-1)
        if xp is np and not ((shares.min(axis=-1) >= 0) & (shares.sum(axis=-1) < 1)).all():
            raise ValueError(
                f"given takes shares that are not negative and sum to less than 1, not {given}. "
                "Divide percentages by 100."
            )
        rest: Groups
        if part is None:
            rest = tuple((each,) for each in with_remainder(known, self.parts)[-1])
        else:
            named = find_groups([*known, [part]], self.parts, self.labels)
            rest = with_remainder(named, self.parts)[len(known) :]
        result, room, possible = self._condition(shares, known, rest)
        if not is_traced(possible) and not possible.all():
            raise ValueError(f"The density of {given} is 0 or infinite, so it has no conditional.")
        return result if part is None else result._first_part(room)

    def probability(
        self, region: Callable[[Array], ArrayLike], key: Array | None = None, draws: int = 250_000
    ) -> regions.Probability:
        """P(region(Y)) with its standard error, for a true-or-false function of one composition."""
        return regions.probability(region, self._draws(key, draws), self.total, self._sound)

    def density_level(
        self,
        probability: ArrayLike,
        key: Array | None = None,
        draws: int = 250_000,
        *,
        log: bool = False,
    ) -> Array:
        """The level c for which P(pdf(Y) >= c) is `probability`, by Monte Carlo; or log c.

        It is that of `continuous`. The shape is `(*probability.shape, *batch_shape)`.
        """
        inside = self.continuous
        return regions.level(probability, inside.log_prob(inside._draws(key, draws)), log)

    def _grouped(self, groups: Groups) -> Numbers:
        """The components' concentrations, summed in groups. A lattice's are NumPy integers."""
        raise NotImplementedError

    def _mix(self, values: Array, in_logs: bool, alpha: Numbers, **fields: Any) -> "SimplexMixture":
        """The mixture of the components `alpha`, which came from `_grouped`."""
        raise NotImplementedError

    def _first_part(self, high: Array) -> IntervalMixture:
        """The first of two parts, scaled to [0, high]."""
        raise NotImplementedError

    def _set_parameters(
        self, values: Numbers, batch: tuple[int, ...], dtype: np.dtype, bad: Numbers, total: Any
    ) -> None:
        """Set the weights or logits, which are NaN where `bad`, and the total."""
        total = as_numbers(total, "total")
        bad = bad | not_positive(total, "total")
        values = normalise(values, dtype, self._in_logs)
        if is_traced(bad):
            values = jnp.where(bad[..., None], jnp.nan, values)
        self._values = as_leaf(values, (*batch, values.shape[-1]), dtype)
        self.total = as_leaf(total, batch, dtype)

    def _set_labels(self, labels: Iterable[str] | None) -> None:
        self.labels = None if labels is None else as_labels(labels, "labels")
        if self.labels is not None and len(self.labels) != self.parts:
            raise ValueError(f"There are {self.parts} parts, but {len(self.labels)} labels.")

    def _describe_support(self) -> str:
        return f"parts={list(self.labels) if self.labels else self.parts}"

    def _interval_fields(self, high: Array) -> dict[str, Array]:
        """The fields of a part's distribution. Labels, like a total, suggest other units."""
        guarded = ~sums_to(self.total, 1) | (self.labels is not None)
        ceiling = jnp.where(guarded, 1 + 1e-6, jnp.inf).astype(high.dtype)
        return {"low": jnp.zeros_like(high), "high": high, "_ceiling": ceiling}

    def _read(self, value: Any) -> Numbers:
        return read_points(value, "value", self.parts, self.labels, self.total)

    def _locate(self, value: Array) -> tuple[Array, Array]:
        # With one total for each member of a batch, the points come back with the batch's axes.
        y, outside = locate(value.astype(float_dtype(value, self.total)), self.total)
        return y, outside & self._sound

    def _draws(self, key: Array | None, draws: int) -> Array:
        key = jax.random.key(0) if key is None else key
        return constant(self).sample(key, (as_size(draws, "number of draws", 1, MAX_DRAWS),))

    @functools.partial(jax.jit, static_argnames="in_logs")
    def _density(self, value: Array, in_logs: bool) -> Array:
        y, outside = self._locate(value)
        alpha = self.concentration.astype(y.dtype)
        inside = mixture(self._order, in_logs, self._polynomial(y.dtype), alpha, y)
        return jnp.where(outside, -jnp.inf if in_logs else 0.0, inside)

    @functools.partial(jax.jit, static_argnames="shape")
    def _sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        return dirichlets.draw(key, self.weights, self.concentration, shape)

    @functools.partial(jax.jit, static_argnames="groups")
    def _regroup(self, groups: Groups) -> "SimplexMixture":
        labels = group_labels(groups, self.labels)
        alpha = self._grouped(groups)
        return self._mix(self._values, self._in_logs, alpha, total=self.total, labels=labels)

    @functools.partial(jax.jit, static_argnames=("known", "rest"))
    def _condition(
        self, shares: Array, known: Groups, rest: Groups
    ) -> tuple["SimplexMixture", Array, Array]:
        """Within a component the closed rest is independent of the known parts. So each keeps its
        Dirichlet over the rest, and is reweighted by the density that it gives to the known ones.
        """
        dtype = self.total.dtype
        shares = shares.astype(dtype)
        room = 1 - shares.sum(axis=-1, keepdims=True)
        y = jnp.concatenate([shares, room], axis=-1)
        y = jnp.where((shares.min(axis=-1, keepdims=True) >= 0) & (room > 0), y, jnp.nan)
        alpha = jnp.asarray(self._grouped(with_remainder(known, self.parts)), dtype)
        coefficients, log_scales = polynomial = self._polynomial(dtype)
        shift = jax.lax.stop_gradient(mixture(None, True, polynomial, alpha, y))
        log_scales = jnp.zeros((), dtype) if log_scales is None else log_scales
        weights = coefficients * terms((), log_scales, alpha, y[..., None, :], shift[..., None])
        weights = jnp.where(jnp.isinf(shift)[..., None], jnp.nan, weights)
        total, room = (jnp.broadcast_to(a, shift.shape) for a in (self.total, room[..., 0]))
        result = self._mix(
            weights / weights.sum(axis=-1, keepdims=True),
            False,
            self._grouped(rest),
            total=total,
            labels=group_labels(rest, self.labels),
        )
        return result, room, ~jnp.isinf(shift)
