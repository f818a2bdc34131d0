"""A few Dirichlet atoms: the sparse form of a density on a simplex."""

from collections.abc import Iterable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from jaxbern.distributions.beta_mixture import BetaMixture
from jaxbern.distributions.on_simplex import SimplexMixture
from jaxbern.distributions.parameters import as_leaf, choose_values, not_positive, read_values
from jaxbern.distributions.parts import Groups, sum_groups
from jaxbern.numerics.arrays import Numbers, as_numbers
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials.lattices import as_parts


@entry_point
class DirichletMixture(SimplexMixture):
    """pdf(y) = sum_k weights_k Dirichlet(y | concentration_k).

    Args:
        weights: shape `(..., atoms)`, not negative. They are divided by their sum.
        concentration: shape `(..., atoms, parts)`, any positive numbers.
        logits: unnormalised log-weights, in place of `weights`.
        labels: the parts' names. Labelled points are then matched by name.
        total: a sum, such as 100, that points may have in place of 1.
        validate_args: accepted for NumPyro's sake. Concrete parameters are always checked, and bad
            traced ones give NaN.

    Example:
        >>> density = jb.DirichletMixture([1, 1], [[8, 1, 1], [2, 4, 4]])
        >>> density.mean
        Array([0.5 , 0.25, 0.25], dtype=float32)
    """

    arg_constraints: ClassVar[dict[str, Any]] = {
        "weights": constraints.simplex,
        "concentration": constraints.independent(constraints.positive, 2),
    }
    _leaves = (*SimplexMixture._leaves, "concentration")

    def __init__(
        self,
        weights: ArrayLike | None = None,
        concentration: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
        labels: Iterable[str] | None = None,
        total: ArrayLike = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        given, self._in_logs = choose_values(weights, logits)
        values, alpha = (
            read_values(given, self._in_logs),
            as_numbers(concentration, "concentration"),
        )
        if alpha.ndim < 2 or alpha.shape[-2] != values.shape[-1] or not values.shape[-1]:
            raise ValueError(
                f"concentration needs shape (..., {values.shape[-1]}, parts), one row for each of "
                f"at least one weight, but has shape {alpha.shape}."
            )
        as_parts(alpha.shape[-1])
        dtype = float_dtype(values, alpha)
        batch = np.broadcast_shapes(values.shape[:-1], alpha.shape[:-2])
        bad = not_positive(alpha, "concentration").any(axis=(-2, -1))
        self._set_parameters(values, batch, dtype, bad, total)
        self.concentration = as_leaf(alpha, (*batch, *alpha.shape[-2:]), dtype)
        self._set_labels(labels)

    @property
    def parts(self) -> int:  # type: ignore[override]
        return self.concentration.shape[-1]

    def _grouped(self, groups: Groups) -> Numbers:
        return sum_groups(jnp, self.concentration, groups)

    @classmethod
    def _mix(cls, values: Array, in_logs: bool, alpha: Numbers, **fields: Any) -> SimplexMixture:
        alpha = jnp.broadcast_to(alpha.astype(values.dtype), (*values.shape, alpha.shape[-1]))
        return cls._from_fields(_values=values, _in_logs=in_logs, concentration=alpha, **fields)

    def _first_part(self, high: Array) -> BetaMixture:
        return BetaMixture._from_fields(
            _values=self._values,
            _in_logs=self._in_logs,
            concentration=self.concentration,
            **self._interval_fields(high),
        )
