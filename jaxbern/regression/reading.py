"""From a caller's response and covariates to a head and the rows that train it."""

import dataclasses
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from jaxbern.data.compositions import has_parts
from jaxbern.data.intervals import Summary, summarise
from jaxbern.data.observed.censored import Censored
from jaxbern.data.observed.observations import Observations
from jaxbern.data.observed.spans import summarise_censored
from jaxbern.data.weights import read_column, require_aligned
from jaxbern.distributions.links import Link
from jaxbern.domains.reading import Support
from jaxbern.domains.simplex import Simplex
from jaxbern.fitting.reading import read_problem
from jaxbern.methods.problem import Problem, SimplexProblem, require_exact
from jaxbern.numerics.arrays import Numbers, as_numbers, as_size
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Labels, Table, read_labelled
from jaxbern.numerics.lanes import numpy_or_lanes
from jaxbern.numerics.precision import float_dtype
from jaxbern.regression.covariates import Columns
from jaxbern.regression.head import MOST_ATOMS, Head
from jaxbern.regression.interval_head import fit_interval_head
from jaxbern.regression.scaling import Scaling, fit_scaling, typical_rows
from jaxbern.regression.simplex_head import fit_simplex_head

ATOMS = 4
"""Three for modes and skew, and one for the tails."""


@entry_point
def density_head(y: Table | Observations, support: Support = None, atoms: int = ATOMS) -> Head:
    """The last layer of your own network: a map from free numbers to a density like that of `y`.

    The sample sets only the scale, and where any point masses lie.

    Args:
        y: one variable, or rows of a composition.
        support: as for `fit`.
        atoms: how many normal densities are mixed, on the scale of a link or of log-ratios.

    Returns:
        A `Head`. Give your network `head.size` outputs.

    Example:
        >>> head = jb.density_head([0.1, 0.3, 0.4, 0.8], support=(0, 1))
        >>> head(np.zeros((5, head.size))).batch_shape
        (5,)
    """
    problem = read_response(y, support, None, None)
    return fit_scales(problem, None, (), as_size(atoms, "number of atoms", 1, MOST_ATOMS)).head


def read_response(
    y: Table | Observations, support: Support, counts: Table | None, sample_weight: Table | None
) -> Problem:
    """Rounded as a traced call must round it, since training would magnify the difference."""
    values: Any = y
    labels = None
    if not isinstance(y, Observations):
        of_parts = isinstance(support, Simplex) or (support is None and has_parts(y))
        values, labels = read_labelled(y, "y") if of_parts else (read_column(y, "y"), None)
        require_aligned(y, counts, "counts")
        require_aligned(y, sample_weight, "sample_weight")
        values = _as_traced(values)
    if sample_weight is not None:
        sample_weight = _as_traced(as_numbers(sample_weight, "sample_weight"))
    problem = read_problem(values, support, (), counts, sample_weight)
    require_exact(problem, "A regression", Censored, remedy="Close the rows with jb.close")
    if not isinstance(problem, SimplexProblem):
        return problem
    return dataclasses.replace(problem, domain=dataclasses.replace(problem.domain, labels=labels))


def _as_traced(array: Numbers) -> Numbers:
    return array.astype(float_dtype(array))


def masses_of(problem: Problem) -> Numbers:
    sample = problem.sample
    return np.ones(len(sample.values)) if sample.mass is None else sample.mass


class Scales(NamedTuple):
    head: Head
    scaling: Scaling | None


def fit_scales(problem: Problem, table: Numbers | None, columns: Columns, atoms: int) -> Scales:
    """The head and, if there is a `table` of covariates, their scaling."""
    shared = problem.sample.values, masses_of(problem), table
    if isinstance(problem, SimplexProblem):
        total, labels = problem.domain.total, problem.domain.labels
        return _of_compositions(*shared, total, columns=columns, labels=labels, atoms=atoms)
    sample, rows, opened = problem.sample, problem.observations, problem.domain.opened
    if isinstance(rows, Censored):
        summary = summarise_censored(sample, rows, None)[0]
    else:
        summary = summarise(sample, None)
    like = Link(sample.low, sample.high, 0.0, 1.0, 1.0, opened)
    return _of_one_variable(*shared, summary, like, columns=columns, atoms=atoms)


def _typical(
    xp: ModuleType, y: Numbers, mass: Numbers, table: Numbers | None, columns: Columns
) -> tuple[Numbers, Scaling | None, Numbers | None]:
    """Some rows of y, the covariates' scaling, and those rows' features."""
    places = typical_rows(xp, mass)
    if table is None:
        return y[places].astype(float), None, None
    scaling = fit_scaling(xp, table.astype(float), mass, places, columns)
    return y[places].astype(float), scaling, scaling.features(table[places].astype(float), columns)


@numpy_or_lanes
def _of_one_variable(
    xp: ModuleType,
    y: Numbers,
    mass: Numbers,
    table: Numbers | None,
    summary: Summary,
    like: Link,
    *,
    columns: Columns,
    atoms: int,
) -> Scales:
    rows, scaling, features = _typical(xp, y, mass, table, columns)
    like = like.with_numbers(lambda value, _: value.astype(float))
    return Scales(fit_interval_head(xp, rows, summary, like, mass.sum(), features, atoms), scaling)


@numpy_or_lanes
def _of_compositions(
    xp: ModuleType,
    y: Numbers,
    mass: Numbers,
    table: Numbers | None,
    total: Numbers,
    *,
    columns: Columns,
    labels: Labels,
    atoms: int,
) -> Scales:
    rows, scaling, _ = _typical(xp, y, mass, table, columns)
    zeros = mass @ (y == 0) / mass.sum()
    return Scales(fit_simplex_head(xp, rows, zeros, total, labels, atoms), scaling)
