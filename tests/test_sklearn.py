import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxbern as jb
from jaxbern.sklearn import BernsteinDensity, DensityRegressor


def test_a_grid_search_finds_the_true_order(rng):
    x = rng.beta(2, 5, (600, 1))
    model = BernsteinDensity((0, 1), constraints=[jb.Mean(at_most=0.9)])
    search = GridSearchCV(model, {"order": [2, 6]}, cv=3, error_score="raise").fit(x)
    assert search.best_estimator_.order_ == 6
    assert_allclose(search.score(x), stats.beta(2, 5).logpdf(x).sum(), rtol=0.02)


def test_a_pipeline_survives_pickling(rng):
    x = rng.normal(5, 3, (300, 1))
    pipeline = make_pipeline(StandardScaler(), BernsteinDensity()).fit(x)
    logs = pickle.loads(pickle.dumps(pipeline)).score_samples(x)
    assert_array_equal(logs, pipeline.score_samples(x))
    assert abs(np.mean(logs - stats.norm.logpdf(stats.zscore(x[:, 0])))) < 0.02


def test_compositions_keep_their_labels_and_total(skye):
    model = BernsteinDensity()
    with pytest.raises(NotFittedError):
        model.sample()
    draws = model.fit(skye).sample(2000, random_state=0)
    assert model.feature_names_in_.tolist() == list(skye.columns)
    assert_array_equal(draws, model.sample(2000, random_state=0))
    assert_allclose(draws.mean(axis=0), skye.mean(), atol=1.5)
    assert model.score(skye[skye.columns[::-1]]) == model.score(skye)


NEED_COLUMNS = [
    *["dont_overwrite_parameters", "n_features_in", "n_features_in_after_fitting", "dtype_object"],
    *["f_contiguous_array_estimator"],
    *["methods_sample_order_invariance", "methods_subset_invariance", "dict_unchanged"],
    *["fit2d_1sample", "fit2d_1feature", "fit2d_predict1d", "sample_weights_shape"],
    *["sample_weights_not_overwritten", "sample_weight_equivalence_on_dense_data"],
    "estimator_sparse_array",
]
DENSITY_REASONS = dict.fromkeys(NEED_COLUMNS, "it needs several columns that are no composition")
DENSITY_REASONS["fit1d"] = "a vector is one variable"
REGRESSOR_REASONS = {
    "sample_weight_equivalence_on_dense_data": "weights are relative, and do not repeat rows",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "reasons"),
    [(BernsteinDensity(order=4), DENSITY_REASONS), (DensityRegressor(), REGRESSOR_REASONS)],
    ids=["density", "regressor"],
)
@pytest.mark.optimised
def test_scikit_learns_checks(estimator, reasons):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(estimator, on_fail=None)
    failed = {each["check_name"][6:] for each in results if each["status"] == "failed"}
    assert failed == set(reasons)
    assert len(results) > 40
