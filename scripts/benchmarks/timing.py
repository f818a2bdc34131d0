"""Side-by-side timing."""

import dataclasses
import statistics
import time
from collections.abc import Callable

import jax

_REST = 0.3
"""Seconds before a turn: OpenBLAS's threads spin on after a call, and would slow the next."""


@dataclasses.dataclass
class Timing:
    result: object
    first: float
    """Seconds for the first call, which includes any compilation."""
    seconds: float


def side_by_side(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, Timing]:
    """The median over rounds that take turns, so that a busy spell falls on all alike.

    A turn repeats a quick call for half a second, and keeps the median.
    """
    firsts = {name: _once(call) for name, call in calls.items()}
    turns = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(_REST)
            times = []
            while sum(times) < 0.5:
                times.append(_once(call)[1])
            turns[name].append(statistics.median(times))
    return {name: Timing(*firsts[name], statistics.median(turns[name])) for name in calls}


def _once(call: Callable[[], object]) -> tuple[object, float]:
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return result, time.perf_counter() - start


def report(title: str, timings: dict[str, Timing], notes: dict[str, str] | None = None) -> None:
    """Print each time, and its ratio to the first entry's."""
    ours = next(iter(timings.values())).seconds
    print(f"\n{title}")
    for name, timing in timings.items():
        print(
            f"  {name:<34} {timing.seconds * 1e3:10.3f} ms {timing.seconds / ours:8.1f}x"
            f"   first call {timing.first:5.2f} s   {(notes or {}).get(name, '')}",
            flush=True,
        )
