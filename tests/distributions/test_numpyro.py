import pickle

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density

import jaxbern as jb

LINEAR = [0.1, 0.2, 0.3, 0.4]


@pytest.mark.standard_promotion
def test_nuts_samples_a_latent_variable():
    mcmc = MCMC(
        NUTS(lambda: numpyro.sample("x", jb.Bernstein(LINEAR, 2, 4))),
        num_warmup=200,
        num_samples=3000,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    assert_allclose(mcmc.get_samples()["x"].mean(), 3.2, atol=0.06)


def test_as_a_likelihood_in_a_plate_and_in_scan():
    x = jnp.array([0.0, 0.5, 1.0])

    def in_plate():
        with numpyro.plate("rows", 3):
            numpyro.sample("x", jb.Bernstein(LINEAR), obs=x)

    def in_scan():
        scan(lambda _, value: (None, numpyro.sample("x", jb.Bernstein(LINEAR), obs=value)), None, x)

    for model in [in_plate, in_scan]:
        assert_allclose(log_density(model, (), {}, {})[0], np.log(0.4 * 1.6), rtol=1e-5)


def test_composes_with_other_distributions():
    shifted = dist.TransformedDistribution(
        jb.Bernstein(LINEAR), dist.transforms.AffineTransform(1, 2)
    )
    assert_allclose(shifted.log_prob(2.0), np.log(0.5), rtol=1e-5)
    pair = jb.Bernstein([LINEAR, LINEAR[::-1]])
    assert_allclose(pair.to_event(1).log_prob(jnp.zeros(2)), np.log(0.64), rtol=1e-5)
    assert pair.expand((5, 2)).sample(jax.random.key(0)).shape == (5, 2)


def test_batch_shape_follows_vmap():
    batch = jax.vmap(jb.Bernstein)(jnp.array([LINEAR, LINEAR[::-1]]))
    assert batch.batch_shape == (2,)
    assert_allclose(batch.mean, [0.6, 0.4], rtol=1e-6)
    assert_allclose(jax.vmap(lambda one: one.pdf(0.0))(batch), [0.4, 1.6], rtol=1e-6)


def test_pickling_and_repr():
    density = pickle.loads(pickle.dumps(jb.Bernstein(logits=np.log(LINEAR), low=1, high=3)))
    assert_allclose(density.pdf(2), 0.5, rtol=1e-6)
    assert repr(density) == "Bernstein(order=4, low=1, high=3)"
