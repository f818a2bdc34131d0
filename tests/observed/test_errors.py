import jax
import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan

import jaxbern as jb

KEY, HALF = jax.random.key(0), (0, inf)
ROWS = np.array([[70.0, 30, 0], [50, 40, 10], [20, 75, 0]])
TIMES = jb.Censored.right([1, 2, 3, 4], [False, True, False, False])


@pytest.mark.parametrize(
    ("rows", "support", "message"),
    [
        (jb.Censored([1, 5, 2], [2, 3, 2]), HALF, r"reversed.*\(5, 3\) \(row 1\)"),
        (jb.Censored([1, 2, 3], [1, nan, 4]), HALF, r"missing.*row 1.*np\.inf"),
        (jb.Censored([1, 2, 3], [1, 2, 4], (1.5, inf)), HALF, r"outside their truncation.*row 0"),
        (jb.Censored([1, 2, 3], [1, 2, 9], (0, [5, 5, 5])), HALF, r"their truncation.*row 2"),
        (jb.Censored([1, 2], [1, 2], (3, 0)), HALF, "low below high"),
        (jb.Censored([1, 2], [1, 2], 3), HALF, r"truncation must be \(low, high\)"),
        (jb.Censored([1, 2, 3], inf), HALF, "Every row is open above"),
        (jb.Censored(-inf, [1, 2, 3]), None, "Every row is open below"),
        (jb.Censored([1, inf], [1, inf]), HALF, r"infinite.*row 1"),
        (jb.Censored([1, 2, 3], [2, 3]), HALF, "one length"),
        (jb.Censored([], []), HALF, "some rows"),
        (jb.Censored(["1", "2"], [2, 3]), HALF, "text"),
        (jb.Censored([1, 5], [1, inf]), (0, 5), r"no room inside the support.*row 1"),
        (jb.Censored([1, 6], [2, 6]), (0, 5), r"outside the support.*row 1"),
        (TIMES, "range", r'"range" needs exact values.*row 1'),
        (TIMES, jb.Simplex(3), "for one variable"),
        (jb.Binned([0, 2, 1, 3], [1, 2, 3]), HALF, r"edges must rise.*2 \(row 1\)"),
        (jb.Binned([0, 1, 2], [1, 2, 3]), HALF, "one more edge"),
        (jb.Binned([0, 1, 2], [1, 2.5]), HALF, r"whole.*2\.5 \(row 1\)"),
        (jb.Binned([0, 1, inf], [0, 7]), HALF, "Every row is open above"),
        (jb.Binned([0, 1, 2], [0, 0]), HALF, "No rows are left"),
        (jb.Counts([[1, 2], [0.5, 3]]), None, r"whole and not negative.*row 1"),
        (jb.Counts([[1, 2], [-1, 3]]), None, r"whole and not negative.*row 1"),
        (jb.Counts([[0, 0], [0, 0]]), None, "Every count"),
        (jb.Counts([[1, 0], [0, 1], [1, 0]]), None, "more than one count"),
        (jb.Counts([1, 2, 3]), None, r"shape \(n, parts\)"),
        (jb.Counts([[1, 2], [4, 3]]), (0, 1), "take no support"),
        (jb.BelowLimit(ROWS, [1, 1, 0]), None, r"needs a limit.*row 0.*row 2"),
        (jb.BelowLimit(ROWS, [1, 1, 1]), None, r"share one total.*row 2"),
        (jb.BelowLimit(ROWS, [1, 6]), None, "each of 3 parts"),
        (jb.BelowLimit(-ROWS, 6), None, "not negative"),
        ([[3, 4, 5], [1, 2, 0], [9, 9, 9]], None, r"jb\.Counts\(x\)"),
    ],
)
def test_bad_rows_are_named(rows, support, message):
    with pytest.raises(ValueError, match=message):
        jb.fit(rows, support)


def test_a_status_code_is_not_taken_for_a_flag():
    with pytest.raises(ValueError, match=r"true or false, not 2 \(row 1\)"):
        jb.Censored.right([5, 6], pd.Series([1, 2]))


def test_shares_with_unequal_totals_are_not_offered_counts():
    with pytest.raises(ValueError, match="one total") as caught:
        jb.fit([[0.3, 0.4], [0.1, 0.2]])
    assert "Counts" not in str(caught.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jb.fit(TIMES, (0, 9), 5, "wls"), '"likelihood"'),
        (lambda: jb.fit(TIMES, (0, 9), method="histogram"), '"likelihood"'),
        (lambda: jb.fit(TIMES, (0, 9), 501), "at most 500 components"),
        (lambda: jb.fit(jb.Binned([0, 1, 2], [1, 2]), (0, 9), counts=[1, 1]), "counts already"),
        (lambda: jb.sample_posterior(KEY, TIMES, HALF, 5, sampler="gibbs"), 'sampler="nuts"'),
        (lambda: TIMES.log_likelihood(jb.DirichletMixture([1], [[1, 2]])), "of one variable"),
        (lambda: jb.Counts([[1, 2]]).posterior_mean(jb.Bernstein([1, 2])), "of compositions"),
    ],
)
def test_what_cannot_take_them_names_what_can(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_bad_lane_fails_alone():
    upper = np.array([[1.5, 2, 4], [1.5, 1, 4]])
    fits = jax.vmap(lambda upper: jb.fit(jb.Censored([1, 2, 3], upper), (0, 5), 3))(upper)
    assert fits.status.tolist() == [jb.Status.OK, jb.Status.BAD_OBSERVATIONS]
