"""Each row's atom, given G."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.bayes.chance import Uniforms, choose_by_weight
from jaxbern.bayes.effort import count_transfers
from jaxbern.bayes.gibbs.clusters import log_heights, row_logs
from jaxbern.bayes.gibbs.setting import Setting
from jaxbern.bayes.gibbs.sweep import Draw
from jaxbern.bayes.gibbs.transfers import transfer
from jaxbern.numerics.chunks import lanes_per_chunk

_BLOCK = 8
_ROWS_IN_A_LANE = 16


def log_densities(setting: Setting, powers: Array, logs: Array, log_weights: Any = 0.0) -> Array:
    """Shape (atoms, rows), from the rows' logarithms."""
    left = jnp.column_stack([powers, log_heights(setting, powers) + log_weights])
    return jnp.maximum(left, -1e200) @ jnp.pad(logs.T, [(0, 1), (0, 0)], constant_values=1)


def allocate(uniforms: Uniforms, setting: Setting, draw: Draw) -> tuple[Draw, Array, Array]:
    """`draw` after any transfers of weight, each row's atom, and the log-likelihood."""
    rows, padding = len(setting.points), (0, -setting.atoms % _BLOCK)
    powers = jnp.pad(draw.atoms.powers, [padding, (0, 0)])
    log_weights = jnp.pad(draw.log_weights, padding, constant_values=-np.inf)
    chunks = -(-rows // (_ROWS_IN_A_LANE * lanes_per_chunk(_ROWS_IN_A_LANE * setting.atoms)))
    size = -(-rows // chunks)

    def tabulate(logs: Array) -> tuple[Array, Array]:
        logs = log_densities(setting, powers, logs, log_weights)
        top = logs.max(axis=0)
        return jnp.exp((logs - top).astype(jnp.float32)), top

    logs = jnp.pad(row_logs(setting), [(0, chunks * size - rows), (0, 0)], "edge")
    tables, tops = lax.map(tabulate, logs.reshape(chunks, size, -1))
    if moves := count_transfers(rows, setting.parts):
        table = jnp.moveaxis(tables, 0, 1).reshape(len(powers), -1)[: setting.atoms, :rows]
        factors = transfer(uniforms, table, jnp.exp(draw.log_weights), moves)
        draw = draw._replace(log_weights=draw.log_weights + jnp.log(factors))
        tables *= jnp.pad(factors, padding).astype(jnp.float32)[:, None]
    labels, totals = lax.map(lambda each: _pick(*each), (tables, *uniforms(*[tops.shape] * 2)))
    return draw, labels.ravel()[:rows], (tops + jnp.log(totals)).ravel()[:rows].sum()


def _pick(table: Array, coarse: Array, fine: Array) -> tuple[Array, Array]:
    """A row picks a block of atoms, and then one in it. Also each row's total."""
    blocks = table.reshape(-1, _BLOCK, table.shape[1])
    block, total = choose_by_weight(blocks.sum(axis=1), coarse.astype(jnp.float32))
    # Selecting vectorises, and a gather does not.
    within: Any = sum(jnp.where(block == k, each, 0) for k, each in enumerate(blocks))
    return block * _BLOCK + choose_by_weight(within, fine.astype(jnp.float32))[0], total
