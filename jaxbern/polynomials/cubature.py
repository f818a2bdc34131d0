"""Expectations under one Dirichlet distribution.

Breaking the parts off one by one makes them products of independent Beta variables, the sticks.
A product rule over the sticks is near exact for a smooth function, and poor across a jump. A
quasi-random rule is fair for both. The first is used unless the second contradicts it.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import ndtri

from jaxbern.numerics.chunks import lanes_per_chunk
from jaxbern.polynomials.gammas import cubed_normal, raised, to_shares

MAX_CUBATURE_PARTS = 13

_PRODUCT_NODES = 4096
_FINE_NODES = 48
_QUASI_RANDOM_NODES = 4096
_DISAGREEMENT = 0.01
"""In deviations of the function: a few times the quasi-random rule's error."""

Function = Callable[[Array], Any]
"""From one composition to one number."""

_Rule = tuple[Array, Array, Array]
"""What a stick takes at each node, what it leaves, and the weights."""


def for_each(rule: Callable[[Array], Array], concentration: Array) -> Array:
    """`rule` for each vector on the last axis of `concentration`, in chunks."""
    *shape, parts = concentration.shape
    size = lanes_per_chunk(_QUASI_RANDOM_NODES * parts)
    vectors = concentration.reshape(-1, parts)
    # Filling the last chunk saves compiling the rule twice.
    size = min(size, len(vectors))
    padded = jnp.pad(vectors, [(0, -len(vectors) % size), (0, 0)], constant_values=1)
    return lax.map(rule, padded, batch_size=size)[: len(vectors)].reshape(shape)


def expectation(function: Function, alpha: Array) -> Array:
    """The mean of `function` under Dirichlet(`alpha`)."""
    smooth = _smooth_expectation(function, alpha)
    values, weights = quasi_random_values(function, alpha)
    rough = jnp.sum(weights * values)
    variance = jnp.sum(weights * (values - rough) ** 2)
    return jnp.where((smooth - rough) ** 2 > _DISAGREEMENT**2 * variance, rough, smooth)


def quasi_random_values(function: Function, alpha: Array) -> tuple[Array, Array]:
    """`function` at the quasi-random rule's nodes, and their weights."""
    points, weights = _quasi_random_rule(alpha)
    return _values(function, points), weights


def _smooth_expectation(function: Function, alpha: Array) -> Array:
    """The product rule alone.

    Up to three parts each stick has a fine rule. Beyond that each has a Gauss rule, whose error on
    that stick alone is then corrected. Cubics, and the logarithms of the parts, are always exact.
    """
    sticks = len(alpha) - 1
    a, b = _sticks(alpha)
    fine = jax.vmap(_fine_rule)(a, b)
    size = min(12, int(_PRODUCT_NODES ** (1 / sticks) + 1e-9))
    coarse = fine if sticks <= 2 else jax.vmap(lambda a, b: _gauss_rule(a, b, size))(a, b)

    def on_axis(values: Array, stick: int) -> Array:
        return values.reshape(-1, *[1] * (sticks - 1 - stick))

    taken, left, weights = ([on_axis(row, k) for k, row in enumerate(each)] for each in coarse)
    values = _values(function, _assemble(taken, left))
    total = jnp.sum(functools.reduce(jnp.multiply, weights).ravel() * values)
    if sticks <= 2:
        return total
    fine_less_coarse = jax.tree.map(lambda *pair: jnp.hstack(pair), fine, (*coarse[:2], -coarse[2]))
    return total + _along_axes(function, a, b, fine_less_coarse, total)


def rough_expectation(function: Function, alpha: Array) -> Array:
    """The sum of each stick's own effect: cheap, and exact for the parts and their logarithms."""
    a, b = _sticks(alpha)
    centre = _values(function, (alpha / alpha.sum())[None])[0]
    return centre + _along_axes(function, a, b, jax.vmap(_fine_rule)(a, b), centre)


def _sticks(alpha: Array) -> tuple[Array, Array]:
    """The parameters of each stick's Beta distribution."""
    if len(alpha) > MAX_CUBATURE_PARTS:
        raise ValueError(
            f"An expectation takes at most {MAX_CUBATURE_PARTS} parts, not {len(alpha)}. "
            "Add some of the parts together first."
        )
    return alpha[:-1], lax.cumsum(alpha[1:], reverse=True)


def _along_axes(function: Function, a: Array, b: Array, rules: _Rule, centre: Array) -> Array:
    """The rules' sums of function - centre, as each stick moves with the others at their means."""
    moving = np.eye(len(a), dtype=bool)[:, :, None]
    taken = list(jnp.where(moving, rules[0][:, None], (a / (a + b))[:, None, None]))
    left = list(jnp.where(moving, rules[1][:, None], (b / (a + b))[:, None, None]))
    return jnp.sum(rules[2].ravel() * (_values(function, _assemble(taken, left)) - centre))


def _assemble(taken: list[Array], left: list[Array]) -> Array:
    """Points (nodes, parts) from what each stick takes and leaves, which all broadcast."""
    parts, rest = [], jnp.ones((), taken[0].dtype)
    for share, remainder in zip(taken, left, strict=True):
        parts.append(rest * share)
        rest = rest * remainder
    points = jnp.stack(jnp.broadcast_arrays(*parts, rest), axis=-1)
    return points.reshape(-1, len(parts) + 1)


def _values(function: Function, points: Array) -> Array:
    """`function` at each point, none of which is rounded onto a face."""
    info = jnp.finfo(points.dtype)
    return at_each(function, jnp.clip(points, info.tiny, 1 - info.epsneg)).astype(points.dtype)


def at_each(function: Function, points: Array) -> Array:
    """A user's function of one composition, at each row of `points`."""
    rule = (
        f"A function of a composition gets one vector of {points.shape[1]} shares, y[0] to "
        f"y[{points.shape[1] - 1}], and must return one number. Write it with jax.numpy."
    )
    try:
        # JAX would clamp an index past the last part, and NumPy refuses it.
        with contextlib.suppress(AttributeError, TypeError), np.errstate(all="ignore"):
            function(np.full(points.shape[1], 1 / points.shape[1], points.dtype))  # type: ignore[arg-type]
        values = jax.vmap(lambda y: jnp.asarray(function(y)))(points)
    except (IndexError, TypeError) as error:
        raise ValueError(f"{rule} This one raised {type(error).__name__}.") from error
    if values.ndim != 1:
        raise ValueError(f"{rule} This one returned shape {values.shape[1:]}.")
    return values


def _fine_rule(a: Array, b: Array) -> _Rule:
    """Nodes v, 1 - v and weights for Beta(a, b): the trapezoid rule in asinh of logit(v)."""
    small, large = _ordered(a, b)
    deviation = jnp.sqrt(1 / a + 1 / b)
    width = jnp.minimum(3 * deviation, 2.5)
    # The log-density falls by 32 like a parabola near the mode, and like a line far from it.
    near = 8 * jnp.minimum(deviation, 1.0)
    start, stop = (jnp.arcsinh((near + 32 / slope) / width) for slope in (small, large))
    steps = -start + (start + stop) * np.linspace(0, 1, _FINE_NODES, dtype=a.dtype)
    offset, mean = width * jnp.sinh(steps), small / (a + b)
    # log(1 - mean + mean exp(offset)), in a form that neither cancels nor overflows.
    capped = jnp.minimum(offset, 60.0)
    growth = jnp.log1p(mean * jnp.expm1(capped)) + (offset - capped)
    weights = jnp.exp(small * offset - (a + b) * growth) * jnp.cosh(steps)
    logit = offset + jnp.log(small / large)
    return _unmirror(a <= b, jax.nn.sigmoid(logit), jax.nn.sigmoid(-logit), weights)


def _gauss_rule(a: Array, b: Array, size: int) -> _Rule:
    """The same from the eigenvectors of the Jacobi matrix (Golub & Welsch 1969)."""
    (small, large), total = _ordered(a, b), a + b
    k = np.arange(1, size, dtype=a.dtype)
    # The matrix is L L' for a bidiagonal L, whose entries are products of ratios below 1.
    own = (small + k) / (total + 2 * k) * (total + k - 1) / (total + 2 * k - 1)
    own = jnp.append(small / total, own)
    below = k / (total + 2 * k - 1) * (large + k - 1) / (total + 2 * k - 2)
    beside = jnp.diag(jnp.sqrt(own[:-1] * below), -1)
    nodes, vectors = jnp.linalg.eigh(jnp.diag(own + jnp.pad(below, (1, 0))) + beside + beside.T)
    return _unmirror(a <= b, nodes, 1 - nodes, vectors[0] ** 2)


def _ordered(a: Array, b: Array) -> tuple[Array, Array]:
    # At a tie, minimum and maximum would each share their derivative between the two.
    return jnp.where(a <= b, a, b), jnp.where(a <= b, b, a)


def _unmirror(direct: Array, v: Array, rest: Array, weights: Array) -> _Rule:
    return jnp.where(direct, v, rest), jnp.where(direct, rest, v), weights / weights.sum()


@jax.jit
def _quasi_random_rule(alpha: Array) -> tuple[Array, Array]:
    normal, log_uniform = (jnp.asarray(each, alpha.dtype) for each in _sobol(len(alpha)))
    gammas, log_weights = cubed_normal(raised(alpha)[:, None], normal)
    weights = jnp.exp(sum(log_weights))
    return to_shares(gammas, alpha[:, None], log_uniform), weights / weights.sum()


@functools.cache
def _sobol(parts: int) -> tuple[np.ndarray, np.ndarray]:
    # Importing scipy.stats takes a third of a second, which most programs need not pay.
    from scipy.stats.qmc import Sobol

    uniform = Sobol(2 * parts, seed=0).random(_QUASI_RANDOM_NODES)
    centred = (np.floor(uniform * _QUASI_RANDOM_NODES) + 0.5) / _QUASI_RANDOM_NODES
    return ndtri(centred.T[:parts]), np.log(centred.T[parts:])
