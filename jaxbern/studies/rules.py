"""Where a study compares an estimate with the truth: quadrature rules that follow the truth."""

import functools
import math
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.distributions.foreign import continuous_of, log_density, masses_of, support_of
from jaxbern.numerics.arrays import Numbers
from jaxbern.numerics.precision import unresolved

NODES_PER_PANEL = 6
_PILOT = 2**16
_STEPS_OUT = np.array([0.02, 0.1, 0.4, 2, 20])
"""Edges beyond the truth, for an estimate that spills over, in units of the truth's width."""

_TOLERANCE = 1e-7
_MOST_HALVINGS = 14
_RANDOM_NODES = 2048
_REMEDY = 'Rescale it, or set jax.config.update("jax_enable_x64", True).'


class Rule(NamedTuple):
    """Repetition r uses the nodes of slice r modulo their number."""

    nodes: Numbers
    """Shape (slices, nodes), with a last axis over the parts for compositions."""
    log_roots: Numbers
    """Half the logarithms of the weights."""
    log_truth: Numbers
    edges: Numbers | None
    """For one variable, the panels' edges."""
    bounds: Numbers | None
    """And the ends of the truth's support."""
    points: Numbers
    """Where bias and deviation are measured."""
    pole: Numbers
    """Infinity if the truth's square has no integral, and otherwise 0."""
    point_masses: tuple[Numbers, Numbers]
    """The truth's: their values and probabilities. The rest is of its continuous part."""

    def slice(self, xp: ModuleType, repetition: Numbers) -> "Rule":
        index = repetition % len(self.nodes) if len(self.nodes) > 1 else 0
        nodes, log_roots, log_truth = (xp.asarray(array)[index] for array in self[:3])
        return self._replace(nodes=nodes, log_roots=log_roots, log_truth=log_truth)


def log_truth_at(truth: Any, x: Array) -> Array:
    """A transformed distribution may not know its support, and is then NaN outside it."""
    logs = log_density(truth, x)
    return jnp.where(jnp.isnan(logs), -jnp.inf, logs)


def panel_nodes(xp: ModuleType, starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
    """Gauss-Legendre nodes and weights on each panel, flattened."""
    nodes, weights = (
        a.astype(starts.dtype) for a in np.polynomial.legendre.leggauss(NODES_PER_PANEL)
    )
    halves = (ends - starts)[:, None] / 2
    return (starts[:, None] + halves * (1 + nodes)).ravel(), (halves * weights).ravel()


@functools.lru_cache(maxsize=16)
@np.errstate(all="ignore")
def make_rule(truth: Any, n: int, dtype: np.dtype) -> Rule:
    """An estimate from more rows can be rougher, and so gets more panels."""
    continuous, point_masses = continuous_of(truth), jax.tree.map(np.asarray, masses_of(truth))
    pilot = np.asarray(jax.jit(lambda: continuous.sample(jax.random.key(0), (_PILOT,)))(), float)
    compiled = jax.jit(functools.partial(log_truth_at, truth))

    def log_truth(x: np.ndarray) -> np.ndarray:
        # One size compiles once.
        padded = np.resize(x, (2 ** max(13, len(x).bit_length()), *x.shape[1:])).astype(dtype)
        return np.asarray(compiled(padded), float)[: len(x)]

    low, high = np.quantile(pilot, [0.01, 0.99], axis=0)
    if np.any(unresolved(low, high, dtype)):
        raise ValueError(f"{dtype} cannot resolve the truth. {_REMEDY}")
    panels, edges, bounds, slices, pole = math.ceil(4 * n**0.25), None, None, 1, False
    if not truth.event_shape:
        edges = _refined(_line_edges(pilot, support_of(continuous), panels), log_truth, dtype)
        nodes, weights = panel_nodes(np, edges[:-1], edges[1:])
        points = np.linspace(np.quantile(pilot, 0.001), np.quantile(pilot, 0.999), 65)
        bounds = _bounds(nodes, log_truth(nodes) > -np.inf, support_of(continuous))
        # A pole of x^-1/2 or steeper rises tenfold as the distance falls a hundredfold.
        near = bounds + (high - low) * np.outer([1e-2, 1e-4], [1, -1])
        farther, nearer = log_truth(near.ravel()).reshape(2, 2)
        pole, logs = bool(np.any(nearer - farther > 0.995 * np.log(10))), np.log(weights)
    elif pilot.shape[1] <= 3:
        (nodes, weights), points = _stick_rule(pilot, panels // 2 + 2), pilot[:200]
        logs = np.log(weights)
    else:
        nodes, slices, points = _defensive_draws(pilot), _PILOT // _RANDOM_NODES, pilot[:200]
        mixture = np.logaddexp(np.log(3) + log_truth(nodes), math.lgamma(pilot.shape[1]))
        logs = -np.log(_RANDOM_NODES / 4) - mixture
        if np.max(log_truth(nodes)) > np.log(np.finfo(dtype).max) / 2:
            raise ValueError(f"{dtype} cannot hold the square of the truth's density. {_REMEDY}")
    nodes, roots, heights = (
        a.reshape(slices, -1, *a.shape[1:]) for a in (nodes, logs / 2, log_truth(nodes))
    )
    return jax.tree.map(
        lambda array: array.astype(dtype),
        Rule(nodes, roots, heights, edges, bounds, points, np.where(pole, np.inf, 0), point_masses),
    )


def _inner_edges(values: np.ndarray, panels: int) -> np.ndarray:
    """Quantiles that crowd toward the tails, as far as the most extreme values."""
    levels = np.sin(np.linspace(0, np.pi / 2, panels + 1)) ** 2
    return np.quantile(values, np.r_[levels, levels[1] / 16, 1 - levels[1] / 16])


def _line_edges(pilot: np.ndarray, support: tuple[Any, Any], panels: int) -> np.ndarray:
    edges, width = [_inner_edges(pilot, panels)], np.ptp(np.quantile(pilot, [0.01, 0.99]))
    for side, bound, last in [(-1, support[0], pilot.min()), (1, support[1], pilot.max())]:
        near = abs(float(bound) - last) < width
        steps = _STEPS_OUT if near else _STEPS_OUT[1:]
        edges += [(float(bound) if near else last) + side * width * steps, np.array([bound], float)]
    joined = np.concatenate(edges)
    return np.unique(joined[np.isfinite(joined)])


def _refined(edges: np.ndarray, log_truth: Any, dtype: np.dtype) -> np.ndarray:
    """`edges`, with panels halved until halving no longer changes their share of the truth."""

    def masses(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        nodes, weights = panel_nodes(np, starts, ends)
        return np.sum((weights * np.exp(log_truth(nodes))).reshape(-1, NODES_PER_PANEL), axis=1)

    tolerance = max(_TOLERANCE, 10 * np.finfo(dtype).eps)
    for _ in range(_MOST_HALVINGS):
        starts, ends = edges[:-1], edges[1:]
        middles = (starts + ends) / 2
        change = masses(starts, middles) + masses(middles, ends) - masses(starts, ends)
        resolved = ends - starts > 1e3 * np.finfo(dtype).eps * abs(middles)
        edges = np.union1d(edges, middles[(abs(change) > tolerance) & resolved][:200])
    return edges


def _bounds(nodes: np.ndarray, positive: np.ndarray, declared: tuple[Any, Any]) -> np.ndarray:
    """The declared support, or less where the density is 0 inside it."""
    ends, first, last = np.array(declared, float), nodes[positive][0], nodes[positive][-1]
    empty = nodes[(nodes > ends[0]) & (nodes < ends[1]) & ~positive]
    return np.where([np.any(empty < first), np.any(empty > last)], [first, last], ends)


def _stick_rule(pilot: np.ndarray, panels: int) -> tuple[np.ndarray, np.ndarray]:
    """A product rule in each part's share of what the earlier ones leave."""
    nodes, weights = np.ones((1, 1)), np.ones(1)
    for part in range(pilot.shape[1] - 1):
        shares = pilot[:, part] / np.maximum(pilot[:, part:].sum(axis=1), 1e-300)
        edges = np.unique(np.r_[0, _inner_edges(shares, panels).clip(1e-4, 1 - 1e-4), 1])
        cuts, widths = panel_nodes(np, edges[:-1], edges[1:])
        weights = np.outer(weights * nodes[:, -1], widths).ravel()
        nodes, cuts = np.repeat(nodes, len(cuts), axis=0), np.tile(cuts, len(nodes))
        nodes = np.column_stack([nodes[:, :-1], nodes[:, -1] * cuts, nodes[:, -1] * (1 - cuts)])
    return nodes, weights


def _defensive_draws(pilot: np.ndarray) -> np.ndarray:
    """Draws of the truth, with every fourth uniform, for where an estimate may stray."""
    nodes = np.maximum(pilot, 1e-30)
    nodes[::4] = np.random.default_rng(0).dirichlet(np.ones(pilot.shape[1]), len(nodes[::4]))
    return nodes
