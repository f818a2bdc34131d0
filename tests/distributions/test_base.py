import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxbern as jb

INF = np.inf


@pytest.mark.parametrize(
    ("base", "peer"),
    [(dist.Normal(1, 2), stats.norm(1, 2)), (dist.Gamma(2.0, 1.0), stats.gamma(2))],
    ids=["normal", "gamma"],
)
def test_model_a_over_a_base(base, peer, dtype):
    density, x = jb.Bernstein([1, 2, 3, 4], base=base), np.array([0.5, 1, 4])
    u = peer.cdf(x)
    assert_allclose(density.pdf(x), peer.pdf(x) * (0.4 + 1.2 * u), rtol=1e-5)
    assert_allclose(density.cdf(x), 0.4 * u + 0.6 * u**2, rtol=1e-5)
    assert_allclose(density.icdf([0, 0.35, 1]), peer.ppf([0, 0.5, 1]), rtol=1e-5)
    assert_allclose(density.mean, peer.expect(lambda x: x * (0.4 + 1.2 * peer.cdf(x))), rtol=1e-4)
    assert density.pdf([-INF, INF]).tolist() == [0, 0]


def test_the_upper_tail_is_exact_and_a_base_is_differentiable():
    def quantile(scale):
        return jb.Bernstein([1, 2, 3, 4], base=dist.Normal(0.0, scale)).isf(1.6e-20)

    expected = stats.norm.isf(1e-20)
    assert_allclose(jax.value_and_grad(quantile)(2.0), [2 * expected, expected], rtol=1e-4)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("order", "method"), [(None, "likelihood"), (9, "likelihood"), (9, "wls")])
@pytest.mark.slow
def test_moments_hold_on_a_half_line_with_a_heavy_tail(order, method, rng):
    known = [jb.Mean(1.6), jb.Variance(4.0), jb.Quantile(0.5, 1.0)]
    fit = jb.fit(rng.lognormal(size=300), (0, INF), order, method, known)
    z = np.linspace(-30, 60, 2_000_001)
    masses = np.asarray(fit.density.pdf(np.exp(z))) * np.exp(z)
    moments = [integrate.simpson(masses * np.exp(k * z), x=z) for k in range(3)]
    assert_allclose(moments, [1, 1.6, 4 + 1.6**2], rtol=1e-7)
    assert_allclose([fit.density.cdf(1.0), fit.density.variance], [0.5, 4], rtol=1e-7)


@pytest.mark.parametrize("method", ["likelihood", "histogram"])
def test_a_users_base_is_a_change_of_variable(method, rng):
    x = rng.normal(size=80)
    fit, unit = (
        jb.fit(x, None, 6, method, base=dist.Normal()),
        jb.fit(stats.norm.cdf(x), (0, 1), 6, method),
    )
    assert_allclose(fit.density.weights, unit.density.weights, atol=1e-4)
    assert_allclose(fit.objective, unit.objective + stats.norm.logpdf(x).sum(), rtol=1e-5)


def test_the_default_fit_over_a_users_base(rng):
    x = rng.exponential(size=200)
    fit = jb.fit(x, base=dist.Exponential(0.8), constraints=jb.Mean(1.0))
    assert_allclose(
        [fit.density.mean, fit.objective], [1, fit.density.log_prob(x).sum()], rtol=1e-4
    )
    assert fit.density.support(jnp.array([-1.0, 1.0])).tolist() == [False, True]


def test_an_infinite_mean_is_not_given_as_a_number(rng):
    assert jb.fit(rng.pareto(0.6, 500), (0, INF)).density.mean == INF


def test_bad_bases_are_named():
    with pytest.raises(ValueError, match="NumPyro distribution"):
        jb.fit([1, 2, 3], base=stats.norm())
    with pytest.raises(ValueError, match="outside the support"):
        jb.fit([-1, 2, 3], base=dist.Exponential())
    with pytest.raises(ValueError, match="have a base"):
        jb.Bernstein([1, 2], 0, INF)
    with pytest.raises(ValueError, match="outer thousandth"):
        jb.fit([19, 20, 21], base=dist.Normal())


def test_a_cut_far_in_the_tail_and_moments_that_do_not_exist():
    density = jb.Bernstein([1, 1], 6, INF, base=dist.Normal())
    assert_allclose(density.pdf(6.2), stats.truncnorm(6, INF).pdf(6.2), rtol=1e-4)
    heavy = jb.Bernstein([1, 1], base=dist.Pareto(1.0, 1.5))
    assert_allclose([heavy.mean, heavy.variance], [3, INF], rtol=1e-4)


@pytest.mark.parametrize("shape", [0.2, 0.5])
def test_a_pole_at_the_bound_does_not_make_the_tail_heavy(shape, rng):
    truth = stats.gamma(shape)
    density = jb.fit(truth.rvs(500, random_state=rng), (0, INF)).density
    assert_allclose([density.mean, density.icdf(0.5)], [shape, truth.median()], rtol=0.3)
    assert 0.5 < density.isf(1e-3) / truth.isf(1e-3) < 3


def test_two_far_clusters_keep_their_mass_near_them(rng):
    density = jb.fit(np.r_[rng.normal(size=150), rng.normal(1000, 1, 150)]).density
    assert_allclose([*density.icdf([0.01, 0.99]), density.mean], [0, 1000, 500], atol=100)


def test_the_tail_gives_way_to_the_constraints(rng):
    x = rng.lognormal(0, 1.5, 500)
    cubed = jb.fit(x, (0, INF), constraints=jb.Expectation(lambda t: t**3, 3e3)).density
    assert_allclose(cubed.expect(lambda t: t**3), 3e3, rtol=1e-4)
    x = rng.gamma(3, size=300)
    far = jb.fit(x, (0, INF), constraints=jb.Quantile(0.999, 100.0)).density
    assert_allclose(far.icdf([0.5, 0.999]), [np.median(x), 100], rtol=0.05)
