"""Normal mixtures on a scale, fitted to bins by EM.

A component is normalised on the bins, so one that a bound cuts off is no special case. Its mean and
variance then move so that its moments on the bins approach those of its share of the data.
"""

import numpy as np
from jax import Array

from jaxbern.methods.smooth.evidence import Evidence
from jaxbern.methods.smooth.log_linear import Estimates, Start
from jaxbern.methods.smooth.members import Members, Mixture
from jaxbern.methods.smooth.scales import Terms
from jaxbern.numerics.arrays import library, without_derivative
from jaxbern.numerics.either import scan

_PRIOR_SIZE, _PRIOR_WIDTH = 0.5, 8.0
"""So many observations, with a deviation of so many bins, keep a component from collapsing."""

_GREATEST_CHANGE = 2.5
"""One step changes a variance by at most this factor, and moves a mean at most so far past EM's."""

_OVERLAP = 0.3
"""The even starts are bumps over the ranks, with this deviation for a spacing of 1."""

_PEAK_WIDTH, _PEAK_HEIGHT = 0.12, 3.0
"""The start on the peak is a bump of this deviation in the ranks, so many times as high."""

_EDGE = 0.03
"""The peak is not sought in this share of the data at either end."""

_TINY = 1e-100

_Components = tuple[Array, Array, Array]
"""Their masses, means and variances."""


def fit_mixtures(evidence: Evidence, start: Start, terms: Terms, members: Members) -> Estimates:
    """All the mixtures' components lie along one axis."""
    xp = library(evidence)
    sizes = np.array([each.components for each in members.mixtures])
    belongs = np.repeat(np.eye(len(sizes)), sizes, axis=1)
    scales = np.repeat([each.scale for each in members.mixtures], sizes)
    z, offsets = terms.scales[scales], terms.scale_offsets[scales]
    columns = xp.stack([xp.ones_like(z), z, z**2, xp.gradient(z, axis=1)], axis=1)

    def moments(masses: Array) -> tuple[Array, ...]:
        """The total, the mean, the variance and the bins' mean width."""
        total, *sums = xp.unstack(xp.matvec(columns, masses), axis=1)
        mean, square, width = (each / (total + _TINY) for each in sums)
        return total + _TINY, mean, xp.maximum(square - mean**2, 0) + (width / 10) ** 2, width

    def seen(joint: Array, counts: Array) -> _Components:
        """The mass, mean and variance of each component's share of the data."""
        mass, mean, variance, width = moments(
            joint * (belongs.T @ (counts / (belongs @ joint + _TINY)))
        )
        variance = mass * variance + _PRIOR_SIZE * (_PRIOR_WIDTH * width) ** 2
        return mass, mean, variance / (mass + _PRIOR_SIZE) + _TINY

    def heights(mean: Array, variance: Array) -> Array:
        logs = offsets - (z - mean[:, None]) ** 2 / (2 * variance[:, None])
        return xp.exp(logs - without_derivative(logs.max(axis=1, keepdims=True)))

    def mixed(joint: Array) -> Array:
        each = xp.matmul(belongs, joint)
        return each / each.sum(axis=1, keepdims=True)

    def step(carry: _Components, _: None) -> tuple[_Components, None]:
        mass, mean, variance = carry
        own = heights(mean, variance)
        total, own_mean, own_variance = moments(own)[:3]
        joint = own * (mass / total)[:, None]
        mass, seen_mean, seen_variance = seen(joint, evidence.completed(mixed(joint)))
        shift = (seen_mean - own_mean) * xp.minimum(variance / own_variance, _GREATEST_CHANGE)
        factor = xp.clip(seen_variance / own_variance, 1 / _GREATEST_CHANGE, _GREATEST_CHANGE)
        return (mass, mean + shift, variance * factor), None

    first = seen(
        _starts(start.counts, start.logs - terms.scale_offsets, members.mixtures), start.counts
    )
    mass, mean, variance = scan(step, first, length=members.em_steps)[0]
    own = heights(mean, variance)
    logs = xp.log(mixed(own * (mass / own.sum(axis=1))[:, None]) + _TINY)
    return Estimates(logs, xp.asarray(3.0 * sizes - 1))


def _starts(counts: Array, log_heights: Array, mixtures: tuple[Mixture, ...]) -> Array:
    """Bumps over the ranks, with shape (components, bins). `log_heights` are on each scale."""
    xp = library(counts)
    # An even start counts the bins that are occupied, so that a small cluster gets a component.
    occupied = counts / (counts + counts.mean() / 10 + 0.3) + 1e-9
    masses = xp.stack([occupied, counts])
    ranks = (xp.cumsum(masses, axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
    # The slight slope settles a tie between the peaks of symmetric data.
    inner = xp.where(abs(ranks[1] - 0.5) < 0.5 - _EDGE, log_heights + 1e-9 * ranks[1], -np.inf)
    peaks = ranks[1, xp.argmax(inner, axis=1)]
    bumps = []
    for scale, components, on_peak in mixtures:
        even = components - on_peak
        width = np.inf if even == 1 else _OVERLAP / even
        bumps += [(int(on_peak), scale, (k + 0.5) / even, width, 1.0) for k in range(even)]
        bumps += [(1, scale, np.nan, _PEAK_WIDTH, _PEAK_HEIGHT)] * on_peak
    kinds, scales, places, widths, heights = map(np.array, zip(*bumps, strict=True))
    centres = xp.where(np.isnan(places), peaks[scales], np.nan_to_num(places))
    distances = (ranks[kinds] - centres[:, None]) / widths[:, None]
    return heights[:, None] * xp.exp(-(distances**2) / 2)
