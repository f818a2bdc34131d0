"""The progress bar of a long plain call."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from tqdm.auto import tqdm

_PATIENCE = 2.0
"""In seconds. A call that is done by then shows nothing."""


def progress_bar[Item](items: Iterable[Item], shown: bool) -> Iterable[Item]:
    return tqdm(items, disable=not shown, delay=_PATIENCE, leave=False)


_bars: dict[int, tqdm] = {}
_tickets = itertools.count(1)


@contextlib.contextmanager
def compiled_progress(steps: int | None, shown: bool) -> Iterator[np.int32 | None]:
    """A ticket for `advance`, or None. It is an array, so that a new bar compiles nothing.

    With no number of `steps` the call may be short, so its count shows only after a while.
    """
    if not shown:
        yield None
        return
    ticket = next(_tickets)
    with tqdm(total=steps, delay=0 if steps else _PATIENCE, leave=bool(steps)) as _bars[ticket]:
        try:
            yield np.int32(ticket)
            jax.effects_barrier()
        finally:
            del _bars[ticket]


def advance(ticket: jax.Array, steps: int = 1) -> None:
    """From compiled code, move a bar on."""
    jax.debug.callback(functools.partial(_advance, steps), ticket)


def _advance(steps: int, ticket: np.ndarray) -> None:
    if (bar := _bars.get(int(ticket))) is not None:
        bar.update(steps)
