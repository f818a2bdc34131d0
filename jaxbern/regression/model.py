"""`Regression`, the result of `regress`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri
from jaxtyping import Float

from jaxbern.data.observed.observations import Observations
from jaxbern.data.weights import require_aligned
from jaxbern.fitting.draws import read_level
from jaxbern.numerics.arrays import Numbers, as_key, is_traced, namespace
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.records import Record, static
from jaxbern.numerics.status import Status
from jaxbern.regression.covariates import read_covariates
from jaxbern.regression.head import Head, require_reached
from jaxbern.regression.networks import MEMBERS, Design, Layers
from jaxbern.regression.residuals import quantile_residuals
from jaxbern.regression.training import FOLDS

_ROWS_AT_ONCE = 4096
"""The networks' layers then take a few megabytes."""

_LEAST_WEIGHT = 1e-30
"""It keeps a member's log-weight finite."""


@entry_point
class Regression(Record):
    """A distribution that changes with covariates. Use `jax.vmap` on a batch of these.

    Attributes:
        weights: of the members, which `members` names.
        scores: each member's mean log-likelihood of the rows that it did not train on.
        status: an integer from `Status`. Where it is a failure, every prediction is NaN.
    """

    weights: Array
    scores: Array
    status: Array
    _design: Design
    _layers: Layers
    _mean: Callable[[Any], Any] | None = static()

    members = tuple(member.name for member in MEMBERS)

    @property
    def ok(self) -> Array:
        """Whether the data were valid."""
        return self.status == Status.OK

    def predict(self, covariates: Table) -> Any:
        """A distribution with one batch entry for each row of `covariates`.

        It is a `NormalMixture` for one variable, and a `CompositionMixture` for compositions.
        Columns are matched by name, and others are ignored. In a dict, one value serves every row.
        """
        density = _predict(self, *self._read(covariates))
        return density if self._mean is None else require_reached(density)

    def interval(
        self, covariates: Table, function: Callable[[Any], Any], level: float = 0.95
    ) -> tuple[Array, Array]:
        """Confidence limits for `function(model.predict(covariates))`, entry by entry.

        The function is traced. The standard error is the jackknife's over the folds, with the
        members' disagreement added.
        """
        table, mean = self._read(covariates)
        folds, members = (
            jax.vmap(function)(each) * 1.0 for each in _predict_apart(self, table, mean)
        )
        centre = jnp.asarray(function(_predict(self, table, mean)))
        # A member of no weight may have no finite value.
        gaps = jnp.where(self.weights.reshape(-1, *[1] * centre.ndim) > 0, members - centre, 0)
        between = jnp.tensordot(self.weights, gaps**2, 1)
        level = read_level(level)
        variance = _student_quantile(level) ** 2 * (FOLDS - 1) * folds.var(axis=0)
        margin = jnp.sqrt(variance + ndtri((1 + level) / 2) ** 2 * between).astype(folds.dtype)
        return centre - margin, centre + margin

    def band(self, covariates: Table, points: Any, level: float = 0.95) -> tuple[Array, Array]:
        """Confidence limits for `model.predict(covariates).pdf(points)`, at each point."""
        # On the cube root, a density estimate's noise is nearly normal.
        ends = self.interval(covariates, lambda density: jnp.cbrt(density.pdf(points)), level)
        return jnp.maximum(ends[0], 0) ** 3, ends[1] ** 3

    def residuals(
        self, y: Table | Observations, covariates: Table, key: Array | None = None
    ) -> Float[Array, "rows *parts"]:
        """Dunn and Smyth's quantile residuals, which are standard normal if the model is right.

        A row on a point mass, or a censored one, takes a random place in its stretch of the cdf.
        A composition has a residual for each part.
        """
        require_aligned(y, covariates, "covariates")
        key = jax.random.key(0) if key is None else as_key(key)
        return quantile_residuals(key, self.predict(covariates), y)

    def __repr__(self) -> str:
        if is_traced(self) or np.ndim(self.status):
            return f"Regression(shape={np.shape(self.status)})"
        if not self.ok:
            return f"Regression(failed: {Status(int(self.status)).message})"
        pairs = zip(self.members, self.weights, strict=True)
        shares = ", ".join(f"{name}: {weight:.2f}" for name, weight in pairs if weight >= 0.005)
        names = [column.name for column in self._design.columns if column.name is not None]
        return f"Regression(covariates={names or len(self._design.columns)}, weights={{{shares}}})"

    def _read(self, covariates: Table) -> tuple[Numbers, Numbers | None]:
        if np.ndim(self.status):
            raise ValueError("This is a batch of regressions. Use jax.vmap.")
        table = read_covariates(covariates, self._design.columns)[0].astype(self.weights.dtype)
        return table, known_means(self._mean, self._design.head, covariates, len(table))

    def _outputs(self, table: Array, mean: Array | None) -> Array:
        """Shape (outputs, rows, members, folds)."""

        def of_row(row: Any) -> Array:
            return jax.vmap(self._design.outputs, (0, None, None), -1)(
                self._layers, *jax.tree.map(lambda each: each[None], row)
            )[:, :, 0]

        outputs = lax.map(of_row, (table, mean), batch_size=_ROWS_AT_ONCE).swapaxes(0, 1)
        return jnp.where(self.ok, outputs, np.nan)

    def _average(self, outputs: Array, weights: Array, mean: Array | None) -> Any:
        head = self._design.head
        density = head._mixture(outputs, jnp.log(weights + _LEAST_WEIGHT))
        return density if mean is None else head._with_mean(density, mean)


def known_means(
    function: Callable[[Any], Any] | None, head: Head, covariates: Table, rows: int
) -> Numbers | None:
    """The caller's conditional means, checked, with one for each row."""
    if function is None:
        return None
    if not callable(function):
        raise ValueError(f"mean must be a function of the covariates, not {function!r}.")
    mean, shape = head._read_mean(function(covariates)), (rows, *head.event_shape)
    if mean.shape not in (shape, shape[1:], (rows, 1)):
        raise ValueError(f"mean must return shape {shape}, not {mean.shape}.")
    mean = mean[:, 0] if mean.shape == (rows, 1) else mean
    return namespace(mean).broadcast_to(mean, shape).astype(head.centre.dtype)


@jax.jit
def _predict(model: Regression, table: Array, mean: Array | None) -> Any:
    outputs = lax.collapse(model._outputs(table, mean), 2)
    return model._average(outputs, jnp.repeat(model.weights / FOLDS, FOLDS), mean)


@jax.jit
def _predict_apart(model: Regression, table: Array, mean: Array | None) -> tuple[Any, Any]:
    """By each fold, and by each member, on a new first axis."""
    outputs, equal = model._outputs(table, mean), jnp.full(FOLDS, 1 / FOLDS, model.weights.dtype)
    return (
        jax.vmap(model._average, (-1, None, None))(outputs, model.weights, mean),
        jax.vmap(model._average, (-2, None, None))(outputs, equal, mean),
    )


def _student_quantile(level: Numbers) -> Numbers:
    """For a central interval, in closed form: five folds leave four degrees of freedom."""
    xp = namespace(level)
    root = xp.sqrt(1 - level**2)
    return 2 * xp.sqrt(xp.cos(xp.arccos(root) / 3) / root - 1)
