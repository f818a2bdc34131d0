"""A Gibbs sweep of the default posterior of compositions, for one chain and in float64.

The weights of K atoms are Dirichlet(M / K), which tends to the paper's Dirichlet process. The
amounts that were not observed are drawn along with the rest.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxbern.bayes.chance import Uniforms, any_log_gammas, choose
from jaxbern.bayes.default.atoms import Base, Parameters, study_base, update_atoms
from jaxbern.bayes.default.latent import draw_counted, draw_missing, move_counted
from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.densities import Normals
from jaxbern.methods.compositions.clusters import inverse_digamma
from jaxbern.methods.compositions.measurements import Measurements
from jaxbern.numerics.lanes import when

_CONCENTRATIONS = np.geomspace(0.003, 10, 48)
"""The values that M may take. Its prior is exponential."""

_MEAN_CONCENTRATION = 0.1
"""An atom has its own covariance, so few are needed."""

_ZERO_ROWS = 1.0
"""The weight of the sample's shares of zeros in each atom's prior."""


class Draw(NamedTuple):
    log_weights: Array
    zeros: Array
    atoms: Parameters
    concentration: Array


def sweeps(
    count: int, seeder: Uniforms, base: Base, rows: Measurements, draw: Draw, filling: Array
) -> tuple[Draw, Array]:
    """`filling` holds the log-amounts that are unknown, on the scale of their rows."""
    known, absent, unknown = study_base(base), rows.absent.T, rows.unknown.T
    seen = jnp.log(jnp.where(absent, 1.0, rows.values.T))
    plain = densities.to_features(seen)

    def features_of(logs: Array) -> Array:
        return when(
            unknown.any(), lambda: densities.to_features(jax.nn.log_softmax(logs, 0)), plain
        )

    def one(state: tuple[Draw, Array, Array], seed: Array) -> tuple[tuple, None]:
        (draw, logs, features), uniforms = state, Uniforms(seed)
        normals, alpha = draw.atoms.normals(), inverse_digamma(draw.atoms.logs)
        labels = _allocate(uniforms, draw, normals, alpha, features, absent)
        atoms = draw.atoms
        if rows.counts is None:
            logs = draw_missing(uniforms, rows, atoms, normals, labels, logs)
        else:
            atoms, labels = move_counted(uniforms, known, rows, draw.log_weights, atoms, labels)
            logs = draw_counted(uniforms, rows, atoms, normals, labels, logs)
        features, members = (
            features_of(logs),
            rows.mass * (np.arange(len(alpha))[:, None] == labels),
        )
        sums = members @ features.T
        atoms = update_atoms(uniforms, known, atoms, normals, sums)
        log_weights, concentration = _draw_weights(uniforms, sums[:, 0])
        lacking = members @ (1.0 * absent.T) + _ZERO_ROWS * base.zeros
        having = jnp.maximum(sums[:, :1] + _ZERO_ROWS - lacking, 0)
        gammas = any_log_gammas(uniforms, jnp.stack([lacking, having]))
        draw = Draw(log_weights, jax.nn.sigmoid(gammas[0] - gammas[1]), atoms, concentration)
        return (draw, logs, features), None

    logs = jnp.where(unknown, filling, seen)
    return lax.scan(one, (draw, logs, features_of(logs)), seeder.seeds(count))[0][:2]


def _allocate(
    uniforms: Uniforms, draw: Draw, normals: Normals, alpha: Array, features: Array, absent: Array
) -> Array:
    """Each row's atom."""
    of_normals = -densities.quadratic_form(normals.precision, normals.location) / 2
    of_dirichlets = jnp.column_stack([densities.log_dirichlet_height(alpha), alpha])
    coefficients = jnp.where(
        draw.atoms.is_normal[:, None],
        of_normals.at[:, 0].add(normals.log_height),
        jnp.zeros_like(of_normals).at[:, : of_dirichlets.shape[1]].set(of_dirichlets),
    )
    table = coefficients.at[:, 0].add(draw.log_weights) @ features
    table += densities.log_patterns(draw.zeros, 1.0 * absent)
    return choose(jnp.where(jnp.isnan(table), -np.inf, table), *uniforms(table.shape[1:]))


def _draw_weights(uniforms: Uniforms, sizes: Array) -> tuple[Array, Array]:
    """M with the weights summed out, and then they."""
    values = jnp.asarray(_CONCENTRATIONS)
    each = values[:, None] / len(sizes)
    logs = jnp.sum(gammaln(sizes + each) - gammaln(each), axis=1) - gammaln(values + sizes.sum())
    logs += gammaln(values + 1) - values / _MEAN_CONCENTRATION
    concentration = values[jnp.argmax(logs - jnp.log(-jnp.log(*uniforms(values.shape))))]
    return jax.nn.log_softmax(
        any_log_gammas(uniforms, sizes + concentration / len(sizes))
    ), concentration
