"""`minimize`: any loss of a density, by any optax optimiser, with the constraints held exactly."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxbern.constraints.constraint import Constraints
from jaxbern.constraints.on_domains import list_constraints, on_domain
from jaxbern.distributions.bases import Base
from jaxbern.distributions.mixture import Mixture
from jaxbern.domains.reading import Support, read_domain
from jaxbern.methods.result import Fit
from jaxbern.numerics.arrays import as_numbers, as_order, as_scalar, as_size, is_traced
from jaxbern.numerics.closures import as_pytree
from jaxbern.numerics.derivatives import constant
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import float_dtype
from jaxbern.numerics.progress import compiled_progress
from jaxbern.numerics.status import Status, first_failure, judge_targets
from jaxbern.polynomials.lattices import count_components
from jaxbern.solvers.descent import descend
from jaxbern.solvers.revival import Loss

MAX_WEIGHTS = 2000

_LBFGS = optax.lbfgs()


@entry_point
def minimize(
    loss: Callable[[Any], Any],
    order: int,
    support: Support,
    constraints: Constraints = (),
    optimizer: optax.GradientTransformation | None = None,
    parametrization: Literal["softmax", "projection"] = "softmax",
    *,
    steps: int = 10_000,
    tolerance: float = 1e-6,
    start: ArrayLike | None = None,
    base: Base | None = None,
    progress: bool = True,
) -> Fit:
    """The density of `order` that meets the constraints with the least `loss`.

    Args:
        loss: from a density to one number, written with `jax.numpy`.
        support, constraints: as for `softmax_weights`, without batch axes.
        optimizer: any optax optimiser; L-BFGS by default.
        parametrization: whether the optimiser's parameters go through `softmax_weights` or
            `project_weights`.
        steps: the most steps that the optimiser may take.
        tolerance: of the optimality gap, relative to the loss or to its fall, whichever is less.
        start: the first weights, which need not meet the constraints; equal ones by default.
        base: a NumPyro distribution f0, for densities f0(x) g(F0(x)). An unbounded support needs
            one, since there are no data to give it a scale.
        progress: whether a long call counts its steps. It does not under `jit` or `vmap`.

    Returns:
        A `Fit` whose `objective` is the loss. If the gap stays open, it holds the best density
        found, with `ok = False`, and a plain call warns.

    Example:
        >>> fit = jb.minimize(lambda density: (density.mean - 0.6) ** 2 + 1, 2, (0, 1))
        >>> fit.density.weights
        Array([0.2, 0.8], dtype=float32)
    """
    if parametrization not in ("softmax", "projection"):
        raise ValueError(
            f'parametrization must be "softmax" or "projection", not {parametrization!r}.'
        )
    optimizer = _LBFGS if optimizer is None else optimizer
    if not callable(loss) or not isinstance(optimizer, optax.GradientTransformation):
        raise ValueError(
            "loss must be a function of a density, and optimizer such as optax.adam(0.05)."
        )
    dtype, listed = float_dtype(), list_constraints(constraints)
    steps, tolerance = (
        as_size(steps, "number of steps", 1, 10**9),
        as_scalar(tolerance, "tolerance"),
    )
    domain = read_domain(support, dtype, base)
    constraint_set = on_domain(domain, listed)
    count = count_components(as_order(order, constraint_set.largest_order), domain.parts)
    if count > MAX_WEIGHTS:
        raise ValueError(f"minimize takes at most {MAX_WEIGHTS:,} weights, not {count:,}.")
    first = np.ones(count) if start is None else as_numbers(start, "start")
    if first.shape != (count,) or not (
        is_traced(first) or (first.min() >= 0 < first.sum() < np.inf)
    ):
        raise ValueError(f"start must hold {count:,} finite weights, not negative nor all zero.")
    rows, valid = constraint_set.rows(order)
    template = domain.template(listed=True)
    arguments = _read_loss(loss, template, count), rows, first, steps, tolerance
    shown = bool(progress) and not is_traced(arguments, template, jnp.zeros(()))
    method = optimizer, parametrization == "softmax"
    with compiled_progress(None, shown) as bar, jax.enable_x64():
        status = judge_targets(domain.status, valid)
        fit = jax.block_until_ready(_minimize((*arguments, bar), template, status, order, method))
    if not is_traced(fit) and fit.status == Status.NOT_CONVERGED:
        warnings.warn(
            "minimize could not close the optimality gap. Raise steps or tolerance, and check "
            "that the loss is smooth.",
            RuntimeWarning,
            stacklevel=3,
        )
    elif not is_traced(fit) and fit.status == Status.NOT_FINITE:
        raise ValueError("The loss or its gradient is not finite at the first weights.")
    elif not is_traced(fit) and not fit.ok:
        raise ValueError(constraint_set.explain(Status(int(fit.status)), order))
    return fit


def _read_loss(loss: Callable[[Any], Any], template: Mixture, count: int) -> Loss:
    """The loss and its derivatives, traced here so that they run in the caller's precision."""

    def of_weights(weights: Array) -> Array:
        value = jnp.asarray(loss(jax.tree.map(jnp.asarray, template._replace(_values=weights))))
        if value.shape:
            raise ValueError(f"loss must return one number, not shape {value.shape}. Sum it.")
        return value

    def curvature(weights: Array, direction: Array) -> Array:
        return jax.jvp(jax.grad(of_weights), (weights,), (direction,))[1]

    vector = jax.ShapeDtypeStruct((count,), float_dtype())
    rounding = 2 * max(np.finfo(vector.dtype).eps, 1e-14)
    with_gradient = as_pytree(jax.value_and_grad(of_weights), vector, lift=True)
    return Loss(
        with_gradient, as_pytree(curvature, vector, vector, lift=True), np.float64(rounding)
    )


@functools.partial(jax.jit, static_argnums=(3, 4))
def _minimize(arguments: Any, template: Mixture, status: Array, order: int, method: Any) -> Fit:
    solve = each_lane(functools.partial(descend, *method), len(arguments[2]) ** 2)
    best, solved = solve(*constant(arguments))
    status, dtype = first_failure(status, solved), jax.tree.leaves(template)[0].dtype
    usable = (status == Status.OK) | (status == Status.NOT_CONVERGED)
    weights, loss = (jnp.where(usable, each, jnp.nan).astype(dtype) for each in best)
    return Fit(template._replace(_values=weights), jnp.int32(order), loss, status)
