"""The prior, as users state it."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import numpyro.distributions as dist
from jax.typing import ArrayLike

from jaxbern.distributions.parameters import not_positive
from jaxbern.numerics.arrays import as_order, as_scalar, as_size
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER

MAX_ATOMS = 1024


@dataclasses.dataclass(frozen=True)
class Prior:
    """G ~ DP(M, base) and an order k. Given k, the weights are Dirichlet(M base(cell)).

    With no field set, `sample_posterior` at a random order uses its default prior instead.

    Attributes:
        concentration: M. A number fixes it. A NumPyro distribution is its prior, on 0.001 to 1,000.
            None learns it, under Gamma(2, 1).
        max_order: the largest order. None takes it from the spacing of the distinct rows; under
            `jit` or `vmap` it is then 200 on an interval and 1,000 on a simplex.
        order_prior: `"log-uniform"`, with mass proportional to 1 / k; `"uniform"`; a NumPyro
            distribution such as `Poisson(30)`; or a function from a vector of orders to log-masses.
            None is `"log-uniform"`, or 1 / sqrt(k) under a fitted base.
        shared_order: True gives all the atoms one order, as in the paper. False gives each its own.
        base: `"symmetric"` gives every component the same mass. `"cells"` gives each the volume of
            its cell, as in the paper. On an interval it may be a cdf, in the data's units. For
            compositions with a random order, `"fitted"` follows the rows' log-ratios. None is
            `"symmetric"`, unless M and each atom's order are left to compositions of three parts
            or more: then they choose the base too.
        atoms: how many atoms stand for G. None chooses them from M and the number of rows.

    Example:
        >>> paper = jb.Prior(1.0, max_order=150, order_prior="uniform", shared_order=True)
        >>> paper.is_default
        False
    """

    concentration: Any = None
    max_order: int | None = None
    order_prior: Literal["log-uniform", "uniform"] | Callable[[Any], ArrayLike] | Any = None
    shared_order: bool = False
    base: Literal["symmetric", "cells", "fitted"] | Callable[[Any], ArrayLike] | None = None
    atoms: int | None = None

    def __post_init__(self) -> None:
        if not self.learns_concentration:
            not_positive(as_scalar(self.concentration, "concentration"), "concentration")
        if self.max_order is not None:
            as_order(self.max_order, MAX_SIMPLEX_ORDER)
        if self.atoms is not None:
            as_size(self.atoms, "number of atoms", 2, MAX_ATOMS)
        if not callable(self.order_prior) and self.order_prior not in (
            None,
            "log-uniform",
            "uniform",
        ):
            raise ValueError(
                'order_prior must be "log-uniform", "uniform", a distribution such as '
                f"numpyro.distributions.Poisson(30), or a function, not {self.order_prior!r}."
            )
        if not callable(self.base) and self.base not in (None, "symmetric", "cells", "fitted"):
            raise ValueError(
                f'base must be "symmetric", "cells", "fitted" or a cdf, not {self.base!r}.'
            )

    @property
    def is_default(self) -> bool:
        """Whether nothing at all is stated."""
        stated = self.concentration, self.max_order, self.order_prior, self.base, self.atoms
        return all(each is None for each in stated) and not self.shared_order

    def fits_base(self, parts: int) -> bool:
        """Whether compositions with a random order get a fitted base."""
        is_free = self.concentration is None and not self.shared_order and parts > 2
        return is_free if self.base is None else self.base == "fitted"

    @property
    def learns_concentration(self) -> bool:
        return self.concentration is None or isinstance(self.concentration, dist.Distribution)

    @property
    def concentration_prior(self) -> Any:
        """The distribution of M, or its value if it is fixed."""
        return dist.Gamma(2.0, 1.0) if self.concentration is None else self.concentration
