"""What NumPy and `jax.numpy` do not share, for code that is written once and runs in either.

Such code takes its functions from `library`, and its `Array` stands for both kinds. It must not
write `+=` to an array that it was given, since NumPy would change the caller's.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.special
from jax import Array, lax

from jaxbern.numerics.arrays import Numbers, library, without_derivative


def scan[State](
    step: Callable[[State, Any], tuple[State, Any]],
    start: State,
    items: Any = None,
    length: int | None = None,
    unroll: bool = False,
) -> tuple[State, Any]:
    """`lax.scan`. It is NumPy's if `start` and `items` are.

    A gradient computes each step again. Keeping its values would take a third more kernels.
    """
    if library(start, items) is not np:
        return lax.scan(
            jax.checkpoint(step, prevent_cse=False), start, items, length, unroll=unroll
        )
    leaves, structure = jax.tree.flatten(items)
    state, outputs = start, []
    for place in range(length or len(leaves[0])):
        state, output = step(state, jax.tree.unflatten(structure, [each[place] for each in leaves]))
        outputs.append(output)
    return state, jax.tree.map(lambda *each: np.array(each), *outputs)


def for_each(function: Callable[..., Any], *arrays: Numbers) -> Any:
    """`vmap(function)(*arrays)`."""
    if library(arrays) is not np:
        return jax.vmap(function)(*arrays)
    return scan(lambda _, row: (None, function(*row)), None, arrays)[1]


def add_at(size: int, places: Array, values: Array) -> Array:
    """The sums of `values` at each of so many places, which index their leading axes."""
    xp = library(places, values)
    totals = xp.zeros((size, *values.shape[places.ndim :]))
    if xp is not np:
        return totals.at[places].add(values)
    np.add.at(totals, places, values)
    return totals


def log_sum_exp(logs: Array) -> Array:
    """Over the last axis, where the greatest must be finite."""
    xp, top = library(logs), without_derivative(logs).max(axis=-1)
    return top + xp.log(xp.exp(logs - top[..., None]).sum(axis=-1))


def softmax(logs: Array) -> Array:
    """Over the last axis."""
    heights = library(logs).exp(logs - without_derivative(logs).max(axis=-1, keepdims=True))
    return heights / heights.sum(axis=-1, keepdims=True)


def stored(array: Numbers) -> Numbers:
    """Laid out in memory as it is shaped, where a transpose would be left as a view."""
    return np.ascontiguousarray(array) if library(array) is np else lax.optimization_barrier(array)


def special(array: Numbers) -> Any:
    """SciPy's special functions, or JAX's."""
    return scipy.special if library(array) is np else jax.scipy.special
