"""`Counts`: multinomial draws from each row's own composition."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln
from jaxtyping import Float

from jaxbern.data.observed.compositions import ObservedCompositions, read_table
from jaxbern.data.observed.observations import Given, Reading
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.chunks import rows_per_chunk
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype
from jaxbern.numerics.status import Checks, Status, checked

_JEFFREYS = 0.5
"""A typical composition adds this to each count."""


@entry_point
class Counts(ObservedCompositions):
    """A table with a column for each part, whose rows may have any totals.

    The density is that of the compositions behind the rows. Two columns, of successes and failures,
    are binomial data, and `density.marginal(0)` is then that of the rates.
    """

    table: Numbers

    def read(self, given: Given) -> Reading:
        table, labels = read_table(self.table, "The table of Counts", given.labels)
        found = _check(table, given.kept(self.table, len(table)), dtype=float_dtype(table))
        return Reading(Counts(found.table), found.typical, given.counts, found.status, labels)

    def posterior_mean(self, density: Any) -> Float[Array, "rows parts"]:
        """Each row's mean shares, given its counts and with `density` as their prior."""
        reading = self._read_for(density)
        return jnp.where(reading.status == Status.OK, _means(reading.rows, density), np.nan)

    def log_likelihoods(self, concentration: Array) -> Array:
        totals = concentration.sum(axis=1)
        own = gammaln(totals) - gammaln(concentration).sum(axis=1)

        def of_row(row: Array) -> Array:
            ways = gammaln(row.sum() + 1) - gammaln(row + 1).sum()
            return gammaln(concentration + row).sum(axis=1) - gammaln(totals + row.sum()) + ways

        size = min(rows_per_chunk(concentration.size), len(self.table))
        return own + lax.map(of_row, self.table, batch_size=size)


@jax.jit
def _means(rows: Counts, density: Any) -> Array:
    def means(rows: Any, joint: Array, concentration: Array) -> Array:
        totals = rows.table.sum(axis=1, keepdims=True) + concentration.sum(axis=1)
        shares = jax.nn.softmax(joint, axis=1) / totals
        return shares @ concentration + shares.sum(axis=1, keepdims=True) * rows.table

    return rows._over_atoms(means, density)


class _Checked(NamedTuple):
    table: Numbers
    typical: Numbers
    status: Numbers


@checked
def _check(xp: ModuleType, given: Numbers, kept: Numbers, *, dtype: np.dtype) -> _Checked:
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
    typical = (table + _JEFFREYS) / (table + _JEFFREYS).sum(axis=1, keepdims=True)
    return _Checked(table.astype(dtype), typical.astype(dtype), checks.status)
