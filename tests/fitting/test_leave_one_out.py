import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb


def by_hand(x, rows, *arguments, **options):
    return [jb.fit(np.delete(x, k, 0), *arguments, **options).density.log_prob(x[k]) for k in rows]


@pytest.mark.parametrize("options", [{}, {"order": 6, "constraints": jb.Mean(0.3)}])
def test_it_is_the_fit_without_the_row(options, rng):
    x = rng.beta(2, 5, 40)
    logs = jb.leave_one_out(x, (0, 1), **options)
    assert_allclose(logs[::13], by_hand(x, range(0, 40, 13), (0, 1), **options), atol=1e-4)


def test_a_count_loses_one_and_a_dropped_row_is_nan(rng):
    x, counts, arguments = rng.random(5), np.array([3, 1, 0, 4, 2]), ((0, 1), 4, "histogram")
    expected = by_hand(np.repeat(x, counts), [0, 3, 4, 8], *arguments)
    x[2] = np.nan
    for call in (lambda f: f, jax.jit):
        logs = call(lambda x, counts: jb.leave_one_out(x, *arguments, counts=counts))(x, counts)
        assert_allclose(logs, np.insert(expected, 2, np.nan), atol=1e-5)


def test_many_rows_are_left_out_in_folds(rng):
    x, arguments = rng.beta(2, 5, 1500), ((0, 1), 9, "histogram")
    out = np.arange(len(x)) % 32 == 29
    expected = jb.fit(x[~out], *arguments).density.log_prob(x[out])
    assert_allclose(jb.leave_one_out(x, *arguments)[out], expected, atol=1e-5)


def test_it_exposes_an_outlying_composition(rng):
    y = rng.dirichlet([50] * 8, 100)
    y[0] = [0.3] + [0.1] * 7
    frame = pd.DataFrame(100 * y, columns=list("hgfedcba"))
    level = jb.fit(frame).density.density_level(0.999, draws=20_000, log=True)
    logs = np.asarray(jb.leave_one_out(frame))
    assert logs.argmin() == 0
    assert logs[0] < level < np.quantile(logs, 0.05)


@pytest.mark.parametrize(
    ("x", "message"), [([0.2, np.nan, 0.4], "row 1"), ([0.5], "without row 0 failed")]
)
def test_failures_name_the_row(x, message):
    with pytest.raises(ValueError, match=message):
        jb.leave_one_out(x, (0, 1), 3, "histogram")
