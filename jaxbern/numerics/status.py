"""Faults: raised where values are concrete, reported as a status where they are traced."""

import enum
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbern.numerics.arrays import Numbers, is_traced
from jaxbern.numerics.derivatives import with_derivative
from jaxbern.numerics.lanes import numpy_or


class Status(enum.IntEnum):
    """Why a fit failed, or `OK`."""

    OK = 0
    BAD_WEIGHTS = 1
    NO_DATA = 2
    NOT_FINITE = 3
    NO_SPREAD = 4
    BAD_SUPPORT = 5
    UNRESOLVED = 6
    OUTSIDE_SUPPORT = 7
    BAD_TARGET = 8
    INFEASIBLE = 9
    NOT_CONVERGED = 10
    NO_SCORE = 11
    UNEQUAL_TOTALS = 12
    TOO_MANY_ATOMS = 13
    ZERO_LIKELIHOOD = 14
    MISFIT = 15
    BAD_OBSERVATIONS = 16

    @property
    def message(self) -> str:
        """The cause and its remedy."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "ok",
    Status.BAD_WEIGHTS: "sample_weight must be finite and not negative, and counts whole too",
    Status.NO_DATA: "every row has a count or weight of zero; keep at least one",
    Status.NOT_FINITE: "the data hold a NaN or an infinity; drop those rows or weight them zero",
    Status.NO_SPREAD: "this support needs two distinct values; give a finite (low, high)",
    Status.BAD_SUPPORT: "the support needs low below high, and a traced end must be finite",
    Status.UNRESOLVED: "the precision cannot resolve the support; rescale or set jax_enable_x64",
    Status.OUTSIDE_SUPPORT: "some data lie outside the support; widen it or drop those rows",
    Status.BAD_TARGET: "a constraint is NaN, reversed or out of range; check its arguments",
    Status.INFEASIBLE: "no density of this order meets the constraints; raise it or relax them",
    Status.NOT_CONVERGED: "the solver could not certify the optimum; try another order",
    Status.NO_SCORE: "no successful fit has a finite score; include lower orders in the path",
    Status.UNEQUAL_TOTALS: "the rows do not share one total; pass them through close",
    Status.TOO_MANY_ATOMS: "the fit needs more atoms than the solver holds; lower the order",
    Status.ZERO_LIKELIHOOD: "the constraints leave a row no density; raise the order or relax them",
    Status.MISFIT: (
        "the estimate contradicts its sample; check base, max_order and point_masses, and round "
        "values that differ only by noise"
    ),
    Status.BAD_OBSERVATIONS: (
        "some ends, edges, counts or limits are not valid; a call outside jit names the rows"
    ),
}


class Checks:
    """A series of checks, of which the first to fail raises or becomes `status`."""

    def __init__(self) -> None:
        self.status: Numbers = np.int32(Status.OK)

    def refuse(self, faulty: Numbers, status: Status, explain: Callable[[], str]) -> None:
        """Fail if any entry of `faulty` is true. `explain` is called on concrete values only."""
        if is_traced(faulty):
            self.status = first_failure(self.status, jnp.any(faulty) * np.int32(status))
        elif np.any(faulty):
            raise ValueError(explain())

    def refuse_rows(self, values: Numbers, faulty: Numbers, status: Status, message: str) -> None:
        """The same, with the first faulty rows of `values` listed at the `{}` in `message`."""
        self.refuse(faulty, status, lambda: message.format(list_rows(values, faulty)))


def first_failure(earlier: Numbers, later: Numbers) -> Numbers:
    """`earlier` where it is a failure, and `later` elsewhere."""
    return jnp.where(earlier != Status.OK, earlier, later).astype(jnp.int32)


def keeping_first(earlier: Numbers, later: Numbers) -> Numbers:
    """`first_failure` after a check. A concrete one has passed, and makes nothing traced."""
    return first_failure(earlier, later) if is_traced(earlier) else later


def checked[Result](check: Callable[..., Result]) -> Callable[..., Result]:
    """Call `check(xp, *arrays, **static)`, whose result has a `status`.

    Concrete arrays go through NumPy, and a fault raises. Traced ones go through `jax.numpy` in
    float64, and the result has a zero derivative unless its status is OK.
    """

    @functools.partial(jax.jit, static_argnums=0)
    def on_tracers(static: tuple[tuple[str, object], ...], *arrays: Any) -> Result:
        function: Callable[..., Any] = functools.partial(check, jnp, **dict(static))
        result = function(*lax.stop_gradient(arrays))
        ok, elements = result.status == Status.OK, jax.tree.leaves(arrays)[0].size
        return with_derivative(result, ok, function, *arrays, elements=elements)

    return numpy_or(check, on_tracers)


def judge_targets(earlier: Numbers, valid: Numbers) -> Numbers:
    """`earlier`, or else BAD_TARGET unless every constraint is `valid`."""
    return first_failure(earlier, ~valid.all() * np.int32(Status.BAD_TARGET))


def list_rows(values: np.ndarray, faulty: np.ndarray, most: int = 5, sums: bool = False) -> str:
    """The first few faulty values with their rows, counted from 0, for an error message."""
    rows = np.flatnonzero(faulty)
    listed = ", ".join(f"{_show(values[row], sums)} (row {row})" for row in rows[:most])
    return listed + (f" and {rows.size - most:,} more" if rows.size > most else "")


def _show(value: np.ndarray, is_sum: bool) -> str:
    if is_sum:
        # Without its rounding error: 93.0, not 92.99999999999999.
        return str(float(f"{value:.6g}"))
    return f"({', '.join(map(str, value))})" if np.ndim(value) else str(value)
