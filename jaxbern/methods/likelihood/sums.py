"""Sums over the rows of B_ki = Dirichlet(y_i | atom k) / peak_i, for one lane, in float64.

peak_i is about the highest that any component is at row i, so B cannot overflow. A small B is kept
whole. A large one is recomputed a tile at a time, so memory is linear in the rows and the atoms.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbern.numerics.chunks import lanes_per_chunk
from jaxbern.polynomials.dirichlet_sums import log_height

_LEAST_PART = 1e-100
"""Stands in for a zero, which keeps logarithms and the ratios of parts finite."""

_LEAST_MASS = 1e-40


class Atoms(NamedTuple):
    """Components, on the first axis."""

    powers: Array
    log_height: Array
    """The logarithm of the density's constant factor; -inf for an empty place."""
    entries: Array
    """Shape (atoms, rows): each one's entry in the constraints' rows."""
    table: Array | None = None
    """B, if it is kept. The data are then one block."""


class Data(NamedTuple):
    """The rows, in blocks. A vector over the rows has shape (blocks, size)."""

    logs: Array
    """Shape (blocks, parts, size)."""
    log_peak: Array
    mass: Array
    """Sums to 1."""
    used: Array
    """How many blocks hold any mass, in any lane."""


LANES = Data(0, 0, 0, None)  # type: ignore[arg-type]
"""The axes of `Data` for `vmap`."""


def split_rows(points: Array, mass: Array, degree: Array, used_rows: Any, whole: bool) -> Data:
    """`points` (n, parts) in blocks, or as one block."""
    rows, parts = points.shape
    blocks = 1 if whole else -(-rows // (2 * lanes_per_chunk(1024)))
    size = -(-rows // blocks)
    padding = (0, blocks * size - rows)
    points = jnp.pad(points, [padding, (0, 0)], "edge").reshape(blocks, size, parts)
    logs = jnp.log(points + _LEAST_PART)
    # Stirling's formula for the component whose exponents are in the row's own proportions.
    spread = jnp.log(jnp.prod(jnp.sqrt(1 + 2 * jnp.pi * degree * points), axis=-1))
    log_peak = log_height(jnp.ones(parts).at[0].add(degree)) + jnp.log1p(2 * jnp.pi * degree) / 2
    mass = jnp.pad(mass / mass.sum(), padding).reshape(blocks, size)
    mass = jnp.where(mass < _LEAST_MASS, 0.0, mass)
    return Data(logs.mT, log_peak - spread, mass, -(-used_rows // size))


def tabulate(data: Data, atoms: Atoms) -> Atoms:
    """`atoms` with their table."""
    return atoms._replace(table=_table(data, atoms, 0))


def take_table(data: Data, atoms: Atoms, likelihoods: Array) -> tuple[Data, Atoms]:
    """With a table that is given, of shape (rows, atoms), in place of that of the points."""
    likelihoods = jnp.where(data.mass.T > 0, likelihoods, 1.0)
    peak = lax.stop_gradient(likelihoods.max(axis=1)) + _LEAST_PART
    return data._replace(log_peak=jnp.log(peak)[None]), atoms._replace(table=likelihoods.T / peak)


def weighted_sums(
    data: Data, v: Array, atoms: Atoms, features: Callable[[Array], Array] | None = None
) -> Array:
    """sum_i mass_i B_ki / v_i, or that times each of the `features` (f, size) of a block's logs."""

    def on_block(block: Array) -> Array:
        factors = data.mass[block] / v[block]
        if features is not None:
            factors = (features(data.logs[block]) * factors).T
        sums = _each_tile(lambda atoms: _table(data, atoms, block) @ factors, data, atoms)
        return lax.collapse(sums, 0, 2)

    return _add_blocks(on_block, data)[: len(atoms.powers)]


def gram(data: Data, v: Array, atoms: Atoms, extra: Array | None) -> Array:
    """sum_i mass_i (B_ji / v_i - 2) (B_ki / v_i - 2), with `extra` as a last row of B."""

    def on_block(block: Array) -> Array:
        root, table = jnp.sqrt(data.mass[block]), _table(data, atoms, block)
        table = table if extra is None else jnp.vstack([table, extra[block]])
        design = table * (root / v[block]) - 2 * root
        # Under vmap, `design @ design.T` would store the transpose.
        return jnp.inner(design, design)

    return _add_blocks(on_block, data)


def mixed(data: Data, atoms: Atoms, weights: Array) -> Array:
    """sum_k weights_k B_ki; 1 in the unused blocks."""

    def on_block(block: Any) -> Array:
        def on_tile(atoms: Atoms, weights: Array) -> Array:
            return weights @ _table(data, atoms, block)

        return _each_tile(on_tile, data, atoms, weights).sum(axis=0)

    if len(data.mass) == 1:
        return on_block(0)[None]
    ones = jnp.ones_like(data.mass)
    return lax.fori_loop(0, data.used, lambda block, f: f.at[block].set(on_block(block)), ones)


def _table(data: Data, atoms: Atoms, block: Any) -> Array:
    if atoms.table is not None:
        return atoms.table
    # One product gives the whole exponent. XLA would not vectorise exp fused with a block's slice.
    heights, peaks = jnp.maximum(atoms.log_height, -1e200), data.log_peak[block]
    left = jnp.column_stack([atoms.powers, heights, -jnp.ones_like(heights)])
    return jnp.exp(left @ jnp.vstack([data.logs[block], jnp.ones_like(peaks), peaks]))


def _add_blocks(on_block: Callable[[Any], Array], data: Data) -> Array:
    if len(data.mass) == 1:
        return on_block(0)
    zeros = jnp.zeros(jax.eval_shape(on_block, 0).shape)
    return lax.fori_loop(0, data.used, lambda block, total: total + on_block(block), zeros)


def _each_tile(on_tile: Callable[..., Array], data: Data, atoms: Atoms, *others: Array) -> Array:
    """`on_tile` of each run of atoms, on a new first axis. Zeros fill the last run."""
    count = len(atoms.powers)
    tiles = -(-count // lanes_per_chunk(2 * data.mass.shape[1]))
    if tiles == 1 or atoms.table is not None:
        return on_tile(atoms, *others)[None]
    size = -(-count // tiles)

    def split(array: Array) -> Array:
        padding = [(0, tiles * size - count)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(tiles, size, *array.shape[1:])

    return lax.map(lambda tile: on_tile(*tile), jax.tree.map(split, (atoms, *others)))
