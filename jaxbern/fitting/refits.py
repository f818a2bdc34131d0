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
from jaxbern.numerics.progress import progress_bar

_ROWS_AT_ONCE = 2_000_000
"""Over all the refits of a batch. It bounds the memory."""

_REFITS_PER_STEP = 128
"""Of a progress bar. Each step has a fixed cost in Python, which so many default fits outweigh."""


def read_rows(x: Any) -> Numbers:
    """The values or compositions as they were given, unchecked."""
    return read_labelled(x, "x")[0] if has_parts(x) else read_column(x, "x")


def map_refits(
    refit: Callable[[Array], Any], arguments: Array, rows: int, progress: bool, costly: bool
) -> Any:
    """`vmap(refit)(arguments)` in batches of one size, where each refit reads so many `rows`.

    `costly` refits, such as default fits, go in smaller batches for a bar to count.
    """
    count = len(arguments)
    steps = -(-count // _REFITS_PER_STEP) if progress and costly else 1
    batches = min(max(-(-count * rows // _ROWS_AT_ONCE), steps), count)
    places = np.resize(np.arange(count), (batches, -(-count // batches)))
    results = (
        jax.block_until_ready(jax.vmap(refit)(arguments[each]))
        for each in progress_bar(places, progress)
    )
    return jax.tree.map(lambda *each: jnp.concatenate(each)[:count], *results)
