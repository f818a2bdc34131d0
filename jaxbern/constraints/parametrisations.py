"""Maps from free numbers to weights that meet constraints exactly."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxbern.constraints.constraint import Constraint, Constraints
from jaxbern.constraints.moments import Mean
from jaxbern.constraints.on_domains import list_constraints, on_domain
from jaxbern.distributions.parameters import read_values
from jaxbern.domains.interval import Interval
from jaxbern.domains.reading import Domain, Support, read_domain
from jaxbern.domains.simplex import Simplex
from jaxbern.numerics.arrays import Numbers, as_numbers, as_order, is_traced
from jaxbern.numerics.derivatives import gate
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import has_labels
from jaxbern.numerics.precision import float_dtype
from jaxbern.numerics.status import Status, first_failure, judge_targets
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.lattices import MAX_SIMPLEX_ORDER, order_of
from jaxbern.solvers.projection import MAX_PROJECTED, project
from jaxbern.solvers.simplex_qp import Rows
from jaxbern.solvers.tilt import tilt

_HUGE = 1e6
"""Values past this may be too far from the simplex for their projection to be certified."""


@entry_point
def softmax_weights(
    logits: ArrayLike, support: Support, constraints: Constraints = (), *, log: bool = False
) -> Float[Array, "*batch components"]:
    """softmax(logits + A' y), with y such that the constraints' rows A hold exactly.

    These are the weights nearest softmax(logits) in Kullback-Leibler divergence. They are
    differentiable in the logits, the support and the targets.

    Args:
        logits: shape `(..., components)`. A logit of -inf keeps its weight at zero.
        support: `(low, high)` or `Simplex(parts)`.
        constraints: as for `fit`, without shapes. Leading axes of their numbers, and of the
            support's ends, broadcast with those of `logits`.
        log: return the logarithms, for `logits=`.

    Raises:
        ValueError: if nothing is traced and the constraints cannot be met. Otherwise that row's
            weights are NaN and its derivatives zero.

    Example:
        >>> jb.softmax_weights([0, 0, 0], (0, 1), jb.Mean(0.4))
        Array([0.55, 0.29, 0.15], dtype=float32)
    """
    return _constrain(tilt, read_values(logits, logits=True), support, constraints, log)


@entry_point
def project_weights(
    values: ArrayLike, support: Support, constraints: Constraints = (), *, log: bool = False
) -> Float[Array, "*batch components"]:
    """The weights nearest `values`, in Euclidean distance, that meet the constraints.

    Some are usually exactly zero. All else is as for `softmax_weights`.

    Example:
        >>> jb.project_weights([1, 0, 0], (0, 1), jb.Mean(0.5))
        Array([0.5, 0. , 0.5], dtype=float32)
    """
    numbers = read_values(values, logits=False)
    if numbers.shape[-1] > MAX_PROJECTED:
        raise ValueError(
            f"project_weights takes at most {MAX_PROJECTED:,} weights, not {numbers.shape[-1]:,}. "
            "Use softmax_weights."
        )
    return _constrain(project, numbers, support, constraints, log)


@entry_point
def reachable_means(order: int, support: Support) -> tuple[Array, Array]:
    """The least and the greatest mean of any density of `order`; on a simplex, of each part.

    Example:
        >>> np.array(jb.reachable_means(9, (0, 1)))
        array([0.1, 0.9], dtype=float32)
    """
    if isinstance(support, Simplex):
        least = jnp.full(
            support.parts, 1 / (as_order(order, MAX_SIMPLEX_ORDER) + support.parts - 1)
        )
        return least, order * least
    domain = read_domain(support, float_dtype())
    assert isinstance(domain, Interval)
    margin = (domain.high - domain.low) / (as_order(order, MAX_ORDER) + 1)
    margin = jnp.where(domain.status == Status.OK, margin, jnp.nan)
    return domain.low + margin, domain.high - margin


def _constrain(
    solver: Callable[..., Any], values: Numbers, support: Support, given: Constraints, log: bool
) -> Array:
    constraints = list_constraints(given)
    values = values.astype(float_dtype(values))
    order = order_of(values.shape[-1], support.parts if isinstance(support, Simplex) else 2)
    varying, arguments = _batched_arguments(support, constraints)
    shapes = [array.shape[: array.ndim - rank] for array, rank in varying]
    try:
        batch = np.broadcast_shapes(values.shape[:-1], *shapes)
    except ValueError:
        raise ValueError(
            f"The batch shape {values.shape[:-1]} does not broadcast with those of the support "
            f"and the targets, {shapes}."
        ) from None

    def read(arrays: Sequence[Numbers]) -> tuple[Domain, list[Constraint]]:
        own_support, listed = arguments(arrays)
        return read_domain(own_support, values.dtype), listed

    def of_rows(values: Numbers, *arrays: Numbers) -> tuple[Array, Array]:
        domain, listed = read(arrays)
        rows, valid = on_domain(domain, listed).rows(order)
        with jax.enable_x64():
            return _apply(solver, log, values, rows, valid, domain.status)

    arrays = [
        jnp.broadcast_to(array, batch + array.shape[array.ndim - rank :]) for array, rank in varying
    ]
    of_all = of_rows
    if arrays:
        values = jnp.broadcast_to(values, (*batch, values.shape[-1]))
        for _ in batch:
            of_all = jax.vmap(of_all)
    weights, status = of_all(values, *arrays)
    if is_traced(status) or not np.any(np.asarray(status)):
        return weights

    index = tuple(np.argwhere(np.asarray(status))[0].tolist())
    where = f"At batch index {list(index)}: " if index else ""
    own, failure = np.asarray(values)[index], Status(int(status[index]))
    failed = on_domain(*read([np.asarray(a)[index] for a in arrays]))
    if failure == Status.NOT_FINITE:
        rule = "finite" if solver is project else "free of NaN and +inf, and not all -inf"
        raise ValueError(f"{where}The first argument must be {rule}.")
    if failure == Status.INFEASIBLE and np.isinf(own).any():
        raise ValueError(f"{where}The components with finite logits cannot meet {constraints}.")
    if failure == Status.NOT_CONVERGED and solver is project and abs(own).max() > _HUGE:
        raise ValueError(f"{where}Rounding hides the weights beside such huge values. Scale them.")
    raise ValueError(where + failed.explain(failure, order))


def _batched_arguments(
    support: Support, constraints: list[Constraint]
) -> tuple[list[tuple[Numbers, int]], Callable[[Any], tuple[Any, list[Constraint]]]]:
    """The ends and targets that have batch axes, each with its own rank, and a way to set them."""
    ends = dict(enumerate(support)) if isinstance(support, tuple | list) else {}
    groups: list[dict] = [ends, *(dict(vars(constraint)) for constraint in constraints)]
    places, varying = [], []
    for number, group in enumerate(groups):
        rank = (
            int(isinstance(support, Simplex) and isinstance(constraints[number - 1], Mean))
            if number
            else 0
        )
        for name, value in group.items():
            if (
                value is None
                or callable(value)
                or (rank and has_labels(value) and np.ndim(value) < 2)
            ):
                continue
            array = as_numbers(value, "A target" if number else "The support")
            if array.ndim > rank:
                places.append((number, name))
                varying.append((array, rank))

    def arguments(arrays: Any) -> tuple[Any, list[Constraint]]:
        own = [dict(group) for group in groups]
        for (number, name), array in zip(places, arrays, strict=True):
            own[number][name] = array
        replaced = [dataclasses.replace(c, **f) for c, f in zip(constraints, own[1:], strict=True)]
        return tuple(own[0].values()) if ends else support, replaced

    return varying, arguments


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(
    solver: Callable[..., Any], log: bool, values: Array, rows: Rows, valid: Array, status: Array
) -> tuple[Array, Array]:
    if values.ndim > 1:
        return jax.vmap(lambda each: _apply(solver, log, each, rows, valid, status))(values)
    sound = jnp.isfinite(values.max() if solver is tilt else values.sum())
    status = first_failure(judge_targets(status, valid), ~sound * np.int32(Status.NOT_FINITE))
    result, solved = solver(values, rows)
    status = first_failure(status, solved)
    if solver is tilt and not log:
        result = jnp.exp(result)
    elif solver is project and log:
        result = jnp.log(gate(result > 0, result))
        result = gate(result > -jnp.inf, result)
    return jnp.where(status == Status.OK, result, jnp.nan), status
