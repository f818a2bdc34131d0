"""The default fit of one variable that is censored, truncated or binned."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from matplotlib.figure import Figure
from numpy import inf
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb
from experiments import incomes
from jaxbern.data.observed.spans import MOST_SPANS, summarise_censored
from jaxbern.fitting.reading import read_problem

HALF, TRUTH = (0, inf), stats.gamma(3)
LEVELS = np.linspace(0.1, 0.8, 8)


def with_limit(x, limit, deductible=None):
    window = None if deductible is None else (deductible, inf)
    return jb.Censored.right(np.minimum(x, limit), x > limit, window)


def kaplan_meier(time, censored):
    return stats.ecdf(stats.CensoredData.right_censored(time, censored)).cdf


def test_exact_rows_give_the_plain_fit(rng):
    x = np.r_[TRUTH.rvs(150, rng).round(1), np.zeros(30)]
    plain, fit = jb.fit(x, HALF), jb.fit(jb.Censored(x, x), HALF)
    assert_allclose(fit.density.pdf(x), plain.density.pdf(x), rtol=1e-5)


def test_it_follows_kaplan_meier_with_a_point_mass(rng):
    x, end = TRUTH.rvs(170, rng) * (rng.random(170) < 0.8), rng.uniform(0, 10, 170)
    rows = jb.Censored.right(np.minimum(x, end), x > end)
    fit, points = jb.fit(rows, HALF), TRUTH.ppf(LEVELS)
    assert_allclose(
        fit.density.cdf(points), kaplan_meier(rows.lower, x > end).evaluate(points), atol=0.05
    )
    assert_allclose(np.ravel(fit.density.point_masses), [0, np.mean(x == 0)], atol=0.005)
    assert_allclose(fit.objective, np.sum(np.asarray(rows.log_likelihood(fit.density))), rtol=1e-4)


def test_a_policy_limit_leaves_a_tail(rng):
    truth = stats.lognorm(1, scale=4)
    density = jb.fit(with_limit(x := truth.rvs(200, rng), 10), HALF).density
    assert_allclose(density.sf(10.0), np.mean(x > 10), atol=0.03)
    assert 0.6 < density.icdf(0.99) / truth.ppf(0.99) < 1.6


def test_bins_keep_their_shares_whatever_their_counts():
    edges = np.r_[0:9, inf]
    for size, tolerance in [(500, 0.004), (10**9, 0.002)]:
        density = jb.fit(jb.Binned(edges, np.round(size * np.diff(TRUTH.cdf(edges)))), HALF).density
        assert_allclose(density.cdf(edges), TRUTH.cdf(edges), atol=tolerance)
        assert_allclose(density.pdf(edges[1:-1] - 0.25), TRUTH.pdf(edges[1:-1] - 0.25), atol=0.02)


def test_many_rows_are_grouped_with_their_likelihood_kept(rng):
    x, visits = TRUTH.rvs(20_000, rng), np.sort(rng.uniform(0, 8, (2, 20_000)), axis=0)
    visits = np.pad(visits, [(1, 1), (0, 0)], constant_values=(-inf, inf))
    place = np.sum(visits < x, axis=0)
    rows = jb.Censored(*(visits[place - k, np.arange(len(x))] for k in (1, 0)))
    problem = read_problem(rows, HALF)
    lower, upper, mass = summarise_censored(problem.sample, problem.observations, None)[1].spans

    def best_shape(lower, upper, mass):
        shapes = np.linspace(2.8, 3.2, 81)[:, None]
        logs = np.log(stats.gamma.cdf(upper, shapes) - stats.gamma.cdf(lower, shapes))
        return shapes[np.argmax(logs @ mass), 0]

    assert len(mass) <= MOST_SPANS
    assert_allclose(
        best_shape(lower, upper, mass), best_shape(rows.lower, rows.upper, x**0), atol=0.011
    )


def test_the_real_data(real_data):
    lung, cosmesis = real_data("lung"), real_data("cosmesis")
    fit = jb.fit(jb.Censored.right(lung.time, lung.status == 1), HALF)
    days = np.arange(lung.time[lung.status == 2].max() + 1)
    assert_allclose(
        fit.density.cdf(days), kaplan_meier(lung.time, lung.status == 1).evaluate(days), atol=0.06
    )

    left, right = cosmesis.left.to_numpy(), cosmesis.right.fillna(inf).to_numpy()
    months = np.arange(1, 100)
    table, masses = (left[:, None] < months) & (months <= right[:, None]), np.ones(99) / 99
    for _ in range(5000):
        masses *= np.mean(table / (table @ masses)[:, None], axis=0)
    assert jb.fit(jb.Censored(left, right), HALF).objective > np.log(table @ masses).sum() - 15


@pytest.mark.slow
def test_a_known_mean_goes_into_the_open_bracket(real_data):
    edges, households, means, truth = incomes.read_counties(real_data("county_incomes"))
    found = [incomes.gini(edges, *each) for each in zip(households[:30], means, strict=False)]
    assert np.sqrt(np.mean((np.array(found) / truth[:30] - 1) ** 2)) < 0.015


def test_a_known_mean_makes_no_step_where_the_open_bracket_starts():
    truth, edges = stats.weibull_min(2), np.array([0, 0.3, 0.6, 0.9, inf])
    rows = jb.Binned(edges, np.round(20_000 * np.diff(truth.cdf(edges))))
    density, x = jb.fit(rows, HALF, constraints=jb.Mean(truth.mean())).density, np.r_[0.8:1.6:0.02]
    assert_allclose(density.pdf(x), truth.pdf(x), rtol=0.12)


@pytest.mark.slow
def test_vmap_gives_the_plain_fit_and_truncation_leaves_no_bias(rng):
    x, entry = TRUTH.rvs(40_000, rng), rng.uniform(1, 4, 40_000)
    x, entry = (each[x > entry][:9000].reshape(60, 150) for each in (x, entry))
    points = TRUTH.ppf(LEVELS)

    def survival(time, censored, entry):
        density = jb.fit(jb.Censored.right(time, censored, (entry, inf)), HALF).density
        return density.sf(points) / density.sf(points[0])

    # The last lane has exact rows, with nothing to truncate them.
    arrays = np.minimum(x, 6), x > 6, entry
    arrays[1][-1], arrays[2][-1] = False, -inf
    found = jax.vmap(survival)(*arrays)
    assert_allclose(found[:-1].mean(axis=0), (1 - LEVELS) / 0.9, atol=0.02)
    assert_allclose(found[0], survival(*(each[0] for each in arrays)), atol=1e-4)
    plain = jb.fit(arrays[0][-1], HALF).density
    assert_allclose(found[-1], plain.sf(points) / plain.sf(points[0]), atol=1e-4)


@pytest.mark.slow
def test_the_gradient_scales_with_the_edges():
    def median(unit):
        rows = jb.Binned(jnp.append(unit * np.arange(7.0), inf), [9, 25, 26, 18, 11, 6, 7])
        return jb.fit(rows, HALF).density.icdf(0.5)

    assert_allclose(*jax.jvp(median, (1.0,), (1.0,)), rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["bootstrap", "posterior"])
@pytest.mark.optimised
def test_bands_are_wide_past_the_limit(way, rng):
    rows, key = with_limit(TRUTH.rvs(200, rng), 4), jax.random.key(0)
    if way == "bootstrap":
        draws = jb.bootstrap(key, rows, 200, support=HALF)
    else:
        draws = jb.sample_posterior(key, rows, HALF, progress=False)
        each = draws.pointwise_log_likelihood().sum(axis=-1)
        assert_allclose(draws.log_likelihood, each, rtol=1e-3)
    points = np.array([2, 4.3, 7])
    lower, upper = draws.band(points)
    assert np.all((lower < TRUTH.pdf(points)) & (TRUTH.pdf(points) < upper))
    assert upper[0] / lower[0] < 1.8
    assert upper[1] / lower[1] > 4


@pytest.mark.slow
def test_a_study_observes_its_samples():
    def censored(key, x):
        return jb.Censored.right(jnp.minimum(x, 0.6), x > 0.6)

    def mistaken(key, rows):
        return jb.fit(rows.lower, (0, 1), 4)

    estimators = {"right": lambda key, rows: jb.fit(rows, (0, 1), 4), "wrong": mistaken}
    studies = jb.simulate(
        jax.random.key(0), dist.Beta(4, 1), estimators, 200, 8, observe=censored, progress=False
    )
    assert studies["right"].mise < studies["wrong"].mise / 10


def test_a_plot_shows_the_brackets_under_the_density():
    ax = Figure().subplots()
    jb.plot(jb.Bernstein([1, 2, 3], 0, 9), jb.Binned([0, 1, 3, inf], [2, 5, 3]), ax)
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(np.r_[heights, edges], [0.2, 0.25, 0, 1, 3], rtol=1e-6)
