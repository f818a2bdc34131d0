"""When to compile a function, and how long to keep its code."""

import collections
import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

_KEPT = 48
"""A compiled fit holds up to 400 of the 65,530 memory maps that Linux gives a process."""


def jit_recent(first_static: int, kept: int = _KEPT) -> Callable[[Callable], Callable]:
    """The arguments from `first_static` on are static. Only recent values keep their code."""

    def decorate(function: Callable) -> Callable:
        @functools.lru_cache(kept)
        def compiled(*static: Any) -> Callable:
            return jax.jit(functools.wraps(function)(lambda *arrays: function(*arrays, *static)))

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            return compiled(*args[first_static:])(*args[:first_static])

        return call

    return decorate


_calls: collections.Counter[Hashable] = collections.Counter()


def count_call(arrays: Any, static: Hashable) -> int:
    """How many calls, with this one, would have shared a compiled program."""
    leaves, structure = jax.tree.flatten(arrays)
    form = static, structure, *map(np.shape, leaves)
    _calls[form] += 1
    return _calls[form]
