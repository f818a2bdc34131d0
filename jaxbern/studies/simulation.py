"""`simulate` and `load_study`."""

import functools
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from numpyro.distributions import Distribution
from tqdm.auto import tqdm

from jaxbern.numerics.arrays import as_key, as_size, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.studies import checkpoints, stages
from jaxbern.studies.results import Comparison, finish
from jaxbern.studies.runs import Run
from jaxbern.studies.tally import Tally, of_estimator
from jaxbern.studies.truths import read_truth
from jaxbern.studies.untraced import Untraced

_SECONDS_BETWEEN_SAVES = 2.0

_OBSERVING = 2**31 - 1
"""Folded into an estimator's key to give that of `observe`. No estimator splits so many."""


@entry_point
def simulate(
    key: Array,
    truth: Distribution,
    estimator: Any,
    n: int = 200,
    repetitions: int = 1000,
    *,
    record: Callable[[Any, Array], Mapping[str, Any]] | None = None,
    observe: Callable[[Array, Array], Any] | None = None,
    points: Any = None,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Any:
    """Draw `n` rows from `truth`, estimate their density and measure its error, many times over.

    Args:
        truth: a NumPyro distribution of one variable, or of compositions.
        estimator: `estimator(key, x)` returns a distribution, or anything with `.density`. It is
            traced, unless wrapped in `Untraced`. A dict of several shares the samples.
        record: `record(result, x)` returns a dict of further arrays to keep for each repetition.
        observe: `observe(key, x)` returns what the estimators get in place of each sample, such as
            a `Censored`. They all get the same, and `record` still gets `x`.
        points: where to measure bias and deviation; by default, across the truth.
        chunk: the repetitions that one device takes at once; by default, what its memory holds.
        devices: by default all, on every host of `jax.distributed`.
        checkpoint: a file that saves the progress, and from which the same call resumes.

    Returns:
        A `Study`; for a dict of estimators, a `Comparison`.

    Example:
        >>> def histogram(key, x):
        ...     return jb.fit(x, (0, 1), 2, "histogram")
        >>> truth = jb.Bernstein([1, 1])
        >>> study = jb.simulate(jax.random.key(0), truth, histogram, 50, 400, progress=False)
        >>> print(f"{study.mise:.3f}")
        0.007
    """
    if is_traced(key, truth):
        raise ValueError("simulate compiles its own work. Call it outside jit and vmap.")
    named = _read_estimators(estimator)
    if observe is not None:
        named = {name: _observing(observe, each) for name, each in named.items()}
    n = as_size(n, "sample size", 1, 10**8)
    repetitions = as_size(repetitions, "number of repetitions", 1, 10**8)
    truth = read_truth(truth)
    run = Run(as_key(key), truth, n, repetitions, list(named.values()), record)
    run.prepare(points, chunk, devices)
    path = None if checkpoint is None else Path(checkpoint)
    if path is not None and not path.parent.is_dir():
        raise ValueError(f"The checkpoint's folder, {path.parent}, does not exist.")

    leads = jax.process_index() == 0
    with tqdm(total=repetitions, disable=not (progress and leads), unit="repetition") as bar:
        first = run.chunk_from(0)
        tally, identity = Tally(first, repetitions), run.identity(list(named))
        if path is not None and path.exists():
            tally.add(*checkpoints.load(path, identity, first))
        else:
            tally.add(first, run.size)
        if jax.process_count() > 1:
            multihost_utils.assert_equal(tally.done, "Every host must see the same checkpoint.")
        due = 0.0
        while True:
            bar.update(tally.done - bar.n)
            finished, now = tally.done == repetitions, time.monotonic()
            if path is not None and leads and (finished or now >= due):
                checkpoints.save(path, tally.done, identity, tally.so_far())
                due = now + max(_SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - now))
            if finished:
                break
            tally.add(run.chunk_from(tally.done), run.size)
    sample = functools.partial(_sample, truth, n, repetitions, run.key)
    studies = {
        name: finish(of_estimator(tally.arrays, k), run.rule.points, sample)
        for k, name in enumerate(named)
    }
    return Comparison(studies) if isinstance(estimator, Mapping) else studies[""]


def load_study(path: str | os.PathLike[str]) -> Any:
    """Open a checkpoint of `simulate` without running anything, whichever version wrote it.

    Returns:
        The `Study` of the repetitions that had finished; for a dict of estimators, a `Comparison`
        whose names are text. Its `sample` raises, since a checkpoint does not hold the truth.

    Example:
        >>> import tempfile
        >>> truth = jb.Bernstein([1, 1])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     options = {"checkpoint": f"{folder}/study.npz", "progress": False}
        ...     _ = jb.simulate(jax.random.key(0), truth, lambda key, x: truth, 5, 10, **options)
        ...     print(jb.load_study(options["checkpoint"]).ise.shape)
        (10,)
    """
    identity, arrays, _ = checkpoints.read(Path(path))
    names, points = identity["list of estimators"].tolist(), identity["set of points"]
    studies = {
        name: finish(of_estimator(arrays, k), points, _no_sample) for k, name in enumerate(names)
    }
    return studies[""] if names == [""] else Comparison(studies)


def _no_sample(repetition: int) -> np.ndarray:
    raise ValueError("A checkpoint holds no samples. Call simulate with the same key and truth.")


def _sample(truth: Any, n: int, count: int, key: Array, repetition: int) -> np.ndarray:
    repetition = as_size(repetition, "repetition", 0, count - 1)
    return np.asarray(stages.one_sample(truth, n, key, repetition)[1])


def _observing(observe: Callable[[Array, Array], Any], estimator: Any) -> Any:
    def seen(key: Array, x: Any) -> Any:
        return observe(jax.random.fold_in(key, _OBSERVING), x)

    if isinstance(estimator, Untraced):
        own = estimator.estimator
        return Untraced(lambda key, x: own(key, jax.tree.map(np.asarray, seen(key, x))))
    return lambda key, x: estimator(key, seen(key, x))


def _read_estimators(estimator: Any) -> dict[Any, Any]:
    named = dict(estimator) if isinstance(estimator, Mapping) else {"": estimator}
    if not named or not all(
        callable(each) or isinstance(each, Untraced) for each in named.values()
    ):
        raise ValueError(
            "estimator must be a function such as lambda key, x: jb.fit(x), or a dict of them, "
            f"not {estimator!r}."
        )
    return named
