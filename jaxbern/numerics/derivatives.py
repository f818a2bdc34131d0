"""Which derivative a result has: another function's, none, or an error."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbern.numerics.arrays import is_float, is_traced, moves
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.lanes import each_lane


def gate(ok: Array, tree: Any) -> Any:
    """`tree`, through which no derivative passes, not even a NaN, unless `ok`.

    `ok` matches the leading axes of the leaves.
    """

    def of_leaf(leaf: Any) -> Any:
        if not is_traced(leaf) or not is_float(leaf):
            return leaf
        passes = jnp.expand_dims(ok, range(jnp.ndim(ok), leaf.ndim))
        return lax.select(jnp.broadcast_to(passes, leaf.shape), leaf, lax.stop_gradient(leaf))

    return jax.tree.map(of_leaf, tree)


def with_derivative(
    result: Any, ok: Array, function: Callable[..., Any], *args: Any, elements: int
) -> Any:
    """`result`, with the derivatives of `function(*args)` if `ok`, and with zero ones if not.

    `function` is as for `each_lane`, and gives the same values. It runs only for a derivative.
    """
    if not is_traced(args):
        return result
    gated = each_lane(lambda ok, args: gate(ok, function(*gate(ok, args))), elements)
    # A caller's scan would drop a bare custom rule before a second derivative.
    return each_lane(functools.partial(_attach, gated), 0)(lax.stop_gradient(result), ok, args)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _attach(function: Callable[..., Any], result: Any, ok: Array, args: Any) -> Any:
    return result


def _attach_jvp(function: Callable[..., Any], primals: Any, tangents: Any) -> Any:
    _, ok, args = primals
    leaves, structure = jax.tree.flatten(args)
    moving = {k: each for k, each in enumerate(jax.tree.leaves(tangents[2])) if moves(each)}

    def of_moving(moved: dict[int, Array]) -> Any:
        merged = [moved.get(k, leaf) for k, leaf in enumerate(leaves)]
        return function(ok, jax.tree.unflatten(structure, merged))

    change = jax.jvp(of_moving, ({k: leaves[k] for k in moving},), (moving,))[1]
    return _attach(function, *primals), change


_attach.defjvp(entry_point(_attach_jvp), symbolic_zeros=True)


@jax.custom_jvp
def constant(args: Any) -> Any:
    """`args`, which it is an error to differentiate."""
    return args


def _refuse_derivative(primals: Any, tangents: Any) -> Any:
    if moves(tangents):
        raise NotImplementedError(
            "A sampler, a Monte Carlo summary or the result of minimize has no derivative. Pass "
            "its inputs through jax.lax.stop_gradient."
        )
    return primals[0], tangents[0]


constant.defjvp(_refuse_derivative, symbolic_zeros=True)
