from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbern as jb

SIX = np.array([10, 20, 25, 40, 70, 90])


def fit(x, support=(0, 100), **options):
    return jb.fit(x, support, 5, "wls", **options)


def weights(x, support=(0, 100), **options):
    return fit(x, support, **options).density.weights


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        lambda x: tuple(map(Decimal, x.tolist())),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f8"),
        lambda x: x[:, None],
        jnp.asarray,
        pd.Series,
        lambda x: pd.Series(x, dtype="Int64"),
        lambda x: pd.Series(x, dtype="Float64", index=list("fedcba")),
        lambda x: pd.DataFrame({"x": x}, dtype="Int32"),
    ],
)
def test_containers_give_the_same_fit(dtype, convert):
    result = weights(convert(SIX))
    assert result.dtype == dtype
    assert_array_equal(result, weights(SIX.astype(float)))


def test_polars_columns(dtype):
    pl = pytest.importorskip("polars")
    for column in [pl.Series(SIX), pl.DataFrame({"x": SIX})]:
        assert_array_equal(weights(column), weights(SIX.astype(float)))
    with pytest.raises(ValueError, match=r"missing.*row 1"):
        fit(pl.Series([1, None]))


def test_data_on_a_rounded_bound(dtype):
    for x in [[0.1, 0.2, 0.25, 0.3], np.float32([0.1, 0.2, 0.25, 0.3]), [0.1, 0.2, 0.1 + 0.2]]:
        density = fit(x, (0.1, 0.3)).density
        assert np.isfinite(density.pdf(x)).all()
        assert_allclose(density.expect(jnp.ones_like), 1, rtol=1e-5)
    assert jax.jit(lambda x: fit(x, (0.1, 0.3)).ok)(np.float32([0.1, 0.2, 0.25, 0.3]))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([0.2, 0.5, 1.2], {"support": (0, 1)}, r"outside the support \(0, 1\): 1\.2 \(row 2\)"),
        (np.arange(-9, 0), {}, r"-9 \(row 0\).* and 4 more"),
        ([], {}, "no rows"),
        ([1, np.nan], {}, r"nan \(row 1\)"),
        ([np.inf, 1], {"support": "range"}, r"inf \(row 0\)"),
        ([1, None], {}, r"missing.*row 1"),
        (pd.Series([1, pd.NA], dtype="Int64"), {}, r"missing.*row 1"),
        (pd.Series([1, pd.NA], dtype=object), {}, r"missing.*row 1"),
        (np.ma.masked_equal([1, 2], 2), {}, r"missing.*row 1"),
        ([1, "2"], {}, r"text \('2' in row 1\)"),
        (pd.Series(["a", "b"]), {}, "text"),
        ("data.csv", {}, "text"),
        ([1j], {}, "real numbers"),
        (np.array([1 + 1j], ">c16"), {}, "real numbers"),
        (np.array([1, 2], ">m8[D]"), {}, "real numbers"),
        (np.array(["2020-01-01"], "datetime64[D]"), {}, "real numbers"),
        (np.array([1, 2], "timedelta64[D]"), {}, "real numbers"),
        ({1, 2}, {}, "not set"),
        ([[1], [2, 3]], {}, "rectangular"),
        (np.ones((3, 2)), {}, r"one variable.*\(3, 2\)"),
        (1.0, {}, "one variable"),
        ([1, 2], {"support": (3, 0)}, "reversed"),
        ([1, 1], {"support": (1, 1)}, "low below high"),
        ([1, 2], {"support": "auto"}, r'\(low, high\) or "range"'),
        ([1, 2], {"support": ([0, 0], 3)}, "one number"),
        ([2] * 5, {"support": "range"}, "two distinct values"),
        ([1, 2], {"counts": [1]}, "counts has 1 rows, but x has 2"),
        ([1, 2], {"counts": [1, -1]}, r"not negative: -1\.0 \(row 1\)"),
        ([1, 2], {"counts": [1, 0.5]}, "whole.*sample_weight"),
        ([1, 2], {"sample_weight": [1, np.nan]}, r"sample_weight must be finite.*row 1"),
        ([1, 2], {"sample_weight": [0, 0]}, "No rows are left"),
        (pd.Series([1, 2]), {"counts": pd.Series([1, 5], index=[1, 0])}, "another order"),
    ],
)
def test_bad_input_names_its_cause(dtype, x, options, message):
    with pytest.raises(ValueError, match=message):
        fit(x, **options)


def test_faults_in_traced_data_stay_in_their_lanes(dtype, tol):
    cases = [
        (jb.Status.OK, SIX, 100, 1),
        (jb.Status.NOT_FINITE, np.r_[SIX[:5], np.nan], 100, 1),
        (jb.Status.OUTSIDE_SUPPORT, SIX, 80, 1),
        (jb.Status.BAD_SUPPORT, SIX, -1, 1),
        (jb.Status.BAD_WEIGHTS, SIX, 100, -1),
        (jb.Status.NO_DATA, SIX, 100, 0),
    ]
    statuses, *columns = (np.array(column) for column in zip(*cases, strict=True))
    fits = jax.vmap(lambda x, high, c: fit(x, (0, high), counts=jnp.full(6, c)))(*columns)
    assert_array_equal(fits.status, statuses)
    assert_allclose(fits.density.weights[0], weights(SIX), atol=tol)
    assert np.isnan(fits.density.weights[1:]).all()
    assert np.isnan(fits.objective[1:]).all()


def test_traced_range_reports_no_spread_and_no_resolution():
    fits = jax.vmap(lambda x: fit(x, "range"))(np.float32([[2, 2, 2], [1e7, 1e7 + 1, 1e7 + 2]]))
    assert fits.status.tolist() == [jb.Status.NO_SPREAD, jb.Status.UNRESOLVED]


def test_units_do_not_matter(dtype, tol):
    plain, tiny = fit(SIX).density, fit(SIX * 1e-9, (0, 1e-7)).density
    assert_allclose(tiny.pdf(SIX * 1e-9) * 1e-9, plain.pdf(SIX), rtol=tol)
    if dtype == np.float32:
        with pytest.raises(ValueError, match="jax_enable_x64"):
            fit(SIX + 1.7e9, (1.7e9, 1.7e9 + 100))
    else:
        shifted = fit(SIX + 1.7e9, (1.7e9, 1.7e9 + 100)).density
        assert_allclose(shifted.pdf(SIX + 1.7e9), plain.pdf(SIX), rtol=tol)


@pytest.mark.parametrize("support", [(0, 1), "range"])
def test_counts_are_repeats_and_weights_are_relative(dtype, tol, support):
    x, numbers = np.array([0.7, 0.1, 0.4]), np.array([3.0, 1, 2])
    counted, repeated = fit(x, support, counts=numbers), fit(np.repeat(x, [3, 1, 2]), support)
    small, large = (fit(x, support, sample_weight=numbers * scale) for scale in (1, 1000))
    for first, second in [(counted, repeated), (small, large)]:
        assert_allclose(first.density.weights, second.density.weights, atol=tol)
        assert_allclose(first.density.high, second.density.high, rtol=tol)
        assert_allclose(first.objective, second.objective, rtol=tol, atol=1e-11)
    assert_array_equal(x, [0.7, 0.1, 0.4])
    assert_array_equal(numbers, [3, 1, 2])


def test_sample_weight_uses_kishs_size(x64, rng):
    x, relative = np.sort(rng.random(40)), rng.random(40)
    result = fit(x, (0, 1), sample_weight=relative)
    n, share = relative.sum() ** 2 / (relative**2).sum(), relative.cumsum() / relative.sum()
    scale = n * relative / relative.sum() * n / ((share + 3 / 8 / n) * (1 + 3 / 8 / n - share))
    assert_allclose(result.objective, scale @ (share - result.density.cdf(x)) ** 2, rtol=1e-9)


def test_counts_and_sample_weight_combine(x64, rng):
    counts, relative = np.array([1, 3, 0, 2, 5, 1]), rng.random(6)
    repeated = fit(np.repeat(SIX, counts), sample_weight=np.repeat(relative, counts))
    assert_allclose(fit(SIX, counts=counts, sample_weight=relative).objective, repeated.objective)


def test_ragged_samples_go_through_vmap(dtype, tol):
    x = np.array([SIX, [*SIX[:4], np.nan, 1e9]])
    kept = np.array([[1] * 6, [1, 1, 1, 1, 0, 0]])
    fits = jax.vmap(lambda x, kept: fit(x, "range", counts=kept))(x, kept)
    assert_allclose(
        fits.objective, [fit(SIX, "range").objective, fit(SIX[:4], "range").objective], rtol=tol
    )


def test_range_is_turnbull_and_ghoshs_rule(dtype, tol):
    density, margin = fit(SIX, "range").density, SIX.std(ddof=1) / np.sqrt(6)
    assert_allclose([density.low, density.high], [10 - margin, 90 + margin], rtol=tol)


@pytest.mark.parametrize("n", [37, 5000])
@pytest.mark.parametrize("weighted", [False, True])
def test_traced_ranks_agree_with_numpy_on_ties_and_signs(dtype, tol, rng, n, weighted):
    x = np.round(rng.normal(size=n), 1).astype(dtype)
    x[:2] = 0.0, -0.0
    counts = rng.integers(0, 4, n) if weighted else None
    traced = jax.jit(lambda x, counts: fit(x, (-5, 5), counts=counts))(x, counts)
    assert_allclose(traced.objective, fit(x, (-5, 5), counts=counts).objective, rtol=tol)
