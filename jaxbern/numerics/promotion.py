"""JAX's strict promotion modes are for the caller's code. The package keeps NumPy's rules."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

Decorated = TypeVar("Decorated", bound=Callable[..., Any])

_ALSO_PUBLIC = {"__init__", "__call__", "__getitem__", "_inverse"}


def entry_point(public: Decorated) -> Decorated:
    """Run a function, or each public member of a class, under JAX's standard promotion.

    A custom derivative's rule needs it too: JAX may call that after the function has returned.
    """
    if isinstance(public, type):
        for name, member in vars(public).items():
            if name.startswith("_") and name not in _ALSO_PUBLIC:
                continue
            if type(member) is property:
                setattr(public, name, property(entry_point(member.fget)))
            elif isinstance(member, functools.cached_property):
                member.func = entry_point(member.func)  # type: ignore[misc]
            elif inspect.isfunction(inspect.unwrap(member)) and callable(member):
                setattr(public, name, entry_point(member))
        return cast(Decorated, public)

    @functools.wraps(public)
    def call(*args: Any, **keywords: Any) -> Any:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return public(*args, **keywords)

    return cast(Decorated, call)
