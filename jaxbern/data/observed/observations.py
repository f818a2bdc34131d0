"""What every kind of observation gives."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxbern.data.weights import read_weights
from jaxbern.distributions.on_interval import IntervalMixture
from jaxbern.domains.components import BetaComponents, Densities, Whole
from jaxbern.domains.interval import Bounds, Interval
from jaxbern.domains.simplex import LabelledSimplex
from jaxbern.numerics.arrays import Numbers, as_numbers
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Labels, Table
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import widen
from jaxbern.numerics.records import Record
from jaxbern.numerics.status import Status
from jaxbern.polynomials.lattices import count_components, exponents

MAX_TABLE = 10**8
"""The limit on rows times components, where each row's likelihood under each is held."""

MAX_TABLE_COMPONENTS = 500
"""The solver then takes every component at once, and its work grows as their number cubed."""


class Given(NamedTuple):
    """What came with the rows."""

    bounds: Bounds | None = None
    counts: Table | None = None
    sample_weight: Table | None = None
    labels: Labels = None
    """The parts that are wanted, in their order."""
    is_sample: bool = False
    """Whether a density is to be fitted to the rows, and not only to score them."""

    def kept(self, column: Any, rows: int) -> Numbers:
        """Whether each row has a count and a weight. `column` may label the rows."""
        kept = np.ones(rows, bool)
        for each in read_weights(column, rows, self.counts, self.sample_weight):
            kept = kept if each is None else kept & (each != 0)
        return kept


class Reading(NamedTuple):
    rows: "Observations"
    """Checked, and in arrays."""
    typical_values: Numbers
    counts: Table | None
    status: Numbers = np.int32(Status.OK)
    labels: Labels = None


@entry_point
class Observations(Record):
    """Rows that were not observed exactly. A subclass's fields hold the rows.

    The likelihood fit and the posterior at a given order take any kind.
    """

    has_parts: ClassVar[bool] = False

    @property
    def typical_values(self) -> ArrayLike:
        """One possible value for each row. They are checked against the support, and set a base."""
        raise NotImplementedError

    def likelihoods(self, components: Densities) -> Array:
        """Each row's likelihood under each component, with shape `(rows, components)`."""
        raise NotImplementedError

    def chances(self, components: Densities) -> Array | None:
        """If the rows are truncated, the chance that each would have been seen, likewise."""
        return None

    def read(self, given: Given) -> Reading:
        """A fault raises if it is concrete, and sets the status if it is traced."""
        rows = self.with_numbers(as_numbers)
        return Reading(rows, rows.typical_values, given.counts)

    def log_likelihood(self, density: Any) -> Float[Array, "rows"]:
        """Each row's, under one of jaxbern's densities."""
        reading = self._read_for(density)
        return jnp.where(reading.status == Status.OK, reading.rows._score(density), np.nan)

    def _read_for(self, density: Any) -> Reading:
        if not isinstance(density, IntervalMixture) or density.batch_shape:
            raise ValueError(
                f"{type(self).__name__} needs one density of one variable, such as fit.density, "
                f"not {density!r}. For a batch, use jax.vmap."
            )
        return self.read(Given())

    @jax.jit
    def _score(self, density: Any) -> Array:
        """For rows that have been read."""
        own, chances = self.likelihoods(Whole(density)), self.chances(Whole(density))
        logs = jnp.log(own if chances is None else own / chances)
        return logs[:, 0].astype(density.low.dtype)

    def take(self, places: np.ndarray) -> Self:
        """These rows of a kind that has been read."""
        return jax.tree.map(lambda leaf: leaf[places], self)


class Likelihoods(NamedTuple):
    """With a row for each of the data's and a column for each component, in float64."""

    table: Array
    chances: Array | None


def tabulate_likelihoods(
    rows: Observations, domain: Interval | LabelledSimplex, order: int, count: int
) -> Likelihoods:
    """Those of so many rows, under the components of this order."""
    components = count_components(order, domain.parts)
    if components > MAX_TABLE_COMPONENTS or count * components > MAX_TABLE:
        raise ValueError(
            f"{type(rows).__name__} takes at most {MAX_TABLE_COMPONENTS} components and "
            f"{MAX_TABLE:,} rows times components, but order {order} has {components:,}. Lower "
            "the order or leave it out; or merge equal rows, and pass counts."
        )
    if isinstance(domain, Interval):
        return _tabulate(rows, BetaComponents.on(domain, order), order * count)
    return _tabulate(rows, exponents(order, domain.parts) + 1.0, components * count)


@jax.jit(static_argnums=2)
def _tabulate(rows: Observations, components: Any, elements: int) -> Likelihoods:
    def one_lane(rows: Observations, components: Any) -> Likelihoods:
        rows, components = widen((rows, components))
        return Likelihoods(rows.likelihoods(components), rows.chances(components))

    return each_lane(one_lane, 4 * elements)(rows, components)
