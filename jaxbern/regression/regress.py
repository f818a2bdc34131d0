"""`regress`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbern.data.observed.observations import Observations
from jaxbern.data.weights import capacity, require_aligned
from jaxbern.domains.reading import Support
from jaxbern.numerics.arrays import Numbers, as_key, is_traced, namespace, on_host
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.precision import cast_floats
from jaxbern.numerics.status import Checks, Status, keeping_first
from jaxbern.regression.covariates import in_precision, read_covariates
from jaxbern.regression.model import Regression, known_means
from jaxbern.regression.networks import Design
from jaxbern.regression.reading import ATOMS, fit_scales, masses_of, read_response
from jaxbern.regression.training import FOLDS, Rows, train

_FEWEST_PADDED = 256
"""All samples up to this size share one compilation."""


@entry_point
def regress(
    y: Table | Observations,
    covariates: Table,
    support: Support = None,
    *,
    counts: Table | None = None,
    sample_weight: Table | None = None,
    mean: Callable[[Any], Any] | None = None,
    key: Array | None = None,
    progress: bool = True,
) -> Regression:
    """Estimate the whole distribution of `y` as a function of the covariates, with no tuning.

    Its location, spread, shape and point masses may all change. Models from a constant to a small
    network are trained on five folds, and weighted by how well they predict the rows held out.

    Args:
        y: one variable, rows of a composition, or `Censored` rows.
        covariates: a data frame, a dict of columns, or an array with a row for each of `y`. Text
            and categorical columns are categories.
        support: as for `fit`.
        counts, sample_weight: as for `fit`.
        mean: the conditional mean, if it is known. It gets covariates as you pass them, here and in
            `predict`, and returns a value or a composition for each row.
        key: draws the folds and the networks' start. The default is fixed.
        progress: whether a long call shows a progress bar. There is none under `jit` or `vmap`.

    Returns:
        A `Regression`, whose `predict` gives a density for each row of covariates.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> dose = rng.uniform(1, 5, 200)
        >>> model = jb.regress(rng.gamma(4, dose / 4), {"dose": dose}, support=(0, np.inf))
        >>> model.predict({"dose": [2.0, 4.0]}).mean.round()
        Array([2., 4.], dtype=float32)
    """
    key = jax.random.key(0) if key is None else as_key(key)
    problem = read_response(y, support, counts, sample_weight)
    require_aligned(y, covariates, "covariates")
    mass, dtype, checks = masses_of(problem), problem.domain.dtype, Checks()
    kept = mass > 0
    table, columns, status = read_covariates(covariates, kept=kept)
    checks.refuse(
        kept.sum() < FOLDS,
        Status.NO_DATA,
        lambda: f"A regression needs at least {FOLDS} rows, not {kept.sum()}.",
    )
    # A dropped row takes the covariates of one that is kept.
    xp = namespace(table, mass)
    table = xp.where(kept[:, None], table, xp.asarray(table)[xp.argmax(kept)])
    table = in_precision(table, columns, dtype)
    head, scaling = fit_scales(problem, table, columns, ATOMS)
    assert scaling is not None
    design = cast_floats(Design(head, scaling, columns), dtype)
    response = problem.observations or problem.sample.values.astype(dtype)
    rows = Rows(response, table, known_means(mean, design.head, covariates, len(table)), mass)
    trained = train(key, design, rows if is_traced(rows) else _padded(rows), bool(progress))
    status = keeping_first(problem.sample.status, keeping_first(status, checks.status))
    layers, weights, scores = cast_floats(jax.tree.map(on_host, trained), dtype)
    return jax.device_put(Regression(weights, scores, status, design, layers, mean))


def _padded(rows: Rows) -> Rows:
    """With rows of no mass added, so that nearby sizes share a compilation."""
    count = len(rows.mass)
    extra = capacity(max(count, _FEWEST_PADDED)) - count

    def pad(array: Numbers) -> np.ndarray:
        return np.pad(array, [(0, extra)] + [(0, 0)] * (array.ndim - 1), "edge")

    return jax.tree.map(pad, rows)._replace(mass=np.pad(rows.mass, (0, extra)))
