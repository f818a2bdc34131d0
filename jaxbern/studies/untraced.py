"""Estimators that JAX cannot trace, scored on the host."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxbern.studies.rules import Rule, log_truth_at
from jaxbern.studies.scores import Scores, from_logs
from jaxbern.studies.stages import recorded, settle


@dataclasses.dataclass(frozen=True)
class Untraced:
    """Marks an estimator that JAX cannot trace, for `simulate`.

    It gets a key and a NumPy sample, and returns anything with `pdf`, or that function itself. A
    `ValueError`, `ArithmeticError` or `RuntimeError` from it counts as a failure.
    """

    estimator: Callable[[Array, np.ndarray], Any]


def judge_on_host(
    rival: Untraced, record: Any, truth: Any, rule: Rule, impl: Any, end: int, chunk: Any
) -> dict[str, np.ndarray]:
    """`estimate` and `judge` for an estimator that JAX cannot trace."""
    at_points = np.asarray(jax.jit(log_truth_at, static_argnums=0)(truth, rule.points))
    scores, records, error = [], [], None
    for number, words, x in zip(*(array[chunk[0] < end] for array in chunk), strict=True):
        nodes, weights, log_truth = (array[number % len(array)] for array in rule[:3])
        points = np.concatenate([nodes, rule.points]).astype(float)
        try:
            result = rival.estimator(jax.random.wrap_key_data(words, impl=impl), x.astype(float))
            density = getattr(result, "density", result)
            heights = np.asarray(getattr(density, "pdf", density)(points), float)
            records.append(recorded(record, result, x))
        except (ValueError, ArithmeticError, RuntimeError) as caught:
            heights, error = np.full(len(points), np.nan), caught
            records.append({})
        with np.errstate(all="ignore"):
            scores.append(
                from_logs(
                    np,
                    np.log(np.maximum(heights, 0)),
                    log_truth,
                    weights,
                    at_points,
                    rule.edges is None,
                )
            )
    stacked = Scores(*(np.array(each, rule.weights.dtype) for each in zip(*scores, strict=True)))
    if error is not None and chunk[0][0] == 0 and np.isnan(stacked.ise).all():
        raise error
    everyone = np.ones(len(scores), bool)
    each, sums = settle(np, stacked, everyone, everyone)
    kept = {
        name: np.array([own.get(name, np.nan * value) for own in records], float)
        for name, value in max(records, key=len).items()
    }
    return each | sums | kept | {"order": np.zeros(len(scores), np.int32)}
