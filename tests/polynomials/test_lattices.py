import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbern as jb
from jaxbern.polynomials.lattices import nearest
from tests.likelihood_problems import all_alphas, log_dirichlets


@pytest.mark.parametrize(("order", "parts"), [(1, 2), (7, 2), (1, 4), (6, 3), (4, 6)])
def test_the_lattice_is_every_composition_in_lexicographic_order(order, parts):
    assert_array_equal(jb.lattice(order, parts), all_alphas(order, parts))


def test_the_basis_is_scipys_dirichlet_and_for_two_parts_the_beta_basis(dtype, tol, rng):
    y = rng.dirichlet(np.ones(4), 5)
    expected = np.array([stats.dirichlet(alpha).pdf(y.T) for alpha in all_alphas(5, 4)]).T
    assert_allclose(jb.simplex_basis(y, 5), expected, rtol=tol)
    u = np.array([0, 0.3, 1])
    assert_allclose(jb.simplex_basis(np.stack([u, 1 - u], -1), 9), jb.basis(u, 9), rtol=tol)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jb.lattice(3000, 11),
        lambda: jb.simplex_basis(np.full(11, 1 / 11), 3000),
        lambda: jb.simplex_operator(np.sum, np.full(11, 1 / 11), 2999, definition=1),
        lambda: jb.fit(np.full((5, 11), 1 / 11), order=3000, method="histogram"),
        lambda: jb.SimplexBernstein([1], 11).elevate(3000),
    ],
)
def test_a_dense_request_past_the_limit_names_the_count_and_the_remedy(call):
    with pytest.raises(ValueError, match=rf"{math.comb(3009, 10):,} comp.*order to 13.*likelihood"):
        call()


@pytest.mark.standard_promotion
def test_the_nearest_point_is_the_highest_component(x64, rng):
    y = rng.dirichlet(np.full(4, 0.5), 200)
    heights = log_dirichlets(y, all_alphas(12, 4))
    assert_array_equal(nearest(jnp.asarray(y), 11) + 1, all_alphas(12, 4)[heights.argmax(axis=1)])


@pytest.mark.standard_promotion
def test_the_nearest_point_keeps_its_degree_when_every_part_is_rounded_down(x64):
    assert_array_equal(nearest(jnp.array([0.35, 0.65]) - 1e-9, 20), [7, 13])


def test_the_operator_of_one_variable_has_the_known_second_moment(dtype, tol):
    u = np.linspace(0, 1, 5)
    result = jb.bernstein_operator(lambda t: t**2 - 3, u, 10)
    assert_allclose(result, u**2 + u * (1 - u) / 10 - 3, rtol=tol)
    steep = jb.bernstein_operator(lambda t: -np.exp(30 * t), u, 10)
    assert_allclose(steep, -((1 + u * np.expm1(3)) ** 10), rtol=tol)
    assert np.isnan(jb.bernstein_operator(np.sin, 1.5, 10))


@pytest.mark.parametrize("parts", [3, 4])
@pytest.mark.parametrize("definition", [1, 2])
def test_the_operators_are_their_multinomial_sums(x64, rng, parts, definition):
    order, y = 4, rng.dirichlet(np.ones(parts))
    degree = order if definition == 1 else order + parts - 2

    def function(nodes):
        return np.cos(3 * nodes @ np.arange(1, parts))

    counts = [j for j in all_alphas(degree + 1, parts) - 1 if j[:-1].max() <= order]
    expected = sum(function(j[:-1] / order) * stats.multinomial(degree, y).pmf(j) for j in counts)
    assert_allclose(jb.simplex_operator(function, y, order, definition), expected, atol=1e-13)


@pytest.mark.parametrize("parts", [3, 4])
def test_the_mixed_derivative_of_definition_2_is_the_histogram(x64, rng, parts):
    sample, y = rng.dirichlet(np.ones(parts), 40), rng.dirichlet(np.ones(parts), 6)

    def operator(y):
        return jb.simplex_operator(lambda t: (sample[:, :-1] <= t[:, None]).all(2).mean(1), y, 3)

    def derivative(function, part):
        step = np.broadcast_to(np.eye(parts)[part] - np.eye(parts)[-1], y.shape)
        return lambda y: jax.jvp(function, (y,), (step,))[1]

    mixed = operator
    for part in range(parts - 1):
        mixed = derivative(mixed, part)
    density = jb.fit(sample, order=3, method="histogram").density
    assert_allclose(jax.jit(mixed)(y), density.pdf(y), rtol=1e-10)
    assert_allclose(operator(y), density.cdf(y), rtol=1e-11)
