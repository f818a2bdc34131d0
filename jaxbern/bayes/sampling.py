"""`sample_posterior`."""

import dataclasses
import warnings
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxbern.bayes.base import read_base
from jaxbern.bayes.default.compositions import sample_compositions
from jaxbern.bayes.default.one_variable import sample_one_variable
from jaxbern.bayes.gibbs.fitted_base import fit_base
from jaxbern.bayes.gibbs.setting import choose_max_order, make_setting
from jaxbern.bayes.nuts import model
from jaxbern.bayes.nuts.table import make_table
from jaxbern.bayes.posterior import Posterior
from jaxbern.bayes.prior import Prior
from jaxbern.bayes.repeats import one_row_each
from jaxbern.bayes.runs import Known, Run, after_pilot, run_on_atoms, run_on_lattice
from jaxbern.constraints.constraint import Constraints
from jaxbern.data.observed.observations import MAX_TABLE, MAX_TABLE_COMPONENTS, Observations
from jaxbern.data.shares import to_shares
from jaxbern.domains.reading import BaseChoice, Support
from jaxbern.fitting.orders import order_of_default
from jaxbern.fitting.reading import over_fitted_base, read_problem, ready_for_order
from jaxbern.methods.problem import DEFAULT_KINDS, IntervalProblem, Problem, require_exact
from jaxbern.methods.smooth.estimator import DefaultFit
from jaxbern.numerics.arrays import as_key, as_order, as_size, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.polynomials.lattices import count_components, order_with

MAX_NUTS_COMPONENTS = 1000
"""The largest lattice on which NUTS moves every weight."""

_NARROW_ORDER = 256
"""A sample that needs more on its interval gets a fitted base."""

_TRACED_COMPONENTS = 64
_DEFAULT = Prior()

_NEEDS_NUTS = (
    'Give an order, with sampler="nuts" or "auto"; or leave out the order, the prior and the base'
)


@entry_point
def sample_posterior(
    key: Array,
    x: Table | Observations,
    support: Support = None,
    order: int | None = None,
    prior: Prior = _DEFAULT,
    constraints: Constraints = (),
    *,
    sampler: Literal["auto", "nuts", "gibbs"] = "auto",
    chains: int = 4,
    warmup: int = 500,
    draws: int = 1000,
    sweeps: int | None = None,
    progress: bool = True,
    base: BaseChoice = None,
    counts: Table | None = None,
) -> Posterior:
    """Sample the posterior of a density, by NumPyro's MCMC.

    With no `order`, `prior`, `base` or constraints, the prior takes its base from the default fit,
    and so has its tails, point masses and zeros. Otherwise it is that of Barrientos, Jara &
    Quintana.

    Args:
        x, support, base, counts: as for `fit`.
        order: a fixed order, or None for a random one.
        constraints: as for `softmax_weights`, through which every draw of the weights passes. They
            need NUTS at a fixed order, which by default follows from that of `fit`.
        sampler: `"nuts"` moves the weights by NUTS with the allocations summed out, and `"gibbs"`
            draws them conjugately. `"auto"` is NUTS at a fixed order of up to 1,000 components.
            The default prior has one sampler, whichever is named.
        sweeps: Gibbs sweeps for each draw. None takes up to 24, by the size of the data.
        progress: whether to show a progress bar. There is none under `jit` or `vmap`.

    Raises:
        ValueError: on bad input. A fault in traced data gives `ok = False` and NaN draws instead.
    """
    key = as_key(key)
    if sampler not in ("auto", "nuts", "gibbs"):
        raise ValueError(f'sampler must be "auto", "nuts" or "gibbs", not {sampler!r}.')
    if not isinstance(prior, Prior):
        raise ValueError(f"prior must be a jb.Prior, not {prior!r}.")
    problem = read_problem(x, support, constraints, counts, base=base, shapes=False)
    traced = is_traced(jnp.copy(key), problem.sample, prior.concentration)
    run = Run(
        as_size(chains, "number of chains", 1, 1024),
        as_size(warmup, "number of warmup steps", 0, 10**7),
        as_size(draws, "number of draws", 1, 10**7),
        bool(progress) and not traced,
    )
    sweeps = None if sweeps is None else as_size(sweeps, "sweeps", 1, 10**6)
    if (
        order is not None
        or not prior.is_default
        or problem.constraints
        or base not in (None, "fitted")
    ):
        posterior = _under_prior(
            key, ready_for_order(problem, base), order, prior, sampler, sweeps, run
        )
    else:
        require_exact(problem, "The default prior", *DEFAULT_KINDS, remedy=_NEEDS_NUTS)
        if isinstance(problem, IntervalProblem):
            posterior = sample_one_variable(key, DefaultFit(problem), run)
        else:
            posterior = sample_compositions(key, one_row_each(problem), sweeps, run)
    # The samplers work on summaries or copies, so the caller's own rows are set here.
    with jax.enable_x64():
        kept = problem.sample.values, problem.sample.mass, problem.observations
        rows, mass, observations = jax.tree.map(
            lambda each: jnp.asarray(each, problem.domain.dtype), kept
        )
    posterior = dataclasses.replace(posterior, rows=rows, counts=mass, observations=observations)
    if not is_traced(posterior):
        for message in posterior.problems():
            warnings.warn(message, RuntimeWarning, stacklevel=3)
    return posterior


def _under_prior(
    key: Array,
    problem: Problem,
    order: int | None,
    prior: Prior,
    sampler: str,
    sweeps: int | None,
    run: Run,
) -> Posterior:
    """The paper's model."""
    if problem.constraints and order is None:
        order, problem = _order_for_constraints(problem, prior)
    limit = problem.constraint_set.largest_order
    components = count_components(
        as_order(1 if order is None else order, limit), problem.domain.parts
    )
    listed = order is not None and sampler != "gibbs" and components <= MAX_NUTS_COMPONENTS
    listed = listed and len(problem.sample.values) * components <= MAX_TABLE
    if not listed:
        require_exact(problem, "The Gibbs sampler", remedy=_NEEDS_NUTS)
        problem = one_row_each(problem)
    shares = to_shares(problem.unit_sample)
    traced = is_traced(jnp.copy(key), shares, prior.concentration)
    run = run._replace(progress=run.progress and not traced)
    kind = "interval" if isinstance(problem, IntervalProblem) else "simplex"
    top = as_order(
        order if order is not None else prior.max_order or choose_max_order(shares, kind),
        limit,
    )
    fitted = kind == "simplex" and order is None and prior.fits_base(problem.domain.parts)
    measure = fit_base(shares, top) if fitted else read_base(prior.base, problem.domain)
    if problem.constraints and not listed:
        raise ValueError(
            f'Constraints need sampler="nuts" or "auto" at a fixed order, with at most '
            f"{MAX_NUTS_COMPONENTS:,} components and {MAX_TABLE:,} rows times components."
        )
    limits, status = model.feasible_rows(problem, top)
    template = problem.domain.template(listed)
    dtype = jax.tree.leaves(template)[0].dtype
    log_base = problem.base_log_likelihood()
    with jax.enable_x64():
        arrays = (
            shares.values,
            (log_base - shares.mass.sum() * shares.log_width) * (problem.observations is None),
        )
        points, log_units = (array.astype(dtype) for array in arrays)
    known = Known(template, status, log_units)

    if listed:
        fixed = measure, prior.concentration_prior, limits
        posterior = run_on_lattice(key, known, make_table(problem, top, status), fixed, top, run)
    else:
        setting = make_setting(points, measure, prior, order, top)
        may_change = not (traced or prior.atoms)
        if may_change and fitted and prior.learns_concentration:
            setting = after_pilot(key, known, setting, sweeps, run)
        posterior = run_on_atoms(key, known, setting, sampler == "nuts", sweeps, run, may_change)
    return dataclasses.replace(posterior, max_order=top)


def _order_for_constraints(problem: Problem, prior: Prior) -> tuple[int, Problem]:
    """Twice the default fit's order, which leaves the weights room to vary, and its data."""
    room = MAX_NUTS_COMPONENTS if problem.observations is None else MAX_TABLE_COMPONENTS
    most = order_with(room + 1, problem.domain.parts) - 1
    most = min(most, prior.max_order or most)
    if not is_traced(problem.unit_sample, problem.constraints) and not is_traced(
        order := order_of_default(problem)
    ):
        if (
            order > _NARROW_ORDER
            and isinstance(problem, IntervalProblem)
            and problem.domain.base is None
        ):
            return _order_for_constraints(over_fitted_base(problem), prior)
        return min(most, 2 * int(order) + 4), problem
    return min(
        most, prior.max_order or order_with(_TRACED_COMPONENTS, problem.domain.parts)
    ), problem
