import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbern.numerics.chunks import in_chunks
from jaxbern.numerics.lanes import each_lane, lanewise, seldom


@jax.jit
def tiny_difference(matrix, vector):
    """(1 + 2^-40 M v) - 1, which is 0 in float32."""

    @lanewise
    def on_lanes(matrix, vector):
        def chunk(matrix, vector):
            product = jnp.matvec(matrix.astype(float), vector.astype(float))
            return (jnp.abs(1 + product * 2.0**-40) - 1).astype(jnp.float32) * 2.0**40

        return in_chunks(chunk, matrix, vector, elements=10**7)

    return on_lanes(matrix, vector)


@pytest.mark.parametrize("outer_jit", [False, True])
def test_float64_survives_nested_and_partial_batching(rng, outer_jit):
    matrices = rng.integers(1, 9, (7, 2, 3)).astype(np.float32)
    vectors = rng.integers(1, 9, (5, 3)).astype(np.float32)
    mapped = jax.vmap(jax.vmap(tiny_difference, (None, 0)), (0, None))
    result = (jax.jit(mapped) if outer_jit else mapped)(matrices, vectors)
    np.testing.assert_array_equal(result, np.einsum("aij,bj->abi", matrices, vectors))


def test_chunks_cover_a_ragged_number_of_lanes():
    values = jnp.arange(1009)
    result = in_chunks(lambda a, b: 2 * a + b, values, jnp.ones(1, int), elements=10**5)
    np.testing.assert_array_equal(result, 2 * np.arange(1009) + 1)


def test_importing_and_fitting_change_no_jax_setting():
    program = (
        "import jax; before = dict(jax.config.values); import jaxbern; "
        "jaxbern.fit([1, 2], (0, 3), 2, 'wls'); "
        "assert before.items() <= jax.config.values.items()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_work_that_few_lanes_need_has_their_values_and_derivatives():
    lanes = jax.vmap(each_lane(lambda x: seldom(x > 1, lambda x: x**3, 2 * x, x), 1))
    x = jnp.array([0.5, 2.0, -1.0, 3.0])
    assert lanes(x).tolist() == [1, 8, -2, 27]
    assert jax.grad(lambda x: lanes(x).sum())(x).tolist() == [2, 12, 2, 27]
