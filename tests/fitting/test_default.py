import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb

INF = np.inf


def absolute_error(density, truth):
    """The integrated absolute error, as a mean over the truth's quantiles."""
    x = truth.ppf((np.arange(1000) + 0.5) / 1000)
    return 2 * np.mean(np.maximum(1 - np.asarray(density.pdf(x)) / truth.pdf(x), 0))


def count_modes(density, low, high):
    heights = np.asarray(density.pdf(np.linspace(low, high, 1000)), float)
    slopes = np.sign(np.diff(heights)[abs(np.diff(heights)) > 1e-5 * heights.max()])
    return np.sum(np.diff(np.r_[1, slopes, -1]) < 0)


@pytest.mark.parametrize(
    ("truth", "support"),
    [
        (stats.beta(2.3, 6.1), (0, 1)),
        (stats.norm(50, 0.01), (0, 100)),
        (stats.expon(0, 1e-3), (0, 10)),
        (stats.lognorm(1.5), (0, INF)),
        (stats.norm(1e3, 2), (0, INF)),
        (stats.weibull_max(1.8, 3), (-INF, 3)),
        (stats.cauchy(), None),
        (stats.norm(3e-9, 1e-9), None),
    ],
)
def test_it_is_near_the_truth_and_a_whole_distribution(truth, support, rng):
    x = truth.rvs(700, random_state=rng)
    fit = jb.fit(x, support)
    assert absolute_error(fit.density, truth) < 0.12
    levels = np.array([1e-3, 0.3, 0.9])
    assert_allclose(fit.density.cdf(fit.density.icdf(levels)), levels, rtol=2e-3)
    assert_allclose(fit.objective, fit.density.log_prob(x).sum(), rtol=1e-4)
    assert np.isfinite(fit.density.log_prob(np.clip([-1e30, 1e30], *support or (-INF, INF)))).all()


def test_a_narrow_peak_on_a_floor_keeps_its_height(rng):
    x = np.r_[rng.random(1400), rng.normal(0.3, 0.001, 600)]
    density = jb.fit(x, (0, 1)).density
    assert_allclose(
        density.pdf([0.3, 0.7]), [0.7 + 0.3 * stats.norm(0, 0.001).pdf(0), 0.7], rtol=0.2
    )


@pytest.mark.parametrize(("n", "step"), [(300, 0.5), (100_000, 0.5), (100_000, 0.1), (5000, 1.0)])
def test_rounded_data_are_no_comb(n, step, rng):
    density = jb.fit(np.round(rng.normal(size=n) / step) * step).density
    assert count_modes(density, -3, 3) == 1
    assert absolute_error(density, stats.norm()) < 0.12


def test_rows_on_a_bound_are_reported_and_leave_the_fit_smooth(rng):
    x = rng.beta(2, 3, 300)
    fit, plain = jb.fit(np.r_[x, np.zeros(20), np.ones(80)], (0, 1)), jb.fit(x, (0, 1))
    assert_allclose(fit.boundary_mass, [0.05, 0.2])
    assert "boundary_mass=(0.05, 0.2)" in repr(fit)
    assert fit.order <= plain.order + 2
    cdfs = (each.density.continuous.cdf([0.1, 0.5, 0.9]) for each in (fit, plain))
    assert_allclose(*cdfs, atol=0.01)


def test_loss_aversion_is_as_smooth_as_without_its_boundary_rows(real_data):
    x = real_data("loss_aversion_invest").invest.to_numpy()
    fit, inner = jb.fit(x, (0, 1)), jb.fit(x[(x > 0) & (x < 1)], (0, 1))
    assert_allclose(fit.boundary_mass, [8 / 570, 30 / 570], rtol=1e-6)
    assert_allclose(fit.density.point_masses, [[0, 1], fit.boundary_mass], rtol=1e-6)
    assert count_modes(fit.density, 0.01, 0.99) <= count_modes(inner.density, 0.01, 0.99)
    assert fit.order <= 2 * inner.order


@pytest.mark.parametrize("low", [0, 1])
def test_the_tail_of_the_danish_fires_follows_the_data(real_data, low):
    x = real_data("danish_fire").loss_mdkk
    density = jb.fit(x, (low, INF)).density
    assert np.isfinite(density.log_prob(x)).all()
    assert 0 < density.pdf(low) < INF
    assert 66 < density.isf(1e-3) < 264


@pytest.mark.parametrize("method", ["likelihood", "wls"])
def test_infeasible_orders_are_passed_over(method, rng):
    x = stats.truncnorm(-3, 3).rvs(40, random_state=rng)
    fit = jb.fit(x, (-3, 3), None, method, [jb.Mean(0.0), jb.Variance(1.0)])
    assert fit.order >= 7
    assert_allclose([fit.density.mean, fit.density.variance], [0, 1], atol=1e-5)


@pytest.mark.parametrize("method", ["wls", "histogram"])
def test_the_other_methods_choose_one_of_their_own_fits(method, eruptions):
    fit = jb.fit(eruptions, (1, 6), method=method)
    assert count_modes(fit.density, 1.6, 5.1) == 2
    assert_allclose(
        fit.objective, jb.fit(eruptions, (1, 6), int(fit.order), method).objective, rtol=1e-4
    )


def test_vmap_counts_and_weights_agree_with_the_plain_call(rng):
    x, counts = np.round(rng.gamma(3, size=(3, 60)), 2), rng.integers(0, 3, 60)
    x[2, 5], counts[5], points = np.nan, 1, np.array([0.5, 2, 6])
    fits = jax.jit(jax.vmap(lambda x: jb.fit(x, (0, INF), counts=counts)))(x)
    assert fits.status.tolist() == [0, 0, jb.Status.NOT_FINITE]
    expected = jb.fit(np.repeat(x[1], counts), (0, INF)).density.pdf(points)
    assert_allclose(fits[1].density.pdf(points), expected, rtol=1e-3)
    weights = rng.random(60)
    one, other = (jb.fit(x[0], sample_weight=weights * k).density.pdf(points) for k in (1, 1e3))
    assert_allclose(one, other, rtol=1e-5)


@pytest.mark.usefixtures("x64")
@pytest.mark.slow
def test_its_derivative_is_that_of_finite_differences(rng):
    x, direction = (np.resize(each, 50) for each in (rng.gamma(3, size=44), rng.normal(size=44)))

    def value(t):
        fit = jb.fit(x + t * direction, (0, INF), constraints=jb.Mean(3 + t))
        return fit.density.log_prob(2.0)

    both = jax.jit(jax.value_and_grad(value))
    assert_allclose(both(0.0)[1], (both(1e-6)[0] - both(-1e-6)[0]) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("x", [[0.3], [0.3] * 50, [0, 1], [0] * 9, [0.2, 0.9], [0] * 30 + [1] * 30])
def test_next_to_no_data_still_give_a_density(x):
    heights = np.asarray(jb.fit(x, (0, 1)).density.continuous.pdf((np.arange(1000) + 0.5) / 1000))
    assert_allclose(heights.mean(), 1, rtol=1e-2)
    assert heights.max() < 10


def test_a_traced_target_on_concrete_data(eruptions):
    mean = jax.jit(lambda target: jb.fit(eruptions, constraints=jb.Mean(target)).density.mean)
    assert_allclose(mean(3.6), 3.6, rtol=1e-5)


def test_max_order_is_kept(rng):
    assert jb.fit(rng.normal(0.5, 0.01, 100), (0, 1), max_order=40).density.order == 40
    with pytest.raises(ValueError, match="not both"):
        jb.fit([0.5], (0, 1), 3, max_order=40)
    with pytest.raises(ValueError, match="two distinct"):
        jb.fit([2, 2, 2])


class TestCompositions:
    def test_a_tight_cluster_is_followed_whatever_the_order_of_the_parts(self, rng):
        truth = stats.dirichlet([3000, 5000, 1500, 500])
        y, new = truth.rvs(200, rng), truth.rvs(300, rng)
        logs = jb.fit(y).density.log_prob(new)
        assert np.mean(truth.logpdf(new.T) - logs) < 0.25
        assert_allclose(jb.fit(y[:, ::-1]).density.log_prob(new[:, ::-1]), logs, atol=0.02)

    @pytest.mark.standard_promotion
    def test_ties_and_zeros_do_not_raise_the_order(self, rng):
        y = rng.dirichlet([4, 3, 2], 100)
        plain, faces = jb.fit(y), jb.close(y[:50] * [1, 1, 0])
        assert jb.fit(np.repeat(y, 3, axis=0)).order <= 1.5 * plain.order
        fit = jb.fit(np.vstack([y, faces]))
        assert fit.order <= 2 * plain.order
        assert_allclose(fit.boundary_mass, [0, 0, 1 / 3], rtol=1e-6)

    def test_it_meets_a_mean_under_vmap_too(self, skye):
        y, means = skye.to_numpy(float), jnp.array([[0.3, 0.5, 0.2], [0.05, 0.05, 0.9]])
        fits = jax.vmap(lambda mean: jb.fit(y, constraints=jb.Mean(mean)))(means)
        assert_allclose(fits.density.mean, means, atol=1e-5)

    @pytest.mark.slow
    def test_traced_and_large_samples_agree_with_the_truth(self, rng):
        truth = stats.dirichlet([6, 3, 2])
        y, new = truth.rvs(20_000, rng), truth.rvs(300, rng)
        assert np.mean(truth.logpdf(new.T) - jb.fit(y).density.log_prob(new)) < 0.03
        traced, plain = jax.jit(jb.fit)(y[:40]), jb.fit(y[:40])
        assert_allclose(traced.density.log_prob(new), plain.density.log_prob(new), atol=1e-3)

    def test_the_histogram_takes_a_nearby_order(self, skye):
        assert (
            0.7
            < jb.fit(skye, method="histogram", max_order=60).order
            / jb.fit(skye, max_order=60).order
            < 1.4
        )
