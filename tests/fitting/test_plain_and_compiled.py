"""A plain default fit runs in NumPy at first, and gives what the compiled one does."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbern as jb
from jaxbern.methods.smooth import estimator

HALF_LINE = (0, np.inf)


def compiles_a_fit(compilations):
    return "jit(_solve_compiled)" in {each["fun_name"] for each in compilations}


def exact_samples(rng):
    return [
        rng.lognormal(0, 3, 1900),
        np.r_[np.zeros(300), rng.gamma(900, size=1600).round(1)],
        np.r_[rng.gamma(3, size=1700), rng.normal(2, 0.01, 199), 1e6],
    ]


def censored_samples(rng):
    times, limits = rng.weibull(1.5, (2, 150))
    return [jb.Censored.right(np.minimum(times, each), times > each) for each in (limits, 0.7)]


@pytest.mark.parametrize("make", [exact_samples, censored_samples])
def test_repeated_calls_compile_and_keep_their_results(make, rng, x64, compilations, monkeypatch):
    samples = make(rng)
    monkeypatch.setattr(estimator, "FITS_IN_NUMPY", np.inf)
    first = [jb.fit(x, HALF_LINE) for x in samples]
    assert not compiles_a_fit(compilations)
    monkeypatch.setattr(estimator, "FITS_IN_NUMPY", 1)
    later = [jb.fit(x, HALF_LINE) for x in samples]
    assert compiles_a_fit(compilations)
    for own, other in zip(first, later, strict=True):
        points = own.density.icdf(np.linspace(0.001, 0.999, 99))
        assert_allclose(other.density.pdf(points), own.density.pdf(points), rtol=1e-7)
        assert_allclose(other.objective, own.objective, rtol=1e-9)


@pytest.mark.parametrize("make", [exact_samples, censored_samples])
def test_numpy_writes_to_nothing_that_it_is_given(make, rng, monkeypatch):
    def guarded(inputs, settings):
        before = jax.tree.map(np.copy, inputs)
        result = solve(inputs, settings)
        jax.tree.map(assert_array_equal, inputs, before)
        return result

    solve = estimator.solve
    monkeypatch.setattr(estimator, "FITS_IN_NUMPY", np.inf)
    monkeypatch.setattr(estimator, "solve", guarded)
    assert all(jb.fit(x, HALF_LINE).ok for x in make(rng))
