import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb

INF = np.inf


@pytest.fixture
def claims(rng):
    """Losses with zeros, and a policy limit of 5."""
    return np.minimum(rng.gamma(2, 1.5, 250), 5) * (rng.random(250) < 0.7)


def shares(x, values):
    return [np.mean(x == value) for value in values]


def test_zeros_and_a_limit_are_found_and_counted_everywhere(claims, dtype):
    fit = jb.fit(claims, (0, INF))
    density, held = fit.density, shares(claims, [0, 5])
    assert_allclose(density.point_masses, [[0, 5], held], rtol=1e-6)
    assert_allclose(fit.boundary_mass, [held[0], 0], rtol=1e-6)
    assert_allclose([density.mean, density.variance], [claims.mean(), claims.var()], rtol=0.03)
    assert_allclose(fit.objective, density.log_prob(claims).sum(), rtol=1e-3)
    assert density.icdf([0.1, 0.95]).tolist() == [0, 5]
    assert_allclose(shares(density.sample(jax.random.key(0), (9000,)), [0, 5]), held, atol=0.02)


@pytest.mark.parametrize(
    ("draw", "support", "expected"),
    [
        (lambda r: np.r_[r.random(27), 0, 0, 0], (0, 1), [0]),
        (lambda r: np.r_[r.normal(size=200), [-7, -6, -5, 0.5] * 12], None, [-7, -6, -5, 0.5]),
        (lambda r: np.r_[r.normal(40, 9, 200).round(), [40] * 100], None, [40]),
        (lambda r: np.r_[r.lognormal(size=3000), np.zeros(500_000)], (0, INF), [0]),
        (lambda r: np.r_[r.random(100_000), [0.25] * 500], (0, 1), [0.25]),
        (lambda r: r.normal(size=3000).round(), None, []),
        (lambda r: r.exponential(size=250).round(1), (0, INF), []),
        (
            lambda r: np.r_[r.normal(45, 12, 2000).round(), r.normal(45, 12, 900).round(-1)],
            None,
            [],
        ),
        (lambda r: np.repeat(r.normal(size=100), 7), None, []),
    ],
)
def test_only_what_stands_out_from_rounding_and_heaping_is_a_mass(draw, support, expected, rng):
    x = draw(rng)
    values, held = jb.fit(x, support).density.point_masses
    assert values.tolist() == expected
    assert_allclose(held, shares(x, expected), rtol=1e-6)


def test_old_faithful_stays_smooth(eruptions):
    assert not jb.fit(eruptions).density.point_masses[0].size


@pytest.mark.parametrize(
    ("name", "column"), [("hidalgo_stamps", 0), ("diamonds", 0), ("diamonds", 1)]
)
def test_heaped_real_data_stay_smooth(name, column, real_data):
    x = real_data(name).select_dtypes("number").iloc[:, column]
    assert not jb.fit(x, (0, INF)).density.point_masses[0].size


def test_two_values_leave_nothing_between_them(dtype):
    density = jb.fit([3, 8] * 15).density
    assert np.diff(density.cdf([4.5, 6.5])) < 0.1
    assert np.isfinite(density.log_prob([3, 5, 100])).all()


def test_they_can_be_named_or_turned_off(claims):
    named = jb.fit(claims, (0, INF), point_masses=[claims[claims > 0].min(), 0, 17, 0]).density
    assert_allclose(named.point_masses[1], [np.mean(claims == 0), 1 / 250], rtol=1e-6)
    none = jb.fit(claims, (0, INF), point_masses=()).density
    assert not none.point_masses[0].size
    peaks = none.cdf([0.1, 5.1]) - none.cdf([-0.1, 4.9])
    assert_allclose(peaks, shares(claims, [0, 5]), atol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"point_masses": "none"}, '"auto", their values'),
        ({"point_masses": None}, '"auto", their values'),
        ({"point_masses": [-1]}, "lie in the support"),
        ({"point_masses": [0], "order": 5}, "Only the default fit"),
        ({"constraints": jb.Expectation(jnp.log, 0.5)}, "finite at any point mass"),
    ],
)
def test_bad_arguments_are_named(options, message, claims):
    with pytest.raises(ValueError, match=message):
        jb.fit(claims, (0, INF), **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"base": dist.Exponential(0.4)}, {"constraints": [jb.Unimodal()]}],
    ids=["spline", "own base", "shape"],
)
def test_constraints_cover_all_the_rows(options, claims, dtype, tol):
    known = [jb.Mean(2.0), jb.Variance(3.5), jb.Quantile(0.6, 2.2), jb.Quantile(0.97, 5.0)]
    options = options | {"constraints": known + options.get("constraints", [])}
    density = jb.fit(claims, (0, INF), **options).density
    met = [density.mean, density.variance, density.cdf(2.2), density.icdf(0.97)]
    assert_allclose(met, [2, 3.5, 0.6, 5], rtol=100 * tol)
    assert_allclose(density.point_masses[1], shares(claims, [0, 5]), atol=0.08)
