"""`sample_posterior`."""

import dataclasses
import warnings
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer import MCMC

from jaxbern.bayes import model
from jaxbern.bayes.base import read_base
from jaxbern.bayes.effort import choose_sweeps, count_atoms, sweep_work
from jaxbern.bayes.fitted_base import fit_base
from jaxbern.bayes.kernel import AtomKernel
from jaxbern.bayes.posterior import MOST_UNRESOLVED, Posterior
from jaxbern.bayes.prior import MAX_ATOMS, Prior
from jaxbern.bayes.setting import Setting, choose_max_order, make_setting
from jaxbern.bayes.swaps import SwappingNUTS
from jaxbern.constraints.domains.interval import IntervalData
from jaxbern.constraints.moments import Constraints
from jaxbern.constraints.reading import list_constraints
from jaxbern.distributions.mixture import Mixture
from jaxbern.estimation.fitting import Support
from jaxbern.estimation.methods import prepare
from jaxbern.estimation.orders import choose_order
from jaxbern.inputs.shares import to_shares
from jaxbern.numerics.arrays import as_key, as_order, as_size, is_traced
from jaxbern.numerics.status import Status
from jaxbern.polynomials.bases import simplex_basis
from jaxbern.polynomials.lattices import count_components, exponents, order_with

MAX_NUTS_COMPONENTS = 1000
"""The largest lattice on which NUTS moves every weight."""

_TRACED_COMPONENTS = 64
_MOST_ELEMENTS = 5 * 10**8
_WORTH_A_PILOT = 1.2e9
_DEFAULT = Prior()


class _Run(NamedTuple):
    chains: int
    warmup: int
    draws: int
    progress: bool

    def __call__(self, kernel: Any, key: Array, *arguments: Any, **options: Any) -> MCMC:
        mcmc = MCMC(
            kernel,
            num_warmup=self.warmup,
            num_samples=self.draws,
            num_chains=self.chains,
            chain_method="vectorized",
            progress_bar=self.progress,
        )
        # NumPyro's own products would be in TF32 on a GPU.
        with jax.default_matmul_precision("highest"):
            mcmc.run(key, *arguments, **options)
        return mcmc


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
    """Sample the posterior of a density under `prior`, by NumPyro's MCMC.

    Args:
        x, support, base: as for `fit`. A fitted base is then taken as known.
        order: a fixed order, or None for a random one.
        constraints: as for `softmax_weights`, through which every draw of the weights passes. They
            need NUTS at a fixed order, which by default follows from that of `fit`.
        sampler: `"nuts"` moves the weights by NUTS with the allocations summed out, and `"gibbs"`
            draws them conjugately. `"auto"` is NUTS at a fixed order of up to 1,000 components.
        sweeps: Gibbs sweeps for each draw. None takes 2 to 24, by the size of the data.
        progress: whether to show a progress bar. There is none under `jit` or `vmap`.

    Raises:
        ValueError: on bad input. A fault in traced data gives `ok = False` and NaN draws instead.
    """
    key = as_key(key)
    if sampler not in ("auto", "nuts", "gibbs"):
        raise ValueError(f'sampler must be "auto", "nuts" or "gibbs", not {sampler!r}.')
    if not isinstance(prior, Prior):
        raise ValueError(f"prior must be a jb.Prior, not {prior!r}.")
    data = prepare(x, support, list_constraints(constraints), base=base)
    if data.constraints and order is None:
        order, data = _order_for_constraints(data, prior)
    shares = to_shares(data.sample)
    traced = is_traced(jnp.copy(key), shares, prior.concentration)
    run = _Run(
        as_size(chains, "number of chains", 1, 1024),
        as_size(warmup, "number of warmup steps", 0, 10**7),
        as_size(draws, "number of draws", 1, 10**7),
        bool(progress) and not traced,
    )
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
    known = _Known(template, rows, status, log_units)

    if listed:
        _require_memory(run.chains * run.draws * components)
        concentration = prior.concentration_prior
        arguments = key, known, points, (measure, concentration, limits), top, run
        posterior = (_on_lattice if run.progress else _on_lattice_compiled)(*arguments)
    else:
        setting = make_setting(points, measure, prior, order, top)
        if sweeps is not None:
            sweeps = as_size(sweeps, "sweeps", 1, 10**6)
        may_change = not (traced or prior.atoms)
        if may_change and fitted and prior.learns_concentration:
            setting = _after_pilot(key, known, setting, sweeps, run)
        while True:
            _require_memory(setting.atoms * max(len(points), run.chains * run.draws * data.parts))
            sample = _on_atoms if run.progress else _on_atoms_compiled
            count = sweeps or choose_sweeps(setting.atoms, *points.shape)
            posterior = sample(key, known, setting, sampler == "nuts", count, run)
            settled = not may_change or 2 * setting.atoms > MAX_ATOMS
            if settled or posterior.unresolved <= MOST_UNRESOLVED:
                break
            setting = dataclasses.replace(setting, atoms=2 * setting.atoms)
    posterior = dataclasses.replace(posterior, max_order=top)
    if not is_traced(posterior):
        for problem in posterior.problems():
            warnings.warn(problem, RuntimeWarning, stacklevel=2)
    return posterior


def _order_for_constraints(data: Any, prior: Prior) -> tuple[int, Any]:
    """Twice the default fit's order, which leaves the weights room to vary, and its data."""
    most = order_with(MAX_NUTS_COMPONENTS + 1, data.parts) - 1
    most = min(most, prior.max_order or most)
    if not is_traced(data.sample, data.constraints):
        fit, seen = choose_order(data, "likelihood", None)
        if not is_traced(fit.order):
            return min(most, 2 * int(fit.order) + 4), seen
    return min(most, prior.max_order or order_with(_TRACED_COMPONENTS, data.parts)), data


class _Known(NamedTuple):
    """What a `Posterior` takes from the data."""

    template: Mixture
    rows: Array
    status: Array
    log_units: Array
    """What the data's own scale adds to the log-likelihood."""

    def posterior(
        self, components: dict[str, Array], log_likelihood: Array, **fields: Any
    ) -> Posterior:
        shape, ok = log_likelihood.shape, self.status == Status.OK
        draws = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape), self.template)
        components["_values"] = jnp.where(ok, components["_values"], jnp.nan)
        log_likelihood += self.log_units
        return Posterior(
            draws=draws._replace(**components),
            log_likelihood=jnp.where(ok, log_likelihood, jnp.nan),
            rows=jnp.asarray(self.rows),
            status=jnp.asarray(self.status),
            max_order=0,
            **fields,
        )

    def usable(self, points: Array) -> Array:
        """A failed lane samples from a stand-in."""
        return jnp.where(self.status == Status.OK, points, 1 / points.shape[1])


def _on_lattice(
    key: Array, known: _Known, points: Array, prior: tuple[Any, ...], order: int, run: _Run
) -> Posterior:
    base, concentration, limits = prior
    table = simplex_basis(known.usable(points), order)
    kernel = SwappingNUTS(exponents(order, points.shape[1]))
    mcmc = run(kernel, key, table, model.masses(base, order, points.dtype), concentration, limits)
    samples = mcmc.get_samples(group_by_chain=True)
    shape = samples["log_likelihood"].shape
    return known.posterior(
        {"_values": samples["weights"].astype(points.dtype)},
        samples["log_likelihood"],
        order=jnp.full(shape, order),
        concentration=jnp.broadcast_to(samples.get("concentration", concentration), shape),
        diverging=mcmc.get_extra_fields(group_by_chain=True)["diverging"],
        unresolved=jnp.zeros(()),
    )


def _on_atoms(
    key: Array, known: _Known, setting: Setting, nuts: bool, sweeps: int, run: _Run
) -> Posterior:
    setting = dataclasses.replace(setting, points=known.usable(setting.points))
    setting = jax.tree.map(jnp.asarray, setting)
    mcmc = run(AtomKernel(sweeps, nuts, known.rows.dtype), key, setting)
    draw, log_likelihood, diverging = mcmc.get_samples(group_by_chain=True)
    weights, orders = jnp.exp(draw.log_weights), draw.atoms.powers.sum(axis=-1) + 1
    orders, ranked = jax.lax.sort((orders, weights), num_keys=1)
    median = jnp.min(orders, axis=-1, where=jnp.cumsum(ranked, axis=-1) >= 0.5, initial=np.inf)
    return known.posterior(
        {"_values": weights, "concentration": draw.atoms.powers + 1},
        log_likelihood,
        order=median.astype(int),
        concentration=draw.concentration,
        diverging=diverging,
        unresolved=jnp.minimum(len(known.rows) * draw.leftover, 1).mean(),
    )


_on_lattice_compiled = jax.jit(_on_lattice, static_argnums=(4, 5))
_on_atoms_compiled = jax.jit(_on_atoms, static_argnums=(3, 4, 5))


def _after_pilot(
    key: Array, known: _Known, setting: Setting, sweeps: int | None, run: _Run
) -> Setting:
    """Under a fitted base, M ranges from 1 to 20. A long run first finds its number of atoms."""
    size = setting.atoms, *setting.points.shape
    work = (run.warmup + run.draws) * (sweeps or choose_sweeps(*size)) * sweep_work(*size)
    if work < _WORTH_A_PILOT:
        return setting
    _require_memory(setting.atoms * len(setting.points))
    pilot = _on_atoms_compiled(key, known, setting, False, 2, _Run(2, 200, 200, False))
    atoms = count_atoms(np.quantile(pilot.concentration, 0.75), len(setting.points))
    return dataclasses.replace(setting, atoms=min(atoms, MAX_ATOMS))


def _require_memory(elements: int) -> None:
    if elements > _MOST_ELEMENTS:
        raise ValueError(
            f"The sampler needs arrays of {elements:,} numbers, and the limit is "
            f"{_MOST_ELEMENTS:,}. Use fewer rows, or fewer draws with more sweeps for each."
        )
