import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb


@pytest.mark.slow
def test_the_means_interval_is_that_of_the_normal_theory(rng):
    x = rng.gamma(4, size=300)
    boot = jb.bootstrap(jax.random.key(0), x, 300, support=(0, np.inf))
    margin = 1.645 * x.std() / np.sqrt(300)
    assert_allclose(
        boot.interval(lambda d: d.mean, 0.9),
        x.mean() + np.array([-margin, margin]),
        atol=0.3 * margin,
    )
    points = np.linspace(1, 8, 20)
    (low, high), (lower, higher) = boot.band(points), boot.band(points, simultaneous=True)
    heights = np.asarray(boot.pdf(points))
    assert np.all((lower <= low) & (high <= higher))
    assert np.all((lower <= heights) & (heights <= higher), axis=1).mean() >= 0.95


@pytest.mark.slow
@pytest.mark.optimised
def test_a_far_quantiles_interval_holds_its_level(rng):
    ends = []
    for key in jax.random.split(jax.random.key(0), 100):
        boot = jb.bootstrap(key, rng.pareto(2, 200), 200, support=(0, np.inf))
        ends.append(np.quantile(boot.draws.isf(1e-3), [0.025, 0.975]))
    low, high = np.transpose(ends) / stats.lomax(2).isf(1e-3)
    assert np.mean((low < 1) & (high > 1)) >= 0.88
    assert np.median(high) < 10


@pytest.mark.slow
@pytest.mark.optimised
def test_the_default_fits_bands_hold_a_narrow_peak(rng):
    points, held = np.linspace(0.02, 0.98, 49), []
    truth = 0.6 + 0.4 * stats.norm.pdf(points, 0.6, 0.02)
    for key in jax.random.split(jax.random.key(0), 30):
        x = np.where(rng.random(250) < 0.6, rng.random(250), rng.normal(0.6, 0.02, 250))
        low, high = jb.bootstrap(key, x, 200, support=(0, 1)).band(points, simultaneous=True)
        held.append(np.all((low < truth) & (truth < high)))
        assert high[5] < 3
    assert sum(held) >= 25


def test_a_point_mass_varies_as_a_binomial_share(rng):
    x = np.r_[np.zeros(60), rng.gamma(3, size=140)]
    boot = jb.bootstrap(jax.random.key(0), x, 200, support=(0, np.inf))
    shares = boot.cdf(0.0)
    assert_allclose([shares.mean(), shares.std()], [0.3, np.sqrt(0.3 * 0.7 / 200)], atol=0.008)


def test_counts_vary_as_their_repeated_rows_would(skye):
    counts = np.full(len(skye), 16)
    boot = jb.bootstrap(jax.random.key(0), skye, 500, order=30, method="histogram", counts=counts)
    assert boot.density.labels == tuple(skye.columns)
    expected = (skye.std(ddof=0) / 100 / np.sqrt(counts.sum()) * 30 / 32).to_numpy()
    assert_allclose(boot.apply(lambda d: d.mean).std(axis=0), expected, rtol=0.15)


def test_a_dropped_row_may_have_any_weight(rng):
    x, counts, weights = rng.random(20), np.r_[0, np.ones(19)], np.r_[np.nan, rng.random(19)]
    options = {"support": (0, 1), "order": 4, "method": "histogram", "counts": counts}
    missing, filled = (
        jb.bootstrap(jax.random.key(0), x, 10, sample_weight=each, **options).draws.weights
        for each in (weights, np.nan_to_num(weights))
    )
    assert_allclose(missing, filled, equal_nan=False)


def test_a_progress_bar_counts_the_batches_and_changes_no_refit(rng, capsys, monkeypatch):
    monkeypatch.setattr("jaxbern.numerics.progress._PATIENCE", 0)
    monkeypatch.setattr("jaxbern.fitting.refits._REFITS_PER_STEP", 4)
    x, key = rng.beta(2, 4, 60), jax.random.key(0)
    quiet = jb.bootstrap(key, x, 4, support=(0, 1), progress=False)
    assert not capsys.readouterr().err
    shown = jb.bootstrap(key, x, 12, support=(0, 1))
    assert "0/3" in capsys.readouterr().err
    np.testing.assert_allclose(shown.draws.mean[:4], quiet.draws.mean, rtol=1e-6)
