"""`leave_one_out`: how well the other rows predict each row."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxbern.constraints.constraint import Constraints
from jaxbern.constraints.on_domains import list_constraints
from jaxbern.data.weights import read_weights
from jaxbern.domains.reading import Support
from jaxbern.fitting.fits import fit
from jaxbern.fitting.reading import read_problem
from jaxbern.fitting.refits import map_refits, read_rows
from jaxbern.methods.problem import require_exact
from jaxbern.methods.table import MethodName
from jaxbern.numerics.arrays import is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.status import Status

MOST_ALONE = 1024
"""Each row needs a fit, so the time would grow as the square of their number, or faster."""

FOLDS = 32
"""More rows are left out in so many groups. Each fit then lacks 3% of them."""


@entry_point
def leave_one_out(
    x: Table,
    support: Support = None,
    order: int | None = None,
    method: MethodName = "likelihood",
    constraints: Constraints = (),
    counts: Table | None = None,
    sample_weight: Table | None = None,
    *,
    progress: bool = True,
    **options: Any,
) -> Float[Array, "rows"]:
    """Each row's log-density under a fit to the others. The arguments are those of `fit`.

    An outlier has a low value, which its own peak would hide in a fit to all the rows. Of a row
    with a count, one observation is left out. Past 1,024 rows, every 32nd is left out at once.
    With `progress`, a long plain call shows a bar.

    Returns:
        Shape `(n,)`. It is NaN for a row with a count or weight of 0.

    Raises:
        ValueError: as `fit` does, or if a fit to the other rows fails. Under `jit` or `vmap`, that
            row is NaN instead.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> print(jb.leave_one_out(x, (0, 1), 4, "wls").argmin())
        5
    """
    constraints = list_constraints(constraints, shapes=True)
    problem = read_problem(x, support, constraints, counts, sample_weight, options.get("base"))
    require_exact(problem, "leave_one_out")
    rows = jnp.asarray(read_rows(x))
    n = len(rows)
    repeats, weights = (
        jnp.ones(n) if each is None else jnp.asarray(each)
        for each in read_weights(x, n, counts, sample_weight)
    )
    folds = n if n <= MOST_ALONE else FOLDS
    members = np.arange(-(-n // folds)) * folds

    def without(fold: Array) -> tuple[Array, Array]:
        others = jnp.maximum(repeats - (jnp.arange(n) % folds == fold), 0)
        refit = fit(x, support, order, method, constraints, others, sample_weight, **options)
        return refit.density.log_prob(rows.at[members + fold].get(mode="clip")), refit.status

    progress = progress and not is_traced(rows, repeats, weights, support, constraints)
    logs, statuses = map_refits(without, jnp.arange(folds), n, progress, order is None)
    if not is_traced(statuses) and (failed := np.flatnonzero(statuses != Status.OK)).size:
        message = Status(int(statuses[failed[0]])).message
        raise ValueError(f"The fit without row {failed[0]} failed: {message}.")
    return jnp.where((repeats > 0) & (weights > 0), logs.T.ravel()[:n], jnp.nan)
