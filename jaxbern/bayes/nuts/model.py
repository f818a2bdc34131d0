"""The NumPyro model at a fixed order, with the allocations summed out."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array

from jaxbern.bayes.base import Atoms, Base, read_base
from jaxbern.bayes.nuts.logits import sample_logits
from jaxbern.bayes.nuts.table import Table, make_table
from jaxbern.bayes.prior import Prior
from jaxbern.constraints.constraint import Constraints
from jaxbern.data.observed.observations import MAX_TABLE, Observations
from jaxbern.distributions.mixture import Mixture
from jaxbern.domains.reading import Support
from jaxbern.fitting.reading import read_problem, ready_for_order
from jaxbern.methods.problem import Problem
from jaxbern.numerics import frames
from jaxbern.numerics.arrays import Numbers, as_order, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.status import Status, first_failure, judge_targets
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.lattices import count_components, exponents
from jaxbern.solvers.simplex_qp import Rows
from jaxbern.solvers.tilt import tilt

_DEFAULT = Prior()


@entry_point
def model(
    x: frames.Table | Observations,
    support: Support = None,
    order: int | None = None,
    prior: Prior = _DEFAULT,
    constraints: Constraints = (),
    counts: frames.Table | None = None,
) -> Mixture:
    """A NumPyro model of `x` at a fixed order, which returns the density.

    It records `"weights"`, `"log_likelihood"` on the unit scale and, if learned, `"concentration"`.
    The arguments are those of `sample_posterior`, which is the way to a random order.

    Example:
        >>> from numpyro import handlers
        >>> with handlers.seed(rng_seed=0):
        ...     density = jb.model([0.1, 0.2, 0.7], (0, 1), order=4)
        >>> density.order
        4
    """
    problem = ready_for_order(read_problem(x, support, constraints, counts, shapes=False))
    order = as_order(order, MAX_ORDER)
    if len(problem.unit_sample.values) * count_components(order, problem.domain.parts) > MAX_TABLE:
        raise ValueError(
            f"The model takes at most {MAX_TABLE:,} rows times components. Lower the order, or "
            "use sample_posterior."
        )
    template = jax.tree.map(jnp.asarray, problem.domain.template(listed=True))
    rows, status = feasible_rows(problem, order)
    table = make_table(problem, order, status)
    logits = on_lattice(
        table._replace(likelihoods=jnp.where(status == Status.OK, table.likelihoods, jnp.nan)),
        masses(read_base(prior.base, problem.domain), order, problem.domain.dtype),
        prior.concentration_prior,
        rows,
    )
    return template._replace(_values=logits, _in_logs=True)


def feasible_rows(problem: Problem, order: int) -> tuple[Rows | None, Numbers]:
    """The constraints' rows, if there are any, and the status of the data and of those."""
    if not problem.constraints:
        return None, problem.sample.status
    rows, valid = problem.constraint_set.rows(order)
    with jax.enable_x64():
        status = _judge(rows, valid, problem.sample.status)
    if not is_traced(status) and status != Status.OK:
        raise ValueError(problem.constraint_set.explain(Status(int(status)), order))
    return rows, status


@jax.jit
def _judge(rows: Rows, valid: Array, status: Array) -> Array:
    solved = tilt(jnp.zeros(rows.matrix.shape[1]), rows)[1]
    return first_failure(judge_targets(status, valid), solved)


def masses(base: Base, order: int, dtype: np.dtype) -> Array:
    """The base's mass on each component. One of none gets a mass too small to show."""
    logs = base.log_mass(Atoms(jnp.asarray(exponents(order, base.parts), dtype)))
    return jnp.maximum(jax.nn.softmax(logs), 1e-15).astype(dtype)


def on_lattice(table: Table, masses: Array, concentration: Any, rows: Rows | None) -> Array:
    """The model, given each row's likelihood under each component. It returns the logits."""
    if isinstance(concentration, numpyro.distributions.Distribution):
        concentration = numpyro.sample("concentration", concentration)
    logits = sample_logits(
        "free_weights" if rows else "weights", concentration * masses, table.mass.sum()
    )
    if rows:
        logits, status = tilt(logits, rows)
        logits = jnp.where(status == Status.OK, logits, jnp.nan)
        numpyro.deterministic("weights", jnp.exp(logits))
    own = table.log_likelihood(jnp.exp(logits))
    numpyro.deterministic("log_likelihood", own + table.log_scale)
    numpyro.factor("rows", own)
    return logits
