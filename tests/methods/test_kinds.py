"""The default fit describes each kind of awkward sample, and is the same however it is called."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb

INF = np.inf
UNIT, HALF = (0, 1), (0, INF)


def cuts(x, most=200):
    """Points between neighbouring values that float32 can tell apart."""
    values = np.unique(x).astype(float)
    middles = ((values[1:] + values[:-1]) / 2)[np.diff(values) > 1e-5 * abs(values[1:])]
    return np.resize(middles[:: -(-len(middles) // most)], most)


def worst_error(density, x):
    """The misfit of any stretch between cuts, in standard errors. The truth's stays below 5."""
    points = np.sort(cuts(x))
    fitted = np.r_[0, density.cdf(points), 1].astype(float)
    seen = np.r_[0, np.searchsorted(np.sort(x), points) / len(x), 1]
    roots = [np.sqrt(abs(cdf - cdf[:, None]) * len(x) + 3 / 8) for cdf in (fitted, seen)]
    return 2 * np.max(abs(roots[0] - roots[1]))


def clusters(rng, n, *members):
    """Each is a share, a centre and a deviation."""
    shares, centres, deviations = np.transpose(members)
    k = rng.choice(len(members), n, p=shares / shares.sum())
    return rng.normal(centres[k], deviations[k])


KINDS = {
    "far clusters": (None, lambda r: clusters(r, 250, (3, -900, 4), (4, 0, 0.02), (3, 60, 1))),
    "nested scales": (None, lambda r: clusters(r, 250, (1, 0, 1e-3), (1, 0, 0.1), (1, 0, 10))),
    "a peak on a wide support": ((0, 1e6), lambda r: r.normal(400, 0.5, 250)),
    "a pole at the top": (UNIT, lambda r: r.beta(1.5, 0.3, 250)),
    "a pole inside": (None, lambda r: r.normal(size=250) ** 5),
    "a steep pole": (HALF, lambda r: r.gamma(0.1, size=250)),
    "many decades": (HALF, lambda r: r.lognormal(0, 8, 250)),
    "an outlier": (None, lambda r: np.r_[clusters(r, 249, (1, 0, 1), (1, 6, 1)), -1e7]),
    "edges off the bounds": (None, lambda r: r.random(3000) + 2 * (r.random(3000) < 0.3)),
    "a small cluster between": (
        None,
        lambda r: clusters(r, 3000, (99, 0, 1), (1, 50, 0.01), (99, 100, 1)),
    ),
    "twenty clusters": (None, lambda r: r.normal(100 * r.integers(20, size=3000))),
    "counts": (HALF, lambda r: r.poisson(2.5, 3000)),
    "fine spikes": (
        None,
        lambda r: clusters(r, 300_000, (200, 0, 1), *[(1, k / 3, 0.005) for k in range(-3, 4)]),
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_it_describes_the_sample(name, dtype, rng):
    support, draw = KINDS[name]
    x, fresh = (draw(rng).astype(dtype) for _ in range(2))
    density = jb.fit(x, support).density
    assert worst_error(density, x) < 5
    own, other = (np.asarray(density.log_prob(each[:250])) for each in (x, fresh))
    assert np.median(own) - np.median(other) < 0.2 + 0.4 * own.std()
    if stats.kurtosis(x.astype(float)) < 10:
        assert_allclose(density.mean, x.mean(), atol=0.15 * x.std())
        assert_allclose(density.variance**0.5, x.std(), rtol=0.2)


@pytest.mark.parametrize("name", KINDS)
def test_the_compiled_fit_is_that_of_numpy(name, rng, monkeypatch):
    support, draw = KINDS[name]
    x, cdfs = draw(rng), []
    for calls in (np.inf, 0):
        monkeypatch.setattr("jaxbern.methods.smooth.estimator.FITS_IN_NUMPY", calls)
        cdfs.append(jb.fit(x, support).density.cdf(cuts(x)))
    assert_allclose(*cdfs, atol=1e-6)


def random_sample(rng, n):
    """A mixture of up to four scales, poles and masses, on the half-line."""
    parts = []
    for count in rng.multinomial(n, rng.dirichlet(np.full(rng.integers(1, 5), 3))):
        place = 10 ** rng.uniform(-3, 3)
        kinds = [
            place * rng.lognormal(0, 10 ** rng.uniform(-3, 0.3), count),
            place * rng.gamma(rng.uniform(0.15, 1), size=count),
            place * rng.uniform(1, 2, count),
            np.full(count, place * rng.integers(2)),
        ]
        parts.append(kinds[rng.integers(4 if parts else 3)])
    return np.concatenate(parts).astype(np.float32)


def test_random_mixtures_are_described_alike_by_plain_and_traced_calls(rng):
    samples = np.array([random_sample(rng, 250) for _ in range(40)])
    fits = jax.jit(jax.vmap(lambda x: jb.fit(x, HALF)))(samples)
    assert fits.ok.all()
    for k, x in enumerate(samples):
        density = jb.fit(rng.permutation(x), HALF).density
        assert worst_error(density, x) < 5
        assert_allclose(fits[k].density.cdf(cuts(x)), density.cdf(cuts(x)), atol=1e-5)


@pytest.mark.parametrize("size", [5000, pytest.param(300_000, marks=pytest.mark.slow)])
def test_counts_are_repeated_rows_under_jit_too(size, rng):
    x = rng.gamma(3, size=size // 50)
    counts, points = rng.multinomial(size, np.full(len(x), 1 / len(x))), np.linspace(0.3, 8, 30)
    expected = jb.fit(np.repeat(x, counts)).density
    assert not expected.point_masses[0].size
    for call in (jb.fit, jax.jit(jb.fit)):
        assert_allclose(call(x, counts=counts).density.pdf(points), expected.pdf(points), rtol=1e-4)


def test_heavy_heaping_stays_smooth_and_keeps_the_moments(rng):
    exact = rng.gamma(8, size=50_000) + 50
    x = np.where(rng.random(len(exact)) < 0.98, exact.round(), exact.round(1))
    density = jb.fit(x, HALF).density
    assert not density.point_masses[0].size
    assert_allclose(density.variance**0.5, x.std(), rtol=0.05)
    assert_allclose(density.mean, x.mean(), atol=0.02 * x.std())
    assert_allclose(density.pdf([57, 57.5]), stats.gamma(8).pdf([7, 7.5]), rtol=0.1)


def test_the_error_goes_on_falling(rng):
    grid = np.linspace(-3, 3, 600)
    members = [(5, 0, 1), *[(1, k / 2 - 1, 0.1) for k in range(5)]]
    truth = sum(share / 10 * stats.norm.pdf(grid, *rest) for share, *rest in members)
    small, large = (
        np.mean((jb.fit(clusters(rng, n, *members)).density.pdf(grid) - truth) ** 2)
        for n in (20_000, 1_000_000)
    )
    assert large < small / 10


class TestTails:
    def test_a_mean_is_infinite_only_for_a_clear_power(self, rng):
        def means(draw):
            return np.array([jb.fit(draw(500), HALF).density.mean for _ in range(20)])

        assert np.isfinite(means(lambda n: rng.lognormal(0, 2, n))).sum() >= 19
        assert np.isinf(means(lambda n: rng.pareto(0.7, n))).sum() >= 19

    def test_a_small_normal_sample_has_about_its_own_variance(self, rng):
        for x in rng.normal(size=(50, 30)):
            assert 0.8 < jb.fit(x).density.variance / x.var() < 1.8

    def test_cauchys_variance_is_infinite(self, rng):
        assert jb.fit(rng.standard_cauchy(3000)).density.variance == INF

    def test_a_far_bound_adds_nothing_to_the_moments(self, rng):
        x = rng.gamma(3, size=200)
        assert_allclose(jb.fit(x, (0, 1e12)).density.variance, x.var(), rtol=0.25)


class TestTheLastDefence:
    def test_a_fit_that_contradicts_its_sample_is_refused_with_the_place(self, rng):
        x, options = rng.normal(0.3, 0.001, 250), {"base": dist.Uniform(), "max_order": 20}
        with pytest.raises(ValueError, match=r"contradicts its sample.*between .*0\.(29|30)"):
            jb.fit(x, **options)
        fit = jax.jit(lambda x: jb.fit(x, **options))(x)
        assert fit.status == jb.Status.MISFIT
        assert f"between {fit.misfit.low:.6g} and" in fit.message
        assert abs(fit.misfit.observed - fit.misfit.fitted) > 0.4

    def test_constraints_and_wild_weights_raise_no_alarm(self, rng):
        x = rng.beta(2, 5, 250)
        assert_allclose(jb.fit(x, UNIT, constraints=jb.Mean(0.9)).density.mean, 0.9, rtol=1e-5)
        assert all(jb.fit(x, UNIT, sample_weight=w).ok for w in rng.lognormal(0, 3, (20, 250)))


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("n", "shapes"), [(60, []), (60, [jb.Unimodal()]), (3000, [])])
def test_gradients_are_those_of_finite_differences(n, shapes, rng):
    def value(x, weights, targets):
        known = [jb.Mean(targets[0]), jb.Quantile(0.8, targets[1]), *shapes]
        density = jb.fit(x, HALF, constraints=known, sample_weight=weights).density
        return density.log_prob(2.0) + density.icdf(0.3) + density.variance

    point = rng.gamma(3, size=n), rng.uniform(0.5, 2, n), np.array([3.1, 4.4])
    # A second mode in the large sample calls for the fine members.
    point[0][2900:] += 12
    both = jax.jit(jax.value_and_grad(value, (0, 1, 2)))
    for k, gradient in enumerate(both(*point)[1]):
        step = 1e-7 * rng.normal(size=len(gradient))
        up, down = (both(*point[:k], point[k] + s * step, *point[k + 1 :])[0] for s in (1, -1))
        assert_allclose(gradient @ step, (up - down) / 2, rtol=1e-3)
