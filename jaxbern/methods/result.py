"""The result of a fit."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.distributions.mixture import Mixture
from jaxbern.methods.smooth.check import Misfit
from jaxbern.numerics.arrays import as_numbers, is_traced, take_batch
from jaxbern.numerics.derivatives import gate
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.status import Status


@entry_point
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Fit:
    """A fitted density. `vmap` and `fit_path` give every field leading axes, which `[]` indexes.

    Attributes:
        density: the estimate. Its weights are NaN where the fit failed.
        order: the order that was fitted.
        objective: the value of the method's objective; NaN where the fit failed.
        status: an integer from `Status`.
        boundary_mass: where the data chose the order, the shares of the observations that lie
            exactly on the low and the high bound; for compositions, that lack each part.
        misfit: for the default fit of one variable, the stretch where it contradicts its sample,
            with both shares there; or zeros.
    """

    density: Any
    order: Array
    objective: Array
    status: Array
    boundary_mass: Array | None = None
    misfit: Misfit | None = None

    @property
    def ok(self) -> Array:
        """Whether the fit succeeded."""
        return self.status == Status.OK

    @property
    def message(self) -> str:
        """The status in words; for a batch, how many fits have each. Not under `jit`."""
        codes, counts = np.unique(np.asarray(self.status), return_counts=True)
        if self.status.ndim == 0:
            return Status(codes[0]).message + f" ({self.misfit})" * int(codes[0] == Status.MISFIT)
        return "\n".join(
            f"{count:,} of {self.status.size:,}: {Status(code).message}"
            for code, count in zip(codes, counts, strict=True)
        )

    def select(self, scores: ArrayLike) -> "Fit":
        """The fit with the least score along the last axis, such as `pdca` gives for a path.

        Failed fits, and scores that are NaN or +inf, are passed over. If none is left, a plain call
        raises and a traced one returns a failed fit.
        """
        values = as_numbers(scores, "scores")
        if not self.status.ndim or values.shape != self.status.shape:
            raise ValueError(
                f"select needs a path of fits and one score for each, but the fits have shape "
                f"{self.status.shape} and the scores {values.shape}."
            )
        best, found = select_best(self, values)
        if not is_traced(found) and not self.status.ndim > 1 and not found:
            raise ValueError(f"No fit can be selected: {Status.NO_SCORE.message}.")
        return best

    def __getitem__(self, index: Any) -> "Fit":
        return take_batch(self, self.status.shape, index)

    def __repr__(self) -> str:
        if is_traced(self) or not hasattr(self.status, "shape"):
            return f"Fit(status={self.status})"
        if self.status.ndim:
            return f"Fit(shape={self.status.shape}, ok={np.sum(self.ok):,} of {self.status.size:,})"
        if not self.ok:
            return f"Fit(order={self.order}, failed: {self.message})"
        density = self.density
        if density.event_shape:
            support = density._describe_support()
        else:
            support = f"support=({density.low:g}, {density.high:g}){density._describe_masses()}"
        if self.boundary_mass is not None and self.boundary_mass.any():
            support += (
                f", boundary_mass=({', '.join(f'{each:.3g}' for each in self.boundary_mass)})"
            )
        return f"Fit(order={self.order}, {support}, objective={self.objective:g})"


class Plan(NamedTuple):
    """The orders to fit, and the shape of the result: () for one fit, (orders,) for a path."""

    orders: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def top(self) -> int:
        return max(self.orders)


def assemble_fit(
    template: Mixture, components: dict[str, Array], objective: Array, status: Array, plan: Plan
) -> Fit:
    """A `Fit` from a density without its components, and arrays with an axis over the orders."""
    dtype = jax.tree.leaves(template)[0].dtype
    density = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, objective.shape), template)
    density = density._replace(**{name: array.astype(dtype) for name, array in components.items()})
    status = jnp.broadcast_to(status, objective.shape).astype(jnp.int32)
    fit = make_fit(density, jnp.asarray(plan.orders, jnp.int32), objective, status)
    return jax.tree.map(lambda leaf: leaf.reshape((*plan.shape, *leaf.shape[1:])), fit)


def make_fit(density: Mixture, order: Array, objective: Array, status: Array) -> Fit:
    """A `Fit` in the precision of `density`, with NaN in place of a failed fit's numbers."""
    ok, weights = status == Status.OK, density.weights
    density = gate(ok, density._replace(_values=jnp.where(ok[..., None], weights, jnp.nan)))
    return Fit(density, order, jnp.where(ok, objective.astype(weights.dtype), jnp.nan), status)


@jax.jit
def select_best(fits: Fit, scores: Array) -> tuple[Fit, Array]:
    usable = fits.ok & (scores < jnp.inf)
    axis = scores.ndim - 1
    index = jnp.argmin(jnp.where(usable, scores, jnp.inf), axis=axis, keepdims=True)

    def take(array: Array) -> Array:
        where = jnp.expand_dims(index, range(scores.ndim, array.ndim))
        return jnp.take_along_axis(array, where, axis).squeeze(axis)

    best, found = jax.tree.map(take, fits), usable.any(axis)
    status = jnp.where(~found & fits.ok.any(axis), np.int32(Status.NO_SCORE), best.status)
    return make_fit(best.density, best.order, best.objective, status), found
