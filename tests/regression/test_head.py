import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import jaxbern as jb
from jaxbern.distributions.links import Link
from jaxbern.numerics.hashing import uniforms

SAMPLES = {
    (-np.inf, np.inf): lambda rng: rng.standard_t(2, 300),
    (1, np.inf): lambda rng: 1 + rng.gamma(2, size=300) * (rng.random(300) < 0.8),
    (-np.inf, 0): lambda rng: -rng.lognormal(size=300),
    (2, 5): lambda rng: np.clip(rng.normal(4, 1, 300), 2, 5),
}


def head_and_outputs(rng, support, rows=3):
    y = SAMPLES[support](rng)
    head = jb.density_head(y, support)
    return y, head, 0.4 * rng.normal(size=(rows, head.size))


def compositions(rng, parts, rows=200):
    y = rng.dirichlet(np.arange(2, parts + 2), rows) * (rng.random((rows, parts)) > 0.15)
    y = y[y.any(axis=1)]
    return y / y.sum(axis=1, keepdims=True)


def test_the_stream_is_splitmix64():
    first = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert uniforms(np.zeros(2, np.uint32), np.arange(3)).tolist() == [
        (each >> 11) / 2**53 for each in first
    ]


@pytest.mark.parametrize("support", SAMPLES)
def test_a_link_has_its_inverse_and_its_slope(support):
    link = Link(*support, 0.3, 0.01, 5.0, tuple(np.isinf(support)))
    t = np.linspace(-12, 12, 50) * (20 if np.isinf(support).all() else 1)
    images, log_slopes = link(link.inverse(t))
    assert_allclose(images, t, atol=1e-8)
    assert_allclose(
        2e-4 / (link.inverse(t + 1e-4) - link.inverse(t - 1e-4)), np.exp(log_slopes), 1e-5
    )


def test_one_atom_between_bounds_is_logit_normal(rng, dtype):
    y = rng.beta(2, 5, 2048)
    density = jb.density_head(y, (0, 1), atoms=1)(np.array([0.5, -0.2, 0, 0, 0, 0, 0], dtype))
    logits, x = special.logit(y), np.array([0.01, 0.3, 0.9])
    normal = stats.norm(logits.mean() + 0.5 * logits.std(), logits.std() * np.exp(-0.2))
    assert_allclose(density.continuous.pdf(x), normal.pdf(special.logit(x)) / x / (1 - x), 1e-4)
    assert_allclose(density.continuous.sf(x), normal.sf(special.logit(x)), 1e-4)
    assert_allclose(density.continuous.icdf(x), special.expit(normal.ppf(x)), 1e-5)
    assert_allclose(density.continuous.mean, normal.expect(special.expit), 1e-5)


@pytest.mark.parametrize("support", SAMPLES)
def test_the_methods_of_one_variable_agree(rng, support):
    y, head, outputs = head_and_outputs(rng, support)
    density, levels = head(outputs), np.array([[1e-4], [0.2], [0.5], [0.9999]])
    assert_allclose(head.log_prob(outputs, y[:, None]), density.log_prob(y[:, None]), 1e-4, 1e-4)
    inner = density.continuous
    quantiles = np.asarray(inner.icdf(levels), float)
    assert_allclose(inner.cdf(quantiles), np.tile(levels, 3), 1e-2, 1e-6)
    x = np.linspace(quantiles[1], quantiles[2], 401)
    assert_allclose(integrate.simpson(inner.pdf(x), x=x, axis=0), 0.3, 1e-4)
    draws = np.asarray(density.sample(jax.random.key(0), (100_000,)), float)
    assert np.all(abs(draws.mean(axis=0) - np.asarray(density.mean)) < 4 * stats.sem(draws))
    assert_allclose(np.mean(draws <= quantiles[2], axis=0), density.cdf(quantiles[2]), atol=0.006)


@pytest.mark.parametrize("parts", [2, 3, 6])
def test_the_quick_score_of_compositions_is_their_density(rng, parts):
    y = compositions(rng, parts)
    head = jb.density_head(y)
    outputs = 0.4 * rng.normal(size=(len(y), head.size))
    assert_allclose(head.log_prob(outputs, y), head(outputs).log_prob(y), 1e-3, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("support", SAMPLES)
def test_a_known_mean_is_met_and_carries_derivatives(rng, support, x64):
    y, head, outputs = head_and_outputs(rng, support)
    means = np.quantile(y, [0.3, 0.5, 0.7])
    assert_allclose(head(outputs, means).mean, means, 1e-8)

    def total(step):
        density = head(outputs + step, means + step)
        return density.log_prob(np.median(y)).sum() + density.continuous.icdf(0.8).sum()

    assert_allclose(jax.grad(total)(0.0), (total(1e-5) - total(-1e-5)) / 2e-5, 1e-5)


def test_a_mean_out_of_reach(rng):
    _, head, outputs = head_and_outputs(rng, (2, 5), rows=2)
    with pytest.raises(ValueError, match=r"inside the support \(2, 5\), not at 7"):
        head(outputs, [3, 7])
    found = jax.jit(lambda mean: head(outputs, mean).mean)(jnp.array([3.0, 7.0]))
    assert_allclose(found, [3, np.nan], 1e-5)


@pytest.mark.slow
def test_a_known_mean_of_compositions(rng):
    head = jb.density_head(compositions(rng, 3))
    means = np.array([[0.6, 0.3, 0.1], [0.02, 0.38, 0.6]])
    density = head(0.3 * rng.normal(size=(2, head.size)), means)
    assert_allclose(density.mean, means, 1e-4)
    assert_allclose(density.sample(jax.random.key(0), (100_000,)).mean(axis=0), means, atol=0.01)


def test_wild_outputs_give_a_density_and_wrong_ones_an_error(rng):
    y, head, outputs = head_and_outputs(rng, (1, np.inf), rows=50)
    scores, slopes = jax.value_and_grad(lambda a: head.log_prob(a, y[:50]).sum())(30 * outputs)
    assert np.isfinite(scores)
    assert np.isfinite(slopes).all()
    assert np.isfinite(head(30 * outputs).icdf(0.9)).all()
    with pytest.raises(ValueError, match=f"head.size = {head.size}"):
        head(outputs[:, 1:])
