"""`CompositionMixture`, against SciPy's densities and NumPy's draws."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxbern as jb
from jaxbern.distributions.log_ratios.atoms import Atoms, absence_for

KEY = jax.random.key(0)
WEIGHTS = np.array([0.3, 0.45, 0.25])
ABSENCE = np.array([[0, 0.2, 0, 0.1], [0.1, 0, 0, 0.6], [0.4, 0.3, 0.2, 0.5]])
ALPHA = np.array([[6.0, 2.5, 4.0, 0.8]])
LOCATION = np.array([[0.0, 0.8, -0.5, -4.0], [1.0, -1.0, 0.0, 0.0]])
SPREAD = 0.4 * np.random.default_rng(1).normal(size=(2, 4, 4))


def make(absence=ABSENCE, dtype=np.float32):
    arrays = (jnp.asarray(a, dtype) for a in (WEIGHTS, absence, ALPHA, LOCATION, SPREAD))
    template = jb.CompositionMixture._template(jnp.ones((), dtype), None)
    return template._with_atoms(Atoms(*arrays))


@pytest.fixture(scope="module")
def draws():
    rng, rows = np.random.default_rng(0), []
    for atom, count in enumerate((WEIGHTS * 10**6).astype(int)):
        if atom:
            amounts = np.exp(
                LOCATION[atom - 1] + rng.normal(size=(2 * count, 4)) @ SPREAD[atom - 1].T
            )
        else:
            amounts = rng.gamma(ALPHA[0], size=(2 * count, 4))
        amounts *= rng.random(amounts.shape) >= ABSENCE[atom]
        rows.append(amounts[amounts.any(axis=1)][:count])
    rows = np.concatenate(rows)
    return rows / rows.sum(axis=1, keepdims=True)


def reference(row):
    has = row > 0
    y, heights = row[has], np.ones(3)
    if len(y) > 1:
        heights[0] = stats.dirichlet(ALPHA[0, has]).pdf(y)
        ratios = np.eye(4)[has][:-1] - np.eye(4)[has][-1]
        for k, (mean, spread) in enumerate(zip(LOCATION, ratios @ SPREAD, strict=True)):
            normal = stats.multivariate_normal(ratios @ mean, spread @ spread.T)
            heights[k + 1] = normal.pdf(np.log(y[:-1] / y[-1])) / y.prod()
    patterns = np.where(has, 1 - ABSENCE, np.maximum(ABSENCE, 1e-7)).prod(axis=1)
    return np.log(WEIGHTS @ (heights * patterns / (1 - ABSENCE.prod(axis=1))))


def test_each_face_has_its_own_density(dtype, rng):
    faces = np.array(list(itertools.product([0, 1], repeat=4))[1:] * 2)
    rows = faces * rng.dirichlet([3] * 4, len(faces))
    rows = (rows / rows.sum(axis=1, keepdims=True)).astype(dtype)
    expected = [reference(row / row.sum()) for row in rows.astype(float)]
    density = make(dtype=dtype)
    assert_allclose(density.log_prob(rows), expected, 0, 1e-4 if dtype == np.float32 else 1e-10)
    gaps = (density.log_prob(rows) - density.continuous.log_prob(rows))[faces.all(axis=1)]
    inside = WEIGHTS @ ((1 - ABSENCE).prod(axis=1) / (1 - ABSENCE.prod(axis=1)))
    assert_allclose(gaps, np.log(inside), atol=1e-4)


def test_draws_and_moments(draws):
    density = make()
    own = np.asarray(density.sample(KEY, (100_000,)))
    patterns = [
        np.bincount((a == 0) @ 2 ** np.arange(4), minlength=16) / len(a) for a in (own, draws)
    ]
    assert_allclose(*patterns, atol=0.005)
    for part in range(4):
        assert stats.ks_2samp(own[:, part], draws[:, part]).statistic < 0.006
    assert_allclose(density.mean, draws.mean(axis=0), atol=1.5e-3)
    assert_allclose(density.covariance_matrix, np.cov(draws.T), atol=6e-4)
    assert_allclose(density.expect(lambda y: y[0] > 0.4), np.mean(draws[:, 0] > 0.4), atol=4e-3)
    for first, second in itertools.combinations(range(4), 2):
        both = draws[draws[:, [first, second]].all(axis=1)]
        variance = np.log(both[:, first] / both[:, second]).var()
        assert_allclose(density.variation_matrix[first, second], variance, rtol=0.015)


def test_the_centre_is_that_of_the_geometric_means(draws):
    logs = np.log(draws[draws.all(axis=1)])
    assert_allclose(make().continuous.centre, special.softmax(logs.mean(axis=0)), rtol=0.01)


@pytest.mark.parametrize("parts", [[0], [3], [1, 2]])
def test_a_sum_of_parts(draws, parts):
    part, values = make().sum_of(parts), draws[:, parts].sum(axis=1)
    others = np.delete(draws, parts, axis=1).sum(axis=1)
    inside = values[(values > 0) & (others > 0)]
    points = np.quantile(inside, np.linspace(0.01, 0.99, 50))
    assert_allclose(part.cdf(points), np.mean(values[:, None] <= points, axis=0), atol=5e-3)
    assert_allclose(part.cdf(np.zeros(50)), np.mean(values == 0), atol=1.5e-3)
    assert_allclose(part.point_masses[1][-1], np.mean(others == 0), atol=1.5e-3)
    assert_allclose([part.mean, part.variance], [values.mean(), values.var()], rtol=0.01)
    assert_allclose(part.expect(jnp.sqrt), np.sqrt(values).mean(), rtol=0.005)
    assert (
        stats.ks_2samp(part.sample(KEY, (50_000,)), values.clip(0, 1).astype("f4")).statistic < 0.01
    )
    steps = 1e-2 * np.minimum(points, 1 - points)
    slopes = (part.cdf(points + steps) - part.cdf(points - steps)) / (2 * steps)
    assert_allclose(part.pdf(points), slopes, rtol=0.02)


@pytest.mark.slow
def test_an_amalgamation_has_the_summed_draws(draws):
    summed = np.c_[draws[:, 3], draws[:, :2].sum(axis=1), draws[:, 2]]
    own = np.asarray(make().amalgamate([3, [0, 1]]).sample(KEY, (200_000,)))
    for direction in [*np.eye(3), [1, -1, 0]]:
        pair = (np.round(a @ direction, 5) for a in (own.astype(float), summed))
        assert stats.ks_2samp(*pair).statistic < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("zeros", [False, True])
def test_a_conditional_is_the_normalised_density_along_its_line(zeros):
    density, shares = make(ABSENCE * zeros), np.array([0.05, 0.3, 0.6])
    last = 0.0 if zeros else 0.02
    conditional = density.conditional(1, given={0: shares, 3: last})
    u, room = (np.arange(4000)[:, None] + 0.5) / 4000, 1 - shares - last

    def heights(u):
        rows = np.stack(np.broadcast_arrays(shares, u * room, (1 - u) * room, last), axis=-1)
        return np.asarray(density.pdf(rows), float)

    ends = heights(np.array([[0.0], [1.0]])) * zeros
    masses = np.vstack([ends[0], heights(u) * room / 4000, ends[1]])
    expected = (np.cumsum(masses, axis=0) / masses.sum(axis=0))[:-1:100]
    points = np.linspace(0, 1, 41)[:, None] * room * (1 - 1e-5)
    assert_allclose(conditional.cdf(points), expected, atol=5e-3)


@pytest.mark.slow
def test_gradients_in_the_rows_and_the_parameters(x64):
    density, rows = make(dtype=float), np.array([[0.2, 0.3, 0.4, 0.1], [0.5, 0, 0.5, 0]])

    def score(step):
        moved = density._replace(spread=SPREAD + step, concentration=ALPHA + step)
        points = rows * jnp.exp(step * np.array([1, 2, 3, 4]))
        return moved.log_prob(points / points.sum(axis=1, keepdims=True)).sum() + moved.mean[0]

    assert_allclose(jax.grad(score)(0.0), (score(1e-6) - score(-1e-6)) / 2e-6, rtol=1e-5)


def test_absence_allows_for_the_draws_that_would_be_empty():
    zeros = np.array([[0.35, 0.2, 0.9], [0.5, 0.5, 0], [0.6, 0.6, 0.7]], "f4")
    absence = np.asarray(absence_for(jnp.asarray(zeros)))
    empty = absence.prod(axis=1, keepdims=True)
    assert_allclose((absence - empty) / (1 - empty), zeros, atol=1e-5)
