import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbern as jb

ORDER = 12


def weights_of(x, **options):
    return np.asarray(jb.fit(x, order=ORDER, **options).density.weights)


def test_every_container_and_total_gives_one_fit(skye):
    expected = weights_of(skye.to_numpy() / 100)
    forms = [skye, skye.to_numpy().tolist(), skye.astype("Int64"), skye * 0.24, jb.close(skye)]
    for x in [*forms, pl.DataFrame(skye.to_dict("list")), skye.to_dict("list")]:
        assert_allclose(weights_of(x), expected, atol=1e-5)
    assert_array_equal(weights_of(skye, support=jb.Simplex(3)), weights_of(skye))


def test_points_and_targets_in_percent_or_reordered_are_understood(skye):
    density = jb.fit(skye, order=ORDER).density
    expected = density.log_prob(skye.to_numpy() / 100)
    reordered = skye[["M", "A", "F"]]
    assert np.isfinite(expected).all()
    for points in [skye, reordered.assign(site="x"), pl.DataFrame(reordered.to_dict("list"))]:
        assert_allclose(density.log_prob(points), expected, atol=1e-5)
    assert_allclose(jax.jit(density.log_prob)(skye.to_numpy()), expected, atol=1e-5)
    assert_allclose(density.log_prob(reordered.iloc[3]), expected[3], atol=1e-5)
    for rows in [list(reordered.itertuples()), reordered.to_dict("records")]:
        assert_allclose(density.log_prob(rows), expected, atol=1e-5)
    bounded = jb.fit(skye, order=ORDER, constraints=jb.Mean(at_least={"M": 0.3}))
    assert_allclose(bounded.density.mean[2], 0.3, atol=1e-6)
    fit = jb.fit(skye, order=ORDER, constraints=jb.Mean(reordered.mean()))
    assert_allclose(fit.density.mean, skye.mean() / 100, atol=1e-6)
    assert "parts=['A', 'F', 'M']" in repr(fit)


def test_what_could_be_misread_is_refused(skye):
    density = jb.fit(skye, order=ORDER).density
    with pytest.raises(ValueError, match=r"labels \['A', 'F', 'Mg'\]"):
        density.log_prob(skye.rename(columns={"M": "Mg"}))
    with pytest.raises(ValueError, match="Divide by the data's total"):
        density.marginal("A").log_prob(skye["A"])
    assert np.isnan(jax.jit(lambda d: d.marginal("A").log_prob(30.0))(density))
    with pytest.raises(ValueError, match="both a label and"):
        jb.fit(skye.set_axis([1, 2, 3], axis=1), order=ORDER).density.marginal(1)
    with pytest.raises(ValueError, match="sort a dict's keys"):
        jax.jit(lambda x: jb.fit(x, order=ORDER))({"silt": np.ones(2), "clay": np.ones(2)})
    with pytest.raises(ValueError, match="shares of at most 1"):
        jb.fit(skye, order=ORDER, constraints=jb.Mean(at_most=[30, 100, 100]))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[20, 30, 50], [0, 0, 0]], {}, r"all zero: \(0, 0, 0\) \(row 1\)"),
        ([[20, 30, 50], [-5, 55, 50]], {}, r"negative part.*\(row 1\)"),
        ([[20, 30, 50], [np.nan] * 3], {}, r"missing.*\(row 1\)"),
        ([[20, 80]] * 9 + [[30, 74]], {}, r"104.0 \(row 9\).*total=100.*jb.close\(x\)"),
        (pd.DataFrame({"site": ["a"], "sand": [1]}), {}, r"x\['site'\] holds text"),
        (pd.DataFrame([[1, 1]], columns=["a", "a"]), {}, "repeats a label"),
        (np.zeros((0, 3)), {}, "no rows"),
        (np.ones((4, 200)), {}, "2 to 100 parts"),
        ([[0.5, 0.5]], {"support": jb.Simplex(3)}, r"shape \(n, 3\)"),
        ([[0.5, 0.5]], {"method": "wls"}, '"likelihood"'),
        ([[0.5, 0.5]], {"constraints": jb.Quantile(0.5, 0.5)}, "Mean and Expectation"),
        ([[0.5, 0.5]], {"constraints": jb.Mean(0.5)}, "all 2 parts"),
        ([[0.5, 0.5]], {"method": "histogram", "constraints": jb.Mean([0.5, 0.5])}, "no freedom"),
    ],
)
def test_bad_compositions_name_the_cause(x, options, message):
    with pytest.raises(ValueError, match=message):
        jb.fit(x, order=ORDER, **options)


def test_close(dtype, tol):
    assert_allclose(jb.close([[1, 3], [0, 2]]), [[0.25, 0.75], [0, 1]])
    closed = jb.close([[20, 30], [33.3, 66.7], [60, 42]], total=100)
    assert_allclose(closed, [[0.2, 0.3, 0.5], [0.333, 0.667, 0], [60 / 102, 42 / 102, 0]], rtol=tol)
    frame = jb.close(pd.DataFrame({"a": [10], "b": [30]}, index=["p"]), total=100)
    assert_allclose(frame.loc["p", ["remainder", "a"]], [0.6, 0.1], rtol=tol)
    assert_allclose(jax.jit(jb.close)(np.array([[1.0, 1], [0, 0]])), [[0.5, 0.5], [np.nan] * 2])
    for amounts, total in [([[1, 1], [0, 0]], None), ([[1, 1], [-1, 2]], None), ([[1], [9]], 5)]:
        with pytest.raises(ValueError, match=r"\(row 1\)"):
            jb.close(amounts, total)


def test_glacial_pebbles_are_refused_until_closed_and_keep_their_zeros(real_data):
    pebbles = real_data("glacial_pebbles").drop(columns="Count")
    with pytest.raises(ValueError, match="share one total") as refusal:
        jb.fit(pebbles, order=ORDER)
    assert all(f"{total} (row" in str(refusal.value) for total in [110.9, 93.0, 84.1])
    closed = jb.close(pebbles)
    assert (closed == 0).sum().sum() == 48
    fit = jb.fit(closed, order=ORDER)
    assert_allclose(fit.density.log_prob(closed).sum(), fit.objective, rtol=1e-5)


def test_gemas_in_percent_and_with_a_part_left_out(real_data):
    soil = real_data("gemas_texture").dropna()
    density = jb.fit(soil[["sand", "silt", "clay"]], order=ORDER).density
    expected = density.log_prob(jb.close(soil[["sand", "silt", "clay"]].to_numpy()))
    assert np.isfinite(expected).all()
    for points in [soil, soil[["clay", "sand", "silt"]]]:
        assert_allclose(density.log_prob(points), expected, atol=1e-5)
    with pytest.raises(ValueError, match=r"jb.close\(x, total=100\).*jb.close\(x\)"):
        jb.fit(soil[["sand", "clay"]], order=ORDER)
    assert_allclose(jb.close(soil[["sand", "clay"]], total=100)["clay"].mean(), 0.15, atol=0.005)
