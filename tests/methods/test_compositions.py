"""The default fit of compositions describes its sample."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special, stats

import jaxbern as jb
from tests.compositions import KINDS, assert_describes, logistic_normal

KEY = jax.random.key(0)


@pytest.mark.parametrize("kind", KINDS)
def test_it_has_the_sample_s_zeros_moments_and_log_ratios(kind, rng):
    rows = KINDS[kind](rng, 180)
    fit = jb.fit(rows)
    assert_describes(fit.density, rows)
    assert_allclose(fit.boundary_mass, np.mean(rows == 0, axis=0), atol=1e-6)
    assert_allclose(fit.objective, fit.density.log_prob(rows).sum(), rtol=1e-4)


def test_it_is_near_the_likeliest_of_either_family(rng):
    def dirichlet(rows):
        return stats.dirichlet([9, 3, 2, 5]).logpdf(rows.T)

    def normal(rows):
        ratios = np.log(rows) @ linalg.helmert(4).T
        return stats.multivariate_normal(cov=covariance).logpdf(ratios) - np.log(2 * rows.prod(1))

    covariance = 0.1 * np.eye(3) + 0.4
    ratios = rng.multivariate_normal(np.zeros(3), covariance, (11, 180))
    families = [
        (dirichlet, rng.dirichlet([9, 3, 2, 5], (11, 180)), 4),
        (normal, special.softmax(ratios @ linalg.helmert(4), axis=-1), 9),
    ]
    for truth, samples, parameters in families:
        divergences = [
            np.mean(truth(test) - jb.fit(train).density.log_prob(test))
            for train, test in itertools.permutations(samples[:6], 2)
        ]
        # The likeliest member of the right family has a divergence of parameters / 2n.
        assert 0 < np.mean(divergences) < 2 * parameters / 360


def test_a_new_pattern_of_zeros_has_a_finite_score_but_is_never_drawn(rng):
    density = jb.fit(rng.dirichlet([5, 4, 3, 2], 180)).density
    rows = np.resize([[0.5, 0.3, 0.2, 0], [0, 0, 1, 0]], (180, 4))
    assert np.isfinite(density.log_prob(rows)).all()
    assert density.sample(KEY, (40_000,)).min() > 0


def test_the_order_of_rows_and_parts_the_units_and_counts_change_nothing(rng):
    rows, counts = KINDS["absent parts"](rng, 100), rng.integers(0, 4, 100)
    repeated, order = np.repeat(rows, counts, axis=0), [2, 0, 3, 1]
    points = np.resize(rows, (180, 4))
    expected = jb.fit(rows, counts=counts).density.log_prob(points)
    other = jb.fit(100 * rng.permutation(repeated)[:, order]).density
    assert_allclose(other.log_prob(points[:, order]), expected, atol=2e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y[[0] * len(y)],
        lambda y: y[[0, 1] * (len(y) // 2)],
        lambda y: y * [1, 0, 1, 1],
        lambda y: np.c_[y[:, :3], 2 * y[:, 0]],
        lambda y: np.eye(4)[y.argmax(axis=1)],
        lambda y: np.round(5 * y),
        lambda y: y**12,
        lambda y: np.r_[y[1:], [[1e-12, 1, 1e-9, 1e-3]]],
    ],
    ids=["one", "two", "never", "fixed ratio", "vertices", "coarse", "decades", "outlier"],
)
def test_awkward_rows(change, rng):
    rows = change(rng.dirichlet([4, 2, 3, 3], 180))
    rows /= rows.sum(axis=1, keepdims=True)
    density = jb.fit(rows).density
    draws = np.asarray(density.sample(KEY, (40_000,)))
    assert np.isfinite(density.log_prob(rows)).all()
    assert_allclose(draws.mean(axis=0), rows.mean(axis=0), atol=0.05)
    assert_allclose(np.mean(draws == 0, axis=0), np.mean(rows == 0, axis=0), atol=0.02)


def test_max_order_bounds_every_atom(rng):
    fit = jb.fit(rng.dirichlet([90, 60, 30, 30], 180), max_order=20)
    assert fit.order == 20
    assert fit.density.concentration.sum(axis=1).max() <= 23.001
    assert fit.density.weights[len(fit.density.concentration) :].sum() == 0


@pytest.mark.slow
def test_vmap_gives_the_same_fit_and_keeps_a_bad_lane_apart(rng):
    batch = np.stack([KINDS[kind](rng, 180) for kind in ["absent parts", "two groups"] * 2])
    batch[3, 0, 0] = np.nan
    fits = jax.jit(jax.vmap(jb.fit))(batch)
    assert fits.ok.tolist() == [True, True, True, False]
    for lane in range(3):
        rows = batch[lane]
        assert_allclose(
            fits[lane].density.log_prob(rows), jb.fit(rows).density.log_prob(rows), 0, 2e-3
        )
    assert np.isnan(fits[3].density.log_prob(batch[0])).all()
    assert_allclose(
        fits.density.log_prob(batch[0, :2, None])[:, 1],
        fits[1].density.log_prob(batch[0])[:2],
        1e-5,
    )


@pytest.mark.slow
@pytest.mark.optimised
def test_a_large_sample_resolves_what_a_small_one_cannot(rng):
    centres = rng.dirichlet([3] * 4, 8)
    truth = jb.DirichletMixture(np.ones(8), 60 * centres + 1)
    rows, fresh = np.split(np.asarray(truth.sample(KEY, (60_000,))), [50_000])
    assert 0 < np.mean(truth.log_prob(fresh) - jb.fit(rows).density.log_prob(fresh)) < 0.015


@pytest.mark.slow
def test_constraints_hold_exactly_and_move_the_fit_as_a_tilt_would(rng):
    rows = logistic_normal(rng, 180, [60, 30, 10, 0.05], 0.15, 0.3)
    free = jb.fit(rows).density

    def fit(mean, most):
        known = [jb.Mean(mean), jb.Expectation(lambda y: y[0] > 0.7, at_most=most)]
        return jb.fit(rows, constraints=known).density

    same = fit(np.asarray(free.mean), 0.9)
    assert_allclose(same.log_prob(rows), free.log_prob(rows), atol=1e-3)
    target = np.array([0.58, 0.305, 0.1145, 0.0005])
    moved = fit(target, 0.03)
    assert_allclose(moved.mean, target, rtol=1e-5)
    assert (
        0.025
        < moved.expect(lambda y: y[0] > 0.7)
        <= 0.03 + 1e-6
        < free.expect(lambda y: y[0] > 0.7)
    )
    draws = np.asarray(fit(target, 0.9).sample(KEY, (40_000,)))
    assert_allclose(draws.mean(axis=0), target, rtol=0.01)
    # Tilting the rows themselves to that mean gives the deviations to expect.
    scores = (rows - target)[:, 1:] / rows.std(axis=0)[1:]
    prices = optimize.minimize(lambda p: special.logsumexp(scores @ p), np.zeros(3)).x
    expected = np.sqrt(special.softmax(scores @ prices) @ (rows - target) ** 2)
    assert_allclose(draws.std(axis=0), expected, rtol=0.15)
    far = np.array([0.2, 0.6, 0.1995, 0.0005])
    assert_allclose(fit(far, 0.9).mean, far, rtol=1e-5)
    with pytest.raises(ValueError, match="infeasible"):
        fit(np.array([0.9, 0.05, 0.0495, 0.0005]), 0.0)


@pytest.mark.slow
def test_its_gradient_is_that_of_finite_differences(x64, rng):
    rows, step = KINDS["absent parts"](rng, 40), rng.normal(size=(40, 4))

    @jax.jit
    @jax.value_and_grad
    def score(t):
        moved = rows * jnp.exp(t * step)
        fit = jb.fit(moved / moved.sum(1, keepdims=True), sample_weight=jnp.exp(t * step[:, 0]))
        return fit.density.log_prob(rows[:5]).sum()

    assert_allclose(score(0.0)[1], (score(1e-6)[0] - score(-1e-6)[0]) / 2e-6, rtol=1e-3)
