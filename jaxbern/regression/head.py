"""`Head`: from a network's outputs to a density."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.precision import cast_floats, float_dtype
from jaxbern.numerics.records import Record, static

MOST_ATOMS = 64

LOG_SCALE_RANGE = -12.0, 4.0
"""An atom's deviation, over the sample's, stays in this range of logarithms. Below it float32
resolves nothing, and above it the moments mean nothing."""


class Role(enum.IntEnum):
    """What an output moves."""

    PLACE = 0
    SPREAD = 1
    SHAPE = 2
    WIDTH = 3
    """That of one atom."""
    MASS = 4


@entry_point
class Head(Record):
    """A map from `size` free numbers to a density. `density_head` makes one.

    Outputs of zero give a broad density about the sample. Any finite outputs give a valid one, and
    all that it returns is differentiable in them. It is a pytree, with nothing to train.
    """

    atoms: int = static()
    centre: Numbers
    spread: Numbers
    """The sample's mean and deviation: on the link's scale, or of each centred log-amount."""

    @property
    def event_shape(self) -> tuple[int, ...]:
        """That of its densities."""
        return self.centre.shape

    @property
    def size(self) -> int:
        """How many outputs a network needs."""
        return len(self._roles)

    def __call__(self, outputs: Float[ArrayLike, "*batch size"], mean: Any = None) -> Any:
        """The density, with the batch shape of `outputs`.

        Args:
            outputs: shape `(..., size)`.
            mean: if given, each density is moved until it has this mean.
        """
        outputs = self._read(outputs)
        density = _density(self, outputs[..., None, :], jnp.zeros(1, outputs.dtype))
        if mean is None:
            return density
        return require_reached(self._with_mean(density, self._read_mean(mean)))

    def log_prob(self, outputs: Float[ArrayLike, "*batch size"], y: Any) -> Float[Array, "*batch"]:
        """`head(outputs).log_prob(y)` for y in the support, by a quicker way. Train with this."""
        return _log_prob(self, self._read(outputs), self._read_rows(y))

    def __repr__(self) -> str:
        return f"Head(size={self.size}, atoms={self.atoms})"

    def _read(self, outputs: ArrayLike) -> Array:
        values = as_numbers(outputs, "outputs")
        if values.shape[-1:] != (self.size,):
            raise ValueError(
                f"outputs need a last axis of length head.size = {self.size}, not shape "
                f"{values.shape}."
            )
        return jnp.asarray(values, float_dtype(values))

    def _split(self, outputs: Array) -> list[Array]:
        return jnp.split(outputs, np.cumsum([count for _, count in self._layout])[:-1])

    @property
    def _roles(self) -> np.ndarray:
        return np.repeat(*np.transpose(self._layout))

    # A subclass supplies the rest. Its outputs are on the first axis, where sums are quick.

    @property
    def _layout(self) -> list[tuple[Role, int]]:
        """The outputs, in runs."""
        raise NotImplementedError

    def _read_rows(self, y: Any) -> Numbers:
        raise NotImplementedError

    def _read_mean(self, mean: Any) -> Numbers:
        """Checked, if it is concrete."""
        raise NotImplementedError

    def _score(self, outputs: Array, rows: Any) -> Array:
        """The rows' log-likelihoods."""
        raise NotImplementedError

    def _blurred(self, rows: Any, uniform: Array) -> Any:
        """Each row, moved to this place within the cell that it may have been rounded from."""
        return rows

    def _places(self, mean: Array) -> Array:
        """The first outputs, for a density about this mean."""
        raise NotImplementedError

    def _mixture(self, outputs: Array, logits: Array) -> Any:
        """The average of the densities on the last axis of `outputs`, with these log-weights."""
        raise NotImplementedError

    def _with_mean(self, density: Any, mean: Numbers) -> Any:
        raise NotImplementedError


@jax.jit
def _density(head: Head, outputs: Array, logits: Array) -> Any:
    return cast_floats(head, outputs.dtype)._mixture(jnp.moveaxis(outputs, -1, 0), logits)


@jax.jit
def _log_prob(head: Head, outputs: Array, rows: Array) -> Array:
    batch = jnp.broadcast_shapes(outputs.shape[:-1], rows.shape[: rows.ndim - head.centre.ndim])
    outputs = jnp.moveaxis(jnp.broadcast_to(outputs, (*batch, head.size)), -1, 0)
    return cast_floats(head, outputs.dtype)._score(outputs, rows.astype(outputs.dtype))


def require_reached(density: Any) -> Any:
    """After a move to a known mean."""
    if not is_traced(density) and not density._sound.all():
        rows = np.flatnonzero(~np.asarray(density._sound))[:5].tolist()
        raise ValueError(f"No density near the outputs' has the mean of the rows {rows}. Check it.")
    return density


def first_atoms(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logits, offsets and log-widths at outputs of zero. Their mixture is nearly normal.

    The atoms differ, or they would never part. The last of several is wide, for the tails.
    """
    if count < 3:
        return np.zeros(count), np.linspace(-0.5, 0.5, count) * (count - 1), np.zeros(count)
    others = np.zeros(count - 1)
    offsets = np.linspace(-0.7, 0.7, count - 1)
    return np.r_[others, -1.0], np.r_[offsets, 0], np.log(np.r_[others + 0.75, 1.4])
