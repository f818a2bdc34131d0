"""Each operation that runs in NumPy or in JAX, against SciPy or a closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from jaxbern.numerics import either
from jaxbern.numerics.inverse import invert_definite


@pytest.fixture(params=[np, jnp], ids=["numpy", "jax"])
def xp(request, x64):
    return request.param


def test_a_scan_carries_and_stacks_in_the_library_that_it_was_given(xp):
    def step(total, item):
        return total + item["value"], (total, None)

    total, (before, _) = either.scan(step, xp.zeros(()), {"value": xp.arange(5.0)})
    assert total == 10
    assert_allclose(before, [0, 0, 1, 3, 6])
    assert isinstance(before, jax.Array) == (xp is jnp)
    assert_allclose(either.for_each(xp.outer, xp.eye(2), xp.eye(2))[1], [[0, 0], [0, 1]])


def test_repeated_places_add_up(xp):
    totals = either.add_at(4, xp.array([[0, 2], [2, 2]]), xp.arange(8.0).reshape(2, 2, 2))
    assert_allclose(totals, [[0, 1], [0, 0], [12, 15], [0, 0]])


def test_softmax_and_its_normaliser_do_not_overflow(xp, rng):
    logs = 1000 * rng.normal(size=(3, 6))
    assert_allclose(either.softmax(xp.asarray(logs)), special.softmax(logs, 1), atol=1e-300)
    assert_allclose(either.log_sum_exp(xp.asarray(logs)), special.logsumexp(logs, 1))


@pytest.mark.standard_promotion
@pytest.mark.parametrize("bad", [[[1, 2], [2, 1]], [[np.nan, 0], [0, 1]]])
def test_a_matrix_that_is_not_definite_gets_zeros_and_spoils_no_other(xp, bad):
    inverses = invert_definite(xp.array([[[2.0, 1], [1, 1]], bad]))
    assert_allclose(inverses, [[[1, -1], [-1, 2]], np.zeros((2, 2))], atol=1e-14)
