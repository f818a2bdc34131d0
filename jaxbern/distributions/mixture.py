"""What every distribution here has: weights over components, and a place in a pytree."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float
from numpyro.distributions import Distribution

from jaxbern.numerics.arrays import is_traced, take_batch
from jaxbern.polynomials.horner import Polynomial


class Mixture(Distribution):
    """Every leaf starts with the batch axes. The first holds the weights, or their logarithms."""

    _leaves: ClassVar[tuple[str, ...]] = ("_values",)
    _settings: ClassVar[tuple[str, ...]] = ("_in_logs",)
    _validate_args = False
    _values: Array
    _in_logs = False

    @classmethod
    def _from_fields(cls, **fields: Any) -> Self:
        """An instance whose fields are taken on trust."""
        self = cls.__new__(cls)
        for name, value in fields.items():
            setattr(self, name, value)
        return self

    def _replace(self, **fields: Any) -> Self:
        return self._from_fields(**vars(self) | fields)

    def tree_flatten(self) -> tuple[tuple[Array, ...], tuple[Any, ...]]:
        leaves = tuple(getattr(self, name) for name in self._leaves)
        return leaves, tuple(getattr(self, name) for name in self._settings)

    @classmethod
    def tree_unflatten(cls, settings: tuple[Any, ...], leaves: tuple[Array, ...]) -> Self:
        names = cls._leaves + cls._settings
        return cls._from_fields(**dict(zip(names, (*leaves, *settings), strict=True)))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Read from the weights, so that it is right after `vmap` adds an axis."""
        return self._values.shape[:-1]

    @property
    def weights(self) -> Float[Array, "*batch components"]:
        """Shape `(*batch_shape, components)`, summing to 1."""
        return jnp.exp(self._values) if self._in_logs else self._values

    @property
    def logits(self) -> Float[Array, "*batch components"]:
        """The logarithms of the weights."""
        return self._values if self._in_logs else jnp.log(self._values)

    def __getitem__(self, index: Any) -> Self:
        """Some of a batch of densities, chosen as from an array of the batch's shape."""
        if not self.batch_shape:
            raise TypeError("This is one density, and not a batch that can be indexed.")
        return take_batch(self, self.batch_shape, index)

    def __repr__(self) -> str:
        name = type(self).__name__
        if not isinstance(self._values, jax.Array | np.ndarray):
            return f"{name}{self.tree_flatten()[0]}"
        if self.batch_shape or is_traced(self):
            return f"{name}({self._describe_form()}, batch_shape={self.batch_shape})"
        return f"{name}({self._describe_form()}, {self._describe_support()})"

    def _describe_form(self) -> str:
        return f"atoms={self._values.shape[-1]}"

    def _describe_support(self) -> str:
        raise NotImplementedError

    def _polynomial(self, dtype: np.dtype) -> Polynomial:
        values = self._values.astype(dtype)
        return Polynomial(jnp.ones_like(values), values) if self._in_logs else Polynomial(values)

    @property
    def _sound(self) -> Array:
        """False where the parameters were bad. Every value is then NaN, outside the support too."""
        return ~jnp.isnan(self._values[..., 0])
