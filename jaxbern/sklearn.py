"""`BernsteinDensity` and `DensityRegressor`, for scikit-learn."""

from typing import Any, Self

import jax
import numpy as np
from scipy.sparse import issparse

from jaxbern.constraints.constraint import Constraints
from jaxbern.data.compositions import has_parts
from jaxbern.data.observed.observations import Observations
from jaxbern.data.ties import MassChoice
from jaxbern.data.weights import read_column
from jaxbern.domains.reading import BaseChoice, Support
from jaxbern.fitting.fits import fit
from jaxbern.methods.table import MethodName
from jaxbern.numerics.arrays import as_size
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table, has_labels
from jaxbern.polynomials.closure import sums_to
from jaxbern.regression.regress import regress
from jaxbern.regression.training import FOLDS

try:
    from sklearn.base import BaseEstimator, DensityMixin, RegressorMixin
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        'jaxbern.sklearn needs scikit-learn: pip install "jaxbern[sklearn]"'
    ) from error


@entry_point
class BernsteinDensity(DensityMixin, BaseEstimator):
    """`jaxbern.fit`, with the methods of `KernelDensity`. The parameters are those of `fit`.

    One column is one variable, and several are the parts of a composition.

    Attributes:
        fit_: the `Fit`.
        density_: its distribution.
        order_: its order.
    """

    def __init__(
        self,
        support: Support = None,
        order: int | None = None,
        method: MethodName = "likelihood",
        constraints: Constraints = (),
        base: BaseChoice = None,
        max_order: int | None = None,
        point_masses: MassChoice = "auto",
    ) -> None:
        self.support, self.order, self.method = support, order, method
        self.constraints, self.base, self.max_order = constraints, base, max_order
        self.point_masses = point_masses

    def fit(self, X: Any, y: Any = None, sample_weight: Table | None = None) -> Self:
        """`sample_weight` is relative, as survey weights are. `y` is ignored."""
        given, X = X, _as_array(X)
        self.fit_ = fit(X, sample_weight=sample_weight, **self.get_params(deep=False))
        self.density_, self.order_ = self.fit_.density, int(self.fit_.order)
        validate_data(self, given, skip_check_array=True)
        self.n_features_in_ = int(np.prod(self.density_.event_shape))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = True
        return tags

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density. That of a composition is on the unit simplex."""
        check_is_fitted(self)
        X = _as_array(X)
        if not self.density_.event_shape:
            if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
                validate_data(self, X, reset=False, skip_check_array=True)
            X = read_column(X, "X")
        return np.asarray(self.density_.log_prob(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The total log-density."""
        return float(self.score_samples(X).sum(dtype=float))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Shape `(n_samples, n_features_in_)`. Compositions have the data's total."""
        check_is_fitted(self)
        shape = (as_size(n_samples, "number of samples", 0, 10**9),)
        draws = _in_units(self.density_, self.density_.sample(_key(random_state), shape))
        return draws.reshape(n_samples, self.n_features_in_)


@entry_point
class DensityRegressor(RegressorMixin, BaseEstimator):
    """`jaxbern.regress`, as a regressor whose `predict` is the conditional mean.

    A `y` of several columns holds compositions. A data frame may have categories.

    Args:
        support: as for `fit`.
        random_state: draws the folds and the networks' start.

    Attributes:
        regression_: the `Regression`.

    Example:
        >>> from jaxbern.sklearn import DensityRegressor
        >>> rng = np.random.default_rng(0)
        >>> dose = rng.uniform(1, 5, (200, 1))
        >>> model = DensityRegressor((0, np.inf)).fit(dose, rng.gamma(4, dose[:, 0] / 4))
        >>> model.predict_density([[2.0], [4.0]]).icdf(0.5).round()
        Array([2., 4.], dtype=float32)
    """

    def __init__(self, support: Support = None, random_state: Any = 0) -> None:
        self.support, self.random_state = support, random_state

    def fit(self, X: Any, y: Any, sample_weight: Table | None = None) -> Self:
        """`sample_weight` is relative, as survey weights are."""
        if y is None:
            raise ValueError("DensityRegressor requires y to be passed, but the target y is None.")
        if not (isinstance(y, Observations) or has_labels(y)):
            y = np.asarray(y)
            y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        X, key = self._validate(X, reset=True, ensure_min_samples=FOLDS), _key(self.random_state)
        self.regression_ = regress(
            y, X, self.support, sample_weight=sample_weight, key=key, progress=False
        )
        return self

    def predict_density(self, X: Any) -> Any:
        """A distribution with one batch entry for each row."""
        check_is_fitted(self)
        return self.regression_.predict(self._validate(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """The conditional means. Compositions have the data's total."""
        density = self.predict_density(X)
        return _in_units(density, density.mean)

    def log_likelihood(self, X: Any, y: Any) -> float:
        """The mean log-density of y. `score` is R², which judges only the mean."""
        return float(np.mean(self.predict_density(X).log_prob(y if has_parts(y) else np.ravel(y))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.support, tuple) and self.support[0] == 0
        return tags

    def _validate(self, X: Any, reset: bool, **limits: int) -> Any:
        """A frame stays one, so that its categories are known and its columns matched by name."""
        if not _is_frame(X):
            return validate_data(self, X, reset=reset, **limits)
        return validate_data(self, X, skip_check_array=True) if reset else X


def _is_frame(X: Any) -> bool:
    """One of SciPy's sparse formats is a dict."""
    return has_labels(X) and not issparse(X)


def _as_array(X: Any) -> Any:
    """Labelled rows and observations stay as they are. A row of no weight may be missing."""
    if _is_frame(X) or isinstance(X, Observations | list | tuple):
        return X
    return check_array(X, ensure_2d=False, ensure_all_finite=False)


def _key(random_state: Any) -> jax.Array:
    return jax.random.key(check_random_state(random_state).randint(2**31))


def _in_units(density: Any, shares: jax.Array) -> np.ndarray:
    total = np.asarray(getattr(density, "total", 1.0), shares.dtype)[..., None]
    return np.asarray(shares) * np.where(sums_to(total, 1), 1, total)
