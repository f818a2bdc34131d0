"""What each part of the default fit adds: the MISE without it, over the MISE with everything."""

import argparse

import jax
import numpy as np
from scipy import stats

from experiments.truths import MARRON_WAND, TUNING
from jaxbern.fitting.reading import read_problem
from jaxbern.methods.smooth.estimator import DefaultFit
from jaxbern.methods.smooth.steps import Recipe

SIZES, LARGE = (100, 5000), 10**6
KINDS = ("parametric", "processes", "mixtures")


def recipes(each_member):
    whole = Recipe()
    yield "the fine members", whole._replace(fine=None)
    yield "the details", whole._replace(details=False)
    for kind in KINDS:
        yield f"all {kind}", whole._replace(usual=whole.usual._replace(**{kind: ()}))
        members = getattr(whole.usual, kind)
        for member in members * each_member:
            others = tuple(other for other in members if other is not member)
            yield str(member), whole._replace(usual=whole.usual._replace(**{kind: others}))


def mise(recipe, cases):
    def error(truth, x):
        problem = read_problem(x, truth.support)
        # One size of grid compiles once.
        heights = DefaultFit(problem, recipe=recipe).fit().density.pdf(np.resize(truth.grid, 2048))
        return truth.squared_error(np.asarray(heights)[: len(truth.grid)])

    jax.clear_caches()
    return np.array([np.nanmean([error(truth, x) for x in samples]) for truth, samples in cases])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=10)
    parser.add_argument("--each-member", action="store_true", help="about a minute for each")
    arguments, rng = parser.parse_args(), np.random.default_rng(2)
    plan = [(truth, n) for n in SIZES for truth in (TUNING | MARRON_WAND).values()]
    plan += [(truth, LARGE) for truth in MARRON_WAND.values()]
    cases = [
        (truth, [truth.sample(rng, n) for _ in range(1 if n == LARGE else arguments.repetitions)])
        for truth, n in plan
    ]
    sizes, whole = np.array([n for _, n in plan]), mise(Recipe(), cases)
    print(f"Geometric mean at n = {np.unique(sizes).tolist()}, and the worst case; without")
    for name, recipe in recipes(arguments.each_member):
        ratios = mise(recipe, cases) / whole
        means = [stats.gmean(ratios[sizes == n]) for n in np.unique(sizes)]
        print(*(f"{a:6.3f}" for a in (*means, ratios.max())), name, flush=True)


if __name__ == "__main__":
    main()
