"""Features that the average misses, added wherever the counts clearly show them.

At each of several widths, the smoothed counts are compared with those that the estimate expects. It
is scaled to them where they differ by more than chance allows, and left exactly as it is elsewhere.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.methods.smooth.mesh import CELLS
from jaxbern.numerics.lanes import when

_WIDTHS = (16.0, 8.0, 4.0, 2.0, 1.0)
"""The deviations of the normal kernels, in cells."""

_SWEEPS = 2

_CHANCE, _CLEAR = 0.8, 2.0
"""The worst of a width's m windows is off by about sqrt(2 log m) standard errors. A difference is
ignored up to the first of these past that, and taken in full from the second."""

_SLACK = 0.1
"""Added to both counts, so that a lone row makes no peak."""

_COUNTING_WIDTH = 0.5
"""`expected_counts` blurs the data by about this deviation."""

_FREQUENCIES = np.pi * np.arange(CELLS + 1) / CELLS


def add_details(probabilities: Array, counts: Array, variances: Array) -> Array:
    widths = jnp.array(_WIDTHS)[:, None]
    seen, spread = _window_sums(jnp.stack([counts, variances])[:, None], widths, widths)

    # A heap can pass for an ordinary count by chance, so none is trusted more than the average.
    spread = jnp.maximum(spread, seen * (variances.sum() / counts.sum()))

    def correction(probabilities: Array, width: Array, seen: Array, spread: Array) -> Array:
        expected = _window_sums(
            probabilities * counts.sum(), jnp.hypot(width, _COUNTING_WIDTH), width
        )
        log_ratio = jnp.log(seen / expected)
        deviance = 2 * (seen * log_ratio - seen + expected) * (seen / spread)
        chance, clear = ((jnp.sqrt(2 * jnp.log(CELLS / width)) + a) ** 2 for a in (_CHANCE, _CLEAR))
        return log_ratio * jnp.clip((deviance - chance) / (clear - chance), 0, 1)

    def step(probabilities: Array, window: tuple[Array, ...]) -> tuple[Array, None]:
        probabilities *= jnp.exp(_blur(correction(probabilities, *window), window[0] / 2))
        return probabilities / probabilities.sum(), None

    def sweep() -> Array:
        windows = tuple(jnp.tile(each, (_SWEEPS, 1)) for each in (widths, seen, spread))
        return lax.scan(step, probabilities, windows)[0]

    needed = correction(*lax.stop_gradient((probabilities, widths, seen, spread))).any()
    return when(needed, sweep, probabilities)


def _window_sums(values: Array, blur: Array, width: Array) -> Array:
    """Scaled so that the variance of a sum of Poisson counts is its mean."""
    return jnp.maximum(_blur(values, blur), 0) * (2 * np.sqrt(np.pi) * width) + _SLACK


def _blur(values: Array, width: Array) -> Array:
    """By a normal kernel, reflected in the ends."""
    spectrum = jnp.fft.rfft(jnp.concatenate([values, values[..., ::-1]], axis=-1))
    return jnp.fft.irfft(spectrum * jnp.exp(-((_FREQUENCIES * width) ** 2) / 2))[..., :CELLS]
