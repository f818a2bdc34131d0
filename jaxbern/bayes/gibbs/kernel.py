"""The sampler of atoms and orders, as a NumPyro kernel over all the chains at once."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.infer.hmc import hmc
from numpyro.infer.mcmc import MCMCKernel

from jaxbern.bayes.chance import Uniforms, in_float64
from jaxbern.bayes.gibbs import sweep
from jaxbern.bayes.gibbs.allocation import allocate, log_densities
from jaxbern.bayes.gibbs.clusters import row_logs
from jaxbern.bayes.gibbs.setting import Setting
from jaxbern.bayes.gibbs.sweep import Draw


class Record(NamedTuple):
    """What is kept of each draw."""

    draw: Draw
    log_likelihood: Array
    diverging: Array


class State(NamedTuple):
    record: Record
    labels: Array
    rng_key: Array
    nuts: Any


class AtomKernel(MCMCKernel):
    """`sweeps` Gibbs sweeps for each draw. With `nuts`, NUTS then moves the weights.

    The model's one argument is a `Setting`. Chains must be vectorised.
    """

    sample_field = "record"
    default_fields = ("record",)

    def __init__(self, sweeps: int, nuts: bool, dtype: np.dtype) -> None:
        self._sweeps, self._dtype = sweeps, dtype
        self._nuts = hmc(potential_fn_gen=_stick_potential) if nuts else None

    def init(self, keys: Array, warmup: int, _: Any, model_args: Any, model_kwargs: Any) -> State:
        def one(key: Array) -> State:
            first, second, third = jax.random.split(key, 3)
            record, labels = self._in_float64(_start, first, *model_args)
            nuts = self._nuts and self._nuts[0](
                jnp.zeros(len(record.draw.log_weights) - 1, self._dtype),
                warmup,
                step_size=0.1,
                adapt_mass_matrix=False,
                target_accept_prob=0.9,
                max_tree_depth=6,
                model_args=(jnp.ones((1, len(record.draw.log_weights)), self._dtype), 1.0),
                rng_key=second,
            )
            return State(record, labels, third, nuts)

        return jax.jit(jax.vmap(one) if keys.ndim else one)(keys)

    def sample(self, state: State, model_args: Any, model_kwargs: Any) -> State:
        one = functools.partial(self._advance, model_args[0])
        return (jax.vmap(one) if state.rng_key.ndim else one)(state)

    def from_prior(self, key: Array, setting: Setting) -> Record:
        draw = self._in_float64(sweep.from_prior, key, setting)
        return Record(draw, jnp.zeros((), self._dtype), jnp.array(False))

    def _advance(self, setting: Setting, state: State) -> State:
        key, first, second, third = jax.random.split(state.rng_key, 4)
        sweeps = functools.partial(_sweeps, self._sweeps)
        record, labels = self._in_float64(sweeps, first, setting, state.record, state.labels)
        if not self._nuts:
            return State(record, labels, key, None)

        draw, sticks, table = self._in_float64(_as_sticks, second, setting, record.draw)
        arguments = table, draw.concentration
        energy, gradient = jax.value_and_grad(_stick_potential(*arguments))(sticks)
        nuts = state.nuts._replace(z=sticks, z_grad=gradient, potential_energy=energy)
        nuts = self._nuts[1](nuts, model_args=arguments)
        draw = draw._replace(log_weights=_log_weights(nuts.z))
        record, labels = self._in_float64(_record, third, setting, draw)
        return State(record._replace(diverging=nuts.diverging), labels, key, nuts)

    def _in_float64(self, function: Any, key: Array, setting: Setting, *others: Any) -> Any:
        elements = len(setting.points) * setting.atoms
        return in_float64(function, elements, key, self._dtype, setting, *others)


def _start(uniforms: Uniforms, setting: Setting) -> tuple[Record, Array]:
    return _record(uniforms, setting, sweep.first_draw(uniforms, setting))


def _record(uniforms: Uniforms, setting: Setting, draw: Draw) -> tuple[Record, Array]:
    draw, labels, log_likelihood = allocate(uniforms, setting, draw)
    return Record(draw, log_likelihood, jnp.array(False)), labels


def _sweeps(
    count: int, seeder: Uniforms, setting: Setting, record: Record, labels: Array
) -> tuple[Record, Array]:
    def one(carry: tuple[Record, Array], seed: Array) -> tuple[tuple[Record, Array], None]:
        uniforms = Uniforms(seed)
        draw = sweep.update(uniforms, setting, carry[0].draw, carry[1])
        return _record(uniforms, setting, draw), None

    return lax.scan(one, (record, labels), seeder.seeds(count))[0]


def _as_sticks(uniforms: Uniforms, setting: Setting, draw: Draw) -> tuple[Draw, Array, Array]:
    """The atoms in size-biased order, in which the sticks are independent Beta(1, M) a priori.

    Also the sticks' logits, and the atoms' densities at the rows over each row's mixture.
    """
    (uniform,) = uniforms(draw.log_weights.shape)
    order = jnp.argsort(jnp.log(-jnp.log(uniform)) - draw.log_weights)
    atoms, logs = jax.tree.map(lambda each: each[order], (draw.atoms, draw.log_weights))
    sticks = logs[:-1] - lax.associative_scan(jnp.logaddexp, logs, reverse=True)[1:]
    table = log_densities(setting, atoms.powers, row_logs(setting)).T
    table = jnp.exp(table - table.max(axis=1, keepdims=True))
    return draw._replace(atoms=atoms), sticks, table


def _log_weights(sticks: Array) -> Array:
    left = jnp.cumsum(jax.nn.log_sigmoid(-sticks))
    return jnp.pad(jax.nn.log_sigmoid(sticks), (0, 1)) + jnp.pad(left, (1, 0))


def _stick_potential(table: Array, concentration: Array) -> Any:
    def potential(sticks: Array) -> Array:
        prior = jax.nn.log_sigmoid(sticks) + concentration * jax.nn.log_sigmoid(-sticks)
        density = jnp.matmul(table, jnp.exp(_log_weights(sticks)), precision="highest")
        return -prior.sum() - jnp.log(density).sum()

    return potential
