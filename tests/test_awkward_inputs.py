"""Inputs and settings that tend to break libraries of this kind."""

import os
import stat
import types

import jax
import numpy as np
import numpyro.distributions as dist
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers
from scipy import stats

import jaxbern as jb
from jaxbern.studies.runs import Run

KEY = jax.random.key(0)
STANDARD = [jb.Mean(0.0), jb.Variance(1.0)]


def test_a_fit_to_percentages_refuses_a_region_in_percent(dtype, skye):
    density = jb.fit(skye, order=5, method="histogram").density
    with pytest.raises(ValueError, match=r"shares that sum to 1.*total, 100"):
        density.probability(lambda y: y[2] > 30, draws=2000)
    value, error = density.probability(lambda y: y[2] > 0.3, draws=2000)
    assert abs(value - density.marginal("M").sf(0.3)) < 4 * error


def test_an_arrow_table_of_parts_is_fitted_as_it_is(dtype, tol, skye):
    table, plain = (
        jb.fit(x, order=5, method="histogram").density
        for x in (pa.table(skye.to_dict("list")), skye.to_numpy())
    )
    assert table.labels == ("A", "F", "M")
    assert_allclose(table.weights, plain.weights, atol=tol)


def test_a_chunk_suits_the_given_devices_and_not_the_default_backend(monkeypatch):
    truth, cpu = dist.Normal(), jax.devices("cpu")[:1]
    run = Run(KEY, truth, 10, 10**6, [lambda key, x: truth], None)
    run.prepare(None, None, cpu)
    expected = run.size
    card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 2**36})
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        for name in ("devices", "local_devices"):
            patch.setattr(jax, name, lambda *_, **__: [card])
        run.prepare(None, None, cpu)
    assert run.size == expected


@pytest.mark.skipif(os.name != "posix", reason="it needs a umask")
def test_others_may_read_a_checkpoint_under_the_usual_umask(tmp_path):
    path, truth, before = tmp_path / "study.npz", dist.Normal(), os.umask(0o022)
    try:
        jb.simulate(KEY, truth, lambda *_: truth, 2, 2, checkpoint=path, progress=False)
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


def test_numpyro_models_run_under_strict_promotion(dtype, tol):
    def model():
        logits = jb.sample_logits("w", np.ones(4), size=10)
        return logits, jb.model([0.1, 0.7], (0, 1), 4, jb.Prior(1.0)).weights

    seeded = handlers.seed(model, rng_seed=0)
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        expected = handlers.seed(model, rng_seed=0)()
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        result = seeded()
    assert_allclose(result, expected, rtol=tol)


def test_moments_and_elevation_on_a_simplex_under_strict_promotion(dtype, tol):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        density = jb.SimplexBernstein(np.ones(6), 3)
        covariance = density.covariance_matrix
        height = density.elevate(5).pdf([0.2, 0.3, 0.5])
    assert_allclose(covariance, stats.dirichlet([1, 1, 1]).cov(), rtol=tol)
    assert_allclose(height, 2, rtol=tol)


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_a_posteriors_summaries_under_strict_promotion(rng):
    post = jb.sample_posterior(KEY, rng.random(20), (0, 1), 4, draws=50, progress=False)

    def summaries():
        points = np.linspace(0.1, 0.9, 5)
        return (
            post.band(points, 0.9),
            post.band(points, 0.9, simultaneous=True),
            post.interval(lambda density: density.mean),
            post.order_probabilities(),
            post.sample(KEY, (5,)),
        )

    strict = summaries()
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        for result, expected in zip(strict, summaries(), strict=True):
            assert_allclose(result, expected, rtol=1e-5)


@pytest.mark.slow
class TestTheDefaultFit:
    def test_data_on_both_rounded_bounds(self, dtype):
        density = jb.fit([0.1, 0.2, 0.25, 0.3], (0.1, 0.3)).density
        assert np.isfinite(density.pdf([0.1, 0.3])).all()
        assert_allclose(density.expect(jax.numpy.ones_like), 1, rtol=1e-4)

    def test_units_do_not_matter(self, dtype):
        x = np.array([10, 20, 25, 40, 70, 90])
        expected = jb.fit(x, (0, 100)).density.pdf(x)
        tiny = jb.fit(x * 1e-9, (0, 1e-7)).density
        assert_allclose(tiny.pdf(x * 1e-9) * 1e-9, expected, rtol=1e-4)
        if dtype == np.float32:
            with pytest.raises(ValueError, match="jax_enable_x64"):
                jb.fit(x + 1.7e9, (1.7e9, 1.7e9 + 100))
        else:
            shifted = jb.fit(x + 1.7e9, (1.7e9, 1.7e9 + 100)).density
            assert_allclose(shifted.pdf(x + 1.7e9), expected, rtol=1e-4)

    def test_it_meets_moments_that_low_orders_cannot(self, dtype, rng):
        x = stats.truncnorm(-3, 3).rvs(40, random_state=rng)
        density = jb.fit(x, (-3, 3), constraints=STANDARD).density
        assert_allclose([density.mean, density.variance], [0, 1], atol=1e-5)
