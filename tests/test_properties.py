"""Any input gives a valid density or a ValueError, and plainly valid input gives the density."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import jaxbern as jb

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)
ORDINARY = st.floats(-5, 5) | st.integers(-3, 3).map(float)
WILD = st.lists(st.floats(), max_size=4) | st.lists(ORDINARY | st.floats(-1e30, 1e30), max_size=30)
SAMPLES = st.lists(ORDINARY, min_size=2, max_size=40) | WILD
ENDS = st.sampled_from([-5.0, 5.0, 0.0, -np.inf, np.inf]) | st.floats()
SUPPORTS = st.sampled_from([None, "range", (-5, 5), (-5, np.inf), (-np.inf, 5)]) | st.tuples(
    ENDS, ENDS
)
LEVELS = (np.arange(64) + 0.5) / 64


def or_refused(function, *args, **keywords):
    """The result, or None for a refusal in words of the library's own."""
    try:
        return function(*args, **keywords)
    except ValueError as error:
        message = str(error)
        raised_in = error.__traceback__
    while raised_in.tb_next:
        raised_in = raised_in.tb_next
    assert raised_in.tb_frame.f_globals["__name__"].startswith("jaxbern"), message
    assert "The fit failed" not in message
    return None


def is_plainly_valid(x, support, weights):
    """Values of ordinary size and spread, inside a support that holds them, with no row dropped."""
    holds = support in (None, "range", (-5, 5), (-5, np.inf), (-np.inf, 5))
    kept = weights is None or min(weights, default=0) > 1e-3
    return holds and kept and len(x) > 1 and np.all(np.abs(x) <= 5) and np.ptp(x) > 0.01


def check_one_variable(density):
    weights = np.asarray(density.weights, float)
    assert weights.min() >= 0
    assert_allclose(weights.sum(), 1, atol=1e-5)
    points = np.asarray(density.icdf(LEVELS))
    assert np.isfinite(points).all()
    assert np.all(np.diff(points) >= 0)
    assert np.all((density.low <= points) & (points <= density.high))
    assert np.isfinite(density.log_prob(points)).all()
    assert np.all(np.diff(density.cdf(points)) >= 0)


@pytest.mark.parametrize(("order", "method"), [(None, "likelihood"), (6, "likelihood"), (6, "wls")])
@SEEDED
@given(
    x=SAMPLES,
    support=SUPPORTS,
    weights=st.none() | st.lists(st.floats(0, 1e6), min_size=1, max_size=3),
)
def test_one_variable(order, method, x, support, weights):
    weights = None if weights is None else np.resize(weights, len(x))
    fit = or_refused(jb.fit, x, support, order, method, sample_weight=weights)
    if is_plainly_valid(x, support, weights):
        assert fit is not None
    if fit is not None:
        assert np.isfinite(fit.objective)
        check_one_variable(fit.density)


@SEEDED
@given(arrays(np.float32, 7, elements=st.floats(width=32) | st.floats(-50, 50, width=32)), ORDINARY)
def test_constrained_weights(values, mean):
    assume(abs(mean) < 6)
    for parametrisation in (jb.softmax_weights, jb.project_weights):
        weights = or_refused(parametrisation, values, (-5, 5), jb.Mean(mean))
        # Order 7 on (-5, 5) reaches the means within 3.75 of 0.
        if abs(mean) < 3.7 and np.all(abs(values) <= 50):
            assert weights is not None
        if weights is not None:
            assert_allclose(jb.Bernstein(weights, -5, 5).mean, mean, atol=1e-5)


@settings(SEEDED, max_examples=60)
@given(
    arrays(float, (6, 3), elements=st.floats(0, 1) | st.sampled_from([0.0, 1.0, 1e-300])),
    st.sampled_from([None, 5]),
    st.booleans(),
)
def test_compositions(amounts, order, closed):
    y = or_refused(jb.close, amounts) if closed else amounts
    fit = None if y is None else or_refused(jb.fit, y, order=order)
    if closed and amounts.sum(axis=1).min() > 1e-3:
        assert fit is not None
    if fit is not None:
        assert np.isfinite(fit.objective)
        assert fit.density.weights.min() >= 0
        assert_allclose(np.asarray(fit.density.weights).sum(), 1, atol=1e-5)
