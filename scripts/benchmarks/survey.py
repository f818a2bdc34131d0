"""Every public function, called plainly, under jit and under vmap, on a small and a large input.

It prints a Markdown table. The first call is plain, and then under vmap. Memory is what XLA sets
aside for the large call under jit. Growth is what ten times the large input multiplies: the plain
call's time, and then that memory.
"""

import os
import re
import time

import jax
import jax.numpy as jnp

from scripts.benchmarks.survey_cases import CASES, ON_HOST

LANES = 8
COLUMNS = [
    "rows",
    "plain, ms",
    "jit, ms",
    "vmap, ms a lane",
    "first call, s",
    "MB",
    "growth",
    "peer, ms",
]


def measure(call, argument):
    """The first call's seconds, and the least of the next few."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.1 and len(times) < 30):
        start = time.perf_counter()
        jax.block_until_ready(call(argument))
        times.append(time.perf_counter() - start)
    return times[0], min(times[1:])


def in_ms(*seconds):
    return "; ".join(f"{float(f'{1e3 * each:.2g}'):,g}" for each in seconds)


def memory(compiled):
    sizes = compiled.memory_analysis()
    return sizes.temp_size_in_bytes + sizes.output_size_in_bytes


def row(make, small, large, call, peer, traceable):
    inputs = [make(small), make(large), make(10 * large)]
    plain = [measure(call, each) for each in inputs]
    cells = dict.fromkeys(COLUMNS, "") | {
        "rows": f"{small:,}; {large:,}",
        "plain, ms": in_ms(plain[0][1], plain[1][1]),
        "first call, s": f"{plain[0][0]:.1f}",
        "growth": f"{plain[2][1] / plain[1][1]:.0f}",
        "peer, ms": in_ms(*(measure(peer, each)[1] for each in inputs[:2])) if peer else "",
    }
    if traceable:
        compiled = [jax.jit(call).lower(each).compile() for each in inputs]
        batches = [jnp.stack([make(size) for _ in range(LANES)]) for size in (small, large)]
        mapped = [measure(jax.jit(jax.vmap(call)), each) for each in batches]
        cells["jit, ms"] = in_ms(*(measure(compiled[i], jnp.asarray(inputs[i]))[1] for i in (0, 1)))
        cells["vmap, ms a lane"] = in_ms(*(each[1] / LANES for each in mapped))
        cells["first call, s"] += f"; {mapped[0][0]:.1f}"
        cells["MB"] = f"{memory(compiled[1]) / 1e6:.1f}"
        cells["growth"] += f"; {memory(compiled[2]) / memory(compiled[1]):.0f}"
    return " | ".join(cells.values())


def table():
    """SURVEY may hold a regular expression, for only the rows that match it."""
    print(f"\n| call | {' | '.join(COLUMNS)} |\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for name, case in (CASES | ON_HOST).items():
        if re.search(os.environ.get("SURVEY", ""), name):
            print(f"| `{name}` | {row(*case, name in CASES)} |", flush=True)
            jax.clear_caches()
