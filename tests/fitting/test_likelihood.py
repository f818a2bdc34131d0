import gc
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import jaxbern as jb
from jaxbern.methods.likelihood import estimator
from jaxbern.numerics.compiling import jit_recent
from tests.likelihood_problems import (
    all_alphas,
    draw_mean,
    draw_problem,
    log_dirichlets,
    log_mixture,
    means_less,
    optimality_gap,
    with_neighbours,
)


def parameters(fit):
    return np.asarray(fit.density.weights, float), np.asarray(fit.density.concentration, float)


def as_pairs(u):
    return np.stack([u, 1 - u], axis=1)


@pytest.mark.parametrize(("parts", "order"), [(2, 150), (3, 25), (7, 300)])
@pytest.mark.parametrize("constrained", [False, True])
def test_random_problems_meet_the_optimality_condition(x64, parts, order, constrained):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        y, mass = draw_problem(rng, parts, most_rows=90)
        mean = draw_mean(rng, y, order)
        constraints = [jb.Mean(mean)] if constrained else []
        fit = jb.fit(y, order=order, constraints=constraints, sample_weight=mass)
        weights, alpha = parameters(fit)
        listed = isinstance(fit.density, jb.SimplexBernstein)
        assert listed == (parts < 7)
        candidates = alpha if listed else with_neighbours(alpha)
        rows = means_less(mean) if constrained else None
        assert optimality_gap(y, weights, alpha, candidates, mass, rows) <= 1e-6
        kish = mass * mass.sum() / (mass @ mass)
        assert_allclose(fit.objective, kish @ log_mixture(y, weights, alpha), rtol=1e-9, atol=1e-9)
        if constrained:
            assert_allclose(weights @ alpha / (order + parts - 1), mean, atol=1e-9, rtol=0)


def test_the_climb_reaches_the_optimum_over_the_whole_lattice(x64, skye, monkeypatch):
    monkeypatch.setattr(estimator, "MAX_LISTED", 0)
    fit = jb.fit(skye, order=200)
    assert np.all(fit.density.weights > 0)
    assert optimality_gap(skye.to_numpy() / 100, *parameters(fit), all_alphas(200, 3)) <= 1e-6


@pytest.mark.slow
def test_hundreds_of_atoms_are_solved_in_groups(x64, rng):
    y = rng.dirichlet(np.full(5, 3.0), 400)
    fit = jb.fit(y, order=600, constraints=jb.Mean(y.mean(axis=0)))
    weights, alpha = parameters(fit)
    assert len(weights) > 300
    gap = optimality_gap(y, weights, alpha, with_neighbours(alpha), rows=means_less(y.mean(axis=0)))
    assert gap <= 1e-6
    assert_allclose(fit.density.mean, y.mean(axis=0), atol=1e-9, rtol=0)


def test_more_atoms_than_the_limit_is_an_error(rng, monkeypatch):
    monkeypatch.setattr(estimator, "MAX_FITTED_ATOMS", 14)
    with pytest.raises(ValueError, match="more atoms"):
        jb.fit(rng.dirichlet(np.ones(3), 90), order=400)


def test_many_rows_go_through_in_blocks(x64, rng):
    u = np.append(rng.beta(2, 9, 30_000), 1.0)
    weights = np.asarray(jb.fit(10 + 5 * u, (10, 15), 300).density.weights)
    assert optimality_gap(as_pairs(u), weights, all_alphas(300, 2)) <= 1e-6


def test_an_interval_is_the_two_part_simplex(dtype, eruptions):
    single = jb.fit(eruptions, (1, 6), 30)
    pair = jb.fit(as_pairs((eruptions - 1) / 5), order=30)
    assert single.density.weights.dtype == dtype
    assert_allclose(single.density.weights, pair.density.weights, atol=1e-6)
    assert_allclose(single.objective, single.density.log_prob(eruptions).sum(), rtol=1e-6)
    assert_allclose(single.objective, pair.objective - 272 * np.log(5), rtol=1e-6)


def test_every_constraint_of_an_interval(x64, rng):
    u = rng.beta(2, 4, 200)
    known = [
        jb.Mean(0.36),
        jb.Variance(at_most=0.025),
        jb.Quantile(0.1, 0.15),
        jb.Expectation(np.log, -1.15),
    ]
    weights = np.asarray(jb.fit(u, (0, 1), 80, constraints=known).density.weights)

    def rows(alpha):
        a, b = alpha.T
        squares = a * (a + 1) / (81 * 82) - 0.36**2 - 0.025
        logs = special.digamma(a) - special.digamma(81) + 1.15
        return np.stack([a / 81 - 0.36, squares, special.betainc(a, b, 0.15) - 0.1, logs], axis=1)

    alpha = all_alphas(80, 2)
    assert_allclose(weights @ rows(alpha), 0, atol=1e-9)
    assert optimality_gap(as_pairs(u), weights, alpha, rows=rows, signs=[0, -1, 0, 0]) <= 1e-6


def test_targets_on_and_past_the_edge(rng):
    u = rng.beta(2, 4, 50)
    fit_at = jax.jit(jax.vmap(lambda mean: jb.fit(u, (0, 1), 4, constraints=jb.Mean(mean))))
    fits = fit_at(jnp.array([0.5, 0.8, 0.9, np.nan]))
    assert fits.status.tolist() == [0, 0, jb.Status.INFEASIBLE, jb.Status.BAD_TARGET]
    assert_allclose(fits.density.weights[1], [0, 0, 0, 1], atol=1e-6)
    assert_allclose(fits[0].density.mean, 0.5, atol=1e-6)
    with pytest.raises(ValueError, match="least feasible order is 9"):
        jb.fit(u, (0, 1), 4, constraints=jb.Mean(0.9))


def test_an_infeasible_mean_names_the_least_order(skye):
    for constraint in [jb.Mean([2, 58, 40]), jb.Mean(at_least=[0, 0.96, 0])]:
        with pytest.raises(ValueError, match="least order that reaches the mean is 48"):
            jb.fit(skye, order=12, constraints=constraint)


@pytest.mark.parametrize("order", [12, 900])
@pytest.mark.slow
def test_expectations_on_compositions(x64, skye, order):
    y = skye.to_numpy() / 100
    known = [
        jb.Expectation(lambda y: jnp.log(y[0] / y[2]), 0.9),
        jb.Expectation(lambda y: y[0] * y[1], at_most=0.14),
    ]
    weights, alpha = parameters(jb.fit(y, order=order, constraints=known))

    def rows(alpha):
        a, b, c = alpha.T
        ratios = special.digamma(a) - special.digamma(c) - 0.9
        return np.stack([ratios, a * b / ((order + 2) * (order + 3)) - 0.14], axis=1)

    assert_allclose(weights @ rows(alpha), 0, atol=1e-8)
    candidates = with_neighbours(alpha)
    assert optimality_gap(y, weights, alpha, candidates, rows=rows, signs=[0, -1]) <= 1e-6


@pytest.mark.parametrize("order", [12, 1000])
def test_permuting_the_columns_permutes_the_fit(skye, order):
    # The last row is alone, and two components are equally high there.
    rows = np.vstack([skye.to_numpy(), [[50, 0, 50]]])
    density = jb.fit(rows, order=order).density
    points = np.vstack([rows, [[51, 0, 49]]])
    for columns in [[2, 0, 1], [2, 1, 0]]:
        permuted = jb.fit(rows[::-1][:, columns], order=order).density
        assert_allclose(permuted.log_prob(points[:, columns]), density.log_prob(points), atol=1e-4)


def test_counts_are_repeats_and_a_zero_drops_a_row(skye):
    rows, counts = skye.to_numpy(float), np.arange(23) % 3
    expected = jb.fit(np.repeat(rows, counts, axis=0), order=12)
    rows[0] = np.nan
    fit = jb.fit(rows, order=12, counts=counts)
    assert_array_equal(fit.density.weights, expected.density.weights)
    assert_allclose(fit.objective, expected.objective)


@pytest.mark.parametrize(("parts", "order"), [(3, 12), (6, 100)])
def test_vmap_in_float32_equals_plain_calls_and_isolates_bad_lanes(rng, parts, order):
    samples = rng.dirichlet(np.full(parts, 20.0), (4, 30)).astype(np.float32)
    samples[1, 0, 0], samples[2, 0] = np.nan, -samples[2, 0]

    def fit(y):
        return jb.fit(y, order=order, constraints=jb.Mean(np.full(parts, 1 / parts)))

    fits = jax.vmap(jax.jit(fit))(samples)
    assert fits.status.tolist() == [0, jb.Status.NOT_FINITE, jb.Status.OUTSIDE_SUPPORT, 0]
    assert fits.density.weights.dtype == np.float32
    assert np.isnan(fits.density.weights[1:3]).all()
    assert_allclose(
        fits[3].density.log_prob(samples[3]).sum(), fit(samples[3]).objective, rtol=1e-5
    )


@pytest.mark.slow
def test_a_function_may_close_over_a_traced_value(rng):
    y = rng.dirichlet([9, 6, 4], 20)

    def fit(power):
        return jb.fit(y, order=500, constraints=jb.Expectation(lambda y: y[0] ** power, 0.3))

    density = jax.jit(jax.vmap(fit))(jnp.array([1.0, 2.0])).density
    assert_allclose(
        [density.mean[0, 0], density.variance[1, 0] + density.mean[1, 0] ** 2], 0.3, 1e-5
    )


def test_a_path_solves_each_order(x64, skye):
    y, mean = skye.to_numpy() / 100, np.array([0.3, 0.5, 0.2])
    path = jb.fit_path(y, [9, 2, 20], constraints=jb.Mean(mean))
    assert path.ok.tolist() == [True, False, True]
    assert optimality_gap(y, *parameters(path[2]), rows=means_less(mean)) <= 1e-6
    # The first fit was elevated, and gives the same values as a mixture of its own order.
    basis = np.exp(log_dirichlets(jb.lattice(9, 3) / 11, all_alphas(9, 3)))
    own = np.linalg.solve(basis, path[0].density.pdf(jb.lattice(9, 3) / 11))
    assert own.min() > -1e-9
    assert optimality_gap(y, own, all_alphas(9, 3), rows=means_less(mean)) <= 1e-6


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("arctic_lake", 25),
        ("gemas_texture", 25),
        ("llobregat_cations", 40),
        ("time_budget", 300),
        ("roman_cups_oxides", 3000),
    ],
)
def test_real_compositions(x64, real_data, name, order):
    others = ["depth", "COUNTRY", "River", "group"]
    frame = real_data(name).drop(columns=others, errors="ignore").dropna()
    fit = jb.fit(jb.close(frame) if name == "llobregat_cations" else frame, order=order)
    y, (weights, alpha) = jb.close(frame).to_numpy(), parameters(fit)
    if isinstance(fit.density, jb.DirichletMixture):
        shares = np.floor(y * (order - 1))
        shares[:, 0] += order - 1 - shares.sum(axis=1)
        alpha, weights = np.vstack([alpha, shares + 1]), np.pad(weights, (0, len(y)))
    assert optimality_gap(y, weights, alpha, with_neighbours(alpha)) <= 1e-6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_fits_at_many_orders_do_not_use_up_the_memory_maps(monkeypatch, rng):
    """With room for two orders' code in place of 48, so that a few orders show it."""
    for name, first_static in [("_solve", 2), ("_finish", 7)]:
        small = jit_recent(first_static, kept=2)(getattr(estimator, name).__wrapped__)
        monkeypatch.setattr(estimator, name, small)
    x, maps = rng.random(20), []
    for order in range(41, 47):
        jb.fit(x, (0, 1), order)
        gc.collect()
        maps.append(Path("/proc/self/maps").read_bytes().count(b"\n"))
    # At the rate of the last three, 300 orders take under a quarter of Linux's 65,530.
    assert (maps[-1] - maps[2]) / 3 * 300 < 65_530 / 4
