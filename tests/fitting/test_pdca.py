import jax
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxbern as jb


def exact_pdca(u, order, objective):
    """The definition, with the hat matrix in 120 digits."""
    n = len(u)
    points, counts = np.unique(u, return_counts=True)
    share = np.cumsum(counts) / n
    roots = np.sqrt(counts * n / ((share + 3 / (8 * n)) * (1 + 3 / (8 * n) - share)))
    rank = min(order, np.count_nonzero(points))
    with mpmath.workdps(120):
        rows = zip(roots, map(mpmath.mpf, points), strict=True)
        design = mpmath.matrix([[root * x**k for k in range(1, rank + 1)] for root, x in rows])
        solved = design * (design.T * design) ** -1
        leverages = np.array(
            [float(mpmath.fdot(solved[i, :], design[i, :])) for i in range(len(points))]
        )
    return n * np.log(objective / n) + (n - 1) / (n - rank - 3) * np.sum(
        counts / (1 - leverages / counts)
    )


@pytest.mark.parametrize("tied", [False, True])
def test_pdca_matches_its_definition(dtype, tol, rng, tied):
    u = np.repeat(np.arange(20) / 32, 4) if tied else rng.random(80).astype(dtype).astype(float)
    orders = [2, 5, 12, 30] if tied else [2, 5, 12, 16]
    path = jb.fit_path(u, orders, (0, 1), "wls")
    expected = [exact_pdca(u, m, float(s)) for m, s in zip(orders, path.objective, strict=True)]
    scores = jb.pdca(path, u)
    assert scores.dtype == dtype
    assert_allclose(scores, expected, rtol=max(tol, 1e-9))
    assert path.select(scores).order == orders[np.argmin(expected)]


@pytest.mark.parametrize("weighted", [False, True])
def test_counts_equal_repeats(x64, rng, eruptions, weighted):
    values, counts = np.unique(eruptions, return_counts=True)
    relative = rng.gamma(0.5, size=len(values)) if weighted else np.ones(len(values))
    path = jb.fit_path(values, [5, 10, 20], "range", "wls", (), counts, relative)
    repeated = jb.pdca(path, np.repeat(values, counts), None, np.repeat(relative, counts))
    assert_allclose(jb.pdca(path, values, counts, relative), repeated, rtol=1e-9)


def test_too_few_rows_score_infinity_and_failures_nan():
    x = np.linspace(-2, 2, 12)
    path = jb.fit_path(x, [6, 7, 9, 20], (-3, 3), "wls", [jb.Mean(0), jb.Variance(1)])
    scores = jb.pdca(path, x)
    assert np.isnan(scores[0])
    assert np.isfinite(scores[1])
    assert (scores[2:] == np.inf).all()


def test_selection_under_vmap(rng):
    def best(x):
        path = jb.fit_path(x, range(3, 15), "range", "wls")
        return path.select(jb.pdca(path, x))

    samples = rng.normal(size=(4, 100)).astype(np.float32)
    assert jax.vmap(jax.jit(best))(samples).order.tolist() == [best(x).order for x in samples]


def test_too_large_a_problem_is_refused():
    x = np.linspace(0, 1, 2_100_000)
    with pytest.raises(ValueError, match="at most 100,000,000"):
        jb.pdca(jb.fit(x[:100], (0, 1), 50, "wls"), x)
