"""`regress` on real data: cross-validated log-density, CRPS and coverage, against its peers."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.regression_peers import jaxbern, peers_for
from scripts.benchmarks.compositions import DATA

FOLDS, POSITIVE, UNIT = 5, (0, np.inf), (0, 1)
TEXTURE = ["sand", "silt", "clay"]


class Task(NamedTuple):
    response: str | list[str]
    covariates: list[str] | None = None
    """All the other columns, by default."""
    support: tuple | None = None
    cell: float = 0.0
    """Where the response has masses, a row is scored by the probability of a cell this wide."""


TASKS = {
    "motorcycle": Task("accel"),
    "engel": Task("foodexp", support=POSITIVE),
    "faithful": Task("eruptions", support=POSITIVE),
    "concrete": Task("strength", support=POSITIVE),
    "gasoline_yield": Task("yield", ["batch", "temp"], UNIT),
    "reading_skills": Task("accuracy1", ["dyslexia", "iq"], UNIT, 0.01),
    "loss_aversion": Task("invest", support=UNIT, cell=0.01),
    "arctic_lake": Task(TEXTURE),
    "gemas_texture": Task(TEXTURE),
}


def load(name, folder):
    task, frame = TASKS[name], pd.read_csv(folder / f"{name}.csv", dtype={"batch": str}).dropna()
    y = frame[task.response].to_numpy(float)
    frame = frame[task.covariates] if task.covariates else frame.drop(columns=task.response)
    if y.ndim == 1:
        return y, frame
    # The peers cannot score a zero, and no method a country's only row.
    kept = (y.min(axis=1) > 0) & (frame.duplicated(keep=False) | (name != "gemas_texture"))
    return y[kept] / y[kept].sum(axis=1, keepdims=True), frame[kept]


def split(frame, seed):
    """Folds that spread each category, so that none is unseen."""
    shuffled = frame.reset_index(drop=True).sample(frac=1, random_state=seed)
    ordered = shuffled.sort_values(list(frame.select_dtypes(exclude="number")), kind="stable")
    return np.argsort(ordered.index) % FOLDS


def score(predicted, y, task, grid):
    """Each row's log-density or log-probability, CRPS, and share within the central 90%."""
    if y.ndim == 2:
        return [predicted.logpdf(y), *np.full((2, len(y)), np.nan)]
    below, above = (np.asarray(predicted.cdf(y + side * task.cell / 2), float) for side in (-1, 1))
    logs, inside = predicted.logpdf(y), abs(below - 0.5) <= 0.45
    if task.cell:
        below, above = np.where(y == 0, 0, below), np.where(y == 1, 1, above)
        chance = np.maximum(above - below, 1e-12)
        logs, inside = np.log(chance), (above.clip(0.05, 0.95) - below.clip(0.05, 0.95)) / chance
    crps = np.trapezoid((predicted.cdf(grid[:, None]) - (grid[:, None] >= y)) ** 2, grid, axis=0)
    return [logs, crps, inside]


def held_out(method, name, folder, seeds):
    task, (y, frame) = TASKS[name], load(name, folder)
    grid = np.linspace(y.min() - np.ptp(y) / 2, y.max() + np.ptp(y) / 2, 1000)
    scores = np.zeros((3, len(y)))
    for seed in seeds:
        for out in split(frame, seed) == np.arange(FOLDS)[:, None]:
            predicted = method(y[~out], frame[~out], task.support)(frame[out])
            scores[:, out] += score(predicted, y[out], task, grid)
    return scores / len(seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TASKS))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2], help="one for each split")
    options, leads, covered = parser.parse_args(), [], []
    for name in options.names:
        methods = [jaxbern, *peers_for(load(name, options.data)[0], TASKS[name].support)]
        scores = np.stack([held_out(each, name, options.data, options.seeds) for each in methods])
        gaps = scores[0, 0] - scores[1 + np.nanargmax(scores[1:, 0].mean(axis=1)), 0]
        print(f"{name}: {gaps.mean():+.3f} ± {gaps.std() / len(gaps) ** 0.5:.3f} on the best peer")
        for method, (logs, crps, inside) in zip(methods, scores.mean(axis=2), strict=True):
            print(f"  {method.__name__:<28}{logs:9.3f}   CRPS {crps:<9.4g} coverage {inside:.3f}")
        leads.append(gaps.mean())
        covered.extend(scores[0, 2])
    print(f"Mean lead {np.mean(leads):.3f}. Pooled coverage of 90%: {np.nanmean(covered):.3f}")


if __name__ == "__main__":
    main()
