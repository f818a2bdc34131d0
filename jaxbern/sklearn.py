"""`BernsteinDensity`, for scikit-learn."""

from typing import Any, Self

import jax
import numpy as np

from jaxbern.constraints.constraint import Constraints
from jaxbern.data.ties import MassChoice
from jaxbern.data.weights import read_column
from jaxbern.domains.reading import BaseChoice, Support
from jaxbern.fitting.fits import fit
from jaxbern.methods.table import MethodName
from jaxbern.numerics.arrays import as_size
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.polynomials.closure import sums_to

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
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
        self.fit_ = fit(X, sample_weight=sample_weight, **self.get_params(deep=False))
        self.density_, self.order_ = self.fit_.density, int(self.fit_.order)
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_ = int(np.prod(self.density_.event_shape))
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density. That of a composition is on the unit simplex."""
        check_is_fitted(self)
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
        key = jax.random.key(check_random_state(random_state).randint(2**31))
        draws = self.density_.sample(key, (as_size(n_samples, "number of samples", 0, 10**9),))
        total = np.asarray(getattr(self.density_, "total", 1.0), draws.dtype)
        scale = 1 if sums_to(total, 1) else total
        return np.asarray(draws).reshape(n_samples, self.n_features_in_) * scale
