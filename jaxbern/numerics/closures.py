"""Users' functions, in a form that can be passed into compiled code."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.tree_util import Partial

from jaxbern.numerics.arrays import is_traced


def as_pytree(function: Callable[..., Any], *examples: jax.ShapeDtypeStruct) -> Partial:
    """`function`, as a pytree whose leaves are the tracers that it closes over.

    It is traced here, and so works in the precision of `examples` wherever it is called. Its
    results are converted to the precision of its arguments.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    program, structure = traced.jaxpr, jax.tree.structure(shapes)
    fixed = [None if is_traced(constant) else constant for constant in traced.consts]

    def apply(tracers: list[Any], *arrays: Array) -> Any:
        rest = iter(tracers)
        constants = [next(rest) if constant is None else constant for constant in fixed]
        own = (array.astype(example.dtype) for array, example in zip(arrays, examples, strict=True))
        results = jaxpr_as_fun(ClosedJaxpr(program, constants))(*own)
        return jax.tree.unflatten(structure, [each.astype(arrays[0].dtype) for each in results])

    return Partial(apply, [constant for constant in traced.consts if is_traced(constant)])
