"""The rows that a plot shows beside a density."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbern.data.compositions import read_compositions
from jaxbern.data.observed.observations import Observations
from jaxbern.data.weights import read_column, read_weights, row_masses
from jaxbern.domains.simplex import Simplex
from jaxbern.numerics.frames import read_labelled
from jaxbern.numerics.status import Checks


class Shown(NamedTuple):
    """Rows that are missing, or that have no weight, are left out."""

    values: np.ndarray
    """Compositions are closed."""
    mass: np.ndarray
    kept: np.ndarray
    """Which of the caller's rows these are."""
    unit: float = 1.0
    """What a share of 1 is in the caller's units."""

    def part(self, place: int) -> "Shown":
        return self._replace(values=self.values[:, place])


def read_shown(
    density: Any, data: Any, counts: Any = None, sample_weight: Any = None
) -> tuple[Shown | None, Sequence[str]]:
    """The rows, if there are any, and the names of any parts."""
    labels, parts = getattr(density, "labels", None), getattr(density, "parts", 0)
    numbered = [f"part {part}" for part in range(parts)]
    if data is None:
        return None, labels or numbered
    if isinstance(data, Observations):
        reading = data._read_for(density)
        data, labels = reading.typical_values, labels or reading.labels
    values, labels = read_labelled(data, "data", labels) if parts else (data, None)
    values = np.asarray(np.atleast_2d(values) if parts else read_column(values, "data"), float)
    weights = read_weights(data, len(values), counts, sample_weight)
    mass = row_masses(np, Checks(), len(values), *weights)[0]
    mass = np.ones(len(values)) if mass is None else np.asarray(mass)
    kept = np.isfinite(values).reshape(len(values), -1).all(axis=1) & (mass > 0)
    if not parts:
        unit = _unit_of(density, values[kept])
        return Shown(values[kept] / unit, mass[kept], kept, unit), []
    rows = read_compositions(values[kept], Simplex(parts), None, None)[1]
    return Shown(rows.values, mass[kept], kept, round_total(rows.total)), labels or numbered


def round_total(total: Any) -> float:
    """100 for rows that sum to 100.02."""
    return float(f"{float(total):.2g}")


def _unit_of(density: Any, values: np.ndarray) -> float:
    """A part's data are in percent if that brings their mean nearer to the density's."""
    if getattr(density, "_ceiling", None) is None or not len(values):
        return 1.0
    return 100.0 if values.mean() > 10 * np.nanmean(density.mean) or values.max() > 1.03 else 1.0
