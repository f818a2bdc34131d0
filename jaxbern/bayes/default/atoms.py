"""The default posterior of compositions: the prior of an atom, and its update given its rows.

An atom is Dirichlet or normal. Under the prior, either kind lies where a row might, and is about as
broad as the default fit's atoms. Every atom keeps parameters of both kinds: those that it does not
use are drawn from an approximation to their posterior, which lets it change kind (Carlin & Chib
1995). All is for one chain, in float64.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from scipy.linalg import helmert

from jaxbern.bayes.chance import Uniforms, any_log_gammas, to_normal
from jaxbern.distributions.log_ratios import densities
from jaxbern.distributions.log_ratios.densities import LOG_TAU, Normals
from jaxbern.methods.compositions import clusters
from jaxbern.numerics.sweep import factorise

_SHAPE_ROWS = 6.0
"""The weight of the fit's shape in a normal atom's prior. With fewer, the tails of the log-ratios
would be heavy enough to inflate a trace part's variance."""

_KIND_ATOMS = 2.0
"""The weight of the fit's share of Dirichlet atoms, in the prior of that share."""

_FREEDOM = 10.0
"""Of the Student proposal for a Dirichlet atom."""


class Base(NamedTuple):
    """The prior of an atom."""

    centre: Array
    reach: Array
    """The spread of the atoms' locations."""
    shape: Array
    """The spread of a typical atom."""
    log_order: Array
    """Of a typical Dirichlet atom."""
    dirichlets: Array
    """The expected share of such atoms."""
    zeros: Array


class Parameters(NamedTuple):
    """Of every atom."""

    is_normal: Array
    logs: Array
    """A Dirichlet's concentration is the `inverse_digamma` of these."""
    location: Array
    spread: Array
    is_start: Array
    """A chain starts from the fit. Its atoms sit so exactly on their rows that no proposal would be
    accepted in their place, so the first is taken as it is."""

    def normals(self) -> Normals:
        return densities.make_normals(self.location, self.spread @ self.spread.mT)


class Known(NamedTuple):
    """What follows from the base."""

    base: Base
    places: Normals
    shape: Normals


def study_base(base: Base) -> Known:
    each = (densities.make_normals(base.centre[None], (a @ a.T)[None]) for a in base[1:3])
    return Known(base, *each)


def update_atoms(
    uniforms: Uniforms, known: Known, old: Parameters, normals: Normals, sums: Array
) -> Parameters:
    """`sums` holds each atom's sums of its rows' features, and `normals` is `old.normals()`."""
    size, mean, scatter = densities.from_sums(sums, old.logs.shape[1])
    used, count = size > 0, len(size)
    kinds = jnp.stack([used & old.is_normal, used & ~old.is_normal])
    expected = _KIND_ATOMS * jnp.stack([1 - known.base.dirichlets, known.base.dirichlets])
    odds = -jnp.diff(any_log_gammas(uniforms, expected + kinds.sum(axis=1)))
    scale = _draw_scales(uniforms, known.base, normals, kinds[0])
    location, spread, log_evidence = _propose_normals(uniforms, known, size, mean, scatter, scale)
    logs, of_dirichlets = _propose_dirichlets(uniforms, known, size, mean, old.logs)
    of_normals = log_evidence + jnp.stack([_at(known.places, a) for a in (location, old.location)])

    # Each holds the new and the old parameters' log-ratios of posterior to proposal.
    ratios, (uniform, pick) = jnp.stack([of_normals, of_dirichlets]), uniforms((2, count), (count,))
    stays = kinds & ~old.is_start & ~(jnp.log(uniform) < ratios[:, 0] - ratios[:, 1])
    ratios = jnp.where(used, jnp.where(stays, ratios[:, 1], ratios[:, 0]), 0)
    return Parameters(
        ~(pick > jax.nn.sigmoid(odds + ratios[0] - jnp.nan_to_num(ratios[1], nan=-1e100))),
        jnp.where(stays[1, :, None], old.logs, logs),
        jnp.where(stays[0, :, None], old.location, location),
        jnp.where(stays[0, :, None, None], old.spread, spread),
        jnp.zeros(count, bool),
    )


def _at(normal: Normals, logs: Array) -> Array:
    """One normal's log-density at each row of `logs`."""
    return normal.log_density(densities.to_features(logs.T))[0]


def _prior_freedom(sides: int) -> float:
    return sides + 1 + _SHAPE_ROWS


def _order_deviation(sides: int) -> float:
    """Of the logarithm of a Dirichlet atom's order, under the prior.

    An atom's height grows as order^(sides / 2). If that varied more, an atom that holds a single
    row would put a spike on it.
    """
    return min(1.5, 5 / sides)


def _draw_scales(uniforms: Uniforms, base: Base, normals: Normals, informs: Array) -> Array:
    """The factors on the base's shape. Their gamma prior has a mean of 1, and allows no spikes."""
    sides = len(base.centre) - 1
    prior, own = 1 + sides / 2, _prior_freedom(sides) * sides / 2
    rate = _SHAPE_ROWS * jnp.sum(normals.precision * (base.shape @ base.shape.T), axis=(1, 2)) / 2
    gammas = jnp.exp(any_log_gammas(uniforms, prior + informs * own))
    return gammas / (prior + jnp.where(informs, rate, 0))


def _propose_normals(
    uniforms: Uniforms, known: Known, size: Array, mean: Array, scatter: Array, scale: Array
) -> tuple[Array, Array, Array]:
    """From the posterior under a flat prior on the location, with its log-evidence."""
    base, parts = known.base, mean.shape[1]
    sides, contrasts, rows = parts - 1, helmert(parts), jnp.maximum(size - 1, 0)
    scatter += (_SHAPE_ROWS * scale)[:, None, None] * (base.shape @ base.shape.T)
    _, root, volume = factorise(contrasts @ scatter @ contrasts.T)
    prior = _prior_freedom(sides)
    halves = (prior + rows[:, None] - np.arange(sides)) / 2

    # Bartlett's triangle gives a Wishart precision.
    entries, noise = (to_normal(a).astype(float) for a in uniforms(root.shape, mean.shape))
    diagonal = jnp.sqrt(2 * jnp.exp(any_log_gammas(uniforms, halves)))
    triangle = jnp.tril(entries, -1) + diagonal[..., None] * np.eye(sides)
    spread = contrasts.T @ root @ factorise(triangle @ triangle.mT).inverse @ triangle
    spread = jnp.pad(spread, [(0, 0), (0, 0), (0, 1)])
    near = mean + jnp.matvec(spread, noise) / jnp.sqrt(rows + 1)[:, None]
    location = jnp.where(size[:, None] > 0, near, base.centre + noise @ base.reach.T)

    of_shape = -2 * known.shape.log_height - sides * LOG_TAU - np.log(parts)
    evidence = jnp.sum(gammaln(halves) - gammaln(halves - rows[:, None] / 2), axis=1)
    evidence += prior / 2 * (of_shape + sides * jnp.log(_SHAPE_ROWS * scale))
    evidence -= (prior + rows) / 2 * volume + sides / 2 * jnp.log(rows + 1)
    return location, spread, evidence - rows / 2 * (sides * np.log(np.pi) + np.log(parts))


def _propose_dirichlets(
    uniforms: Uniforms, known: Known, size: Array, mean: Array, old: Array
) -> tuple[Array, Array]:
    """From about the posterior; and the log-ratios of posterior to proposal, there and at `old`."""
    base, (count, parts) = known.base, mean.shape
    mean = jnp.where(size[:, None] > 0, mean, base.centre)
    deviation = _order_deviation(parts - 1)
    imagined = 2 / (parts - 1) / deviation**2
    gaps = size * clusters.looseness(mean) + imagined * (parts - 1) / 2 * jnp.exp(-base.log_order)
    alpha = clusters.likeliest_dirichlet(mean, gaps / (jnp.maximum(size - 1, 0) + imagined))
    mode = to_logs(alpha)
    slope, shares = alpha**2 * jax.nn.sigmoid(-mode), jax.nn.softmax(mode)
    information = clusters.trigamma(alpha)[..., None] * np.eye(parts)
    information -= clusters.trigamma(alpha.sum(axis=1))[:, None, None]
    precision = size[:, None, None] * information * slope[..., None] * slope[:, None]
    precision += known.places.precision + shares[..., None] * shares[:, None] / deviation**2
    inverse, root, volume = factorise(precision)
    mode -= jnp.matvec(inverse, jnp.matvec(known.places.precision, mode - base.centre))

    noise, order = (to_normal(a).astype(float) for a in uniforms(mean.shape, (count, 1)))
    chi_square = 2 * jnp.exp(any_log_gammas(uniforms, jnp.full((count, 1), _FREEDOM / 2)))
    near = mode + jnp.matvec(inverse, jnp.matvec(root, noise)) * jnp.sqrt(_FREEDOM / chi_square)
    free = jax.nn.log_softmax(base.centre + noise @ base.reach.T)
    new = jnp.where(size[:, None] > 0, near, free + base.log_order + deviation * order)

    def ratio(logs: Array) -> Array:
        alpha = clusters.inverse_digamma(logs)
        posterior = size * (densities.log_dirichlet_height(alpha) + jnp.sum(alpha * mean, axis=1))
        posterior += log_dirichlet_prior(known, logs)
        distance = jnp.sum(jnp.matvec(root.mT, logs - mode) ** 2, axis=1)
        proposal = gammaln((_FREEDOM + parts) / 2) - gammaln(_FREEDOM / 2) + volume / 2
        proposal -= parts / 2 * np.log(_FREEDOM * np.pi)
        return posterior - proposal + (_FREEDOM + parts) / 2 * jnp.log1p(distance / _FREEDOM)

    return new, jax.vmap(ratio)(jnp.stack([new, old]))


def log_dirichlet_prior(known: Known, logs: Array) -> Array:
    deviation = _order_deviation(logs.shape[1] - 1)
    order = (jax.nn.logsumexp(logs, axis=1) - known.base.log_order) / deviation
    return _at(known.places, logs) - (order**2 + LOG_TAU) / 2 - np.log(deviation)


def to_logs(concentration: Array) -> Array:
    """The inverse of `inverse_digamma`."""
    return -1 / concentration - jnp.log(-jnp.expm1(-1 / concentration))
