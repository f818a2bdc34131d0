import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbern as jb

BETAS = jb.Bernstein(np.eye(6)[[0, 1, 3]], 2, 4)
TRUE = stats.beta([1, 2, 4], [6, 5, 3], 2, 2)


def test_a_batch_is_indexed_as_an_array():
    means = np.asarray(BETAS.mean)
    for index in [1, slice(1, None), np.array([True, False, True]), (None, [2, 0])]:
        assert_array_equal(BETAS[index].mean, means[index])
    assert_allclose(jax.jit(lambda place: BETAS[place].mean)(2), means[2], 1e-6)
    assert len(list(BETAS)) == 3
    with pytest.raises(TypeError, match="one density"):
        BETAS[0][0]


def test_the_mode_and_entropy_of_betas():
    assert_allclose(BETAS.mode, [2, 2.4, 3.2], atol=1e-3)
    assert_allclose(BETAS.entropy(), TRUE.entropy(), atol=1e-5)
    assert_allclose(BETAS.with_point_masses([3.0], [0.5]).entropy(), TRUE.entropy(), atol=1e-5)


def test_modes_are_counted_by_their_excess_mass():
    weights = np.zeros((4, 40))
    weights[0, 20] = weights[1, [0, 20, 39]] = weights[2, [14, 25]] = weights[3] = 1
    assert jb.Bernstein(weights).count_modes().tolist() == [1, 3, 2, 1]
    assert jb.Bernstein(weights).count_modes(least=0.3).tolist() == [1, 3, 1, 1]


def test_tail_means():
    pareto = jb.Bernstein([1.0], base=dist.Pareto(1.0, 1.5))
    assert_allclose(pareto.tail_mean([0, 0.9]), [3, 3 * 10 ** (2 / 3)], 1e-4)
    assert jb.Bernstein([1.0], base=dist.Pareto(1.0, 0.8)).tail_mean(0.5) == np.inf
    mixed = jb.Bernstein([1.0]).with_point_masses([0.0, 1.0], [0.4, 0.2])
    assert_allclose(mixed.tail_mean([0.2, 0.6, 0.9, 1]), [0.5, 0.875, 1, 1], 1e-5)
    assert_allclose(mixed.tail_mean(0.6, upper=False), 0.05 / 0.6, 1e-5)


def test_the_mode_and_entropy_of_a_dirichlet():
    alpha = np.array([[8.0, 3, 2], [300, 40, 5]])
    density = jb.DirichletMixture([1.0], alpha[:, None])
    assert_allclose(density.mode, (alpha - 1) / (alpha - 1).sum(axis=1)[:, None], atol=1e-3)
    assert_allclose(density.entropy(), [stats.dirichlet(a).entropy() for a in alpha], atol=5e-3)
