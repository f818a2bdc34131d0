import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import jaxbern as jb

pytestmark = pytest.mark.optimised

POSITIVE = 0, np.inf
FACTORS = {"north": 1.0, "south": 2.0, "west": 0.5}


def sites(rng, rows):
    """The covariates, and the chance of a zero with the distribution of the rest."""
    frame = pd.DataFrame({"dose": rng.random(rows), "site": rng.choice(list(FACTORS), rows)})
    scale = (1 + np.sin(5 * frame.dose) / 2) * frame.site.map(FACTORS)
    return frame, special.expit(2 * frame.dose - 2).to_numpy(), stats.gamma(5, scale=scale / 5)


def draw(rng, zeros, rest):
    return rest.rvs(random_state=rng) * (rng.random(len(zeros)) > zeros)


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(1)
    frame, *truth = sites(rng, 700)
    y = draw(rng, *truth)
    return jb.regress(y, frame, POSITIVE, progress=False), y, frame


def test_place_spread_and_the_mass_on_a_bound_follow_the_covariates(fitted, rng):
    frame, zeros, rest = sites(rng, 2000)
    y, density = draw(rng, zeros, rest), fitted[0].predict(frame)
    true = np.where(y == 0, np.log(zeros), np.log1p(-zeros) + rest.logpdf(y + (y == 0)))
    assert np.mean(true - np.asarray(density.log_prob(y))) < 0.04
    assert np.mean(abs(np.asarray(density.pdf(0.0)) - zeros)) < 0.04
    own = density.sample(jax.random.key(1))
    assert stats.kstest(fitted[0].residuals(own, frame), "norm").pvalue > 0.01
    assert stats.kstest(fitted[0].residuals(*fitted[1:]), "norm").pvalue > 0.01
    lower, upper = map(np.asarray, fitted[0].interval(frame, lambda each: each.mean))
    mean = (1 - zeros) * rest.mean()
    assert np.mean((lower < mean) & (mean < upper)) > 0.9
    # The means themselves range over a factor of 20.
    assert np.median((upper - lower) / mean) < 0.7
    lower, upper = map(np.asarray, fitted[0].band(frame, mean))
    assert np.mean((lower < (height := (1 - zeros) * rest.pdf(mean))) & (height < upper)) > 0.9


def test_the_student_quantile():
    from jaxbern.regression.model import FOLDS, _student_quantile

    levels = np.array([0.1, 0.9, 0.999])
    assert_allclose(_student_quantile(levels), stats.t(FOLDS - 1).interval(levels)[1])


def test_covariates_are_matched_by_name(fitted):
    model, _, frame = fitted
    frame = frame[:3].assign(site="west")
    expected = model.predict(frame).location
    for same in [
        frame[["site", "dose"]].assign(other="text"),
        frame.astype({"site": "category"}),
        pl.DataFrame(frame.to_dict("list")),
        {"site": "west", "dose": list(frame.dose)},
    ]:
        assert_array_equal(model.predict(same).location, expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame).location, expected)
    assert repr(model).startswith("Regression(covariates=['dose', 'site'], weights={")


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        ({"dose": [0.5]}, r"lack the columns \['site'\]"),
        ({"dose": 0.5, "site": "east"}, r"never saw: \['east'\]"),
        ({"dose": [0.5, np.nan], "site": "west"}, r"'dose' is missing or infinite: nan \(row 1\)"),
        ({"dose": 0.5, "site": ["west", None]}, r"'site' is missing"),
        ({"dose": ["high"], "site": "west"}, "'dose' holds text"),
        ({"dose": [1, 2], "site": ["west"] * 3}, "differ in length"),
        (np.ones((3, 2)), r"fitted to the columns \['dose', 'site'\]"),
    ],
)
def test_bad_new_covariates(fitted, covariates, message):
    with pytest.raises(ValueError, match=message):
        fitted[0].predict(covariates)


ROWS = np.arange(1.0, 9)


@pytest.mark.parametrize(
    ("y", "covariates", "options", "message"),
    [
        (ROWS, ROWS[1:], {}, "7 rows, but y has 8"),
        (ROWS[:4], ROWS[:4], {}, "at least 5 rows"),
        (ROWS, np.ones((8, 1001)), {}, "1 to 1,000 columns"),
        (ROWS, [["a"]] * 8, {}, "For categories, pass a data frame"),
        (ROWS, {"time": 1.7e9 + ROWS}, {}, "float32 cannot resolve the covariate 'time'"),
        (ROWS, ROWS, {"support": (0, 5)}, "outside the support"),
        (ROWS, ROWS, {"mean": 3.0}, "must be a function"),
        (ROWS, ROWS, {"mean": lambda x: x[1:]}, r"must return shape \(8,\)"),
        (pd.Series(ROWS), pd.DataFrame(ROWS)[::-1], {}, "in another order"),
        (jb.Counts(np.ones((8, 2))), ROWS, {}, "not Counts"),
    ],
)
def test_bad_input(y, covariates, options, message):
    with pytest.raises(ValueError, match=message):
        jb.regress(y, covariates, **options)


def test_rows_of_no_weight_change_nothing(fitted):
    model, y, frame = fitted
    extra = pd.DataFrame({"dose": [np.nan, 1e6], "site": ["west", None]})
    weights = np.r_[0, 0, np.full(len(y), 7.0)]
    frame = pd.concat([extra, frame], ignore_index=True)
    again = jb.regress(
        np.r_[np.nan, 1e9, y], frame, POSITIVE, sample_weight=weights, progress=False
    )
    assert_allclose(again.scores, model.scores, 1e-6)


def test_weights_shift_the_fit(fitted):
    _, y, frame = fitted
    model = jb.regress(y, frame, POSITIVE, sample_weight=1 + 2 * (y == 0), progress=False)
    share = np.mean(y == 0)
    assert_allclose(
        np.median(model.predict(frame).pdf(0.0)), 3 * share / (1 + 2 * share), atol=0.05
    )


def test_quantile_curves_and_residuals_are_plotted(fitted):
    model, y, frame = fitted
    ax = jb.plot(model, y, Figure().subplots(), covariates=frame, probabilities=0.9)
    dose, median = ax.lines[0].get_data()
    usual = model.predict({"dose": dose, "site": frame.site.mode()[0]})
    assert_allclose(median, usual.icdf(0.5), 1e-5)
    assert_allclose(
        ax.collections[0].get_paths()[0].vertices[:, 1].max(), usual.icdf(0.95).max(), 1e-5
    )
    ax = jb.plot(model, y, Figure().subplots(), covariates=frame, over="site")
    by_site = model.predict({"dose": frame.dose.median(), "site": list(FACTORS)})
    assert_allclose(ax.lines[0].get_ydata()[::3], by_site.icdf(0.5), 1e-5)
    ax = jb.plot(model, y, Figure().subplots(), covariates=frame, kind="check")
    assert_array_equal(ax.lines[0].get_ydata(), np.sort(model.residuals(y, frame)))


def two_modes(rng, rows):
    x = rng.random((rows, 1))
    return x, 3 * x[:, 0] * rng.choice([-1, 1], rows) + 0.4 * rng.normal(size=rows)


@pytest.mark.slow
def test_the_number_of_modes_changes_and_vmap_agrees(rng):
    x, y = two_modes(rng, 400)
    new = np.array([[0.03], [0.9]])
    plain = jb.regress(y, x, progress=False).predict(new)
    assert plain.count_modes().tolist() == [1, 2]

    def scores(y, x):
        model = jb.regress(y, x)
        return model.status, model.predict(new).log_prob(np.array([0.1, 2.5]))

    status, found = jax.jit(jax.vmap(scores))(np.stack([y, y]), np.stack([x, x * np.nan]))
    assert status.tolist() == [jb.Status.OK, jb.Status.NOT_FINITE]
    assert_allclose(np.exp(found), [plain.pdf([0.1, 2.5]), [np.nan] * 2], 1e-5)


@pytest.mark.slow
def test_thirty_rows_are_about_as_good_as_a_linear_model(rng):
    excess, new = [], rng.normal(size=(2000, 1))
    fresh = 2 * new[:, 0] + rng.normal(size=2000)
    for x in rng.normal(size=(6, 30, 1)):
        y = 2 * x[:, 0] + rng.normal(size=30)
        line = np.polynomial.Polynomial.fit(x[:, 0], y, 1)
        peer = stats.norm(line(new[:, 0]), np.std(y - line(x[:, 0]), ddof=2)).logpdf(fresh)
        excess.append(np.mean(peer - jb.regress(y, x, progress=False).predict(new).log_prob(fresh)))
    assert np.mean(excess) < 0.06


@pytest.mark.slow
def test_censored_and_truncated_rows_and_a_known_mean(rng):
    x = rng.random(1000)
    y, entry, end = rng.gamma(4, (1 + x) / 4), rng.random(1000), rng.uniform(1, 3, 1000)
    x, y, entry, end = (each[y > entry] for each in (x, y, entry, end))
    rows = jb.Censored.right(np.minimum(y, end), y > end, truncation=(entry, np.inf))
    model = jb.regress(rows, x, POSITIVE, mean=lambda x: 1 + x, progress=False)
    new, levels = np.array([0.2, 0.8]), np.array([[0.2], [0.5], [0.8]])
    assert_allclose(model.predict(new).mean, 1 + new, 1e-5)
    assert_allclose(
        model.predict(new).icdf(levels), stats.gamma(4, 0, (1 + new) / 4).ppf(levels), 0.08
    )
    assert stats.kstest(model.residuals(rows, x), "norm").pvalue > 0.01


@pytest.mark.slow
def test_compositions_with_zeros_keep_their_labels(rng):
    depth = rng.random(600)
    alpha = np.column_stack([2 + 20 * depth, 8 + 0 * depth, 12 - 10 * depth])
    amounts = rng.gamma(alpha) * np.c_[np.ones((600, 2)), rng.random(600) > depth / 2]
    y = pd.DataFrame(100 * amounts / amounts.sum(axis=1)[:, None], columns=["sand", "silt", "clay"])
    model = jb.regress(y, {"depth": depth}, progress=False)
    density = model.predict({"depth": [0.2, 0.8]})
    assert_allclose(density.marginal("clay").pdf(0.0), [0.1, 0.4], atol=0.07)
    assert_allclose(
        density.continuous.mean, [[0.25, 1 / 3, 5 / 12], [0.6, 4 / 15, 2 / 15]], atol=0.02
    )
    residuals = model.residuals(y[["clay", "silt", "sand"]], {"depth": depth})
    assert stats.kstest(residuals, "norm").statistic.max() < 0.05
    traced = jax.jit(lambda y: jb.regress(y, {"depth": depth}).scores)(y.to_numpy())
    assert_allclose(traced, model.scores, 1e-5)
    ax = jb.plot(model, y, Figure().subplots(), covariates={"depth": depth})
    (path,) = (line.get_xydata() for line in ax.lines if line.get_label() == "mean, by depth")
    assert_allclose(path[0], jb.ternary(model.predict({"depth": depth.min()}).mean)[0], 1e-4)
