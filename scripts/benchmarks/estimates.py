"""Estimate what each main entry point would cost on an H100, from the program compiled for one.

It needs no GPU: install jax-cuda13-plugin, put ptxas on the path, and set JAX_PLATFORMS=cpu. All
that it prints is an estimate. It counts no arithmetic. A loop that stops by its data has no known
length, and a conditional no known branch, so each figure is a range.
"""

import argparse
import collections
import functools
import math
import re
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

from scripts.benchmarks.entry_points import ENTRY_POINTS

H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 shared_memory_per_block: 49152
  shared_memory_per_core: 233472 threads_per_core_limit: 2048 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 84929347584 shared_memory_per_block_optin: 232448
  cuda_compute_capability { major: 9 }
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
}
platform_name: "CUDA" dnn_version_info { major: 9 minor: 7 } runtime_version { major: 13 minor: 0 }
device_description_str: "NVIDIA H100 80GB HBM3"
"""

SECONDS = np.array([3e-6, 20e-6, 1 / 3e12])
"""Typical of a launch, of a wait for the host to read a loop's condition, and of a byte moved."""

WAIT = np.array([0, 1, 0])

CASES = (1, min), (20, max)
"""The trips of such a loop, and the choice of branch: for the least and the greatest figures."""

KERNELS = {"fusion", "custom-call", "sort", "copy", "cholesky", "triangular-solve", "fft"}
INSTRUCTION = re.compile(r"^\s+(?:ROOT )?(%\S+) = (.*?) ([a-z][a-z-]*)\((.*?)\)(.*)$", re.MULTILINE)
COMPUTATION = re.compile(r"^(ENTRY )?(%\S+) .*?\{$(.*?)^\}", re.MULTILINE | re.DOTALL)


def size_of(shapes):
    """In bytes."""
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, axes.split(","))))
        for bits, axes in re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shapes)
    )


def costs(text, trips, choose):
    """The launches, the waits and the bytes of one call of an optimised HLO module."""
    bodies = {"" if entry else name: body for entry, name, body in COMPUTATION.findall(text)}

    @functools.cache
    def of(name):
        total, sizes = np.zeros(3), {}
        for result, shape, kind, operands, rest in INSTRUCTION.findall(bodies[name]):
            sizes[result] = size_of(shape)
            called = [of(each) for each in re.findall(r"%[\w.-]+", rest) if each in bodies]
            if kind == "while":
                known = re.search(r'known_trip_count":\{"n":"(\d+)', rest)
                trip = sum(called) + WAIT * (known is None)
                total += trip * (int(known[1]) if known else trips)
            elif kind == "conditional":
                total += choose(called, key=SECONDS.dot) + WAIT
            elif kind in KERNELS:
                fused = re.search(r"calls=(%[\w.-]+)", rest)
                sliced = sliced_sizes(bodies[fused[1]]) if fused else {}
                read = [
                    min(sizes.get(each, 0), sliced.get(place, math.inf))
                    for place, each in enumerate(re.findall(r"%[\w.-]+", operands))
                ]
                total += [1, 0, moved(result, sizes[result], read)]
            else:
                total += sum(called)
        return total

    return of("")


def sliced_sizes(body):
    """The bytes that a fusion reads of each operand, by its place. A slice reads only itself."""
    places, sizes = {}, collections.Counter()
    for result, shape, kind, operands, _ in INSTRUCTION.findall(body):
        used = [places[each] for each in re.findall(r"%[\w.-]+", operands) if each in places]
        if kind == "parameter":
            places[result] = int(operands)
        elif kind == "bitcast" and used:
            places[result] = used[0]
        else:
            for place in used:
                sizes[place] += size_of(shape) if re.search("slice|gather", kind) else math.inf
    return sizes


def moved(name, written, read):
    """An update writes only what it reads."""
    if re.search("update.slice|scatter", name):
        return 2 * sum(each for each in read if each < written)
    return written + sum(read)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the entry points' names")
    only = parser.parse_args().only
    card = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    placed = jax.sharding.make_single_device_sharding(card.devices[0])
    print("| estimates for an H100 | batch | launches | waits | GB moved | ms | GB of scratch |")
    print("|---" * 7 + "|")
    for name, entry in ENTRY_POINTS.items():
        if not re.search(only, name):
            continue
        shape = entry.length, *entry.draw(np.random.default_rng(0), 1).shape[1:]
        # The package sizes its chunks for the default backend.
        with mock.patch("jax.default_backend", return_value="gpu"):
            lowered = jax.jit(entry.call).lower(
                jax.ShapeDtypeStruct(shape, "float32", sharding=placed)
            )
        program = lowered.compile()
        found = np.array([costs(program.as_text(), *case) for case in CASES])
        ranges = [*(found / [1, 1, 1e9]).T, 1e3 * found @ SECONDS]
        cells = [" to ".join(dict.fromkeys(f"{round(a, 1):,g}" for a in pair)) for pair in ranges]
        scratch = program.memory_analysis().temp_size_in_bytes / 1e9
        print(f"| {name} | {entry.length:,} | {' | '.join(cells)} | {scratch:.1f} |", flush=True)


if __name__ == "__main__":
    main()
