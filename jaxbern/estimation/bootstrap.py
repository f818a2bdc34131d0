"""`bootstrap`: the whole fit again, on many random reweightings of the rows."""

import dataclasses
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.constraints.moments import Constraints
from jaxbern.constraints.reading import list_constraints
from jaxbern.draws import Draws
from jaxbern.estimation.fitting import Method, Support, fit
from jaxbern.estimation.result import Fit
from jaxbern.inputs.compositions import has_parts
from jaxbern.inputs.weights import read_column, read_weights
from jaxbern.numerics.arrays import as_key, as_size, is_traced, namespace
from jaxbern.numerics.frames import read_labelled

_ELEMENTS_AT_ONCE = 2_000_000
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
) -> Bootstrap:
    """Refit the base, the order and the weights `draws` times. The keywords are those of `fit`.

    Each refit gives every observation an independent exponential weight (Rubin's Bayesian
    bootstrap). Resampling would make ties, which the choice of order reads as rounding.
    """
    key = as_key(key)
    draws, constraints = (
        as_size(draws, "number of draws", 2, 10**6),
        list_constraints(constraints, True),
    )
    first = fit(
        x,
        support,
        order,
        method,
        constraints,
        counts,
        sample_weight,
        base=base,
        max_order=max_order,
    )
    if not first.density.event_shape:
        # The refits are traced, so they cannot find for themselves that they need these.
        base = "fitted" if base is None and first.density.base is not None else base
        max_order = first.density.order if order is None else None
    if draws * sum(leaf.size for leaf in jax.tree.leaves(first)) > _MOST_ELEMENTS:
        raise ValueError(f"The refits would hold over {_MOST_ELEMENTS:,} numbers. Lower draws.")
    rows = len(read_labelled(x, "x")[0] if has_parts(x) else read_column(x, "x"))
    repeats, scale = read_weights(x, rows, counts, sample_weight)
    xp = namespace(repeats, scale)
    scale = 1.0 if scale is None else xp.where(repeats is None or repeats > 0, scale, 0.0)
    scale /= xp.max(scale)
    repeats = None if repeats is None else jnp.maximum(repeats, 1.0)

    def refit(key: Array) -> Fit:
        if repeats is None:
            noise = jax.random.exponential(key, (rows,)) + 1e-9
        else:
            noise = jax.random.gamma(key, repeats) / repeats + 1e-9
        weights = noise * scale
        return fit(
            x, support, order, method, constraints, counts, weights, base=base, max_order=max_order
        )

    batches = -(-draws * rows // _ELEMENTS_AT_ONCE)
    keys = jax.random.split(key, (batches, -(-draws // batches)))
    fits = jax.tree.map(lambda *each: jnp.concatenate(each)[:draws], *map(jax.vmap(refit), keys))
    failures = draws - fits.ok.sum()
    if not is_traced(failures) and failures:
        if failures > draws - 2:
            raise ValueError(f"The refits failed. {fits.message}")
        warnings.warn(f"Failed refits are left out.\n{fits.message}", RuntimeWarning, stacklevel=2)
        fits = fits[np.flatnonzero(fits.ok)]
    return Bootstrap(first, fits, failures)
