"""What `simulate` returns. All its arrays are NumPy's."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.status import Status

_METRICS = ("ise", "iae", "kl")


class Difference(NamedTuple):
    """A mean over the repetitions, and its Monte Carlo standard error."""

    value: np.ndarray
    error: np.ndarray


def _mean(values: np.ndarray) -> Difference:
    with np.errstate(all="ignore"):
        mean = values.mean(axis=0, dtype=float)
        squares = np.sum((values - mean) ** 2, axis=0)
        return Difference(mean, np.sqrt(squares / (len(values) * (len(values) - 1))))


@entry_point
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Study:
    """One estimator's errors. If it returns a batch, such as a path, those axes follow the first.

    Attributes:
        ise, iae, kl: each repetition's integrated squared and absolute error, and KL(truth,
            estimate). They are NaN where it failed.
        order: each repetition's order; 0 for an estimate that has none.
        status: each repetition's `Status`, if the estimator gives one.
        recorded: what `record` returned, for each repetition.
        points: where `bias` and `deviation` are measured, on their last axis.
        bias, deviation: of the estimate's density, over the repetitions that succeeded.
        sample: from a repetition's number to its data.
    """

    ise: np.ndarray
    iae: np.ndarray
    kl: np.ndarray
    order: np.ndarray
    status: np.ndarray
    recorded: dict[str, np.ndarray]
    points: np.ndarray
    bias: np.ndarray
    deviation: np.ndarray
    sample: Callable[[int], np.ndarray]

    @property
    def ok(self) -> np.ndarray:
        return ~np.isnan(self.ise)

    @property
    def failures(self) -> np.ndarray:
        """How many repetitions failed."""
        return np.sum(~self.ok, axis=0)

    @property
    def mise(self) -> np.ndarray:
        """The mean of `ise`: NaN if any repetition failed."""
        return _mean(self.ise).value

    @property
    def mise_error(self) -> np.ndarray:
        """The Monte Carlo standard error of `mise`."""
        return _mean(self.ise).error

    @property
    def survivors_mise(self) -> np.ndarray:
        """The mean of `ise` over the repetitions that succeeded, which flatters the estimator."""
        with np.errstate(all="ignore"):
            return np.sum(self.ise, axis=0, where=self.ok, dtype=float) / self.ok.sum(axis=0)

    @property
    def best_order(self) -> np.ndarray:
        """The order of a path with the least MISE, among those that never failed."""
        if self.ise.ndim < 2 or np.ptp(self.order, axis=0).any() or not self.order.all():
            raise ValueError("best_order needs an estimator that returns the result of fit_path.")
        if np.isnan(self.mise).all(axis=-1).any():
            raise ValueError(
                "Every order failed in some repetition. See failures and survivors_mise."
            )
        best = np.nanargmin(self.mise, axis=-1)[..., None]
        return np.take_along_axis(self.order[0], best, axis=-1)[..., 0][()]

    def table(self) -> dict[str, np.ndarray]:
        """Columns for a data frame, with one row for each estimate."""
        repetition, *others = np.indices(self.ise.shape)
        columns: dict[str, Any] = {"repetition": repetition}
        columns |= {f"index_{axis}": index for axis, index in enumerate(others)}
        columns |= {name: getattr(self, name) for name in ("order", "ok", "status", *_METRICS)}
        for name, values in self.recorded.items():
            name = f"recorded_{name}" if name in columns else name
            # Axes that the estimates lack become columns, and those that it lacks repeat it.
            shared = max(
                k for k in range(1, 1 + values.ndim) if values.shape[:k] == self.ise.shape[:k]
            )
            for index in np.ndindex(values.shape[shared:]):
                own = np.broadcast_to(values[(..., *index)].T, self.ise.shape[::-1]).T
                columns["_".join([name, *map(str, index)])] = own
        return {name: column.ravel() for name, column in columns.items()}

    def __repr__(self) -> str:
        size, failures = f"{len(self.ise):,} repetitions", f"failures={self.failures.sum():,}"
        if self.status.any():
            commonest = Status(int(np.bincount(self.status.ravel())[1:].argmax()) + 1)
            failures += f", mostly: {commonest.message}"
        if self.ise.ndim > 1:
            return f"Study({size} of shape {self.ise.shape[1:]}, {failures})"
        mise = f"{self.mise:.4g} +- {self.mise_error:.2g}"
        return f"Study({size}, mise={mise}, {failures})"


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Comparison(Mapping[str, Study]):
    """The studies of several estimators on the same samples, by name."""

    studies: dict[str, Study]

    def difference(self, first: str, second: str, metric: str = "ise") -> Difference:
        """The mean of `first`'s error less `second`'s. Pairing makes its standard error small."""
        if metric not in _METRICS:
            raise ValueError(f"metric must be one of {_METRICS}, not {metric!r}.")
        one, other = (np.moveaxis(getattr(self[name], metric), 0, -1) for name in (first, second))
        with np.errstate(invalid="ignore"):
            return _mean(np.moveaxis(one - other, -1, 0))

    def table(self) -> dict[str, np.ndarray]:
        """The studies' tables, after a column of their names. A column that one lacks is NaN."""
        tables = [study.table() for study in self.values()]
        names = np.repeat(list(self), [len(table["ise"]) for table in tables])
        return {"estimator": names} | {
            name: np.concatenate([each.get(name, np.nan * each["ise"]) for each in tables])
            for name in dict.fromkeys(name for table in tables for name in table)
        }

    def __getitem__(self, name: str) -> Study:
        return self.studies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.studies)

    def __len__(self) -> int:
        return len(self.studies)

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {study}" for name, study in self.items())


def finish(arrays: dict[str, np.ndarray], points: np.ndarray, sample: Any) -> Study:
    """A `Study` from one estimator's accumulated arrays."""
    count = np.sum(~np.isnan(arrays["ise"]), axis=0)[..., None]
    with np.errstate(all="ignore"):
        bias = arrays["total"] / count
        deviation = np.sqrt(np.maximum(arrays["total_squares"] - count * bias**2, 0) / (count - 1))
    recorded = {k.removeprefix("record."): v for k, v in arrays.items() if k.startswith("record.")}
    each = (arrays[name] for name in (*_METRICS, "order", "status"))
    return Study(*each, recorded, points, bias, deviation, sample)  # type: ignore[call-arg,arg-type]
