"""The progress bar of a long plain call."""

import contextlib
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
def compiled_progress(steps: int, shown: bool) -> Iterator[np.int32 | None]:
    """A ticket for `advance`, or None. It is an array, so that a new bar compiles nothing."""
    if not shown:
        yield None
        return
    ticket = next(_tickets)
    with tqdm(total=steps) as _bars[ticket]:
        try:
            yield np.int32(ticket)
            jax.effects_barrier()
        finally:
            del _bars[ticket]


def advance(ticket: jax.Array) -> None:
    """From compiled code, move a bar on by one step."""
    jax.debug.callback(_advance, ticket)


def _advance(ticket: np.ndarray) -> None:
    if (bar := _bars.get(int(ticket))) is not None:
        bar.update()
