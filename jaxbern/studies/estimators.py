"""A traceable estimator, known by what it computes."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from jaxbern.fitting.draws import Draws
from jaxbern.methods.result import Fit
from jaxbern.numerics.closures import Program

_UNTRACED = "For one that JAX cannot trace, pass jb.Untraced(estimator)."


class Traced:
    """Equal to another if they trace to the same program, and so can share a compilation."""

    def __init__(self, estimator: Any, record: Any, key: Array, sample: Any) -> None:
        self.estimator, self.record = estimator, record
        try:
            self.program = Program(self.on_sample, key, sample)
        except jax.errors.JAXTypeError as error:
            raise ValueError(f"The estimator needs its sample's values. {_UNTRACED}") from error

    def on_sample(self, key: Array, x: Array) -> tuple[Any, Array, dict[str, Array]]:
        """The density, whether it succeeded, and the arrays that are kept as they are."""
        result = self.estimator(key, x)
        density = result if isinstance(result, Distribution) else getattr(result, "density", None)
        if not isinstance(density, Distribution) or density.event_shape != x.shape[1:]:
            raise ValueError(
                "An estimator must return a NumPyro distribution of the truth's kind, or something "
                f"with one as .density, not {type(result).__name__}. {_UNTRACED}"
            )
        shape, order = density.batch_shape, getattr(result, "order", 0)
        order = order if np.shape(order) in [(), shape] else jnp.median(order)
        kept: dict[str, Any] = {
            "order": order,
            "status": result.status if isinstance(result, Fit | Draws) else 0,
        }
        kept = {
            name: jnp.broadcast_to(each, shape).astype(jnp.int32) for name, each in kept.items()
        }
        ok = jnp.broadcast_to(getattr(result, "ok", True), shape)
        return density, ok, kept | recorded(self.record, result, x)

    def __hash__(self) -> int:
        return hash(self.program)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self.program == other.program


def recorded(record: Any, result: Any, x: Any) -> dict[str, Any]:
    values = {} if record is None else record(result, x)
    if not isinstance(values, Mapping):
        raise ValueError(f"record must return a dict of arrays, not {type(values).__name__}.")
    return {f"record.{name}": jnp.asarray(value) for name, value in values.items()}
