"""The members of a regression: from features to a head's outputs, under more or less freedom."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.regression.head import Role


class Member(NamedTuple):
    name: str
    gains: tuple[float, ...]
    """For each `Role`, what multiplies the covariates' effect on it."""
    shape_prior: float
    """The prior deviation of the constants that take the shape away from normal."""
    has_network: bool = False


MEMBERS = (
    Member("constant", (0, 0, 0, 0, 0), 2.0),
    Member("linear place", (1, 0, 0, 0, 1), 0.5),
    Member("linear", (1, 0.5, 0.3, 0.3, 1), 1.0),
    Member("network, one shape", (1, 0.5, 0, 0, 0.5), 1.0, True),
    Member("network", (1, 1, 1, 1, 1), 2.0, True),
)
"""Those with a network come last."""

_NETWORKS = sum(member.has_network for member in MEMBERS)
T = dict(H=32, first=1.0, bias=1.0, group=1.0, decay=0.5, tau=0.1, lin=1.0, ltau=0.3, outer=0.5, lastgain=0.5)


class Layers(NamedTuple):
    """Of one fold. Each array has a first axis over the members, or over those with a network."""

    constants: Array
    slopes: Array
    first: Array
    first_constants: Array
    second: Array
    second_constants: Array
    last: Array


def start_layers(key: Array, folds: int, features: int, outputs: int) -> Layers:
    """With a first axis over the folds. Every member starts with outputs of zero."""
    hidden = T["H"]
    noise = jax.random.normal(key, (folds, _NETWORKS, hidden, features + hidden + 2))
    first, second, constants = jnp.split(noise, [features, features + hidden], axis=-1)
    return Layers(
        jnp.zeros((folds, len(MEMBERS), outputs, 1)),
        jnp.zeros((folds, len(MEMBERS), outputs, features)),
        T["first"] * first / features**0.5,
        T["bias"] * constants[..., :1],
        second / hidden**0.5,
        0.3 * constants[..., 1:],
        jnp.zeros((folds, _NETWORKS, outputs, hidden)),
    )


def to_outputs(layers: Layers, features: Array, roles: np.ndarray) -> Array:
    """From shape (features, rows) to (outputs, members, rows)."""
    hidden = _activate(_times(layers.first, features) + layers.first_constants)
    hidden = _activate(_times(layers.second, hidden) + layers.second_constants)
    bends = jnp.pad(T["lastgain"] * _times(layers.last, hidden), [(len(MEMBERS) - _NETWORKS, 0), (0, 0), (0, 0)])
    gains = np.array([member.gains for member in MEMBERS], features.dtype)[:, roles, None]
    return (layers.constants + gains * (_times(layers.slopes, features) + bends)).swapaxes(0, 1)


def log_prior(layers: Layers, roles: np.ndarray) -> Array:
    """Summed over the members."""
    shaping = np.isin(roles, [Role.SHAPE, Role.WIDTH])[:, None]
    deviations = np.array([member.shape_prior for member in MEMBERS])[:, None, None]
    total = jnp.sum(shaping * (layers.constants / deviations) ** 2) / 2
    by_role = (roles == np.arange(len(Role))[:, None]) * 1.0
    total += T["lin"] * jnp.log1p(by_role @ layers.slopes**2 / T["ltau"] ** 2).sum()
    total += T["group"] * jnp.log1p(jnp.sum(layers.first**2, axis=1) / T["tau"] ** 2).sum()
    total += T["decay"] * jnp.sum(layers.second**2) + T["outer"] * jnp.sum(layers.last**2)
    return -total


def _times(weights: Array, inputs: Array) -> Array:
    return jnp.matmul(weights, inputs, precision="highest")


def _activate(x: Array) -> Array:
    return x * jax.lax.rsqrt(1 + x * x)
