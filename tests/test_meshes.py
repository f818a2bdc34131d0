"""Samples that are spread over devices, whose number a process fixes as it starts."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import jax, numpy as np
from jax.sharding import NamedSharding, PartitionSpec
import jaxbern as jb

def estimate(x):
    density = {fit}.density
    return density.cdf(0.3) + density.icdf(0.3) + density.log_prob(x).mean()

x, fits = np.random.default_rng(0).beta(2, 5, (8, 60)).astype(np.float32), jax.vmap(estimate)
mesh, split = jax.make_mesh((4,), ("i",)), PartitionSpec("i")
spread, expected = jax.device_put(x, NamedSharding(mesh, split)), jax.jit(fits)(x)
for function in fits, jax.shard_map(fits, mesh=mesh, in_specs=split, out_specs=split):
    result = jax.jit(function)(spread)
    assert result.sharding.spec == split
    np.testing.assert_allclose(result, expected, rtol=1e-5)
"""


@pytest.mark.parametrize(
    "fit",
    [
        'jb.fit(x, (0, 1), 8, "wls", jb.Mean(0.3))',
        pytest.param("jb.fit(x)", marks=pytest.mark.slow),
    ],
)
def test_an_explicit_mesh_and_shard_map_give_the_unsharded_result(fit):
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-c", PROGRAM.format(fit=fit)]
    subprocess.run(command, env=os.environ | devices, timeout=900, check=True)
