"""SplitMix64 (Steele, Lea & Flood 2014): random numbers from a seed and a place in its stream.

NumPy and JAX compute them alike, and they compile into the arithmetic that uses them. JAX needs
float64 on.
"""

import numpy as np

from jaxbern.numerics.arrays import Numbers


def words(seed: Numbers, places: Numbers) -> Numbers:
    """Of 64 bits. The first is at place 1."""
    state = seed + places.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> 31)


def uniforms(key_data: Numbers, places: Numbers) -> Numbers:
    """The numbers in [0, 1) at these places of a key's stream, counted from 0."""
    seed = key_data[-2:-1].astype(np.uint64) << 32 | key_data[-1:].astype(np.uint64)
    # Neighbouring keys must not have neighbouring seeds.
    return (words(words(seed, np.zeros(1, int)), places + 1) >> 11) * 2.0**-53
