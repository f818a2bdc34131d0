"""Runs of NumPyro's MCMC, from prepared arrays to a `Posterior`."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.bayes.chains import Run
from jaxbern.bayes.effort import choose_sweeps, count_atoms, require_memory, sweep_work
from jaxbern.bayes.gibbs.kernel import AtomKernel
from jaxbern.bayes.gibbs.setting import Setting
from jaxbern.bayes.nuts import model
from jaxbern.bayes.nuts.swaps import SwappingNUTS
from jaxbern.bayes.nuts.table import Table, usable
from jaxbern.bayes.posterior import MOST_UNRESOLVED, Posterior
from jaxbern.bayes.prior import MAX_ATOMS
from jaxbern.distributions.mixture import Mixture
from jaxbern.numerics.status import Status
from jaxbern.polynomials.lattices import exponents

_WORTH_A_PILOT = 1.2e9


class Known(NamedTuple):
    """What a `Posterior` takes from the data."""

    template: Mixture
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
            rows=None,
            status=jnp.asarray(self.status),
            max_order=0,
            **fields,
        )


def run_on_lattice(
    key: Array, known: Known, table: Table, prior: tuple[Any, ...], order: int, run: Run
) -> Posterior:
    """NUTS on every weight. `prior` holds the base, M or its prior, and the constraints' rows."""
    require_memory(run.chains * run.draws * table.likelihoods.shape[1])
    return _on_lattice(key, known, table, prior, order, run)


def run_on_atoms(
    key: Array,
    known: Known,
    setting: Setting,
    nuts: bool,
    sweeps: int | None,
    run: Run,
    may_grow: bool,
) -> Posterior:
    """Gibbs sweeps. If `may_grow`, the atoms double until they resolve G."""
    rows, parts = setting.points.shape
    while True:
        require_memory(setting.atoms * max(rows, run.chains * run.draws * parts))
        count = sweeps or choose_sweeps(setting.atoms, rows, parts, setting.shared)
        posterior = _on_atoms(key, known, setting, nuts, count, run)
        if not may_grow or 2 * setting.atoms > MAX_ATOMS or posterior.unresolved <= MOST_UNRESOLVED:
            return posterior
        setting = dataclasses.replace(setting, atoms=2 * setting.atoms)


def after_pilot(
    key: Array, known: Known, setting: Setting, sweeps: int | None, run: Run
) -> Setting:
    """Under a fitted base, M ranges from 1 to 20. A long run first finds its number of atoms."""
    size = setting.atoms, len(setting.points), setting.parts
    sweeps = sweeps or choose_sweeps(*size, setting.shared)
    if (run.warmup + run.draws) * sweeps * sweep_work(*size) < _WORTH_A_PILOT:
        return setting
    require_memory(setting.atoms * len(setting.points))
    pilot = _on_atoms(key, known, setting, False, 2, Run(2, 200, 200))
    atoms = count_atoms(np.quantile(pilot.concentration, 0.75), len(setting.points))
    return dataclasses.replace(setting, atoms=min(atoms, MAX_ATOMS))


@jax.jit(static_argnums=4)
def _on_lattice(
    key: Array, known: Known, table: Table, prior: tuple[Any, ...], order: int, run: Run
) -> Posterior:
    base, concentration, limits = prior
    kernel, dtype = SwappingNUTS(exponents(order, base.parts)), table.mass.dtype
    masses = model.masses(base, order, dtype)
    samples, diverging, state = run(kernel, key, table, masses, concentration, limits)
    shape = samples["log_likelihood"].shape
    return known.posterior(
        {"_values": samples["weights"].astype(dtype)},
        samples["log_likelihood"],
        order=jnp.full(shape, order),
        concentration=jnp.broadcast_to(samples.get("concentration", concentration), shape),
        diverging=diverging,
        _state=state,
        unresolved=jnp.zeros(()),
    )


@jax.jit(static_argnums=(3, 4))
def _on_atoms(
    key: Array, known: Known, setting: Setting, nuts: bool, sweeps: int, run: Run
) -> Posterior:
    setting = dataclasses.replace(setting, points=usable(setting.points, known.status))
    setting = jax.tree.map(jnp.asarray, setting)
    chains = run(AtomKernel(sweeps, nuts, setting.points.dtype), key, setting)
    draw, log_likelihood, diverging = chains.samples
    weights, orders = jnp.exp(draw.log_weights), draw.atoms.powers.sum(axis=-1) + 1
    orders, ranked = jax.lax.sort((orders, weights), num_keys=1)
    median = jnp.min(orders, axis=-1, where=jnp.cumsum(ranked, axis=-1) >= 0.5, initial=np.inf)
    return known.posterior(
        {"_values": weights, "concentration": draw.atoms.powers + 1},
        log_likelihood,
        order=median.astype(int),
        concentration=draw.concentration,
        diverging=diverging,
        _state=chains.state,
        unresolved=jnp.minimum(len(setting.points) * draw.leftover, 1).mean(),
    )
