"""Compositions as a bounded number of cells, each with its rows' mean features.

The amount of an absent part is missing. It is filled in, with its uncertainty, from one normal
distribution of all the rows' log-amounts. So are amounts that were counted. For those below a
limit, a Dirichlet has a say too.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.densities import Normals
from jaxbern.distributions.log_ratios.multinomial import given_counts
from jaxbern.methods.compositions import hidden
from jaxbern.methods.compositions.clusters import pooled
from jaxbern.methods.compositions.measurements import Measurements
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.chunks import rows_per_chunk
from jaxbern.numerics.lanes import when

_DEPTH = 11
MOST_CELLS = 2**_DEPTH

_EM_STEPS = 30
"""For a part that 80% of the rows lack, they leave a thousandth of the first error."""

_SAME = 1e-5
"""Logarithms this close differ only by the rounding of float32."""

_NEVER_SEEN = -7.0
"""The log-share that is assumed of a part that no row has."""


class Cells(NamedTuple):
    """The cells run along the last axes. Those with no mass come last."""

    features: Array
    absent: Array
    """The share of the cell's rows that lack each part."""
    mass: Array
    together: Array
    """How many rows are left out at once: all, if they are equal, and otherwise one."""

    @property
    def parts(self) -> int:
        return len(self.absent)

    @property
    def logs(self) -> Array:
        return self.features[1 : self.parts + 1]

    @property
    def distinct(self) -> Array:
        """The number of rows, if equal ones count once."""
        return jnp.sum(self.mass / self.together)


def summarise(rows: Measurements) -> Cells:
    """In as many cells as there are rows, or `MOST_CELLS`."""
    absent, mass, parts = rows.absent, rows.mass, rows.values.shape[1]
    count = min(len(mass), MOST_CELLS)
    seen = mass @ ~absent
    logs = jnp.log(jnp.where(absent, 1.0, rows.values))
    mean = jnp.where(seen > 0, mass @ logs / (seen + 1e-100), _NEVER_SEEN)
    logs = jnp.where(absent, mean, logs)
    variances = (mass @ (logs - mean) ** 2 + 1 / (1 + seen) ** 2) / (seen + (seen == 0))
    places = jnp.column_stack([logs - logs.mean(1, keepdims=True), absent * variances.sum() ** 0.5])
    labels, is_one = _partition(*lax.stop_gradient((places, mass)), count)
    totals = jax.ops.segment_sum(mass[:, None] * jnp.c_[absent, np.ones(len(mass))], labels, count)
    held = totals[:, -1]
    together = jnp.where(is_one & (held > 0), held, 1.0)
    distinct, has_unknown = jnp.sum(held / together), jnp.any(mass @ rows.unknown > 0)

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        normal = densities.make_normals(*state[1:])
        sums = _sum_features(functools.partial(_under_normal, normal), rows, logs, labels, count)
        size, mean, scatter = densities.from_sums(sums.sum(axis=0, keepdims=True), parts)
        return sums, mean, pooled(scatter[0], size[0], distinct)[None]

    def step(state: tuple, is_first: Numbers) -> tuple[tuple, None]:
        return when(is_first | has_unknown, lambda: improve(state), state), None

    first = (
        jnp.zeros((count, (parts + 1) * (parts + 2) // 2)),
        mean[None],
        jnp.diag(variances)[None],
    )
    sums, *moments = lax.scan(step, first, np.arange(_EM_STEPS) == 0)[0]
    if rows.ceilings is not None:
        observed = logs, rows.ceilings, mass
        alpha = hidden.fit_dirichlet(*observed, distinct)
        share = hidden.dirichlet_share(densities.make_normals(*moments), alpha, *observed)
        others = _sum_features(
            functools.partial(_under_dirichlet, alpha), rows, logs, labels, count
        )
        sums += share * (others - sums)
    # An empty cell copies the first, so that every table is finite.
    means = jnp.c_[sums, totals[:, :-1]] / jnp.where(held > 0, held, 1.0)[:, None]
    means = jnp.where(held[:, None] > 0, means, means[0]).T
    return Cells(means[:-parts], means[-parts:], held, together)


def _partition(places: Array, mass: Array, count: int) -> tuple[Array, Array]:
    """Each row's cell, and whether each cell holds one point only.

    A cell is cut at the mean of its most variable coordinate. That needs no sorting, and does not
    depend on the order of the rows.
    """

    def moments(labels: Array, cells: int) -> tuple[Array, Array, Array]:
        held = jax.ops.segment_sum(mass, labels, cells)[:, None]
        mean = jax.ops.segment_sum(mass[:, None] * places, labels, cells) / (held + 1e-100)
        gaps = places - mean[labels]
        return held, gaps, jax.ops.segment_sum(mass[:, None] * gaps**2, labels, cells)

    def cut(labels: Array, level: None) -> tuple[Array, None]:
        _, gaps, scatter = moments(labels, MOST_CELLS // 2)
        gap = jnp.take_along_axis(gaps, scatter.argmax(axis=1)[labels, None], axis=1)[:, 0]
        return 2 * labels + (gap > _SAME / 2), None

    labels = lax.scan(cut, jnp.zeros(len(mass), np.int32), length=_DEPTH)[0]
    used = jax.ops.segment_sum(mass, labels, MOST_CELLS) > 0
    labels = jnp.maximum(jnp.cumsum(used) - 1, 0)[labels]
    held, _, scatter = moments(labels, count)
    return labels, scatter.max(axis=1) <= _SAME**2 * held[:, 0]


def _sum_features(
    infer: Callable[..., tuple[Array, Array]],
    rows: Measurements,
    logs: Array,
    labels: Array,
    count: int,
) -> Array:
    """The expected features of the completed and closed rows, summed in each cell.

    `infer` gives the mean and covariance of some rows' log-amounts.
    """
    parts = logs.shape[1]
    first, second = np.triu_indices(parts)

    def completed(rows: Measurements, logs: Array) -> Array:
        logs, covariance = infer(rows, logs)
        # The mean logarithm of the total amount, to second order.
        shares, variances = jax.nn.softmax(logs), jnp.diagonal(covariance, axis1=1, axis2=2)
        gain = jnp.sum(shares * (variances - jnp.sum(covariance * shares[:, None], axis=2)), axis=1)
        logs -= (jax.nn.logsumexp(logs, axis=1) + jnp.log1p(gain / 2))[:, None]
        return densities.to_features(logs.T).T.at[:, parts + 1 :].add(covariance[:, first, second])

    def add(sums: Array, chunk: tuple[Measurements, Array, Array]) -> tuple[Array, None]:
        rows, logs, labels = chunk
        plain = densities.to_features(logs.T).T
        features = when(rows.unknown.any(), lambda: completed(rows, logs), plain)
        return sums.at[labels].add(rows.mass[:, None] * features), None

    chunks = -(-len(logs) // rows_per_chunk(parts**2))
    places = np.arange(-(-len(logs) // chunks) * chunks).reshape(chunks, -1)
    # The last chunk is filled out with copies of the last row, which have no mass.
    rows, *arrays = jax.tree.map(
        lambda each: each[places.clip(max=len(logs) - 1)], (rows, logs, labels)
    )
    rows = rows._replace(mass=rows.mass * (places < len(logs)))
    start = jnp.zeros((count, 1 + parts + len(first)))
    return lax.scan(jax.checkpoint(add), start, (rows, *arrays))[0]


def _under_normal(normal: Normals, rows: Measurements, logs: Array) -> tuple[Array, Array]:
    if rows.counts is not None:
        return given_counts(normal, rows.counts)[:2]
    if rows.ceilings is not None:
        return hidden.under_normal(normal, logs, rows.ceilings)[:2]
    missing = densities.find_missing(normal.precision, logs - normal.location, rows.absent)
    return logs + missing.shift, missing.covariance


def _under_dirichlet(alpha: Array, rows: Measurements, logs: Array) -> tuple[Array, Array]:
    return hidden.under_dirichlet(alpha, logs, jnp.asarray(rows.ceilings))[:2]
