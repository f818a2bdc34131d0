"""The members of a regression: from features to a head's outputs, under more or less freedom."""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.records import Record, static
from jaxbern.regression.covariates import Columns
from jaxbern.regression.head import Head, Role
from jaxbern.regression.scaling import Scaling


class Member(NamedTuple):
    name: str
    gains: tuple[float, ...]
    """For each `Role`, what multiplies the covariates' effect on it."""
    shape_prior: float
    """The prior deviation of the constants that take the shape away from normal."""
    handicap: float
    """The nats that its held-out score forfeits in all. A free member's is the best of many noisy
    ones, and on 30 rows it would often win by luck."""
    has_network: bool = False


MEMBERS = (
    Member("constant", (0, 0, 0, 0, 0), 2.0, 0),
    Member("linear location", (1, 0, 0, 0, 1), 0.5, 0),
    Member("linear", (1, 0.5, 0.3, 0.3, 1), 1.0, 0.5),
    Member("network, one shape", (1, 0.5, 0, 0, 0.5), 1.0, 4, True),
    Member("network", (1, 1, 1, 1, 1), 2.0, 5, True),
)
"""Those with a network come last."""

_NETWORKS = sum(member.has_network for member in MEMBERS)

_HIDDEN = 32
"""The units in each of a network's two layers. With 24, KL on the tuning truths rose by a fifth."""

_SECOND_CONSTANTS, _LAST_GAIN = 0.3, 0.5
"""The second layer's constants start small, and the last layer learns at half the rate."""

_SLOPE_SCALE, _INPUT_SCALE = 0.3, 0.1
"""Each feature costs log(1 + (size / scale)^2), for its slopes and for its weights into a network.
This Cauchy prior takes a useless feature to 0, and hardly shrinks a useful one."""

_SECOND_DECAY, _LAST_DECAY = 0.15, 0.2
"""What a squared weight costs. Like the scales, they were set on `regression_truths.TUNING`."""


class Layers(NamedTuple):
    """Of one fold. Each array has a first axis over the members, or over those with a network."""

    constants: Array
    slopes: Array
    first: Array
    first_constants: Array
    second: Array
    second_constants: Array
    last: Array


class Design(Record):
    """What turns covariates into a head's outputs, but for the layers."""

    head: Head
    scaling: Scaling
    columns: Columns = static()

    def outputs(self, layers: Layers, covariates: Array, mean: Array | None) -> Array:
        """For one fold, with shape (outputs, members, rows)."""
        features = self.scaling.features(covariates, self.columns)
        outputs = _to_outputs(layers, features, self.head._roles)
        if mean is None:
            return outputs
        places = self.head._places(mean)[:, None]
        return outputs + jnp.pad(places, [(0, len(outputs) - len(places)), (0, 0), (0, 0)])


def start_layers(
    xp: ModuleType, uniforms: Callable[[np.ndarray], Numbers], folds: int, design: Design
) -> Layers:
    """With a first axis over the folds. Every member starts with outputs of zero."""
    features, outputs = len(design.scaling.centre), design.head.size
    shape = folds, _NETWORKS, _HIDDEN, features + _HIDDEN + 2
    standard = 12**0.5 * (uniforms(np.arange(np.prod(shape))).reshape(shape) - 0.5)
    first, second, constants = xp.split(standard, [features, features + _HIDDEN], axis=-1)
    return Layers(
        xp.zeros((folds, len(MEMBERS), outputs, 1)),
        xp.zeros((folds, len(MEMBERS), outputs, features)),
        first / features**0.5,
        constants[..., :1],
        second / _HIDDEN**0.5,
        _SECOND_CONSTANTS * constants[..., 1:],
        xp.zeros((folds, _NETWORKS, outputs, _HIDDEN)),
    )


def _to_outputs(layers: Layers, features: Array, roles: np.ndarray) -> Array:
    """From shape (features, rows) to (outputs, members, rows)."""
    hidden = _activate(_times(layers.first, features) + layers.first_constants)
    hidden = _activate(_times(layers.second, hidden) + layers.second_constants)
    bends = jnp.pad(
        _LAST_GAIN * _times(layers.last, hidden), [(len(MEMBERS) - _NETWORKS, 0), (0, 0), (0, 0)]
    )
    gains = np.array([member.gains for member in MEMBERS], features.dtype)[:, roles, None]
    return (layers.constants + gains * (_times(layers.slopes, features) + bends)).swapaxes(0, 1)


def log_prior(layers: Layers, roles: np.ndarray) -> Array:
    """Summed over the members."""
    shaping = np.isin(roles, [Role.SHAPE, Role.WIDTH])[:, None]
    deviations = np.array([member.shape_prior for member in MEMBERS])[:, None, None]
    total = jnp.sum(shaping * (layers.constants / deviations) ** 2) / 2
    by_role = (roles == np.arange(len(Role))[:, None]) * 1.0
    total += jnp.log1p(by_role @ layers.slopes**2 / _SLOPE_SCALE**2).sum()
    total += jnp.log1p(jnp.sum(layers.first**2, axis=1) / _INPUT_SCALE**2).sum()
    total += _SECOND_DECAY * jnp.sum(layers.second**2) + _LAST_DECAY * jnp.sum(layers.last**2)
    return -total


def _times(weights: Array, inputs: Array) -> Array:
    return jnp.matmul(weights, inputs, precision="highest")


def _activate(x: Array) -> Array:
    """A ramp with a rounded corner, through the origin. It costs no exponential and no division."""
    return jnp.clip(x + 1, 0, 2) ** 2 / 4 + jnp.maximum(x - 1, 0) - 0.25
