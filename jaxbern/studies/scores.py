"""One estimate's distance from the truth."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.numerics.arrays import Numbers
from jaxbern.studies.rules import (
    NODES_PER_PANEL,
    Rule,
    log_density,
    log_truth_at,
    panel_nodes,
    support_of,
)


class Scores(NamedTuple):
    ise: Numbers
    iae: Numbers
    kl: Numbers
    errors: Numbers
    """The estimate less the truth, at the study's points."""


def score(truth: Any, rule: Rule, density: Any, repetition: Array) -> Scores:
    """The panels in which the estimate's support ends are split there, since it may jump."""
    nodes, weights, log_truth = (
        jnp.asarray(a)[repetition % len(a)] if len(a) > 1 else a[0] for a in rule[:3]
    )
    covered: Numbers = True
    if rule.edges is not None:
        edges, ends = (
            jnp.asarray(rule.edges),
            jnp.stack(list(map(jnp.asarray, support_of(density)))),
        )
        low, high = rule.bounds  # type: ignore[misc]
        slack = 4 * np.finfo(edges.dtype).eps * jnp.where(jnp.isinf(ends), 0, abs(ends))
        covered = (ends[0] <= low + slack[0]) & (ends[1] >= high - slack[1])
        ends = jnp.clip(ends, edges[0], edges[-1]).astype(edges.dtype)
        cut = jnp.sum(edges[1:-1] < ends[:, None], axis=1)
        # If both ends lie in one panel, its middle piece is counted once.
        inner = jnp.where(cut[0] == cut[1], ends[1], jnp.stack([edges[cut[0] + 1], edges[cut[1]]]))
        starts = jnp.stack([edges[cut[0]], ends[0], inner[1], ends[1]])
        stops = jnp.stack([ends[0], inner[0], ends[1], edges[cut[1] + 1]])
        extra, extra_weights = panel_nodes(jnp, starts, stops)
        panel = np.arange(len(nodes)) // NODES_PER_PANEL
        weights = jnp.append(
            jnp.where((panel == cut[0]) | (panel == cut[1]), 0, weights), extra_weights
        )
        nodes, log_truth = (
            jnp.append(nodes, extra),
            jnp.append(log_truth, log_truth_at(truth, extra)),
        )
    logs = log_density(density, jnp.concatenate([nodes, rule.points]))
    scores = from_logs(
        jnp, logs, log_truth, weights, log_truth_at(truth, rule.points), rule.edges is None
    )
    return scores._replace(kl=jnp.where(covered, scores.kl, jnp.inf))


def from_logs(
    xp: Any,
    logs: Numbers,
    log_truth: Numbers,
    weights: Numbers,
    at_points: Numbers,
    on_simplex: bool,
) -> Scores:
    """`logs` holds the estimate's log-density at the nodes, and then at the points."""
    count, used = len(weights), weights > 0
    true = xp.where(used, xp.exp(log_truth), 0)
    errors = xp.where(used, xp.exp(logs[:count]), 0) - true
    surprise = xp.where(true > 0, true * (log_truth - logs[:count]), 0)
    # The errors' integral is 0. So the shortfall is half the absolute error, wherever the estimate
    # strays; and on a simplex, which the nodes cover, adding them steadies the divergence.
    terms = errors**2, 2 * xp.maximum(-errors, 0), surprise + errors if on_simplex else surprise
    sums = (xp.sum(weights * each) for each in terms)
    return Scores(*sums, xp.exp(logs[count:]) - xp.exp(at_points))  # type: ignore[call-arg]
