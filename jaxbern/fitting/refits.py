"""Many fits to reweighted copies of one sample."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.data.compositions import has_parts
from jaxbern.data.weights import read_column
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.frames import read_labelled

_ROWS_AT_ONCE = 2_000_000
"""Over all the refits of a batch. It bounds the memory."""


def read_rows(x: Any) -> Numbers:
    """The values or compositions as they were given, unchecked."""
    return read_labelled(x, "x")[0] if has_parts(x) else read_column(x, "x")


def map_refits(refit: Callable[[Array], Any], arguments: Array, rows: int) -> Any:
    """`vmap(refit)(arguments)` in batches of one size, where each refit reads so many `rows`."""
    count = len(arguments)
    batches = min(-(-count * rows // _ROWS_AT_ONCE), count)
    places = np.resize(np.arange(count), (batches, -(-count // batches)))
    results = (jax.vmap(refit)(arguments[each]) for each in places)
    return jax.tree.map(lambda *each: jnp.concatenate(each)[:count], *results)
