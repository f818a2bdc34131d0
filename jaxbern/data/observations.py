"""The kinds of observation."""

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxbern.domains.components import BetaComponents, Components
from jaxbern.domains.interval import Interval
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import widen
from jaxbern.numerics.records import Record

MAX_TABLE = 10**8
"""The limit on rows times components, where each row's likelihood under each is held."""

MAX_TABLE_ORDER = 500
"""The solver then takes every component at once, and its work grows as their number cubed."""


class Observations(Record):
    """Rows of one variable that were not observed exactly. A subclass's fields hold the rows.

    The likelihood fit at a given order takes any kind, with constraints, weights and a base.
    """

    @property
    def typical_values(self) -> ArrayLike:
        """One possible value for each row. They are checked against the support, and set a base."""
        raise NotImplementedError

    def likelihoods(self, components: Components) -> Array:
        """Each row's likelihood under each component, with shape `(rows, components)`."""
        raise NotImplementedError


def tabulate_likelihoods(rows: Observations, domain: Interval, order: int, count: int) -> Array:
    """The likelihoods of so many rows under a `Bernstein`'s components, in float64."""
    if order > MAX_TABLE_ORDER or count * order > MAX_TABLE:
        raise ValueError(
            f"{type(rows).__name__} takes an order of at most {MAX_TABLE_ORDER}, and at most "
            f"{MAX_TABLE:,} rows times the order. Merge equal rows, and pass counts."
        )
    return _tabulate(rows, BetaComponents.on(domain, order))


@jax.jit
def _tabulate(rows: Observations, components: BetaComponents) -> Array:
    def one_lane(rows: Observations, components: BetaComponents) -> Array:
        return widen(rows).likelihoods(widen(components))

    elements = components.order * sum(leaf.size for leaf in jax.tree.leaves(rows))
    return each_lane(one_lane, elements)(rows, components)
