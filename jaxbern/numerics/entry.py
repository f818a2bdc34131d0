"""The JAX settings under which the package runs, whatever the caller's are."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import jax
from numpyro.distributions import Distribution

_ALSO_PUBLIC = {"__init__", "__call__", "__getitem__", "_inverse"}


def entry_point[Decorated: Callable[..., Any]](public: Decorated) -> Decorated:
    """Run a function, or each public member of a class, under the package's settings.

    Strict promotion modes are for the caller's own code, so they are off inside. The mesh of a
    traced argument becomes current, since JAX cannot map a loop whose constants lie off it.

    A custom derivative's rule needs it too: JAX may call that after the function has returned.
    """
    if isinstance(public, type):
        for name, member in vars(public).items():
            if name.startswith("_") and name not in _ALSO_PUBLIC:
                continue
            if type(member) is property and member.fget:
                setattr(public, name, property(entry_point(member.fget)))
            elif isinstance(member, functools.cached_property):
                member.func = entry_point(member.func)
            elif inspect.isfunction(inspect.unwrap(member)) and callable(member):
                setattr(public, name, entry_point(member))
        return cast(Decorated, public)

    @functools.wraps(public)
    def call(*args: Any, **keywords: Any) -> Any:
        mesh = _mesh(*args, *keywords.values())
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"), mesh:
            return public(*args, **keywords)

    return cast(Decorated, call)


def _mesh(*args: Any) -> contextlib.AbstractContextManager:
    for arg in args:
        # A distribution that is still being built has no attributes, and no leaves to flatten.
        for each in vars(arg).values() if isinstance(arg, Distribution) else [arg]:
            if isinstance(each, jax.core.Tracer) and jax.typeof(each).sharding.mesh.explicit_axes:
                return jax.sharding.use_abstract_mesh(jax.typeof(each).sharding.mesh)
    return contextlib.nullcontext()
