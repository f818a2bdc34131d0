"""How many atoms stand for G, and how many moves go into a draw."""

import math

import numpy as np

from jaxbern.bayes.prior import MAX_ATOMS
from jaxbern.numerics.arrays import Numbers, is_traced

_USUAL_LEARNED_CONCENTRATION = 3.0
_MOST_ELEMENTS = 5 * 10**8
_CHEAP_TABLE = 250_000
"""Rows times atoms."""


def first_atoms(values: Numbers, logs: Numbers, shape: tuple[int, ...], is_free: bool) -> int:
    """From M's prior. If it `is_free` under a fitted base, real rows raise it well above that."""
    if is_traced(values, logs):
        concentration = _USUAL_LEARNED_CONCENTRATION
    else:
        concentration = float(np.asarray(values)[np.searchsorted(np.cumsum(np.exp(logs)), 0.75)])
    rows, parts = shape
    atoms = count_atoms(concentration, rows)
    if atoms > MAX_ATOMS:
        raise ValueError(
            f"A concentration of {concentration:g} needs about {atoms:,} atoms, and the limit "
            f'is {MAX_ATOMS:,}. Lower it, or fix a low order and use sampler="nuts".'
        )
    roomy = count_atoms(min(math.sqrt(rows * parts) / 2, 17), rows)
    return max(atoms, min(roomy, _CHEAP_TABLE // rows // 8 * 8)) if is_free else atoms


def count_atoms(concentration: float, rows: int) -> int:
    """Room for the clusters that M leads to, and for sticks that use up the rest of G."""
    clusters = concentration * math.log1p(rows / concentration)
    sticks = (concentration + 0.5) * math.log(30 * concentration + 10)
    needed = min(rows, 1 + clusters + 4 * math.sqrt(clusters)) + sticks
    return 8 * max(2, math.ceil(needed / 8))


def count_transfers(rows: int, parts: int) -> int:
    """With more parts, atoms overlap too little for transfers to repay their time."""
    return min(2 * math.isqrt(rows), 64) if parts == 2 else 0


def sweep_work(atoms: int, rows: int, parts: int) -> int:
    """In elements of the table of rows by atoms. Four chains do about 10^8 a second on a CPU."""
    return 25_000 + atoms * (rows + 100 * parts) + count_transfers(rows, parts) * rows


def choose_sweeps(atoms: int, rows: int, parts: int, shared: bool) -> int:
    """More rows mix more slowly, but each draw gets at most a fixed amount of work."""
    wanted = rows / 70 if shared and parts == 2 else math.sqrt(rows)
    return int(np.clip(min(wanted, 1.8e6 / sweep_work(atoms, rows, parts)), 2, 24))


def require_memory(elements: int) -> None:
    if elements > _MOST_ELEMENTS:
        raise ValueError(
            f"The sampler needs arrays of {elements:,} numbers, and the limit is "
            f"{_MOST_ELEMENTS:,}. Use fewer rows, or fewer draws with more sweeps for each."
        )
