"""`sample_posterior`."""

import dataclasses
import warnings
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxbern.bayes import model
from jaxbern.bayes.base import read_base
from jaxbern.bayes.default.compositions import sample_compositions
from jaxbern.bayes.default.one_variable import sample_one_variable
from jaxbern.bayes.fitted_base import fit_base
from jaxbern.bayes.posterior import Posterior
from jaxbern.bayes.prior import Prior
from jaxbern.bayes.runs import Known, Run, after_pilot, run_on_atoms, run_on_lattice
from jaxbern.bayes.setting import choose_max_order, make_setting
from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.domains.reading import read_data
from jaxbern.constraints.moments import Constraints
from jaxbern.constraints.reading import list_constraints
from jaxbern.estimation.default import DefaultFit
from jaxbern.estimation.fitting import Support
from jaxbern.estimation.methods import anchor
from jaxbern.estimation.orders import order_of_default
from jaxbern.inputs.shares import to_shares
from jaxbern.numerics.arrays import as_key, as_order, as_size, is_traced
from jaxbern.polynomials.lattices import count_components, order_with

MAX_NUTS_COMPONENTS = 1000
"""The largest lattice on which NUTS moves every weight."""

_NARROW_ORDER = 256
"""A sample that needs more on its interval gets a fitted base."""

_TRACED_COMPONENTS = 64
_DEFAULT = Prior()


def sample_posterior(
    key: Array,
    x: Any,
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
    base: Any = None,
) -> Posterior:
    """Sample the posterior of a density, by NumPyro's MCMC.

    With no `order`, `prior`, `base` or constraints, the prior takes its base from the default fit,
    and so has its tails, point masses and zeros. Otherwise it is that of Barrientos, Jara &
    Quintana.

    Args:
        x, support, base: as for `fit`.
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
    data = read_data(x, support, list_constraints(constraints), base=base)
    traced = is_traced(jnp.copy(key), data.given, prior.concentration)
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
        or data.constraints
        or base not in (None, "fitted")
    ):
        posterior = _under_prior(key, anchor(data, base), order, prior, sampler, sweeps, run)
    elif isinstance(data, IntervalData):
        posterior = sample_one_variable(key, DefaultFit(data), run)
    else:
        posterior = sample_compositions(key, data, sweeps, run)
    if not is_traced(posterior):
        for problem in posterior.problems():
            warnings.warn(problem, RuntimeWarning, stacklevel=2)
    return posterior


def _under_prior(
    key: Array,
    data: Any,
    order: int | None,
    prior: Prior,
    sampler: str,
    sweeps: int | None,
    run: Run,
) -> Posterior:
    """The paper's model."""
    if data.constraints and order is None:
        order, data = _order_for_constraints(data, prior)
    shares = to_shares(data.sample)
    traced = is_traced(jnp.copy(key), shares, prior.concentration)
    run = run._replace(progress=run.progress and not traced)
    kind = "interval" if isinstance(data, IntervalData) else "simplex"
    top = as_order(
        order if order is not None else prior.max_order or choose_max_order(shares, kind),
        data.largest_order,
    )
    fitted = kind == "simplex" and order is None and prior.fits_base(data.parts)
    measure = fit_base(shares, top) if fitted else read_base(prior.base, data)
    components = count_components(top, data.parts)
    listed = order is not None and sampler != "gibbs" and components <= MAX_NUTS_COMPONENTS
    listed = listed and len(shares.values) * components <= model.MAX_TABLE
    if data.constraints and not listed:
        raise ValueError(
            f'Constraints need sampler="nuts" or "auto" at a fixed order, with at most '
            f"{MAX_NUTS_COMPONENTS:,} components and {model.MAX_TABLE:,} rows times components."
        )
    limits, status = model.feasible_rows(data, top)
    template = data.template(listed)
    dtype = jax.tree.leaves(template)[0].dtype
    log_base = data.base_log_likelihood()
    with jax.enable_x64():
        arrays = data.given.values, shares.values, log_base - len(shares.values) * shares.log_width
        rows, points, log_units = (array.astype(dtype) for array in arrays)
    known = Known(template, rows, status, log_units)

    if listed:
        fixed = measure, prior.concentration_prior, limits
        posterior = run_on_lattice(key, known, points, fixed, top, run)
    else:
        setting = make_setting(points, measure, prior, order, top)
        may_change = not (traced or prior.atoms)
        if may_change and fitted and prior.learns_concentration:
            setting = after_pilot(key, known, setting, sweeps, run)
        posterior = run_on_atoms(key, known, setting, sampler == "nuts", sweeps, run, may_change)
    return dataclasses.replace(posterior, max_order=top)


def _order_for_constraints(data: Any, prior: Prior) -> tuple[int, Any]:
    """Twice the default fit's order, which leaves the weights room to vary, and its data."""
    most = order_with(MAX_NUTS_COMPONENTS + 1, data.parts) - 1
    most = min(most, prior.max_order or most)
    if not is_traced(data.sample, data.constraints) and not is_traced(
        order := order_of_default(data)
    ):
        if order > _NARROW_ORDER and isinstance(data, IntervalData) and data.base is None:
            return _order_for_constraints(data.on_base("fitted"), prior)
        return min(most, 2 * int(order) + 4), data
    return min(most, prior.max_order or order_with(_TRACED_COMPONENTS, data.parts)), data
