"""`bootstrap`: the whole fit again, on many random reweightings of the rows."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.moments import Constraints
from jaxbern.constraints.reading import list_constraints
from jaxbern.draws import Draws, studentised_band
from jaxbern.estimation.fitting import Method, Support, default_estimator, fit, read_problem
from jaxbern.estimation.refits import map_refits, read_rows
from jaxbern.estimation.result import Fit
from jaxbern.inputs.weights import read_weights
from jaxbern.numerics.arrays import Numbers, as_key, as_size, is_traced, namespace

_MOST_ELEMENTS = 10**9


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Bootstrap(Draws):
    """Refits of one sample. A batch from `vmap` must be indexed before its methods are used.

    Attributes:
        fit: the fit to the sample itself.
        fits: the refits, with a leading axis. A plain call leaves out any that failed.
        failures: how many failed.
    """

    fit: Fit
    fits: Fit
    failures: Array
    _allows_for_bias: bool = dataclasses.field(default=False, metadata={"static": True})

    @property
    def density(self) -> Any:
        """That of `fit`."""
        return self.fit.density

    @property
    def draws(self) -> Any:
        """The refits' densities, as one distribution with batch shape `(draws,)`."""
        return self.fits.density

    @property
    def status(self) -> Array:  # type: ignore[override]
        return self.fit.status

    def band(
        self, points: Any, level: float = 0.95, simultaneous: bool = False
    ) -> tuple[Array, Array]:
        """The density's lower and upper bounds: at each point, or at all of them at once."""
        if not self._allows_for_bias:
            return super().band(points, level, simultaneous)
        return studentised_band(self.pdf(points), level, simultaneous)

    def __repr__(self) -> str:
        if is_traced(self) or np.ndim(self.status):
            return f"Bootstrap(shape={np.shape(self.status)})"
        return f"Bootstrap({self.fits.status.size:,} draws, {self.failures} failed, {self.fit})"


def bootstrap(
    key: Array,
    x: Any,
    draws: int = 1000,
    *,
    support: Support = None,
    order: int | None = None,
    method: Method = "likelihood",
    constraints: Constraints = (),
    counts: Any = None,
    sample_weight: Any = None,
    base: Any = None,
    max_order: int | None = None,
    point_masses: Any = "auto",
) -> Bootstrap:
    """Run the whole estimator again `draws` times. The keywords are those of `fit`.

    Each refit gives every observation an independent exponential weight (Rubin's Bayesian
    bootstrap). Resampling would make ties, which the choice of order reads as rounding. The
    refits of the default fit of one variable follow the data more closely than the fit does, so
    that their bands allow for its bias.
    """
    key = as_key(key)
    draws, constraints = (
        as_size(draws, "number of draws", 2, 10**6),
        list_constraints(constraints, True),
    )
    options = {"base": base, "max_order": max_order, "point_masses": point_masses}
    first = fit(x, support, order, method, constraints, counts, sample_weight, **options)
    if draws * sum(leaf.size for leaf in jax.tree.leaves(first)) > _MOST_ELEMENTS:
        raise ValueError(f"The refits would hold over {_MOST_ELEMENTS:,} numbers. Lower draws.")
    data = read_problem(x, support, method, constraints, counts, sample_weight, base)
    default = default_estimator(data, order, method, max_order, point_masses)
    refit: Callable[[Array], Fit]
    if default is not None:
        refit, rows = default.fit, len(default.summary.intervals.mass)
    else:
        rows = len(read_rows(x))
        weigh = _weigher(rows, *read_weights(x, rows, counts, sample_weight))

        def refit(key: Array) -> Fit:
            return fit(x, support, order, method, constraints, counts, weigh(key), **options)

    fits = map_refits(refit, jax.random.split(key, draws), rows)
    failures = draws - fits.ok.sum()
    if not is_traced(failures) and failures:
        if failures > draws - 2:
            raise ValueError(f"The refits failed. {fits.message}")
        warnings.warn(f"Failed refits are left out.\n{fits.message}", RuntimeWarning, stacklevel=2)
        fits = fits[np.flatnonzero(fits.ok)]
    return Bootstrap(first, fits, failures, default is not None)


def _weigher(
    rows: int, counts: Numbers | None, sample_weight: Numbers | None
) -> Callable[[Array], Array]:
    """From a key to a refit's `sample_weight`."""
    xp = namespace(counts, sample_weight)
    scale = (
        1.0 if sample_weight is None else xp.where(counts is None or counts > 0, sample_weight, 0.0)
    )
    scale /= xp.max(scale)
    repeats = None if counts is None else jnp.maximum(counts, 1.0)

    def weigh(key: Array) -> Array:
        if repeats is None:
            return (jax.random.exponential(key, (rows,)) + 1e-9) * scale
        return (jax.random.gamma(key, repeats) / repeats + 1e-9) * scale

    return weigh
