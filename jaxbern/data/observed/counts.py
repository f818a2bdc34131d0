"""`Counts`: multinomial draws from each row's own composition."""

import functools
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jaxbern.data.observed.compositions import ObservedCompositions, read_table
from jaxbern.data.observed.observations import Given, Reading
from jaxbern.distributions.log_ratios.densities import make_normals, over_rows
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.distributions.log_ratios.multinomial import (
    JEFFREYS,
    given_counts,
    log_dirichlet_sequence,
    log_sequences,
)
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.lanes import each_lane, when
from jaxbern.numerics.precision import TINY, cast_floats, float_dtype, widen
from jaxbern.numerics.status import Checks, Status, checked

_NEGLIGIBLE = 1e-9
"""An atom with less weight is passed over. Most of a default density's have far less."""


@entry_point
class Counts(ObservedCompositions):
    """A table with a column for each part, whose rows may have any totals.

    The density is that of the compositions behind the rows. Two columns, of successes and failures,
    are binomial data, and `density.marginal(0)` is then that of the rates.
    """

    table: Numbers

    def read(self, given: Given) -> Reading:
        table, labels = read_table(self.table, "The table of Counts", given.labels)
        kept = given.kept(self.table, len(table))
        found = _check(table, kept, dtype=float_dtype(table), is_sample=given.is_sample)
        return Reading(Counts(found.table), found.typical, given.counts, found.status, labels)

    def posterior_mean(self, density: Any) -> Float[Array, "rows parts"]:
        """Each row's mean shares, given its counts and with `density` as their prior."""
        reading = self._read_for(density)
        rows: Any = reading.rows
        has_counts = rows.table.any(axis=1, keepdims=True)
        means = jnp.where(has_counts, _infer(rows, density)[1], density.continuous.mean)
        return jnp.where(reading.status == Status.OK, means, np.nan)

    def likelihoods(self, concentration: Any) -> Array:
        return jnp.exp(log_likelihoods(self.table, concentration))

    @jax.jit
    def _score(self, density: Any) -> Array:
        return _infer(self, density)[0]


def log_likelihoods(table: Array, concentration: Array) -> Array:
    """Under Dirichlet atoms, with shape (rows, atoms)."""

    def of_rows(rows: Array) -> Array:
        return log_dirichlet_sequence(concentration, rows[:, None]) + log_sequences(rows)[:, None]

    return over_rows(of_rows, table, concentration.size)


@jax.jit
def _infer(rows: Counts, density: Any) -> tuple[Array, Array]:
    """Each row's log-likelihood and mean shares. The density's chance of zeros is left out."""
    density = density.continuous
    normal = (density.location, density.spread) if isinstance(density, CompositionMixture) else None

    def one_lane(*arrays: Any) -> Any:
        return cast_floats(infer_shares(*widen(arrays)), density.weights.dtype)

    arrays = rows.table, density.weights, density.concentration, normal
    return each_lane(one_lane, rows.table.size * density.parts)(*arrays)


def infer_shares(
    table: Array, weights: Array, concentration: Array, normal: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """For one lane: the rows' log-likelihoods and mean shares, under Dirichlet and normal atoms.

    The heaviest atoms come first, so that the lanes of a batch stop at about the same one.
    """

    def of_dirichlet(place: Array, rows: Array) -> Array:
        after = concentration[place] + rows
        logs = log_dirichlet_sequence(concentration[place], rows) + log_sequences(rows)
        return jnp.column_stack([logs, after / after.sum(axis=1, keepdims=True)])

    def of_normal(place: Array, rows: Array) -> Array:
        assert normal is not None
        location, spread = (each[place] for each in normal)
        amounts = given_counts(make_normals(location, spread @ spread.T), rows)
        return jnp.column_stack([amounts.log_likelihood, amounts.shares])

    def add_all(sums: tuple[Array, Array], of_atom: Any, weights: Array) -> tuple[Array, Array]:
        def add(sums: tuple[Array, Array], place: Array) -> tuple[Array, Array]:
            found = over_rows(functools.partial(of_atom, place), table, table.shape[1] ** 2)
            own = found[:, 0] + jnp.log(weights[place] + TINY)
            total = jnp.logaddexp(sums[0], own)
            return total, sums[1] + jnp.exp(own - total)[:, None] * (found[:, 1:] - sums[1])

        def step(sums: tuple[Array, Array], place: Array) -> tuple[tuple[Array, Array], None]:
            return when(~(weights[place] < _NEGLIGIBLE), lambda: add(sums, place), sums), None

        return lax.scan(step, sums, jnp.argsort(-weights))[0]

    count, none = len(concentration), (jnp.full(len(table), -1e100), jnp.zeros_like(table))
    sums = add_all(none, of_dirichlet, weights[:count]) if count else none
    return sums if normal is None else add_all(sums, of_normal, weights[count:])


class _Checked(NamedTuple):
    table: Numbers
    typical: Numbers
    status: Numbers


@checked
def _check(
    xp: ModuleType, given: Numbers, kept: Numbers, *, dtype: np.dtype, is_sample: bool
) -> _Checked:
    checks, table = Checks(), xp.where(kept[:, None], given.astype(np.float64), 0.0)
    faulty = ~(xp.isfinite(table) & (table >= 0) & (table == xp.floor(table))).all(axis=1)
    checks.refuse_rows(
        given,
        faulty,
        Status.BAD_OBSERVATIONS,
        "Counts must be whole and not negative: {}. Shares and amounts go in as they are, or "
        "through jb.close.",
    )
    checks.refuse(
        (table.max() == 0) & kept.any(), Status.NO_DATA, lambda: "Every count in the table is 0."
    )
    checks.refuse(
        (table.sum(axis=1).max() == 1) & is_sample,
        Status.BAD_OBSERVATIONS,
        lambda: (
            "No row has more than one count, so nothing says how the compositions vary. Sum the "
            "rows that come from one composition."
        ),
    )
    typical = (table + JEFFREYS) / (table + JEFFREYS).sum(axis=1, keepdims=True)
    return _Checked(table.astype(dtype), typical.astype(dtype), checks.status)
