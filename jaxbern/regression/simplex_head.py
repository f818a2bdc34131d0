"""The head for compositions."""

from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.distributions.log_ratios.atoms import UNSEEN, Atoms
from jaxbern.distributions.log_ratios.densities import to_spread
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.distributions.normal_mixture import LOG_ROOT_TAU
from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.frames import Labels
from jaxbern.numerics.meshes import scan
from jaxbern.numerics.records import static
from jaxbern.numerics.status import list_rows
from jaxbern.polynomials.closure import locate, read_points
from jaxbern.regression.head import LOG_SCALE_RANGE, Head, Role, first_atoms

_MOST_FACTORS = 3
"""With each part's own variance, so many factors give any covariance of up to seven parts."""

_NODES = 256
"""For each atom's integrals. A batch of many atoms cannot afford a single fit's 4,096."""

_OWN_SHARE = 0.5
"""Of a part's variance, the least that starts as its own and not the factors'."""

_OWN_RANGE = -5.0, 2.0
"""Of the logarithm of a part's own deviation. Within it float32 can factorise the covariance."""

_LEAST_SPREAD = 1e-3
"""A part's deviation is taken as at least this share of the greatest."""

_CENTRING_PASSES = 10
"""Rows with zeros are centred by alternating means, which converge about tenfold in two passes."""

_MEAN_STEPS = 12
"""Newton steps toward a known mean. Each moves a log-amount by at most `_LONGEST_STEP`."""

_LONGEST_STEP = 2.0

_MEAN_TOLERANCE = 1e-3
"""A mean that is missed by more than this share is out of reach, and gives NaN."""


class _Parts(NamedTuple):
    """The axes are atoms, parts and the batch's, with any factors before them."""

    logits: Array
    location: Array
    log_width: Array
    log_scale: Array
    loadings: Array
    absence: Array


class SimplexHead(Head):
    """Normal atoms on the log-amounts, and each part's chance of being absent.

    The atoms share a covariance but for its size. It has each part's own variance, and a few
    factors. The density on any face then costs time linear in the parts.
    """

    directions: Numbers
    """Shape (factors, parts): the first loadings, in those deviations."""
    zeros: Numbers
    """The share of the sample in which each part is absent."""
    total: Numbers
    labels: Labels = static()

    @property
    def _layout(self) -> list[tuple[Role, int]]:
        factors, parts = self.directions.shape[-2:]
        spread = [(Role.SPREAD, 1), (Role.SHAPE, parts), (Role.SHAPE, factors * parts)]
        own = [(Role.SHAPE, self.atoms), (Role.SHAPE, self.atoms * parts), (Role.WIDTH, self.atoms)]
        return [(Role.PLACE, parts), *spread, *own, (Role.MASS, parts)]

    def _decode(self, outputs: Array) -> _Parts:
        place, log_spread, log_own, loadings, logits, offsets, widths, absence = self._split(
            outputs
        )
        ones, factors = (1,) * (outputs.ndim - 1), len(self.directions)
        centre, spread, zeros, directions, first_logits, first_offsets, first_widths = (
            jnp.asarray(each, outputs.dtype).reshape(each.shape + ones)
            for each in (
                self.centre,
                self.spread,
                self.zeros,
                self.directions,
                *first_atoms(self.atoms),
            )
        )
        offsets = offsets.reshape(self.atoms, *place.shape) + first_offsets[:, None] * directions[0]
        log_spread = jnp.clip(log_spread, *LOG_SCALE_RANGE)
        odds = jnp.log(zeros + UNSEEN) - jnp.log(1 - zeros + UNSEEN)
        return _Parts(
            jax.nn.log_softmax(logits + first_logits, axis=0),
            centre + spread * (place + jnp.exp(log_spread) * offsets),
            jnp.clip(log_spread + widths + first_widths, *LOG_SCALE_RANGE),
            jnp.log(spread * _OWN_SHARE**0.5) + jnp.clip(log_own, *_OWN_RANGE),
            spread
            * (loadings.reshape(factors, *place.shape) + directions * (1 - _OWN_SHARE) ** 0.5),
            (zeros > 0) * jax.nn.sigmoid(odds + absence),
        )

    def _read_rows(self, y: Any) -> Numbers:
        points = read_points(y, "y", self.centre.shape[-1], self.labels, self.total)
        return locate(jnp.asarray(points, self.total.dtype), self.total)[0]

    def _score(self, outputs: Array, rows: Array) -> Array:
        parts = self._decode(outputs)
        y = jnp.moveaxis(jnp.broadcast_to(rows, (*outputs.shape[1:], rows.shape[-1])), -1, 0)
        present = y > 0
        logs = jnp.log(jnp.where(present, y, 1))
        precision = present * jnp.exp(-2 * parts.log_scale)
        total = precision.sum(axis=0)
        # Integrating over the common level centres each column. Each factor then leaves in turn.
        columns = [
            each - jnp.sum(precision * each, axis=-outputs.ndim, keepdims=True) / total
            for each in (*parts.loadings, logs - parts.location)
        ]
        gram = {
            (row, column): jnp.sum(precision * one * other, axis=-outputs.ndim)
            for row, one in enumerate(columns)
            for column, other in enumerate(columns[: row + 1])
        }
        last, log_determinant = len(columns) - 1, jnp.log(total)
        for factor in range(last):
            pivot = gram[factor, factor] + 1
            log_determinant += jnp.log(pivot)
            for row, column in [pair for pair in gram if pair[1] > factor]:
                gram[row, column] -= gram[row, factor] * gram[column, factor] / pivot
        free = present.sum(axis=0) - 1
        own = parts.logits - free * parts.log_width
        own -= gram[last, last] * jnp.exp(-2 * parts.log_width) / 2
        pattern = jnp.maximum(jnp.where(present, 1 - parts.absence, parts.absence), UNSEEN)
        shared = jnp.sum(jnp.log(pattern) - present * parts.log_scale - logs, axis=0)
        shared -= jnp.log(jnp.maximum(1 - parts.absence.prod(axis=0), UNSEEN))
        return jax.nn.logsumexp(own, axis=0) + shared - log_determinant / 2 - free * LOG_ROOT_TAU

    def _mixture(self, outputs: Array, logits: Array) -> CompositionMixture:
        parts, batch, count = self._decode(outputs), outputs.shape[1:-1], len(self.centre)
        loadings = jnp.moveaxis(parts.loadings, (0, 1), (-1, -2))
        own = jnp.exp(2 * jnp.moveaxis(parts.log_scale, 0, -1))[..., None] * np.eye(
            count, dtype=bool
        )
        root = to_spread(jnp.matmul(loadings, loadings.mT, precision="highest") + own)
        weights, widths = (
            jnp.moveaxis(jnp.exp(a), 0, -1) for a in (parts.logits + logits, parts.log_width)
        )
        location = jnp.moveaxis(parts.location, (0, 1), (-2, -1))
        absence = jnp.repeat(jnp.moveaxis(parts.absence, 0, -1), self.atoms, axis=-2)
        # A CompositionMixture needs a Dirichlet atom. This one has no weight.
        atoms = Atoms(
            jnp.concatenate([0 * weights[..., 0, :1], weights.reshape(*batch, -1)], axis=-1),
            jnp.concatenate([absence[..., :1, :], absence], axis=-2),
            jnp.ones((*batch, 1, count), outputs.dtype),
            location.reshape(*batch, -1, count),
            (widths[..., None, None] * root[..., None, :, :]).reshape(*batch, -1, count, count),
        )
        template = CompositionMixture._template(jnp.broadcast_to(self.total, batch), self.labels)
        return template._with_atoms(atoms)._replace(_nodes=_NODES)

    def _read_mean(self, mean: Any) -> Numbers:
        rows = self._read_rows(mean)
        faulty = ~(rows > 0).all(axis=-1)
        if not is_traced(faulty) and faulty.any():
            listed = list_rows(np.reshape(rows, (faulty.size, -1)), np.ravel(faulty))
            raise ValueError(f"The mean must be a composition with no zero part, not {listed}.")
        return rows

    def _places(self, mean: Array) -> Array:
        gaps = jnp.log(mean) - self.centre
        return jnp.moveaxis((gaps - gaps.mean(axis=-1, keepdims=True)) / self.spread, -1, 0)

    @jax.jit
    def _with_mean(self, density: CompositionMixture, mean: Numbers) -> CompositionMixture:
        """The atoms share one shift. The mean's slope in it is E[diag(Y) - YY'].

        No shift moves the mass on a vertex, so each part's odds of absence first move against it.
        """
        mean = jnp.asarray(mean, density.total.dtype)
        odds = density.absence * (density.mean / mean)[..., None, :]
        density = density._replace(absence=odds / (odds + 1 - density.absence))

        def step(density: CompositionMixture, _: None) -> tuple[CompositionMixture, None]:
            own, covariance = density.mean, lax.stop_gradient(density.covariance_matrix)
            fixed = lax.stop_gradient(own)
            slope = np.eye(density.parts, dtype=own.dtype) - covariance / fixed[..., None]
            shift = jnp.linalg.solve(slope, jnp.log(mean / own)[..., None])
            shift = jnp.clip(shift, -_LONGEST_STEP, _LONGEST_STEP)
            return density._replace(location=density.location + shift.mT), None

        found = scan(step, density, length=_MEAN_STEPS)[0]
        reached = jnp.all(abs(found.mean / mean - 1) < _MEAN_TOLERANCE, axis=-1, keepdims=True)
        return found._replace(_values=jnp.where(reached, found._values, np.nan))


def fit_simplex_head(
    xp: ModuleType, y: Numbers, zeros: Numbers, total: Numbers, labels: Labels, atoms: int
) -> SimplexHead:
    """From typical rows, and the share of all the rows in which each part is 0."""
    present = y > 0
    logs, counts = xp.log(xp.where(present, y, 1.0)), xp.maximum(present.sum(axis=0), 1)
    centre = xp.zeros(y.shape[1])
    for _ in range(_CENTRING_PASSES):
        levels = xp.sum(present * (logs - centre), axis=1) / present.sum(axis=1)
        centre = xp.sum(present * (logs - levels[:, None]), axis=0) / counts
    residuals = present * (logs - levels[:, None] - centre)
    spread = xp.sqrt(xp.sum(residuals**2, axis=0) / counts)
    spread = xp.where(spread.max() > 0, xp.maximum(spread, _LEAST_SPREAD * spread.max()), 1.0)
    scores = residuals / spread
    variances, vectors = xp.linalg.eigh(scores.T @ scores / len(y))
    factors = min(max(y.shape[1] - 2, 1), _MOST_FACTORS)
    directions = (vectors * xp.sqrt(abs(variances))).T[::-1][:factors]
    # LAPACK's sign is arbitrary. This one is the same in any order of the parts.
    directions *= xp.where(directions @ (centre - centre.mean()) < 0, -1, 1)[:, None]
    return SimplexHead(atoms, centre, spread, directions, zeros, total, labels)
