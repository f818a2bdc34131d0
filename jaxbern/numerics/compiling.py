"""`jit` for a function that users call with many different static arguments."""

import functools
from collections.abc import Callable
from typing import Any

import jax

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
