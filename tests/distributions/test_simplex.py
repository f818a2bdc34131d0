import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import special, stats

import jaxbern as jb
from experiments.operators import triangle_rule
from tests.likelihood_problems import all_alphas, log_dirichlets, log_mixture

ATOMS = np.array([[0.7, 2.5, 3.0, 1.2], [40.0, 9.0, 3.5, 20.0]])


def model_b(kind):
    """Dirichlet(1, 2, 2)."""
    if kind == "sparse":
        return jb.DirichletMixture([1], [[1, 2, 2]])
    return jb.SimplexBernstein((all_alphas(3, 3) == [1, 2, 2]).all(axis=1), 3)


@pytest.fixture(params=["dense", "sparse"])
def density(request, x64, rng):
    if request.param == "sparse":
        return jb.DirichletMixture([0.3, 0.7], ATOMS, labels="abcd")
    return jb.SimplexBernstein(rng.dirichlet(np.full(20, 0.3)), 4, labels="abcd")


def parameters(density):
    return np.asarray(density.weights), np.asarray(density.concentration)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_model_b_on_faces_inside_and_outside(dtype, tol, kind):
    b = model_b(kind)
    edges = [[0, 0.5, 0.5], [0.5, 0, 0.5], [0, 0, 1], [-0.2, 0.6, 0.6], [np.nan, 0.5, 0.5]]
    assert_allclose(b.log_prob(edges), [np.log(6), -np.inf, -np.inf, -np.inf, np.nan], rtol=tol)
    rows = [
        [0.2, 0.3, 0.5],
        [0.5, 0.2, 0.3],
        [0.3, 0.5, 0.2],
        [1 - 0.9 - 0.1, 0.9, 0.1],
        [2, -1, 0],
    ]
    assert_allclose(b.pdf(rows), [3.6, 1.44, 2.4, 2.16, 0], rtol=tol)


@pytest.mark.parametrize(("order", "parts"), [(1, 3), (12, 3), (70, 3), (4, 6)])
def test_values_agree_with_scipy_far_into_the_tails(dtype, rng, order, parts):
    alpha = all_alphas(order, parts)
    weights = rng.random(len(alpha)) * (rng.random(len(alpha)) < 0.3) * (alpha[:, 0] > order // 2)
    weights[-1] = 1
    y = np.vstack([rng.dirichlet(np.full(parts, 0.3), 30), np.eye(parts), np.eye(parts) + 1e-30])
    y = y.astype(dtype).astype(float)
    expected = log_mixture(y / y.sum(axis=1, keepdims=True), weights / weights.sum(), alpha)
    close = dict.fromkeys(["rtol", "atol"], 1e-5 if dtype == np.float32 else 1e-12)
    assert_allclose(jb.SimplexBernstein(weights, parts).log_prob(y), expected, **close)


def test_real_concentrations_agree_with_scipy_even_in_the_thousands(dtype, rng):
    alpha = np.array([[0.3, 0.8, 4.0], [3000.0, 500.5, 2.0]])
    y = np.vstack([rng.dirichlet(each, 10) for each in alpha]).astype(dtype).astype(float)
    logs = [stats.dirichlet(each).logpdf(y.T / y.sum(axis=1)) for each in alpha]
    mixture = jb.DirichletMixture([1, 1], alpha)
    expected = np.logaddexp(*logs) - np.log(2)
    assert_allclose(mixture.log_prob(y), expected, atol=3e-5 if dtype == np.float32 else 1e-10)
    assert mixture.log_prob([0, 0.5, 0.5]) == np.inf


def test_logits_stay_in_log_space():
    density = jb.SimplexBernstein(logits=[0, -300, -300], parts=3)
    assert_allclose(density.log_prob([1, 0, 0]), np.log(6) - 300, rtol=1e-6)
    gradient = jax.grad(lambda z: jb.SimplexBernstein(logits=z, parts=3).log_prob([1, 0, 0]))
    assert_allclose(gradient(density.logits), [-1, 0, 1], atol=1e-6)


@pytest.mark.standard_promotion
def test_area_moments_and_elevation(x64, rng):
    density = jb.SimplexBernstein(rng.dirichlet(np.full(45, 0.2)), 3)
    points, weights = triangle_rule(8)
    mass = weights * density.pdf(points)
    assert_allclose(mass.sum(), 1, rtol=1e-13)
    assert_allclose(density.mean, mass @ points, rtol=1e-13)
    assert_allclose(density.covariance_matrix, np.cov(points.T, aweights=mass, ddof=0), rtol=1e-11)
    assert_allclose(density.variance, mass @ (points - mass @ points) ** 2, rtol=1e-11)
    assert_allclose(density.elevate(13).pdf(points), density.pdf(points), rtol=1e-12)


def test_two_parts_are_the_interval(dtype, tol, rng):
    weights, u = rng.random(9), np.linspace(0, 1, 7)
    pair, single = jb.SimplexBernstein(weights, 2), jb.Bernstein(weights)
    y = np.stack([u, 1 - u], axis=1)
    assert_allclose(pair.pdf(y), single.pdf(u), rtol=tol)
    assert_allclose(pair.cdf(y), single.cdf(u), rtol=tol)
    assert_allclose([pair.mean[0], pair.variance[0]], [single.mean, single.variance], rtol=tol)


def test_marginals_and_sums_are_beta_mixtures(density):
    weights, alpha = parameters(density)
    u = np.array([0.01, 0.3, 0.8])
    for one, a in [
        (density.marginal("b"), alpha[:, 1]),
        (density.sum_of([0, "d"]), alpha[:, ::3].sum(1)),
    ]:
        exact = stats.beta(a, alpha.sum(axis=1) - a)
        assert_allclose(one.pdf(u), exact.pdf(u[:, None]) @ weights, rtol=1e-10)
        assert_allclose(one.sf(u), exact.sf(u[:, None]) @ weights, rtol=1e-10)
        assert_allclose(exact.cdf(np.asarray(one.icdf(u))[:, None]) @ weights, u, rtol=1e-9)
        assert_allclose(one.variance + one.mean**2, exact.moment(2) @ weights, rtol=1e-11)
    assert_allclose(one.expect(jnp.square), exact.moment(2) @ weights, rtol=1e-9)


def test_several_parts_keep_their_labels(density):
    weights, alpha = parameters(density)
    joint, y = density.marginal(["d", "a"]), np.array([[0.2, 0.5, 0.3]])
    grouped = np.stack([alpha[:, 3], alpha[:, 0], alpha[:, 1] + alpha[:, 2]], axis=1)
    assert joint.labels == ("d", "a", "b + c")
    assert_allclose(joint.log_prob(y), log_mixture(y, weights, grouped), rtol=1e-12)


def test_a_conditional_is_the_joint_over_the_marginal(density):
    given, u = np.array([0.0, 0.4]) + 0.1 * isinstance(density, jb.DirichletMixture), 0.25
    joint = density.marginal(["c", "a"]).pdf(np.stack([given * 0 + u, given, 1 - u - given], 1))
    one = density.conditional("c", given={"a": given})
    assert_allclose(one.pdf(u), joint / density.marginal("a").pdf(given), rtol=1e-11)
    assert_allclose(one.high, 1 - given)
    rest = density.conditional(given={0: 0.4})
    expected = density.pdf([0.4, 0.12, 0.18, 0.3]) * 0.6**2 / density.marginal(0).pdf(0.4)
    assert_allclose(rest.pdf([0.2, 0.3, 0.5]), expected, rtol=1e-11)


@pytest.mark.standard_promotion
def test_draws_probabilities_and_levels(density):
    weights, alpha = parameters(density)
    draws = np.asarray(density.sample(jax.random.key(1), (20_000,)))
    for part in range(4):
        exact = stats.beta(alpha[:, part], alpha.sum(axis=1) - alpha[:, part])
        assert (
            stats.kstest(draws[:, part], lambda u, e=exact: e.cdf(u[:, None]) @ weights)[1] > 1e-3
        )
    value, error = density.probability(lambda y: y[3] > 0.3, draws=20_000)
    assert abs(value - exact.sf(0.3) @ weights) < 4 * error < 0.02
    levels = density.density_level([0.5, 0.9], draws=20_000)
    assert_allclose(np.mean(density.pdf(draws)[:, None] >= levels, axis=0), [0.5, 0.9], atol=0.02)


def test_the_centre_and_variation_matrix_are_those_of_draws(density, rng):
    weights, alpha = parameters(density)
    logs = np.log(rng.gamma(alpha[rng.choice(len(weights), 400_000, p=weights)]))
    assert_allclose(density.centre, special.softmax(logs.mean(axis=0)), rtol=0.01)
    assert_allclose(density.variation_matrix, (logs[:, None] - logs[..., None]).var(0), rtol=0.02)


def test_a_region_in_the_datas_units_is_refused():
    density = jb.DirichletMixture([1], [[50, 40, 20]], total=100)

    def measure(density, region):
        return density.probability(region, draws=2000).value

    for region in (lambda y: y[2] > 20, lambda y: (y[2] < 20) & (y[0] < 60)):
        with pytest.raises(ValueError, match=r"shares that sum to 1.*total, 100"):
            measure(density, region)
        assert np.isnan(jax.jit(measure, static_argnums=1)(density, region))
    assert measure(density, lambda y: y[2] > 0.99) == 0
    assert measure(density, lambda y: y[2] < 0.99) == 1


def test_a_level_past_float32_is_given_in_logarithms():
    alpha = np.full(16, 1e5)
    density, truth = jb.DirichletMixture([1], [alpha]), stats.dirichlet(alpha)
    with pytest.raises(ValueError, match="log=True"):
        density.density_level(0.5, draws=2000)
    expected = np.median(truth.logpdf(truth.rvs(2000, 0).T))
    assert_allclose(density.density_level(0.5, draws=2000, log=True), expected, atol=0.4)


def test_tiny_concentrations_draw_valid_points_in_float32():
    mixture = jb.DirichletMixture([1], [[1e-3, 2e-3, 1e-3]])
    draws = mixture.sample(jax.random.key(0), (5000,))
    assert np.isfinite(mixture.log_prob(draws)).all()
    assert_allclose(draws.mean(axis=0), [0.25, 0.5, 0.25], atol=0.03)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_derivatives_on_a_face(dtype, tol, kind):
    b, face, step = model_b(kind), jnp.array([0.5, 0, 0.5]), jnp.array([-1.0, 1, 0])
    # The density is 24 y_1 y_2, whatever y_0.
    assert_allclose(jax.grad(b.pdf)(face) @ step, 12, rtol=tol)
    assert_allclose(jax.grad(b.log_prob)(jnp.array([0, 0.5, 0.5])) @ step, 2, rtol=tol)
    assert_allclose(jax.grad(b.log_prob)(face), 0)


def test_second_derivatives_on_a_face(dtype, tol):
    def pdf(free):
        return model_b("dense").pdf(jnp.append(1 - free.sum(), free))

    for second in [jax.hessian(pdf), jax.jacrev(jax.grad(pdf))]:
        assert_allclose(jax.jit(second)(jnp.array([0, 0.5])), [[0, 24], [24, 0]], atol=24 * tol)


def test_the_derivative_at_a_zero_weight(dtype, tol):
    weights, y = np.array([0, 0.5, 0, 0, 0.5, 0]), np.array([[0.2, 0.3, 0.5], [0, 0.4, 0.6]])
    basis = np.exp(log_dirichlets(y, all_alphas(3, 3)))
    gradient = jax.jit(jax.grad(lambda w: jb.SimplexBernstein(w, 3).log_prob(y).sum()))
    assert_allclose(gradient(weights), (1 / (basis @ weights)) @ basis - 2, rtol=tol, atol=tol)


def test_derivatives_in_the_concentration(dtype, rng):
    y = rng.dirichlet(np.full(4, 3.0), 3)

    def loss(alpha):
        return jb.DirichletMixture([0.3, 0.7], alpha).log_prob(y).sum()

    def exact_gradient(alpha):
        logs = log_dirichlets(y, alpha) + np.log([0.3, 0.7])
        centre = special.digamma(alpha.sum(axis=1, keepdims=True)) - special.digamma(alpha)
        return np.sum(special.softmax(logs, 1)[..., None] * (centre + np.log(y)[:, None]), axis=0)

    step = rng.normal(size=ATOMS.shape)
    first, second = jax.jit(lambda a, s: jax.jvp(jax.grad(loss), (a,), (s,)))(ATOMS, step)
    curvature = (exact_gradient(ATOMS + 1e-6 * step) - exact_gradient(ATOMS - 1e-6 * step)) / 2e-6
    assert_allclose(first, exact_gradient(ATOMS), atol=1e-5 if dtype == np.float32 else 1e-12)
    assert_allclose(second, curvature, atol=1e-4 if dtype == np.float32 else 1e-7)


def test_a_marginals_quantile_and_draws_are_differentiable(x64):
    def median(a):
        return jb.DirichletMixture([1], jnp.array([[a, 1.0, 2.0]])).marginal(0).icdf(0.5)

    def mean_draw(a):
        mixture = jb.DirichletMixture([1], jnp.array([[a, 1.0, 2.0]]))
        return mixture.sample(jax.random.key(0), (20_000,))[:, 0].mean()

    exact = np.diff(stats.beta([2 - 1e-5, 2 + 1e-5], 3).median())[0] / 2e-5
    assert_allclose(jax.jit(jax.grad(median))(2.0), exact, rtol=1e-7)
    assert_allclose(jax.jit(jax.grad(mean_draw))(0.5), 3 / 3.5**2, rtol=0.03)


def test_batches_vmap_numpyro_and_pickling(rng):
    weights, y = rng.random((2, 6)), rng.dirichlet(np.ones(3), 4)
    batch = jax.vmap(lambda w: jb.SimplexBernstein(w, 3, labels="xyz"))(weights)
    expected = np.stack([log_mixture(y, w / w.sum(), all_alphas(3, 3)) for w in weights], axis=1)
    batch = pickle.loads(pickle.dumps(batch))
    assert repr(batch) == "SimplexBernstein(order=3, batch_shape=(2,))"
    assert_allclose(batch.log_prob(y[:, None]), expected, atol=1e-6)
    assert batch.sample(jax.random.key(0), (5,)).shape == (5, 2, 3)

    def model():
        numpyro.sample("y", batch, obs=y[:, None])

    assert_allclose(log_density(model, (), {}, {})[0], expected.sum(), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.SimplexBernstein(np.ones(5), 3), "next is 6, at order 3"),
        (lambda: jb.SimplexBernstein([1, -1, 1], 3), "not negative"),
        (lambda: jb.SimplexBernstein([1], 3, labels=["a", "b"]), "2 labels"),
        (lambda: jb.DirichletMixture([1], [[1, 0, 2]]), "positive"),
        (lambda: jb.DirichletMixture([1, 1], [[1, 2]]), "one row for each"),
        (lambda: model_b("dense").pdf([0.5, 0.5]), "all 3 parts"),
        (lambda: model_b("dense").pdf([[0.2, 0.3, 0.5], [0.5, 0.5, 0.5]]), r"1.5 \(row 1\)"),
        (lambda: model_b("dense").marginal("clay"), "no part 'clay'"),
        (lambda: model_b("dense").sum_of([0, 1, 2]), "always 1"),
        (lambda: model_b("dense").conditional(0, given={0: 0.2}), "twice"),
        (lambda: model_b("dense").conditional(0, given={1: 40}), "Divide percentages"),
        (lambda: model_b("dense").conditional(0, given={1: 0.0}), "no conditional"),
        (lambda: model_b("dense").density_level(95), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_bad_traced_input_gives_nan():
    def log_prob(alpha, y):
        return jb.DirichletMixture([1], alpha).log_prob(y)

    alpha = jnp.array([[[1.0, 1]], [[1, -1]], [[1, 1]]])
    y = jnp.array([[0.5, 0.5], [0.5, 0.5], [50, 50]])
    assert_allclose(jax.vmap(log_prob)(alpha, y), [0, np.nan, np.nan], atol=1e-6)
