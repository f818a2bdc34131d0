"""What the two kinds of data share."""

from typing import Any

import numpy as np
from jax import Array

from jaxbern.constraints.composition_rows import Measure
from jaxbern.distributions.mixture import Mixture
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.status import Status
from jaxbern.solvers.simplex_qp import Rows


class Domain:
    """Checked data and their constraints."""

    parts: int
    largest_order: int
    constraints: list[Any]
    given: Any
    """The data, in their own units."""
    sample: Any
    """The data that a method fits."""

    def base_log_likelihood(self) -> Numbers:
        """What a base adds to the log-likelihood of `sample`."""
        return np.float64(0)

    def template(self, listed: bool) -> Mixture:
        """The fitted density, without its components."""
        raise NotImplementedError

    def rows(self, order: int, listed: bool) -> tuple[Rows, Array | Measure, Array]:
        """The rows' bounds, their entries, and whether each constraint makes sense."""
        raise NotImplementedError

    def listed_rows(self, order: int) -> tuple[Rows, Array]:
        """The rows on the whole lattice, and whether each constraint makes sense."""
        bounds, matrix, valid = self.rows(order, listed=True)
        return bounds._replace(matrix=matrix), valid  # type: ignore[arg-type]

    def explain(self, status: Status, order: int) -> str:
        """The error message for a failure on concrete arguments."""
        if status == Status.BAD_TARGET:
            return self._explain_bad_target(order)
        if status == Status.INFEASIBLE:
            return self._explain_infeasible(order)
        return f"The fit failed: {status.message}."

    def _explain_bad_target(self, order: int) -> str:
        raise NotImplementedError

    def _explain_infeasible(self, order: int) -> str:
        raise NotImplementedError
