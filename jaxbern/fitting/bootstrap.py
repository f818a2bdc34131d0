"""`bootstrap`: the whole fit again, on many random reweightings of the rows."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbern.constraints.constraint import Constraints
from jaxbern.constraints.on_domains import list_constraints
from jaxbern.data.observed.censored import Binned
from jaxbern.data.observed.observations import Observations
from jaxbern.data.resampling import draw_row_weights
from jaxbern.data.ties import MassChoice
from jaxbern.data.weights import read_weights
from jaxbern.domains.reading import BaseChoice, Support
from jaxbern.fitting.draws import Draws, studentised_band
from jaxbern.fitting.fits import default_estimator, fit
from jaxbern.fitting.reading import read_problem
from jaxbern.fitting.refits import map_refits
from jaxbern.methods.result import Fit
from jaxbern.methods.table import MethodName, read_method
from jaxbern.numerics.arrays import Numbers, as_key, as_size, is_traced, namespace
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table

_MOST_ELEMENTS = 10**9


@entry_point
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


@entry_point
def bootstrap(
    key: Array,
    x: Table | Observations,
    draws: int = 1000,
    *,
    support: Support = None,
    order: int | None = None,
    method: MethodName = "likelihood",
    constraints: Constraints = (),
    counts: Table | None = None,
    sample_weight: Table | None = None,
    base: BaseChoice = None,
    max_order: int | None = None,
    point_masses: MassChoice = "auto",
    progress: bool = True,
) -> Bootstrap:
    """Run the whole estimator again `draws` times. The keywords are those of `fit`.

    Each refit gives every observation an independent exponential weight (Rubin's Bayesian
    bootstrap). Resampling would make ties, which the choice of order reads as rounding. The
    refits of the default fit of one variable follow the data more closely than the fit does, so
    that their bands allow for its bias. With `progress`, a long plain call shows a bar.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> boot = jb.bootstrap(jax.random.key(0), x, 200, support=(0, 1), order=4, method="wls")
        >>> low, high = boot.interval(lambda density: density.mean)
        >>> print(low < boot.density.mean < high)
        True
    """
    key = as_key(key)
    draws, constraints = (
        as_size(draws, "number of draws", 2, 10**6),
        list_constraints(constraints, True),
    )
    options: dict[str, Any] = {"base": base, "max_order": max_order, "point_masses": point_masses}
    first = fit(x, support, order, method, constraints, counts, sample_weight, **options)
    if draws * sum(leaf.size for leaf in jax.tree.leaves(first)) > _MOST_ELEMENTS:
        raise ValueError(f"The refits would hold over {_MOST_ELEMENTS:,} numbers. Lower draws.")
    problem = read_problem(x, support, constraints, counts, sample_weight, base)
    default = default_estimator(problem, order, read_method(method), max_order, point_masses)
    refit: Callable[[Array], Fit]
    if default is not None:
        refit, rows = default.fit, default.rows_per_refit
    else:
        rows = len(problem.sample.values)
        repeats = x.counts if isinstance(x, Binned) else counts
        weigh = _weigher(rows, *read_weights(x, rows, repeats, sample_weight))

        def refit(key: Array) -> Fit:
            return fit(x, support, order, method, constraints, counts, weigh(key), **options)

    progress = progress and not is_traced(key, first)
    fits = map_refits(refit, jax.random.split(key, draws), rows, progress, order is None)
    failures = draws - fits.ok.sum()
    if not is_traced(failures) and failures:
        if failures > draws - 2:
            raise ValueError(f"The refits failed. {fits.message}")
        warnings.warn(f"Failed refits are left out.\n{fits.message}", RuntimeWarning, stacklevel=3)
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
    return lambda key: draw_row_weights(key, rows, counts) * scale
