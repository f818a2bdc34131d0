"""One estimate's distance from the truth. On a simplex, densities can pass float32's range."""

from types import ModuleType
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.distributions.foreign import continuous_of, log_density, masses_of, support_of
from jaxbern.numerics.arrays import Numbers
from jaxbern.studies.rules import NODES_PER_PANEL, Rule, log_truth_at, panel_nodes


class Scores(NamedTuple):
    ise: Numbers
    iae: Numbers
    kl: Numbers
    errors: Numbers
    """The estimate less the truth, at the study's points."""


def score(truth: Any, rule: Rule, density: Any, repetition: Array) -> Scores:
    rule, covered = rule.slice(jnp, repetition), jnp.array(True)
    if rule.edges is not None:
        rule, covered = _split_at_ends(truth, rule, jnp.array(support_of(continuous_of(density))))
    logs = log_density(density, jnp.concatenate([rule.nodes, rule.points]))
    # A transformed distribution may not know its support, and is then NaN outside it.
    logs = jnp.where(jnp.isnan(logs) & (logs > -jnp.inf).any(), -jnp.inf, logs)
    scores = from_logs(jnp, rule, logs, log_truth_at(truth, rule.points), masses_of(density))
    return scores._replace(kl=jnp.where(covered, scores.kl, jnp.inf))


def _split_at_ends(truth: Any, rule: Rule, ends: Array) -> tuple[Rule, Array]:
    """The rule split where the estimate may jump, and whether that support holds the truth's."""
    edges, (low, high) = jnp.asarray(rule.edges), jnp.asarray(rule.bounds)
    slack = 4 * np.finfo(edges.dtype).eps * jnp.where(jnp.isinf(ends), 0, abs(ends))
    covered = (ends[0] <= low + slack[0]) & (ends[1] >= high - slack[1])
    ends = jnp.clip(ends, edges[0], edges[-1]).astype(edges.dtype)
    cut = jnp.sum(edges[1:-1] < ends[:, None], axis=1)
    # If both ends lie in one panel, its middle piece is counted once.
    inner = jnp.where(cut[0] == cut[1], ends[1], jnp.stack([edges[cut[0] + 1], edges[cut[1]]]))
    starts = jnp.stack([edges[cut[0]], ends[0], inner[1], ends[1]])
    stops = jnp.stack([ends[0], inner[0], ends[1], edges[cut[1] + 1]])
    nodes, weights = panel_nodes(jnp, starts, stops)
    panel = np.arange(len(rule.nodes)) // NODES_PER_PANEL
    kept = jnp.where((panel == cut[0]) | (panel == cut[1]), -jnp.inf, rule.log_roots)
    return rule._replace(
        nodes=jnp.append(rule.nodes, nodes),
        log_roots=jnp.append(kept, jnp.log(weights) / 2),
        log_truth=jnp.append(rule.log_truth, log_truth_at(truth, nodes)),
    ), covered


def from_logs(
    xp: ModuleType,
    rule: Rule,
    logs: Numbers,
    at_points: Numbers,
    point_masses: tuple[Numbers, Numbers],
    signs: Numbers | None = None,
) -> Scores:
    """`logs` holds the estimate's log-density at one slice's nodes, and then at the points.

    An estimate that comes with `signs` may be negative, and need not have area 1.
    """
    count, roots = len(rule.nodes), xp.exp(rule.log_roots)
    # A node that rounding put on a pole is passed over.
    used = (rule.log_roots > -np.inf) & (rule.log_truth < np.inf) & (logs[:count] != np.inf)
    true = xp.where(used, xp.exp(rule.log_truth + rule.log_roots), 0)
    own, at_own = xp.where(used, xp.exp(logs[:count] + rule.log_roots), 0), xp.exp(logs[count:])
    surprise = xp.where(true > 0, true * (rule.log_truth - logs[:count]), 0)
    if signs is None:
        # The errors' integral is then 0. So the shortfall is half the absolute error, wherever the
        # estimate strays; and where the nodes cover a simplex, adding them steadies the divergence.
        errors = own - true
        absolute = 2 * xp.maximum(-errors, 0)
        surprise += errors if rule.edges is None else 0
    else:
        errors, at_own = signs[:count] * own - true, signs[count:] * at_own
        absolute, surprise = (
            abs(errors),
            xp.where((signs[:count] < 0) & (true > 0), np.inf, surprise),
        )
    ise, kl = xp.sum(errors**2) + rule.pole, xp.sum(xp.where(roots > 0, roots * surprise, 0))
    shortfall, excess, divergence = _compare_masses(xp, rule.point_masses, point_masses)
    iae = xp.sum(roots * absolute) + shortfall + (shortfall if signs is None else excess)
    return Scores(ise, iae, kl + divergence, at_own - xp.exp(at_points))


def _compare_masses(
    xp: ModuleType, truth: tuple[Numbers, Numbers], estimate: tuple[Numbers, Numbers]
) -> tuple[Numbers, Numbers, Numbers]:
    """How much the estimate's point masses fall short of the truth's, how much they exceed them,
    and their terms of the Kullback-Leibler divergence."""
    (values, true), (own_values, own) = truth, estimate
    matched = xp.sum((values[:, None] == own_values.astype(values.dtype)) * own, axis=1)
    common = xp.minimum(true, matched).sum()
    divergence = xp.sum(xp.where(true > 0, true * xp.log(true / matched), 0))
    return true.sum() - common, own.sum() - common, divergence
