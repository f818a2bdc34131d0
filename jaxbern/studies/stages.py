"""A chunk of repetitions on the devices: draw the samples, estimate, and score.

Each stage is compiled apart, so that a new truth does not compile the estimator again, nor a new
estimator the truth. Each device takes an equal run of the chunk.
"""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from jaxbern.numerics.chunks import in_chunks
from jaxbern.studies.estimators import Traced
from jaxbern.studies.rules import Rule
from jaxbern.studies.scores import Scores, score

AXIS = "repetitions"
_SPLIT, _WHOLE = PartitionSpec(AXIS), PartitionSpec()

_KEPT_ESTIMATORS = 8
"""A compiled default fit holds some 2,000 of the 65,530 memory maps that Linux gives a process."""


def one_sample(truth: Any, n: int, key: Array, repetition: Any) -> tuple[Array, Array]:
    """The estimator's key, and the data."""
    own, drawing = jax.random.split(jax.random.fold_in(key, repetition))
    return own, truth.sample(drawing, (n,))


def _on_devices(mesh: Mesh, function: Callable[..., Any], specs: Any, result: Any) -> Any:
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=result, check_vma=False)


def _gather(tree: Any) -> Any:
    return lax.all_gather(tree, AXIS, tiled=True)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3, 4))
def draw(mesh: Mesh, truth: Any, n: int, size: int, impl: Any, words: Array, start: Array) -> Any:
    """The repetitions' numbers, keys and data."""

    def on_device(words: Array, start: Array) -> tuple[Array, Array, Array]:
        numbers = start + size * lax.axis_index(AXIS) + jnp.arange(size, dtype=jnp.int32)
        key = jax.random.wrap_key_data(words, impl=impl)
        return numbers, *jax.vmap(functools.partial(one_sample, truth, n, key))(numbers)

    return _on_devices(mesh, on_device, _WHOLE, _SPLIT)(words, start)


@functools.lru_cache(maxsize=_KEPT_ESTIMATORS)
def estimation(mesh: Mesh, estimator: Traced) -> Callable[[Array, Array], Any]:
    """From keys and samples to the densities, whether they succeeded, and what is kept."""

    def on_device(keys: Array, samples: Array) -> Any:
        density, ok, kept = jax.vmap(estimator.on_sample)(keys, samples)
        return density, ok, _gather(kept)

    return jax.jit(_on_devices(mesh, on_device, _SPLIT, (_SPLIT, _SPLIT, _WHOLE)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def judge(
    mesh: Mesh, truth: Any, rule: Rule, end: Array, numbers: Array, density: Any, ok: Array
) -> Any:
    """The errors of each repetition, and the sums of the pointwise errors of those before `end`."""

    def of_one(rule: Rule, number: Array, density: Any, ok: Array) -> Scores:
        of_member = functools.partial(score, truth, rule, repetition=number)
        density = jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, ok.shape + leaf.shape[ok.ndim :]), density
        )
        for _ in range(ok.ndim):
            of_member = jax.vmap(of_member)
        return of_member(density)

    def on_device(rule: Rule, end: Array, numbers: Array, density: Any, ok: Array) -> Any:
        each = jax.vmap(functools.partial(of_one, rule))
        elements = math.prod(ok.shape[1:]) * rule.nodes[0].size
        scores = in_chunks(each, numbers, density, ok, elements=elements)
        errors, sums = settle(jnp, scores, ok, numbers < end)
        return _gather(errors) | lax.psum(sums, AXIS)

    specs = _WHOLE, _WHOLE, _SPLIT, _SPLIT, _SPLIT
    return _on_devices(mesh, on_device, specs, _WHOLE)(rule, end, numbers, density, ok)


def settle(xp: ModuleType, scores: Scores, ok: Any, wanted: Any) -> tuple[dict, dict]:
    ok = ok & ~xp.isnan(scores.ise)
    counted = ok & wanted.reshape(-1, *[1] * (ok.ndim - 1))
    errors = xp.where(counted[..., None], scores.errors, 0)
    each = {name: xp.where(ok, getattr(scores, name), np.nan) for name in ("ise", "iae", "kl")}
    return each, {"total": errors.sum(axis=0), "total_squares": (errors**2).sum(axis=0)}


@functools.partial(jax.jit, static_argnums=0)
def collect(mesh: Mesh, numbers: Array, keys: Array, samples: Array) -> Any:
    """The whole chunk, on every device."""
    return _on_devices(mesh, _gather, _SPLIT, _WHOLE)((numbers, jax.random.key_data(keys), samples))
