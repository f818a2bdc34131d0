"""The default posterior of compositions: from checked data to a `Posterior`."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from jaxbern.bayes.chains import Chains, Run
from jaxbern.bayes.chance import in_float64
from jaxbern.bayes.default import sweep
from jaxbern.bayes.default.atoms import Base, Parameters, to_logs
from jaxbern.bayes.default.sweep import Draw
from jaxbern.bayes.effort import require_memory
from jaxbern.bayes.posterior import Posterior
from jaxbern.data.observed.counts import Counts
from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.atoms import Atoms, absence_for
from jaxbern.distributions.log_ratios.mixture import CompositionMixture
from jaxbern.fitting.draws import of_each
from jaxbern.methods.compositions import clusters
from jaxbern.methods.compositions.cells import Cells
from jaxbern.methods.compositions.constrain import constrain
from jaxbern.methods.compositions.estimator import Limits, find_members, read_limits, require_met
from jaxbern.methods.compositions.measurements import Measurements, read_measurements
from jaxbern.methods.compositions.members import Members, ladder
from jaxbern.methods.problem import SimplexProblem
from jaxbern.numerics.derivatives import constant
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import cast_floats, widen
from jaxbern.numerics.status import Status, first_failure

MAX_ORDER = 100_000

_REACH = 2.0
"""The atoms' locations have this multiple of the fit's covariance. With less, one normal cluster is
as well told as many that overlap, and the chains wander between the two."""

_LEAST_SHARE = 1e-5
"""Of either kind of atom, in the base."""

_NODES = 256
"""For each atom of a draw, where an integral has no closed form."""

_MOST_SWEEPS, _WORK = 3, 200_000
"""Each draw takes up to so many sweeps, within about so many entries of the sweeps' arrays."""


class _Start(NamedTuple):
    """The default fit's mixtures, from which each chain picks its first state."""

    weights: Array
    draws: Draw
    filling: Array


def sample_compositions(
    key: Array, problem: SimplexProblem, sweeps: int | None, run: Run
) -> Posterior:
    (count, parts), atoms = problem.sample.values.shape, ladder(problem.domain.parts)[-1]
    require_memory(max(run.chains * run.draws * atoms * parts**2, count * (atoms + parts**2)))
    sweeps = sweeps or min(max(_WORK // (atoms * (count + parts**3)), 1), _MOST_SWEEPS)
    template = CompositionMixture._template(problem.domain.total, problem.domain.labels)._replace(
        _nodes=_NODES
    )
    rows = read_measurements(problem)
    found = constant((rows, *find_members(rows.merged())))
    status, dtype = problem.sample.status, template.total.dtype
    with jax.enable_x64():
        rows, base, start = _prepare(*found, status, dtype)
    limits, status = read_limits(problem)
    chains = _sample(key, rows, base, start, sweeps, run)
    posterior = _as_posterior(template, chains.samples, rows, limits, status)
    require_met(problem, posterior.status)
    return dataclasses.replace(posterior, _state=chains.state)


@functools.partial(jax.jit, static_argnums=4)
def _prepare(
    rows: Measurements, cells: Cells, members: Members, status: Array, dtype: np.dtype
) -> Any:
    def one_lane(rows: Measurements, cells: Cells, members: Members, ok: Array) -> Any:
        base = _make_base(cells, members.atoms())
        start = _Start(members.weights.ravel(), _as_draws(members), _filling(base, rows.values))
        found = cast_floats((rows, base, start), dtype)
        # A failed lane samples from a stand-in.
        return jax.tree.map(lambda each: jnp.where(ok, each, jnp.ones_like(each)), found)

    elements = rows.values.size * cells.parts
    return each_lane(one_lane, elements)(rows, cells, members, status == Status.OK)


def _make_base(cells: Cells, fitted: Atoms) -> Base:
    means, covariances = fitted.log_moments()
    centre, shape = fitted.weights @ means, jnp.tensordot(fitted.weights, covariances, 1)
    whole = shape + ((means - centre).T * fitted.weights) @ (means - centre)
    own = fitted.weights[: fitted.dirichlets] + 1e-100
    log_orders = jax.nn.logsumexp(to_logs(fitted.concentration), axis=1)
    return Base(
        jax.nn.log_softmax(centre),
        densities.to_spread(_REACH * whole),
        densities.to_spread(shape),
        own @ log_orders / own.sum(),
        jnp.clip(own.sum(), _LEAST_SHARE, 1 - _LEAST_SHARE),
        cells.absent @ cells.mass / cells.mass.sum(),
    )


def _as_draws(members: Members) -> Draw:
    """With a first axis over the members."""
    first, second = members.dirichlet, members.normal
    location, covariance = second.parameters
    shares, zeros = (jnp.concatenate(pair) for pair in list(zip(first, second, strict=True))[:2])
    own = to_logs(first.parameters), location, densities.to_spread(covariance)
    is_normal = jnp.broadcast_to(np.arange(len(shares))[:, None] >= len(location), shares.shape)
    logs, location, spread = (jnp.concatenate([each, each]) for each in own)
    atoms = Parameters(is_normal, logs, location, spread, jnp.ones_like(is_normal))
    return Draw(jnp.log(shares + 1e-30), zeros, atoms, jnp.ones(len(shares)))


def _filling(base: Base, rows: Array) -> Array:
    """The rows' logarithms. For an absent part, its mean if the rows were one cluster."""
    normal = densities.make_normals(base.centre, base.reach @ base.reach.T)
    logs = jnp.log(jnp.where(rows == 0, 1.0, rows))
    return (logs + densities.find_missing(normal.precision, logs - base.centre, rows == 0).shift).T


class _State(NamedTuple):
    draw: Draw
    filling: Array
    rng_key: Array


class _Kernel(MCMCKernel):
    """The model's arguments are the rows, the base and the start. Chains must be vectorised."""

    sample_field = "draw"
    default_fields = ("draw",)

    def __init__(self, sweeps: int) -> None:
        self._sweeps = sweeps

    def init(self, keys: Array, warmup: int, _: Any, model_args: Any, model_kwargs: Any) -> _State:
        start = model_args[2]

        def one(key: Array) -> _State:
            key, own = jax.random.split(key)
            member = jax.random.categorical(own, jnp.log(start.weights))
            return _State(jax.tree.map(lambda each: each[member], start.draws), start.filling, key)

        return jax.jit(jax.vmap(one) if keys.ndim else one)(keys)

    def sample(self, state: _State, model_args: Any, model_kwargs: Any) -> _State:
        rows, base, _ = model_args

        def one(state: _State) -> _State:
            key, own = jax.random.split(state.rng_key)
            work = functools.partial(sweep.sweeps, self._sweeps)
            elements = state.draw.atoms.spread.size + len(rows.mass) * len(state.draw.zeros)
            draw, filling = in_float64(work, elements, own, rows.mass.dtype, base, rows, *state[:2])
            return _State(draw, filling, key)

        return (jax.vmap(one) if state.rng_key.ndim else one)(state)

    def from_prior(self, key: Array, rows: Measurements, base: Base, start: _Start) -> Draw:
        """A sweep on no rows forgets where it began."""
        none = Measurements(rows.values[:1], 0 * rows.mass[:1])
        state = _State(jax.tree.map(lambda each: each[0], start.draws), start.filling[:, :1], key)
        return self.sample(state, (none, base, start), {}).draw


@jax.jit(static_argnums=4)
def _sample(
    key: Array, rows: Measurements, base: Base, start: _Start, sweeps: int, run: Run
) -> Chains:
    return run(_Kernel(sweeps), key, rows, base, start)


def _constrained(draws: CompositionMixture, limits: Limits) -> tuple[CompositionMixture, Array]:
    """Each draw, moved as the fit would be; and the worst status."""

    def one_lane(atoms: Atoms, limits: Limits) -> tuple[Atoms, Array]:
        moved, status = constrain(widen(atoms), *limits, _NODES)
        return cast_floats(moved, atoms.weights.dtype), status

    move = jax.vmap(each_lane(one_lane, draws.absence[0, 0].size * _NODES), (0, None))
    atoms, status = jax.vmap(move, (0, None))(draws._atoms, limits)
    return draws._with_atoms(atoms), status.max()


@jax.jit
def _as_posterior(
    template: CompositionMixture,
    draw: Draw,
    rows: Measurements,
    limits: Limits | None,
    status: Array,
) -> Posterior:
    shape, (is_normal, logs, location, spread, _) = draw.concentration.shape, draw.atoms
    weights, absence = jnp.exp(draw.log_weights), absence_for(draw.zeros)
    atoms = Atoms(
        jnp.concatenate([weights * ~is_normal, weights * is_normal], axis=-1),
        jnp.concatenate([absence, absence], axis=-2),
        clusters.inverse_digamma(jnp.maximum(logs, -1e6)),
        location,
        spread,
    )
    draws = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape), template)._with_atoms(atoms)
    order = jnp.exp(jnp.sum(atoms.weights * jnp.log(atoms.orders()), axis=-1))
    if limits is not None:
        draws, solved = _constrained(draws, limits)
        status = first_failure(status, solved)
    draws = draws._replace(_values=jnp.where(status == Status.OK, draws._values, np.nan))

    def log_likelihood(each: CompositionMixture) -> Array:
        if rows.counts is None:
            return jnp.sum(rows.mass * each._density(rows.values, True))
        return jnp.sum(rows.mass * Counts(rows.counts)._score(each))

    return Posterior(
        draws=draws,
        order=jnp.clip(order.round(), 1, MAX_ORDER).astype(int),
        concentration=draw.concentration,
        log_likelihood=of_each(draws, log_likelihood),
        diverging=jnp.zeros(shape, bool),
        unresolved=jnp.zeros(()),
        rows=None,
        status=jnp.asarray(status),
        max_order=MAX_ORDER,
    )
