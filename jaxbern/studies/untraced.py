"""Estimators that JAX cannot trace, scored on the host."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from jaxbern.distributions.foreign import log_density, masses_of
from jaxbern.studies.estimators import recorded
from jaxbern.studies.rules import Rule, log_truth_at
from jaxbern.studies.scores import Scores, from_logs
from jaxbern.studies.stages import settle


@dataclasses.dataclass(frozen=True)
class Untraced:
    """Marks an estimator that JAX cannot trace, for `simulate`.

    It gets a key and a NumPy sample. It returns a function that gives the density, or anything with
    `logpdf`, `pdf` or `score_samples`, or a NumPyro distribution. A `ValueError`, `ArithmeticError`
    or `RuntimeError` from it counts as a failure.
    """

    estimator: Callable[[Array, np.ndarray], Any]


def judge_on_host(
    rival: Untraced, record: Any, truth: Any, rule: Rule, impl: Any, end: int, chunk: Any
) -> dict[str, np.ndarray]:
    """`stages.estimate` and `stages.judge`, one repetition at a time."""
    at_points = np.asarray(jax.jit(log_truth_at, static_argnums=0)(truth, rule.points))
    scores, orders, records, error = [], [], [], None
    for number, words, x in zip(*(array[chunk[0] < end] for array in chunk), strict=True):
        own, result = rule.slice(np, number), None
        points = np.concatenate([own.nodes, own.points]).astype(float)
        try:
            result = rival.estimator(jax.random.wrap_key_data(words, impl=impl), x.astype(float))
        except (ValueError, ArithmeticError, RuntimeError) as caught:
            error = caught
        with np.errstate(all="ignore"):
            logs, signs = _evaluate(result, points)
            scores.append(from_logs(np, own, logs, at_points, _point_masses(result), signs))
        orders.append(getattr(result, "order", 0))
        records.append({} if result is None else recorded(record, result, x))
    stacked = Scores(*(np.array(each, rule.points.dtype) for each in zip(*scores, strict=True)))
    if error is not None and chunk[0][0] == 0 and np.isnan(stacked.ise).all():
        raise error
    everyone = np.ones(len(scores), bool)
    each, sums = settle(np, stacked, everyone, everyone)
    kept = {
        name: np.array([own.get(name, np.nan * value) for own in records], float)
        for name, value in max(records, key=len).items()
    }
    order = np.array([each if np.ndim(each) == 0 else 0 for each in orders], np.int32)
    return each | sums | kept | {"order": order, "status": np.zeros_like(order)}


def _point_masses(result: Any) -> tuple[np.ndarray, np.ndarray]:
    density = getattr(result, "density", result)
    values, held = masses_of(density) if isinstance(density, Distribution) else ((), ())
    return np.asarray(values), np.asarray(held)


def _evaluate(result: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the estimate's absolute values, and their signs."""
    density, count = getattr(result, "density", result), len(points)
    if result is None:
        values, in_logs = np.full(count, np.nan), True
    elif isinstance(density, Distribution):
        values, in_logs = jax.jit(log_density)(density, points), True
    elif hasattr(density, "score_samples"):
        values, in_logs = density.score_samples(points.reshape(count, -1)), True
    else:
        name = next((name for name in ("logpdf", "pdf") if hasattr(density, name)), "__call__")
        if not hasattr(density, name):
            raise ValueError(f"The estimator returned {density!r}, which has no pdf or logpdf.")
        values, in_logs = getattr(density, name)(points), name == "logpdf"
    values = np.ravel(np.asarray(values, float))
    if len(values) != count:
        raise ValueError(f"The estimate gave {len(values):,} values at {count:,} points.")
    return (values, np.ones(count)) if in_logs else (np.log(abs(values)), np.sign(values))
