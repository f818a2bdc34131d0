"""Judge seeded random fits against SciPy's LP and NNLS solvers.

Run from the repository's root: python -m scripts.check_accuracy [--float32]
"""

import argparse

import jax
import numpy as np

from tests.random_problems import draw_form, judge

LARGE_EVERY = 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forms", type=int, default=100, help="orders and kinds of constraint")
    parser.add_argument("--each", type=int, default=20, help="problems of each form")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--float32", action="store_true")
    args = parser.parse_args()
    jax.config.update("jax_enable_x64", not args.float32)
    dtype = np.float32 if args.float32 else np.float64

    outcomes = []
    for number in range(args.forms):
        order, form = draw_form(np.random.default_rng([args.seed, number]))
        for case in range(args.each):
            n = 10**6 if case == 0 and number % LARGE_EVERY == LARGE_EVERY - 1 else None
            rng = np.random.default_rng([args.seed, number, case + 1])
            outcomes.append(judge(rng, order, form, dtype, n))
            if outcomes[-1].fault:
                print(f"{number}.{case}, order {order}, {form}: {outcomes[-1].fault}", flush=True)
        jax.clear_caches()

    faults = sum(bool(outcome.fault) for outcome in outcomes)
    print(f"{len(outcomes):,} problems in {dtype.__name__}: {faults} faults")
    print(f"  infeasible: {sum(not outcome.feasible for outcome in outcomes)}")
    print(f"  targets on or near the edge: {sum(outcome.on_edge for outcome in outcomes)}")
    print(f"  compared with NNLS, which met the targets too: {sum(o.compared for o in outcomes)}")
    print(f"  worst violation: {max(outcome.violation for outcome in outcomes):.2g}")
    print(f"  worst excess of S, over its allowance: {max(o.excess for o in outcomes):.2g}")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
