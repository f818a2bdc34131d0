"""The progress bar of a long plain call."""

from collections.abc import Iterable

from tqdm.auto import tqdm

_PATIENCE = 2.0
"""In seconds. A call that is done by then shows nothing."""


def progress_bar[Item](items: Iterable[Item], shown: bool) -> Iterable[Item]:
    return tqdm(items, disable=not shown, delay=_PATIENCE, leave=False)
