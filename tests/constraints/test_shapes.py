import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxbern as jb

INF = np.inf
pytestmark = pytest.mark.usefixtures("x64")


def holds(shape, heights):
    steps, slack = np.diff(heights), 1e-8 * heights.max()
    if isinstance(shape, jb.Unimodal):
        peak = heights.argmax()
        return np.all(steps[:peak] > -slack) and np.all(steps[peak:] < slack)
    faults = {
        jb.Increasing: -steps,
        jb.Decreasing: steps,
        jb.Convex: -np.diff(steps),
        jb.Concave: np.diff(steps),
        jb.Symmetric: heights - heights[::-1],
    }
    return faults[type(shape)].max() < slack


@pytest.mark.parametrize(
    ("shapes", "mean", "order", "method"),
    [
        ([jb.Increasing()], 0.6, 12, "wls"),
        ([jb.Concave(), jb.Symmetric()], 0.5, 12, "likelihood"),
        ([jb.Unimodal()], 0.45, 20, "likelihood"),
        ([jb.Decreasing(), jb.Convex()], 0.4, None, "likelihood"),
        ([jb.Unimodal()], 0.45, None, "likelihood"),
    ],
    ids=str,
)
def test_shapes_and_a_mean_hold_against_the_data(shapes, mean, order, method, eruptions):
    x = (5.5 - eruptions) / 4
    density = jb.fit(x, (0, 1), order, method, [*shapes, jb.Mean(mean)]).density
    heights = np.asarray(density.pdf(np.linspace(0, 1, 801)))
    assert all(holds(shape, heights) for shape in shapes)
    assert_allclose(density.mean, mean, atol=1e-8)


def test_a_decreasing_fit_is_the_optimum_that_scipy_finds(rng):
    x = rng.beta(1.3, 3, 100)
    steps = np.asarray(jb.basis(x, 6)).cumsum(axis=1) / np.arange(1, 7)
    best = optimize.minimize(
        lambda v: 100 * v.sum() - np.log(steps @ v).sum(),
        np.ones(6) / 6,
        bounds=[(0, 1)] * 6,
        tol=1e-13,
    )
    assert_allclose(
        jb.fit(x, (0, 1), 6, constraints=jb.Decreasing()).objective, 100 - best.fun, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("shape", "truth", "support", "window"),
    [
        (jb.Decreasing(), stats.lomax(2), (0, INF), (0, 30)),
        (jb.Unimodal(), stats.gumbel_r(), None, (-8, 12)),
        (jb.Unimodal(0.5), stats.norm(0.5, 0.003), (0, 1), (0.45, 0.55)),
    ],
    ids=["decreasing", "unimodal", "narrow"],
)
def test_a_base_keeps_the_promise_and_follows_the_data(shape, truth, support, window, rng):
    density = jb.fit(truth.rvs(600, random_state=rng), support, constraints=shape).density
    grid = np.linspace(*window, 801)
    heights = np.asarray(density.pdf(grid))
    assert holds(shape, heights)
    assert np.trapezoid(abs(heights - truth.pdf(grid)), grid) < 0.12


def test_a_given_mode_is_exact_at_every_order_and_under_vmap(eruptions):
    def slopes(mode):
        path = jb.fit_path(eruptions, [8, 15], (1, 6), "wls", jb.Unimodal(mode))
        return jax.jacfwd(path.density.pdf)(mode)

    assert_allclose(jax.vmap(slopes)(np.array([3.0, 4.2])), 0, atol=1e-7)


def test_symmetry_on_the_line_is_about_the_mean(rng):
    fit = jb.fit(rng.gumbel(size=200), order=8, constraints=[jb.Symmetric(), jb.Mean(0.4)])
    assert holds(jb.Symmetric(), np.asarray(fit.density.pdf(np.linspace(-5.6, 6.4, 801))))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jb.fit(x, constraints=jb.Decreasing()), "finite low end"),
        (lambda x: jb.fit(x, (0, INF), constraints=jb.Convex()), "finite support"),
        (lambda x: jb.fit(x, (0, INF), constraints=jb.Symmetric()), "half-line"),
        (lambda x: jb.fit(x, base=dist.Normal(), constraints=jb.Unimodal()), "your own base"),
        (lambda x: jb.fit(x, (0, 1), 4, "wls", jb.Unimodal(3)), "mode must lie"),
        (lambda x: jb.fit(x, (0, 1), 4, "wls", [jb.Increasing(), jb.Mean(0.3)]), "infeasible"),
        (lambda x: jb.fit([x, x], order=3, constraints=jb.Convex()), "one variable"),
        (lambda x: jb.softmax_weights(x, (0, 1), jb.Convex()), "only fit"),
        (lambda x: jb.sample_posterior(jax.random.key(0), x, constraints=jb.Convex()), "only fit"),
    ],
)
def test_what_cannot_be_promised_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call([0.2, 0.3, 0.5])
