"""`Regression`, the result of `regress`."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.records import Record, static
from jaxbern.numerics.status import Status
from jaxbern.regression.covariates import read_covariates
from jaxbern.regression.head import Head
from jaxbern.regression.networks import MEMBERS, Layers
from jaxbern.regression.training import FOLDS, Design, Trained


@entry_point
class Regression(Record):
    weights: Array
    scores: Array
    status: Array
    _design: Design
    _layers: Layers
    _mean: Callable[[Any], Any] | None = static()

    @classmethod
    def from_training(cls, design, trained, status, mean) -> Self:
        dtype = design.scaling.centre.dtype
        layers, weights, scores = jax.tree.map(lambda a: (a if is_traced(a) else np.asarray(a)).astype(dtype), trained)
        return cls(weights, scores, status, design, layers, mean)

    def predict(self, covariates: Table) -> Any:
        table = read_covariates(covariates, self._design.columns)[0]
        return _predict(self, table, None)


def known_means(mean, head, covariates, rows):
    return None


@jax.jit
def _predict(model, table, mean):
    design = model._design
    outputs = jax.vmap(design.outputs, (0, None, None), -1)(model._layers, table.astype(model.weights.dtype), mean)
    outputs = jnp.moveaxis(outputs, 1, -2).reshape(design.head.size, len(table), -1)
    return design.head._mixture(outputs, jnp.repeat(jnp.log(model.weights / FOLDS + 1e-30), FOLDS))
