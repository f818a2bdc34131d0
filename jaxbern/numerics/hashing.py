"""Random numbers that NumPy and JAX compute alike, so that a plain call need not compile them."""

import numpy as np

from jaxbern.numerics.arrays import Numbers

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = (
    (30, np.uint64(0xBF58476D1CE4E5B9)),
    (27, np.uint64(0x94D049BB133111EB)),
    (31, np.uint64(1)),
)
"""The shifts and multipliers of SplitMix64 (Steele, Lea & Flood 2014)."""


def uniforms(key_data: Numbers, places: Numbers) -> Numbers:
    """The numbers in [0, 1) at these integer places of a key's stream. JAX needs float64 on."""
    seed = _mix(key_data[-2:-1].astype(np.uint64) << 32 | key_data[-1:].astype(np.uint64))
    return (_mix(seed + _STEP * (places + 1).astype(np.uint64)) >> 11) * 2.0**-53


def _mix(bits: Numbers) -> Numbers:
    for shift, multiplier in _MIXERS:
        bits = (bits ^ (bits >> shift)) * multiplier
    return bits
