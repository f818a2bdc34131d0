"""`Counts`: multinomial draws from each row's own composition."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxbern.data.observed.compositions import ObservedCompositions, read_table
from jaxbern.data.observed.observations import Given, Reading
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.distributions.log_ratios.multinomial import (
    JEFFREYS,
    infer_shares,
    log_dirichlet_multinomial,
)
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import cast_floats, float_dtype, widen
from jaxbern.numerics.status import Checks, Status, checked


@entry_point
class Counts(ObservedCompositions):
    """A table with a column for each part, whose rows may have any totals.

    The density is that of the compositions behind the rows. Two columns, of successes and failures,
    are binomial data, and `density.marginal(0)` is then that of the rates.

    Example:
        >>> trials = jb.Counts({"hits": [1, 4, 9, 2], "misses": [9, 6, 11, 3]})
        >>> jb.fit(trials, order=5).density.marginal("hits").mean
        Array(0.33, dtype=float32)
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
        return jnp.exp(log_dirichlet_multinomial(self.table, concentration))

    @jax.jit
    def _score(self, density: Any) -> Array:
        return _infer(self, density)[0]


@jax.jit
def _infer(rows: Counts, density: Any) -> tuple[Array, Array]:
    """Each row's log-likelihood and mean shares. The density's chance of zeros is left out."""
    density = density.continuous
    normal = (density.location, density.spread) if isinstance(density, CompositionMixture) else None

    def one_lane(*arrays: Any) -> Any:
        return cast_floats(infer_shares(*widen(arrays)), density.weights.dtype)

    arrays = rows.table, density.weights, density.concentration, normal
    return each_lane(one_lane, rows.table.size * density.parts)(*arrays)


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
