"""The Bernstein distribution on a simplex, with a weight for every point of the lattice."""

import functools
from collections.abc import Iterable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from jaxbern.distributions.bernstein import Bernstein
from jaxbern.distributions.dirichlet_mixture import DirichletMixture
from jaxbern.distributions.on_interval import IntervalMixture
from jaxbern.distributions.on_simplex import SimplexMixture
from jaxbern.distributions.parameters import choose_values, read_values
from jaxbern.distributions.parts import Groups, sum_groups
from jaxbern.numerics.arrays import Numbers, as_order
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import float_dtype
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.dirichlet_evaluation import mixture
from jaxbern.polynomials.horner import Polynomial
from jaxbern.polynomials.lattice_elevation import onto_lattice
from jaxbern.polynomials.lattices import (
    MAX_COMPONENTS,
    accumulate,
    as_parts,
    count_components,
    exponents,
    order_of,
    order_with,
    require_listable,
)


@entry_point
class SimplexBernstein(SimplexMixture):
    """pdf(y) = sum_alpha weights_alpha Dirichlet(y | alpha), over `lattice(order, parts)`.

    Args:
        weights: shape `(..., components)`, not negative. They are divided by their sum, and their
            number gives the order.
        parts: the number of parts.
        logits, labels, total, validate_args: as for `DirichletMixture`.

    Example:
        >>> flat = jb.SimplexBernstein([1, 1, 1], parts=3)
        >>> flat.order, flat.pdf([0.2, 0.3, 0.5])
        (2, Array(2., dtype=float32))
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"weights": constraints.simplex}
    _settings = (*SimplexMixture._settings, "parts")

    def __init__(
        self,
        weights: ArrayLike | None = None,
        parts: int | None = None,
        *,
        logits: ArrayLike | None = None,
        labels: Iterable[str] | None = None,
        total: ArrayLike = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        given, self._in_logs = choose_values(weights, logits)
        values, self.parts = read_values(given, self._in_logs), as_parts(parts)
        order_of(values.shape[-1], self.parts)
        self._set_parameters(values, values.shape[:-1], float_dtype(values), np.False_, total)
        self._set_labels(labels)

    @property
    def order(self) -> int:
        """One more than the degree of the density."""
        return order_with(self._values.shape[-1], self.parts)

    _order = order

    @property
    def concentration(self) -> Array:  # type: ignore[override]
        """`lattice(order, parts)`, as floats."""
        return jnp.asarray(exponents(self.order, self.parts) + 1, self._values.dtype)

    def cdf(self, value: Any) -> Array:
        """P(Y_l <= value_l for every part but the last). NaN outside the simplex.

        This is Definition 2 of Barrientos, Jara & Quintana, and takes points as `pdf` does.
        """
        return self._cdf(self._read(value))

    def elevate(self, order: int) -> "SimplexBernstein":
        """The same distribution at a higher order. Logits become plain weights."""
        order = as_order(order, MAX_ORDER)
        if order < self.order:
            raise ValueError(f"Elevation cannot lower the order from {self.order} to {order}.")
        require_listable(order, self.parts)
        return self._elevate(order)

    def _describe_form(self) -> str:
        return f"order={self.order}"

    def _grouped(self, groups: Groups) -> Numbers:
        return sum_groups(np, exponents(self.order, self.parts) + 1, groups)

    def _mix(self, values: Array, in_logs: bool, alpha: Numbers, **fields: Any) -> SimplexMixture:
        orders, parts = (alpha - 1).sum(axis=1) + 1, alpha.shape[1]
        least, order = int(orders.min()), int(orders.max())
        if count_components(order, parts) > MAX_COMPONENTS:
            return DirichletMixture._mix(values, in_logs, alpha, **fields)
        weights = onto_lattice(jnp.exp(values) if in_logs else values, alpha - 1, least, order)
        return self._from_fields(_values=weights, parts=parts, **fields)

    def _first_part(self, high: Array) -> IntervalMixture:
        return Bernstein._from_fields(_values=self._values, **self._interval_fields(high))

    @functools.partial(jax.jit, static_argnames="order")
    def _elevate(self, order: int) -> "SimplexBernstein":
        weights = onto_lattice(self.weights, exponents(self.order, self.parts), self.order, order)
        return self._replace(_values=weights, _in_logs=False)

    @jax.jit
    def _cdf(self, value: Array) -> Array:
        """For j the first d parts of alpha, Multinomial(j) is Dirichlet(alpha) prod_l y_l / j_l."""
        y, outside = self._locate(value)
        alpha = self.concentration.astype(y.dtype)
        below = accumulate(self.weights.astype(y.dtype), self.order, self.parts)
        polynomial = Polynomial(below / alpha[:, :-1].prod(axis=1))
        inside = y[..., :-1].prod(axis=-1) * mixture(self.order, False, polynomial, alpha, y)
        return jnp.where(outside, jnp.nan, inside)
