import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxbern.numerics.sorting import interpolate, search_sorted


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [1, 8, 15, 100])
def test_the_search_is_numpys(rng, length, side):
    ordered = np.sort(rng.integers(0, 20, length)).astype(np.float32)
    values = np.r_[-np.inf, -1:22:0.5, np.inf].astype(np.float32)
    assert_array_equal(search_sorted(ordered, values, side), ordered.searchsorted(values, side))


def test_the_interpolation_is_numpys(rng):
    knots, values = np.sort(rng.random(9)), rng.random(9)
    x = np.r_[-np.inf, knots, rng.random(30), np.inf]
    found = interpolate(*map(jnp.asarray, (x, knots, values)))
    assert_allclose(found, np.interp(x, knots, values), atol=1e-5)
