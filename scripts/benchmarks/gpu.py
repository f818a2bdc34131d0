"""Check each main entry point on a GPU against the CPU, time it, and save each figure at once."""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np

from scripts.benchmarks.entry_points import ENTRY_POINTS
from scripts.benchmarks.timing import side_by_side

_CHECKED, _FOR_PEER = 4, 100
"""How many of a batch the CPU computes again, and how many the peer is timed on."""

_MOST_FAILED = 1e-4
"""A few samples in 100,000 cannot meet their constraints on any device."""


def prepare(entry, pool):
    """The batch, and its two compilations, which run in the pool while the next entry is traced."""
    batch = entry.draw(np.random.default_rng(0), entry.length).astype(np.float32)
    arguments = jax.device_put(batch), jax.device_put(batch[:_CHECKED], jax.devices("cpu")[0])
    lowered = [jax.jit(entry.call).lower(each) for each in arguments]
    return batch, arguments, [pool.submit(each.compile) for each in lowered]


def measure(entry, batch, arguments, compiled):
    on_gpu, on_cpu = (each.result() for each in compiled)
    result, expected = on_gpu(arguments[0]), np.asarray(on_cpu(arguments[1]))
    gap = float(abs(np.asarray(result[:_CHECKED]) - expected).max() / abs(expected).max())
    calls = {"jaxbern": lambda: on_gpu(arguments[0])}
    if entry.peer:
        calls["peer"] = lambda: entry.peer(batch[:_FOR_PEER].astype(float))
    timings = side_by_side(calls, rounds=2)
    seconds = timings["jaxbern"].seconds
    figures = {
        "batch": entry.length,
        "milliseconds": round(1e3 * seconds, 3),
        "GB/s in and out": round((batch.nbytes + result.nbytes) / seconds / 1e9, 1),
        "gap from the CPU": float(f"{gap:.1e}"),
        "agrees": gap <= entry.tolerance and float(np.mean(~np.isfinite(result))) <= _MOST_FAILED,
    }
    if entry.peer:
        figures["times the peer"] = round(
            timings["peer"].seconds / _FOR_PEER * len(batch) / seconds
        )
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("output/gpu.jsonl"))
    parser.add_argument("--only", default="", help="take the entry points whose names hold this")
    options, start, agree = parser.parse_args(), time.monotonic(), []
    chosen = {name: entry for name, entry in ENTRY_POINTS.items() if options.only in name}
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        prepared = {name: prepare(entry, pool) for name, entry in chosen.items()}
    print(f"Compiled in {time.monotonic() - start:.0f} s", flush=True)
    machine = {"device": jax.devices()[0].device_kind, "jax": jax.__version__}
    with options.output.open("w") as file:
        for name, entry in chosen.items():
            figures = {"work": name} | measure(entry, *prepared.pop(name)) | machine
            agree.append(figures["agrees"])
            print(json.dumps(figures), file=file, flush=True)
            print(json.dumps(figures), flush=True)
    raise SystemExit(0 if all(agree) else "Some results differ from the CPU's.")


if __name__ == "__main__":
    main()
