import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import jaxbern as jb
from tests.reference import least_squares_density

KEY = jax.random.key(0)


def run(truth, estimator, n=40, repetitions=6, **options):
    return jb.simulate(KEY, truth, estimator, n, repetitions, progress=False, **options)


def test_a_shifted_normal_has_its_closed_forms(dtype):
    study = run(dist.Normal(), lambda key, x: dist.Normal(x.mean(), 1), 4, 4000, points=[0.0])
    shifts = np.array([study.sample(r).mean() for r in range(5)], float)
    assert_allclose(study.ise[:5], -np.expm1(-(shifts**2) / 4) / np.sqrt(np.pi), rtol=1e-4)
    assert_allclose(study.iae[:5], 2 * special.erf(abs(shifts) / np.sqrt(8)), rtol=2e-3)
    assert_allclose(study.kl[:5], shifts**2 / 2, rtol=1e-3)
    assert abs(study.mise - (1 - (1 + 1 / 8) ** -0.5) / np.sqrt(np.pi)) < 3 * study.mise_error
    assert_allclose(study.mise_error, stats.sem(study.ise), rtol=1e-4)
    mean, square = stats.norm(0, np.sqrt(1.25)).pdf(0), 1 / (2 * np.pi * np.sqrt(1.5))
    assert_allclose(
        [study.bias[0], study.deviation[0]],
        [mean - stats.norm.pdf(0), np.sqrt(square - mean**2)],
        rtol=0.06,
    )


@pytest.mark.usefixtures("x64")
def test_a_cell_of_the_papers_study_agrees_with_numpy():
    """The truth's mass outside the range counts, and so does the estimate's outside the truth."""
    truth, known = stats.gamma(2, loc=-np.sqrt(2), scale=0.5**0.5), [jb.Mean(0.0), jb.Variance(1.0)]
    shift = dist.transforms.AffineTransform(-np.sqrt(2), 1.0, dist.constraints.positive)
    study = run(
        dist.TransformedDistribution(dist.Gamma(2.0, np.sqrt(2)), shift),
        lambda key, x: jb.fit(x, "range", 12, "wls", known),
        n=100,
    )
    for repetition, ise in enumerate(study.ise):
        pdf, ends = least_squares_density(study.sample(repetition), 12)
        expected = integrate.quad(
            lambda x, pdf=pdf: (pdf(x) - truth.pdf(x)) ** 2, -5, 30, points=[*ends, -np.sqrt(2)]
        )
        assert_allclose(ise, expected[0], rtol=1e-4)
    assert np.all(study.kl == np.inf)


def test_failures_are_counted_and_rule_an_order_out():
    def path(key, x):
        return jb.fit_path(x, [3, 5, 9], (0, 1), "wls", jb.Mean(jnp.where(x[0] < 0.2, 0.24, 0.28)))

    study = run(dist.Beta(2.0, 5.0), path, 40, 30, record=lambda fit, x: {"S": fit.objective})
    failed = np.array([study.sample(r)[0] < 0.2 for r in range(30)])
    assert study.failures.tolist() == [failed.sum(), 0, 0]
    assert np.isnan(study.mise).tolist() == [True, False, False]
    assert_allclose(study.survivors_mise[0], study.ise[~failed, 0].mean(), rtol=1e-6)
    assert study.best_order == [5, 9][study.mise[1:].argmin()]
    table = pd.DataFrame(study.table())
    assert_allclose(table.groupby("order").ise.mean(), study.survivors_mise, rtol=1e-5)
    assert_array_equal(table.S.isna(), ~table.ok)


def test_a_rival_gets_the_same_samples_whatever_the_chunk():
    estimators = {
        "traced": lambda key, x: dist.Normal(x.mean(), x.std()),
        "SciPy": jb.Untraced(lambda key, x: stats.norm(*stats.norm.fit(x))),
        "kernel": jb.Untraced(lambda key, x: stats.gaussian_kde(x)),
    }
    truth = dist.Normal()
    result, other = (run(truth, estimators, 40, 25, chunk=chunk) for chunk in (25, 7))
    assert_allclose(result["SciPy"].ise, other["traced"].ise, rtol=1e-3)
    assert_allclose(result["SciPy"].bias, other["traced"].bias, atol=1e-6)
    gaps = result["kernel"].ise - result["traced"].ise
    assert_allclose(
        result.difference("kernel", "traced"), [gaps.mean(), stats.sem(gaps)], rtol=1e-5
    )
    assert pd.DataFrame(result.table()).groupby("estimator").size().tolist() == [25] * 3


@pytest.mark.parametrize(("parts", "tolerance"), [(3, 1e-3), (5, 0.03)])
def test_dirichlet_errors_have_their_closed_forms(parts, tolerance):
    one, other = np.linspace(3, 6, parts), np.linspace(5, 4, parts)

    def overlap(a, b):
        logs = [special.gammaln(c).sum() - special.gammaln(c.sum()) for c in (a + b - 1, a, b)]
        return np.exp(logs[0] - logs[1] - logs[2])

    truth, estimate = dist.Dirichlet(one), dist.Dirichlet(other)
    study = run(truth, lambda key, x: estimate, 3, 32)
    assert_allclose(
        study.mise,
        overlap(one, one) - 2 * overlap(one, other) + overlap(other, other),
        rtol=tolerance,
    )
    assert_allclose(study.kl.mean(), dist.kl_divergence(truth, estimate), rtol=tolerance)


def test_a_posterior_is_scored_by_its_mean():
    def posterior(key, x):
        return jb.sample_posterior(
            key, x, (0, 1), 4, sampler="gibbs", chains=1, warmup=20, draws=40
        )

    study = run(dist.Beta(2.0, 3.0), posterior, 300, 3)
    assert study.order.tolist() == [4] * 3
    assert 0 < study.mise < 0.02


def test_a_changed_global_is_not_served_from_the_cache():
    scale, truth = [1.0], dist.Normal()

    def estimator(key, x):
        return dist.Normal(0.0, jnp.array([1.0, scale[0]]))

    assert_allclose(run(truth, estimator).kl, 0, atol=1e-6)
    scale[0] = 3.0
    study = run(truth, estimator, record=lambda result, x: {"ise": x.mean(), "ends": x[:3]})
    assert_allclose(study.kl[:, 1], np.log(3) + 1 / 18 - 0.5, rtol=1e-4)
    assert_allclose(study.table()["ends_2"][2:4], study.sample(1)[2], rtol=1e-5)
    assert_allclose(run(truth, estimator).kl, study.kl)


@pytest.mark.parametrize(("a", "b", "ise"), [(2.0, 0.7, 1.107), (0.5, 0.5, np.inf)])
def test_a_truth_with_a_pole(a, b, ise):
    study = run(dist.Beta(a, b), lambda key, x: dist.Uniform())
    assert_allclose([study.mise, study.kl[0]], [ise, -stats.beta(a, b).entropy()], rtol=0.02)


def test_rivals_need_not_be_densities_nor_underflow():
    rivals = {
        "twice": jb.Untraced(lambda key, x: lambda t: 2 * stats.expon.pdf(t)),
        "normal": jb.Untraced(lambda key, x: stats.norm(1, 1)),
    }
    result = run(dist.Exponential(), rivals)
    assert_allclose(
        [result["twice"].iae[0], result["normal"].kl[0]],
        [1, np.log(2 * np.pi) / 2 - 0.5],
        rtol=1e-3,
    )


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="Untraced"):
        run(dist.Normal(), lambda key, x: stats.gaussian_kde(x))
    for truth in (dist.Normal(1.7e9, 60), dist.Dirichlet(np.full(40, 5.0))):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            run(truth, lambda key, x, truth=truth: truth)
    with pytest.raises(ValueError, match="truth must be"):
        run(stats.norm(), lambda key, x: jb.fit(x))
    with pytest.raises(ValueError, match="Untraced"):
        run(dist.Normal(), lambda key, x: x)
    with pytest.raises(ValueError, match="random key"):
        jb.simulate(0, dist.Normal(), lambda key, x: jb.fit(x))
    with pytest.raises(ZeroDivisionError):
        run(dist.Normal(), jb.Untraced(lambda key, x: 1 / 0))


@pytest.mark.parametrize("wrap", [lambda estimator: estimator, jb.Untraced])
def test_point_masses_are_scored(wrap):
    flat = jb.Bernstein([1.0])
    truth = flat.with_point_masses([0, 0.5], [0.3, 0.2])
    estimate = flat.with_point_masses([0, 0.5, 1], [0.1, 0.25, 0.05])
    study = jb.simulate(jax.random.key(0), truth, wrap(lambda key, x: estimate), 10, 2)
    kl = stats.entropy([0.5, 0.3, 0.2, 0], [0.6, 0.1, 0.25, 0.05])
    assert_allclose([study.ise[0], study.iae[0], study.kl[0]], [0.1**2, 0.4, kl], rtol=1e-4)


def test_a_changed_truth_is_a_new_one_and_an_equal_truth_compiles_no_study(compilations):
    def study(truth):
        return run(truth, lambda key, x: dist.Normal(0.0, 1.0), points=[0.0])

    truth = dist.Normal(0.0, 1.0)
    first = study(truth)
    sample, truth.scale = first.sample(0), 2.0
    second = study(truth)
    assert_allclose(second.kl, 1.5 - np.log(2), rtol=1e-3)
    assert_array_equal([first.sample(0), second.sample(0) / 2], [sample, sample])
    compilations.clear()
    study(dist.Normal(0.0, 2.0))
    assert not {"jit(draw)", "jit(judge)"} & {each["fun_name"] for each in compilations}
