"""The entry points lower for CUDA, with no call back to the host and no product in TF32."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest

import jaxbern as jb
from jaxbern.studies import rules, scores

KNOWN = [jb.Mean(0.4), jb.Variance(0.04)]
KEY = jax.random.key(0)


def simplex(x):
    return jb.close(x.reshape(-1, 3))


def posterior(**options):
    return lambda x: jb.sample_posterior(KEY, x, (0, 1), **options).density.pdf(0.5)


TRUTH = dist.Normal()
RULE = rules.make_rule(TRUTH, 30, np.dtype(np.float32))


ENTRIES = {
    "log_prob": jax.grad(lambda x: jb.Bernstein(x).log_prob(jnp.tile(x, 200)).sum()),
    "sample": lambda x: jb.Bernstein(logits=x).elevate(40).sample(KEY, (5,)),
    "simplex": jax.grad(lambda x: jb.SimplexBernstein(x[:10], 3).log_prob(simplex(x)).sum()),
    "moments": lambda x: jb.DirichletMixture(x[:10], x.reshape(10, 3)).covariance_matrix,
    "wls": jax.grad(lambda x: jb.fit_path(x, [8, 12], "range", "wls", KNOWN).objective.sum()),
    "likelihood": lambda x: jb.fit(simplex(x), order=8).objective,
    "default": lambda x: jb.fit(x, constraints=KNOWN).density.mean,
    "default on a simplex": lambda x: jb.fit(simplex(x)).objective,
    "softmax_weights": jax.grad(lambda x: jb.softmax_weights(x, (0, 1), KNOWN)[3]),
    "minimize": lambda x: jb.minimize(lambda d: -d.log_prob(x).sum(), 5, (0, 1)).objective,
    "nuts": posterior(order=8),
    "gibbs": posterior(prior=jb.Prior(1.0)),
    "default posterior": posterior(),
    "posterior on a simplex": lambda x: (
        jb.sample_posterior(KEY, simplex(x)).density.marginal(0).mean
    ),
    "regress": lambda x: jb.regress(x, x[::-1]).predict(x).icdf(0.5),
    "score": lambda x: scores.score(TRUTH, RULE, jb.Bernstein(x), 0),
}


@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.slow
def test_it_lowers_for_cuda(name):
    samples = jax.ShapeDtypeStruct((3, 30), np.float32)
    exported = jax.export.export(jax.jit(jax.vmap(ENTRIES[name])), platforms=["cuda"])(samples)
    text = exported.mlir_module()
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|recv|infeed|outfeed)", text)
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*xf32>.*", text)
    assert [line for line in products if "HIGHEST" not in line] == []
