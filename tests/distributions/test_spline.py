import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, stats

import jaxbern as jb
from jaxbern.distributions.spline import Spline
from jaxbern.distributions.spline_bernstein import SplineBernstein

KNOTS, HEIGHTS = np.array([0, 0.1, 0.5, 2, 2.2, 6]), np.array([3, 1, 4, 0.5, 2, 0.2, 0.1])
SCALE, INDEX = 5.0, 0.3
CURVE = interpolate.BSpline(np.pad(KNOTS, 2, "edge"), HEIGHTS, 2)
TAIL, TAIL_MASS = stats.genpareto(INDEX, 6, SCALE * INDEX), HEIGHTS[-1] * SCALE * INDEX
AREA = CURVE.integrate(0, 6) + TAIL_MASS
POINTS = np.array([0, 0.03, 0.5, 1.7, 2.1, 5.9, 6, 9, 400])


def pdf(x):
    return np.where(x <= 6, CURVE(x), TAIL_MASS * TAIL.pdf(x)) / AREA


def sf(x):
    return (CURVE.integrate(min(x, 6), 6) + TAIL_MASS * TAIL.sf(x)) / AREA


def expectation(function):
    edges = [*KNOTS, np.inf]
    return sum(
        integrate.quad(lambda x: function(x) * pdf(x), a, b, epsabs=1e-13, epsrel=1e-13)[0]
        for a, b in itertools.pairwise(edges)
    )


def make(index=INDEX):
    arrays = KNOTS, np.log(HEIGHTS / AREA), [0, SCALE], [0.1, index]
    spline = Spline(*(jnp.array(each, float) for each in arrays))
    return SplineBernstein([1.0], 0, np.inf, base=spline)


def test_it_is_scipys_spline_with_a_pareto_tail(dtype, tol):
    density, tails = make(), np.array([sf(x) for x in POINTS])
    assert_allclose(density.pdf(POINTS), pdf(POINTS), rtol=tol)
    assert_allclose(density.sf(POINTS), tails, rtol=tol)
    assert_allclose(density.cdf(POINTS), 1 - tails, atol=tol)
    assert_allclose(density.isf(tails[1:]), POINTS[1:], rtol=10 * tol)
    assert_allclose(density.icdf([0, 1e-20, 1]), [0, 1e-20 / pdf(0.0), np.inf], rtol=tol)
    assert density.pdf([-1, np.inf]).tolist() == [0, 0]
    mean = expectation(lambda x: x)
    moments = [mean, expectation(lambda x: (x - mean) ** 2)]
    assert_allclose([density.mean, density.variance], moments, rtol=tol)
    assert_allclose(density.expect(jnp.square), expectation(np.square), rtol=tol)


def test_a_moment_is_infinite_from_its_index_on():
    assert np.isfinite(make(0.5).mean)
    assert make(0.5).variance == make(1.0).mean == make(0.5).expect(jnp.square) == np.inf


def test_it_is_a_base_like_any_other():
    density = make()
    rebuilt = jb.Bernstein(density.elevate(5).weights, density.low, density.high, base=density.base)
    assert_allclose(rebuilt.pdf(POINTS), pdf(POINTS), rtol=1e-5)
    assert_allclose(rebuilt.icdf([0.2, 0.999]), density.icdf([0.2, 0.999]), rtol=1e-4)


@pytest.mark.usefixtures("x64")
def test_a_quantiles_derivatives_are_those_of_the_inverse():
    density = make()
    x, second = density.icdf(0.4), jax.grad(jax.grad(density.icdf))(0.4)
    assert_allclose(second, -CURVE(x, 1) / AREA / pdf(x) ** 3, rtol=1e-8)


class TestPointMasses:
    """Model A, with pdf 0.4 + 1.2 x, has half; 0 has 0.3; and 0.5 has 0.2."""

    density = jb.Bernstein([1, 2, 3, 4]).with_point_masses([0.5, 0], [0.2, 0.3])

    def test_values(self):
        density, x = self.density, [-1, 0, 0.25, 0.5, 1]
        assert_allclose(density.point_masses, [[0, 0.5], [0.3, 0.2]])
        assert_allclose(density.pdf(x), [0, 0.3, 0.35, 0.2, 0.8], rtol=1e-5)
        assert_allclose(density.cdf(x), [0, 0.3, 0.36875, 0.675, 1], rtol=1e-5)
        assert_allclose(density.sf(x), [1, 0.7, 0.63125, 0.325, 0], rtol=1e-5)
        assert_allclose(density.continuous.pdf(0.5), 1, rtol=1e-5)

    def test_quantiles(self):
        levels = np.array([0, 0.29, 0.36875, 0.48, 0.67, 0.75, 1, 1.5])
        expected = [0, 0, 0.25, 0.5, 0.5, 0.638492, 1, np.nan]
        assert_allclose(self.density.icdf(levels), expected, atol=1e-5)
        assert_allclose(self.density.isf(1 - levels), expected, atol=1e-5)

    def test_moments_and_draws(self):
        density, square = self.density, (0.4 / 3 + 0.3) / 2 + 0.05
        assert_allclose([density.mean, density.variance], [0.4, square - 0.16], rtol=1e-5)
        assert_allclose(density.expect(jnp.square), square, rtol=1e-5)
        draws = np.asarray(density.sample(jax.random.key(0), (20_000,)))
        shares = [np.mean(draws == 0), np.mean(draws == 0.5), draws.mean()]
        assert_allclose(shares, [0.3, 0.2, 0.4], atol=0.01)

    @pytest.mark.parametrize("masses", [([2], [0.1]), ([0, 1], [0.5, 0.5]), ([0], [-0.1])])
    def test_bad_ones_are_refused(self, masses):
        with pytest.raises(ValueError, match="Point masses need"):
            self.density.with_point_masses(*masses)


@pytest.mark.parametrize(
    ("support", "inside"),
    [((0, 1), [False, True, False]), ((0, np.inf), [False, True, True]), (None, [True] * 3)],
)
def test_a_traced_default_fit_keeps_its_support(support, inside):
    density = jb.fit(np.linspace(0.1, 0.9, 20), support).density
    contains = jax.jit(lambda density: density.support(jnp.array([-1, 0.5, 2])))
    assert contains(density).tolist() == inside
