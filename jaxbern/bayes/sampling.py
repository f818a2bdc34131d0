"""`sample_posterior` and `sample_prior`."""

import dataclasses
import warnings
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.bayes.base import read_base
from jaxbern.bayes.chains import OTHER_MODEL, Run
from jaxbern.bayes.default.compositions import sample_compositions
from jaxbern.bayes.default.one_variable import sample_one_variable
from jaxbern.bayes.gibbs.fitted_base import fit_base
from jaxbern.bayes.gibbs.kernel import State
from jaxbern.bayes.gibbs.setting import choose_max_order, make_setting
from jaxbern.bayes.nuts import model
from jaxbern.bayes.nuts.table import make_table
from jaxbern.bayes.posterior import Posterior
from jaxbern.bayes.prior import Prior
from jaxbern.bayes.repeats import one_row_each
from jaxbern.bayes.runs import Known, after_pilot, run_on_atoms, run_on_lattice
from jaxbern.constraints.constraint import Constraints
from jaxbern.data.observed.observations import MAX_TABLE, MAX_TABLE_COMPONENTS, Observations
from jaxbern.data.shares import to_shares
from jaxbern.domains.reading import BaseChoice, Support, read_domain
from jaxbern.domains.simplex import LabelledSimplex
from jaxbern.fitting.draws import Draws, Ensemble
from jaxbern.fitting.orders import order_of_default
from jaxbern.fitting.reading import over_fitted_base, read_problem, ready_for_order
from jaxbern.methods.problem import DEFAULT_KINDS, IntervalProblem, Problem, require_exact
from jaxbern.methods.smooth.estimator import DefaultFit
from jaxbern.numerics.arrays import as_key, as_order, as_size, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.frames import Table
from jaxbern.numerics.precision import float_dtype
from jaxbern.numerics.progress import compiled_progress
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
    resume: Posterior | None = None,
) -> Posterior:
    """Sample the posterior of a density, by NumPyro's MCMC.

    With no `order`, `prior` or `base`, the prior takes its base from the default fit, and so has
    its tails, point masses and zeros. Otherwise it is that of Barrientos, Jara & Quintana.

    Args:
        x, support, base, counts: as for `fit`.
        order: a fixed order, or None for a random one.
        constraints: every draw meets them. They may not be shapes. The paper's prior then needs
            NUTS at a fixed order, which by default follows from that of `fit`.
        sampler: `"nuts"` moves the weights by NUTS with the allocations summed out, and `"gibbs"`
            draws them conjugately. `"auto"` is NUTS at a fixed order of up to 1,000 components.
            The default prior has one sampler, whichever is named.
        sweeps: Gibbs sweeps for each draw. None takes up to 24, by the size of the data.
        progress: whether to show a progress bar. There is none under `jit` or `vmap`.
        resume: an earlier result of the same call. Its chains go on, with no warmup, and only the
            new draws are returned.

    Returns:
        A `Posterior`.

    Raises:
        ValueError: on bad input. A fault in traced data gives `ok = False` and NaN draws instead.

    Example:
        >>> x = np.random.default_rng(0).beta(2, 5, 150)
        >>> post = jb.sample_posterior(jax.random.key(0), x, (0, 1), progress=False)
        >>> low, high = post.interval(lambda density: density.mean)
        >>> bool(low < x.mean() < high)
        True
    """
    key = as_key(key)
    if sampler not in ("auto", "nuts", "gibbs"):
        raise ValueError(f'sampler must be "auto", "nuts" or "gibbs", not {sampler!r}.')
    problem = read_problem(x, support, constraints, counts, base=base, shapes=False)
    run = Run(
        as_size(chains, "number of chains", 1, 1024),
        as_size(warmup, "number of warmup steps", 0, 10**7),
        as_size(draws, "number of draws", 1, 10**7),
    )
    run = run if resume is None else _resumed(run, resume, problem)
    sweeps = None if sweeps is None else as_size(sweeps, "sweeps", 1, 10**6)
    traced = is_traced(jnp.copy(key), problem.sample, problem.constraints, vars(_as_prior(prior)))
    with compiled_progress(run.warmup + run.draws, bool(progress) and not traced) as bar:
        run = dataclasses.replace(run, bar=bar)
        posterior = _sample(key, problem, order, prior, base, run, sampler, sweeps)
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


@entry_point
def sample_prior(
    key: Array,
    x: Table | Observations | None = None,
    support: Support = None,
    order: int | None = None,
    prior: Prior = _DEFAULT,
    constraints: Constraints = (),
    *,
    draws: int = 1000,
    base: BaseChoice = None,
    counts: Table | None = None,
) -> Draws:
    """Independent draws of a density from the prior that `sample_posterior` would use.

    Args:
        x: the data, which set whatever the prior takes from them. It may be left out with a bounded
            `support` or a `Simplex`, and an `order` or a `Prior` that has a `max_order`.
        support, order, prior, constraints, base, counts: as for `sample_posterior`.
        draws: how many.

    Returns:
        An object with the `draws`, `density`, `band`, `interval` and `apply` of a `Posterior`.

    Example:
        >>> flat = jb.sample_prior(jax.random.key(0), support=(0, 1), order=10)
        >>> flat.draws.weights.shape, round(float(flat.density.mean), 1)
        ((1000, 10), 0.5)
    """
    key, run = as_key(key), Run(1, 0, as_size(draws, "number of draws", 1, 10**7), prior_only=True)
    if x is None:
        x = _stand_in(support, order, _as_prior(prior), base)
    problem = read_problem(x, support, constraints, counts, base=base, shapes=False)
    found = _sample(key, problem, order, _as_prior(prior), base, run, "auto", 1)
    return Ensemble(found.draws[0], found.density, found.status)


def _as_prior(prior: Prior) -> Prior:
    if not isinstance(prior, Prior):
        raise ValueError(f"prior must be a jb.Prior, not {prior!r}.")
    return prior


def _stand_in(support: Support, order: int | None, prior: Prior, base: BaseChoice) -> Table:
    """A row in the middle of the support, for a prior that takes nothing from the data."""
    domain = read_domain(support, float_dtype(), base)
    if order is None and (prior.max_order is None or prior.fits_base(domain.parts)):
        raise ValueError(
            "This prior depends on the data. Pass x; or an order; or a Prior with a max_order and, "
            'for compositions, base="symmetric".'
        )
    if isinstance(domain, LabelledSimplex):
        return np.full((1, domain.parts), 1 / domain.parts)
    return domain.from_unit(np.array([0.4, 0.6]))


def _resumed(run: Run, earlier: Posterior, problem: Problem) -> Run:
    if not isinstance(earlier, Posterior) or earlier._state is None:
        raise ValueError(f"resume must be a result of sample_posterior, not {earlier!r}.")
    rows, own = earlier._single().rows, problem.sample.values
    if rows.shape != own.shape or not (is_traced(rows, own) or np.allclose(rows, own, atol=0)):
        raise ValueError(OTHER_MODEL)
    return Run(len(earlier.order), 0, run.draws, earlier._state)


def _sample(
    key: Array,
    problem: Problem,
    order: int | None,
    prior: Prior,
    base: BaseChoice,
    run: Run,
    sampler: str,
    sweeps: int | None,
) -> Posterior:
    if order is not None or not prior.is_default or base not in (None, "fitted"):
        return _under_prior(key, ready_for_order(problem, base), order, prior, sampler, sweeps, run)
    require_exact(problem, "The default prior", *DEFAULT_KINDS, remedy=_NEEDS_NUTS)
    if isinstance(problem, IntervalProblem):
        return sample_one_variable(key, DefaultFit(problem), run)
    return sample_compositions(key, one_row_each(problem), sweeps, run)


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
        may_change = not (traced or prior.atoms or run.prior_only or run.state is not None)
        if isinstance(run.state, State):
            setting = dataclasses.replace(
                setting, atoms=run.state.record.draw.log_weights.shape[-1]
            )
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
