"""Metropolis moves of weight between two overlapping atoms, with the allocations summed out.

Given the allocations of n rows, a weight can move by only about 1 / sqrt(n), however little the
data care which of two similar atoms has it. Under a Dirichlet process, two atoms picked in
proportion to their weights split their total uniformly, so the prior leaves no term in the ratio.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxbern.bayes.chance import Uniforms, choose_by_weight


def transfer(uniforms: Uniforms, table: Array, weights: Array, moves: int) -> Array:
    """What multiplies each weight. `table` is in proportion to weight x density: (atoms, rows)."""
    atoms, rows = jnp.arange(len(table)), table.shape[1]

    def move(carry: tuple[Array, Array], uniform: Array) -> tuple[tuple[Array, Array], None]:
        factors, mixture = carry
        # Two atoms that might both hold one row are likely to overlap.
        row = (uniform[0] * rows).astype(jnp.int32)
        one, other = choose_by_weight((table[:, row] * factors)[:, None], uniform[1:3])[0]
        total = weights[one] * factors[one] + weights[other] * factors[other]
        step = total * (2 * uniform[3] - 1) * (1 + rows * total) ** (-uniform[4] / 4)
        up, down = step / weights[one], step / weights[other]
        change = up.astype(table.dtype) * table[one] - down.astype(table.dtype) * table[other]
        logs = jnp.log(1 + change / mixture)
        # The chance of this pair has that row's density in its denominator, twice.
        taken = jnp.log(uniform[5]) < logs.sum() - 2 * logs[row]
        taken &= (one != other) & (factors[one] + up > 0) & (factors[other] > down)
        moved = factors + (atoms == one) * up - (atoms == other) * down
        return (jnp.where(taken, moved, factors), jnp.where(taken, mixture + change, mixture)), None

    start = jnp.ones_like(weights), table.sum(axis=0)
    return lax.scan(move, start, uniforms((moves, 6))[0])[0][0]
