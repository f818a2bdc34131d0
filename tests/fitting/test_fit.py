import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb
from tests import random_problems, reference

STANDARD = [jb.Mean(0.0), jb.Variance(1.0)]


@pytest.mark.parametrize(
    ("order", "objective"),
    [
        (10, 1236.856282),
        (20, 120.880185),
        (25, 87.025592),
        (30, 59.423493),
        (40, 45.612576),
        (60, 31.887418),
    ],
)
def test_old_faithful(dtype, eruptions, order, objective):
    fit = jb.fit(eruptions, (1.5, 5.5), order, "wls")
    assert (fit.ok, fit.order, fit.message, fit.objective.dtype) == (True, order, "ok", dtype)
    assert_allclose(fit.objective, objective, rtol=2e-7)


@pytest.mark.parametrize("seed", range(8))
def test_random_problems_agree_with_scipy(dtype, seed):
    rng = np.random.default_rng(seed)
    order, form = random_problems.draw_form(rng)
    outcomes = [random_problems.judge(rng, order, form, dtype) for _ in range(12)]
    assert [outcome.fault for outcome in outcomes if outcome.fault] == []


@pytest.mark.parametrize(("n", "order"), [(1, 1), (1, 5), (300, 500), (200_000, 40)])
def test_extreme_sizes(x64, rng, n, order):
    u = rng.beta(2, 5, n)
    weights = np.asarray(jb.fit(u, (0, 1), order, "wls").density.weights)
    factor, _ = reference.weighted_residuals(u, order)
    best = reference.least_squares(factor, np.zeros((0, order)), np.zeros(0), np.zeros(0))
    assert np.sum((factor @ weights) ** 2) <= (1 + 1e-6) * np.sum((factor @ best) ** 2) + 1e-14


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_row_order_does_not_matter_where_the_minimiser_is_not_unique(dtype, tol, rng, transform):
    fit = transform(lambda x: jb.fit(x, (0, 1), 10, "wls").density.weights)
    x = np.array([0] * 8 + [0.4, 0.9])
    weights = fit(x)
    assert weights.min() >= 0
    assert_allclose(weights.sum(), 1, rtol=tol)
    for _ in range(5):
        assert_allclose(fit(rng.permutation(x)), weights, atol=tol)


@pytest.mark.parametrize("order", [32, 33])
def test_a_thousand_mapped_fits_equal_a_loop(dtype, tol, rng, order):
    def fit(x):
        return jb.fit(x, "range", order, "wls", STANDARD)

    samples = rng.normal(size=(1000, 100)).astype(dtype)
    mapped, looped = jax.vmap(fit)(samples), [fit(x) for x in samples]
    assert mapped.ok.all()
    assert_allclose(mapped.objective, [one.objective for one in looped], rtol=max(tol, 1e-9))
    weights = np.stack([one.density.weights for one in looped])
    assert_allclose(mapped.density.weights, weights, atol=max(tol, 1e-8))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.jit(jax.vmap(jax.vmap(f))),
        lambda f: jax.vmap(jax.vmap(jax.jit(f))),
        lambda f: jax.vmap(lambda x: jax.lax.map(f, x)),
    ],
    ids=["jit outside", "jit inside", "map inside"],
)
def test_transformations_nest_in_float32(rng, transform):
    def fit(x):
        constraints = [*STANDARD, jb.Quantile(0.5, 0), jb.Expectation(jnp.cos, at_most=0.6)]
        return jb.fit(x, "range", 40, "wls", constraints)

    samples = rng.normal(size=(2, 3, 80)).astype(np.float32)
    fits = transform(fit)(samples)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(fits)} == {"float32", "int32"}
    assert_allclose(fits.objective, [[fit(x).objective for x in row] for row in samples], rtol=1e-5)
    assert_allclose(fits.density.variance, 1, rtol=1e-5)


def test_the_accelerator_routes_give_the_same_fit(dtype, tol, rng, monkeypatch):
    x = rng.normal(size=160_000)
    expected = jb.fit(x, "range", 23, "wls", STANDARD)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    fit = jb.fit(x, "range", 23, "wls", STANDARD)
    assert_allclose(fit.objective, expected.objective, rtol=max(tol, 1e-6))


def test_no_lanes_give_no_fits():
    paths = jax.vmap(lambda x: jb.fit_path(x, [8, 9], "range", "wls", STANDARD))(jnp.zeros((0, 20)))
    assert paths.density.weights.shape == (0, 2, 9)


def test_float32_data_give_float32_under_x64(x64, eruptions):
    fit = jb.fit(eruptions.astype(np.float32), (1.5, 5.5), 10, "wls")
    assert fit.density.weights.dtype == fit.objective.dtype == np.float32


def test_a_new_sample_size_or_function_compiles_nothing(rng, compilations):
    def fit(n):
        x = rng.normal(size=n)
        return jb.fit(
            x, "range", 17, "wls", [jb.Mean(x[0] / 100), jb.Expectation(lambda x: x * x, 1)]
        )

    fit(200)
    assert compilations
    compilations.clear()
    assert all(fit(n).status.item() == jb.Status.OK for n in [199, 257, 1025, 5000])
    assert not compilations


@pytest.mark.parametrize(
    ("order", "method", "message"),
    [
        (0, "wls", "between 1 and 500"),
        (501, "wls", "between 1 and 500"),
        (True, "wls", "integer"),
        (5, "kernel", 'must be "likelihood", "histogram" or "wls"'),
    ],
)
def test_bad_order_or_method(order, method, message):
    with pytest.raises(ValueError, match=message):
        jb.fit([1, 2], (0, 3), order, method)


def test_a_result_is_readable_and_pickles(eruptions):
    fit = pickle.loads(pickle.dumps(jb.fit(eruptions, (1.5, 5.5), 10, "wls")))
    assert repr(fit) == "Fit(order=10, support=(1.5, 5.5), objective=1236.86)"
