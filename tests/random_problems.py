"""Seeded random fits, judged against SciPy. `scripts/check_accuracy.py` runs thousands."""

import dataclasses

import numpy as np
from scipy import special, stats

import jaxbern as jb
from tests import reference

KINDS = ["mean", "variance", "quantile", "log", "exp"]
SIDES = ["value", "value", "value", "at_least", "at_most", "between"]


@dataclasses.dataclass
class Outcome:
    feasible: bool
    on_edge: bool
    violation: float = 0.0
    excess: float = 0.0
    """How far S is above the reference's, as a share of what is allowed."""
    compared: bool = False
    fault: str = ""


def draw_form(rng):
    """An order and the kinds of constraint: what a compilation depends on."""
    order = int(rng.choice([rng.integers(2, 12), rng.integers(2, 41), rng.integers(2, 101)]))
    form = [(str(rng.choice(KINDS)), str(rng.choice(SIDES))) for _ in range(rng.integers(0, 4))]
    if any(kind == "variance" for kind, _ in form):
        others = [entry for entry in form if entry[0] != "variance"][:1]
        form = [("mean", "value"), next(entry for entry in form if entry[0] == "variance"), *others]
    return order, form


def draw_data(rng, n):
    shape = rng.integers(6)
    u = rng.beta(*np.exp(rng.uniform(-1.2, 3, 2)), n)
    if shape == 0:
        u = np.where(rng.random(n) < 0.4, rng.beta(30, 70, n), rng.beta(60, 15, n))
    elif shape == 1:
        steps = rng.choice([5, 20, 100])
        u = np.round(u * steps) / steps
    elif shape == 2:
        u = rng.choice(rng.random(rng.integers(1, 7)), n)
    elif shape == 3:
        u = rng.random(n) ** rng.uniform(3, 12)
    return u


def draw_constraints(rng, order, form, u, support, dtype):
    """Constraints in the data's units, their rows on the unit scale, and where the targets lie."""
    low, width = support[0], support[1] - support[0]
    a, b = reference.beta_shapes(order)
    place = rng.choice(["data", "inside", "edge", "near", "anywhere"], p=[0.3, 0.2, 0.2, 0.2, 0.1])
    weights = np.histogram(u, order, (0, 1))[0] / len(u)
    if place != "data":
        weights = rng.dirichlet(np.full(order, rng.choice([0.1, 1])))
    if place in ["edge", "near"]:
        j, share = rng.choice([0, order - 1, rng.integers(order)]), rng.choice([1, rng.random()])
        ends = np.eye(order)[[j, rng.choice([min(j + 1, order - 1), order - 1 - j])]]
        weights = np.array([share, 1 - share]) @ ends

    def nudge():
        if place == "anywhere":
            return rng.normal() * 0.1
        return rng.choice([-1, 1]) * 10 ** rng.uniform(-10, -3) if place == "near" else 0.0

    constraints, rows, centre = [], [], None
    for kind, side in form:
        before, after = rng.choice([0, 0.02], 2) * rng.random(2)
        offsets = {"value": [0, 0], "at_least": [0, np.inf], "at_most": [-np.inf, 0]}
        offsets = np.array(offsets.get(side, [-before, after])) + nudge()
        if kind == "quantile":
            point = np.clip(weights @ a / (order + 1) + rng.normal() * 0.03, 0.002, 0.998)
            probability = dtype(np.clip(reference.cdf_design(point, order) @ weights, 1e-4, 0.9999))
            limits = (low + width * (point + offsets)).astype(dtype)
            cdfs = reference.cdf_design(np.clip((limits.astype(float) - low) / width, 0, 1), order)
            p = float(probability)
            if side == "value":
                rows.append((cdfs[0], p, p))
            else:
                pair = [(cdfs[0], -np.inf, p), (cdfs[1], p, np.inf)]
                rows += [row for row, limit in zip(pair, limits, strict=True) if np.isfinite(limit)]
            build, arguments = jb.Quantile, [probability]
        else:
            build, arguments, origin, unit = jb.Expectation, [], 0.0, 1.0
            if kind == "mean":
                build, row, origin, unit = jb.Mean, a / (order + 1), low, width
            elif kind == "variance":
                components = stats.beta(a, b)
                build, unit = jb.Variance, width**2
                row = components.var() + (components.mean() - centre) ** 2
                offsets = np.where(np.isinf(offsets), offsets, np.maximum(offsets / 10, -1e-5))
            elif kind == "log":
                row = (special.digamma(a) - special.digamma(order + 1)) / 5
                arguments = [lambda x: np.log((x.astype(float) - low) / width) / 5]
            else:
                row = special.hyp1f1(a, order + 1, -3.0)
                arguments = [lambda x: np.exp(-3 * (x - low) / width)]
            limits = (origin + unit * (row @ weights + offsets)).astype(dtype)
            rows.append((row, *(limits.astype(float) - origin) / unit))
            centre = rows[-1][1] if centre is None and kind == "mean" else centre
        names = {"between": {"at_least": 0, "at_most": 1}}.get(side, {side: int(side == "at_most")})
        constraints.append(build(*arguments, **{name: limits[k] for name, k in names.items()}))
    matrix, lower, upper = (np.array([row[k] for row in rows], float) for k in range(3))
    return constraints, (matrix.reshape(-1, order), lower, upper), place


def clearly_feasible(matrix, lower, upper, margin=1e-6):
    """Whether the rows can be met however the targets move by `margin`."""
    corners = np.array(np.meshgrid(*[[-margin, margin]] * len(lower))).reshape(len(lower), -1).T
    return all(reference.least_violation(matrix, lower + d, upper + d) < 1e-12 for d in corners)


def judge(rng, order, form, dtype, n=None):
    """Draw one problem of this form, fit it, and compare."""
    n = n or int(np.exp(rng.uniform(np.log(5), np.log(5000))))
    support = [(0.0, 1.0), (-3.0, 5.0), (0.0, 1024.0)][rng.integers(3)]
    x = (support[0] + (support[1] - support[0]) * draw_data(rng, n)).astype(dtype)
    u = (x.astype(float) - support[0]) / (support[1] - support[0])
    constraints, rows, place = draw_constraints(rng, order, form, u, support, dtype)
    outcome = Outcome(feasible=True, on_edge=place in ["edge", "near"])
    try:
        fit = jb.fit(x, support, order, "wls", constraints)
    except ValueError as error:
        outcome.feasible = False
        if "cannot be met" not in str(error) or clearly_feasible(*rows):
            outcome.fault = f"refused: {error}"
        return outcome

    allowed_violation, allowed_excess = (1e-9, 1e-6) if dtype == np.float64 else (1e-5, 1e-3)
    weights = np.asarray(fit.density.weights, float)
    factor, total = reference.weighted_residuals(u, order)
    objective = np.sum((factor @ weights) ** 2)
    rival = reference.least_squares(factor, *rows)
    least = np.sum((factor @ rival) ** 2)
    allowance = allowed_excess * least + 1e-14
    outcome.violation = max(reference.violation(weights, *rows), abs(weights.sum() - 1))
    # A rival that misses an edge target has solved an easier problem.
    if reference.violation(rival, *rows) < 1e-12:
        outcome.compared = True
        outcome.excess = (objective - least) / allowance
    if weights.min() < 0 or not outcome.violation <= allowed_violation:
        outcome.fault = f"violates a constraint by {outcome.violation:.2g}"
    elif outcome.violation > 1e-6 and reference.least_violation(*rows) > 1e-6:
        outcome.fault = "accepted an infeasible target"
    elif not outcome.excess <= 1:
        outcome.fault = f"S / total is {objective:.9g}, against {least:.9g}"
    elif not abs(float(fit.objective) / total - objective) <= allowance:
        outcome.fault = f"reports {float(fit.objective) / total:.9g} for {objective:.9g}"
    return outcome
