"""Users' functions, in a form that can be passed into compiled code and recognised again.

A function's identity would not do: a new lambda would compile anew, and an old one may read a
variable that has changed.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun
from jax.tree_util import Partial

from jaxbern.numerics.arrays import is_traced


class Program:
    """A traced function, equal to any other that computes the same.

    `operands` are the arrays that it closes over and that a call must pass back first: those that
    are traced or, with `lift`, all of them.
    """

    def __init__(self, function: Callable[..., Any], *examples: Any, lift: bool = False) -> None:
        # The wrapper keeps JAX from answering with an earlier trace.
        traced, self.shapes = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*examples)
        self._jaxpr, self._examples = traced.jaxpr, examples
        self._fixed = [None if lift or is_traced(each) else each for each in traced.consts]
        self.operands = [jnp.asarray(each) for each in traced.consts if lift or is_traced(each)]
        self.parts = list(_nested(traced.eqns))
        digest = hashlib.sha256(f"{self._jaxpr}{jax.tree.structure(self.shapes)}".encode())
        for each in [
            *self._fixed,
            *(c for part in self.parts for c in getattr(part, "consts", ())),
        ]:
            is_key = each is not None and jnp.issubdtype(each.dtype, jax.dtypes.prng_key)
            digest.update(
                b"-"
                if each is None
                else np.asarray(jax.random.key_data(each) if is_key else each).tobytes()
            )
        self._digest = digest.digest()

    def __call__(self, operands: list[Array], *arrays: Array) -> Any:
        """It works in the precision in which it was traced, and answers in that of `arrays`."""
        rest = iter(operands)
        constants = [next(rest) if each is None else each for each in self._fixed]
        own = (a.astype(example.dtype) for a, example in zip(arrays, self._examples, strict=True))
        results = jaxpr_as_fun(ClosedJaxpr(self._jaxpr, constants))(*own)
        results = [each.astype(arrays[0].dtype) for each in results]
        return jax.tree.unflatten(jax.tree.structure(self.shapes), results)

    def largest_array(self) -> int:
        steps = (step for part in [self._jaxpr, *self.parts] for step in part.eqns)
        return max([1, *(getattr(each.aval, "size", 0) for step in steps for each in step.outvars)])

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._digest == other._digest


def as_pytree(function: Callable[..., Any], *examples: Any, lift: bool = False) -> Partial:
    """`function`, as a pytree whose leaves are its program's operands."""
    program = Program(function, *examples, lift=lift)
    # A compilation keeps the program, which must not keep tracers or data alive.
    operands, program.operands = program.operands, []
    return Partial(program, operands)


def _nested(steps: Any) -> Iterator[Any]:
    for step in steps:
        for parameter in jax.tree.leaves(step.params):
            if isinstance(parameter, ClosedJaxpr | Jaxpr):
                yield parameter
                yield from _nested(parameter.eqns)
