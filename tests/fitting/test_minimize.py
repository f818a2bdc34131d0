import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import optax
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb

SUPPORT, SGD = (1.5, 5.5), optax.sgd(0.1)


@pytest.mark.parametrize("parametrization", ["softmax", "projection"])
@pytest.mark.parametrize(("order", "least"), [(10, 1236.856282), (30, 59.423493)])
def test_it_reaches_the_optimum_of_least_squares(eruptions, parametrization, order, least):
    def loss(density):
        return jb.wls_objective(density.weights, eruptions, SUPPORT)

    fit = jb.minimize(loss, order, SUPPORT, parametrization=parametrization)
    assert fit.ok
    assert_allclose([fit.objective, loss(fit.density)], least, rtol=1e-5)


def test_adam_reaches_the_constrained_likelihood_in_each_lane(eruptions, dtype):
    def run(mean):
        def loss(density):
            return -density.log_prob(eruptions).sum()

        return jb.minimize(loss, 25, SUPPORT, jb.Mean(mean), optax.adam(0.05))

    fits = jax.vmap(run)(jnp.array([3.4, 5.49]))
    assert fits.status.tolist() == [jb.Status.OK, jb.Status.INFEASIBLE]
    expected = jb.fit(eruptions, SUPPORT, 25, constraints=jb.Mean(3.4)).objective
    assert_allclose([-fits.objective[0], fits.density.mean[0]], [expected, 3.4], rtol=2e-6)


def test_too_few_steps_keep_the_best_density_and_warn(skye):
    with pytest.warns(RuntimeWarning, match="gap"):
        fit = jb.minimize(
            lambda d: -d.log_prob(jb.close(skye.to_numpy())).sum(),
            *(5, jb.Simplex(3), (), optax.sgd(0.01)),
            steps=3,
        )
    assert not fit.ok
    assert fit.objective < -len(skye) * np.log(2)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="one number"):
        jb.minimize(lambda d: d.weights, 5, (0, 1))
    with pytest.raises(ValueError, match="parametrization"):
        jb.minimize(lambda d: d.mean, 5, (0, 1), parametrization="logits")
    with pytest.raises(ValueError, match="at most 2,000"):
        jb.minimize(lambda d: d.mean, 100, jb.Simplex(3))


def test_new_data_in_a_new_lambda_compile_nothing(rng, compilations):
    def fit(x):
        return jb.minimize(lambda d: jnp.sum((d.weights - x) ** 2), 3, (0, 1), optimizer=SGD)

    fit(rng.dirichlet([1, 1, 1]))
    compilations.clear()
    x = rng.dirichlet([1, 1, 1])
    assert_allclose(fit(x).density.weights, x, atol=1e-4)
    assert not compilations


def test_an_unbounded_support_takes_a_base(rng):
    x, base = rng.gamma(3, size=100), dist.Exponential(0.3)
    known = {"support": (0, np.inf), "constraints": jb.Mean(3.0), "base": base}
    least = jb.minimize(lambda density: -density.log_prob(x).mean(), 5, **known)
    assert_allclose(least.density.weights, jb.fit(x, order=5, **known).density.weights, atol=2e-3)
    with pytest.raises(ValueError, match="needs a base that sets its scale"):
        jb.minimize(lambda density: density.mean, 5, (0, np.inf))


def test_a_long_call_counts_its_steps(capsys, monkeypatch):
    counted = []
    monkeypatch.setattr("jaxbern.numerics.progress._PATIENCE", 0)
    monkeypatch.setattr("tqdm.std.tqdm.update", lambda bar, steps: counted.append(steps))
    with pytest.warns(RuntimeWarning, match="optimality gap"):
        jb.minimize(lambda density: density.variance, 5, (0, 1), (), optax.sgd(1e-3), steps=61)
    assert sum(counted) == 60
    assert "0it" in capsys.readouterr().err
