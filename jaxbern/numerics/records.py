"""Small frozen objects that pass through `jit` and `vmap`."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """A field that is no array: `jit` compiles anew for each of its values."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Record:
    """Each subclass is a frozen dataclass and a pytree."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, repr=False)(cls))

    def with_numbers(self, read: Callable[[Any, str], Any]) -> Self:
        """With `read(value, its name for an error)` in each field that is not static or None."""
        given = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if not f.metadata}
        owner = type(self).__name__
        numbers = {k: read(v, f"The {k} of {owner}") for k, v in given.items() if v is not None}
        return dataclasses.replace(self, **numbers)
