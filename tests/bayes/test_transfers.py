import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxbern.bayes.chance import Uniforms
from jaxbern.bayes.gibbs.transfers import transfer


@pytest.mark.standard_promotion
def test_two_atoms_reach_the_posterior_of_their_split(x64):
    """Each atom has a row of its own, which cancels the prior's 1 / (r (1 - r)).

    They share a third row, at which their densities are 10 and 1. So r has density 1 + 9 r.
    """
    weights = jnp.array([0.3, 0.7])
    table = (weights[:, None] * np.array([[1, 0, 10], [0, 1, 1]])).astype(jnp.float32)
    seeds = Uniforms(jnp.uint64(0)).seeds(2000)
    moved = weights * jax.vmap(lambda seed: transfer(Uniforms(seed), table, weights, 2000))(seeds)
    np.testing.assert_allclose(moved.sum(axis=1), 1)
    assert stats.kstest(moved[:, 0], lambda r: (r + 4.5 * r**2) / 5.5).pvalue > 0.01
