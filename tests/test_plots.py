import sys

import jax
import matplotlib as mpl
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb

mpl.use("Agg")
LABELS = ["cost_$ per_$", "b", "c"]


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_curve_over_its_data_with_the_label_as_typed(ax, rng):
    x = pd.Series(rng.random(200), name=LABELS[0])
    assert jb.plot(jb.Bernstein([1, 2, 3, 4]), x, ax, label=LABELS[0]) is ax
    grid, heights = ax.lines[0].get_data()
    assert_allclose([grid[0], grid[-1]], [0, 1])
    assert_allclose(heights, 0.4 + 1.2 * grid, rtol=1e-5)
    values, edges, _ = ax.patches[0].get_data()
    assert_allclose(values @ np.diff(edges), 1)
    assert ax.get_xlabel() == LABELS[0]
    ax.figure.draw_without_rendering()


def test_the_peak_lies_under_the_point_nearest_the_first_label(ax, rng):
    point = pd.DataFrame([[10, 20, 70]], columns=LABELS[::-1])
    density = jb.DirichletMixture([1], [[8, 3, 2]], labels=LABELS)
    jb.plot(density, point, ax, probabilities=[0.03, 0.8])
    ax.figure.draw_without_rendering()
    place = ax.collections[0].get_offsets()[0]
    assert_allclose(place, jb.ternary(point, density.labels)[0], rtol=1e-6)
    corners = {text.get_text(): text.xy for text in ax.texts if hasattr(text, "xy")}
    assert min(corners, key=lambda name: np.linalg.norm(corners[name] - place)) == LABELS[0]
    outer, inner = (Path(path.vertices) for path in ax.collections[1].get_paths())
    assert inner.contains_point(place)
    draws = jb.ternary(rng.dirichlet([8, 3, 2], 20_000))
    assert_allclose(outer.contains_points(draws).mean(), 0.8, atol=0.02)


def test_a_grid_has_each_part_and_pair(rng):
    y = rng.dirichlet([9, 3, 2, 5], 50)
    axes = jb.plot(dist.Dirichlet(np.array([9.0, 3, 2, 5])), y, Figure().subplots(4, 4))
    grid, heights = axes[1, 1].lines[0].get_data()
    assert_allclose(grid[heights.argmax()], 2 / 17, atol=0.01)
    assert_allclose(axes[3, 1].collections[0].get_offsets(), y[:, [1, 3]], rtol=1e-5)
    with pytest.raises(ValueError, match=r"shape \(4, 4\)"):
        jb.plot(dist.Dirichlet(np.ones(4)), ax=axes[0, 0])


def test_a_posteriors_bands_order_and_traces(ax):
    orders = np.array([[3, 3, 5, 3]])
    weights = np.array([[[1, 1], [1, 3], [3, 1], [1, 2]]])
    rest = orders * 1.0, orders * -2.0, orders < 0, np.zeros(()), np.ones(3) / 2, np.int32(0), 5
    post = jb.Posterior(jb.Bernstein(weights), orders, *rest)
    jb.plot(post, ax=ax, level=0.5)
    assert_allclose(
        ax.collections[1].get_paths()[0].vertices[:, 1].max(), post.band([0, 1], 0.5)[1].max()
    )
    assert_allclose(
        jb.plot(post, ax=Figure().subplots(), kind="order").patches[0].get_data()[0],
        [0.75, 0, 0.25],
    )
    traces = jb.plot(post, ax=Figure().subplots(3), kind="trace")
    assert_allclose(traces[0].lines[0].get_ydata(), -2 * orders[0])


def test_mise_against_order(ax):
    def path(key, x):
        return jb.fit_path(x, [2, 5, 9], (0, 1), "histogram")

    study = jb.simulate(jax.random.key(0), dist.Uniform(), path, 30, 8, progress=False)
    assert_allclose(jb.plot(study, ax=ax).lines[0].get_data(), [[2, 5, 9], study.mise])


def test_a_missing_matplotlib_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "jaxbern\[plot\]"'):
        jb.plot(jb.Bernstein([1, 2]))


@pytest.mark.slow
def test_bands_leave_out_a_point_mass(rng):
    x = rng.gamma(3, size=250) * (rng.random(250) < 0.6)
    ax = jb.plot(jb.bootstrap(jax.random.key(0), x, 20, support=(0, np.inf)), x)
    assert [text.get_text() for text in ax.texts] == [f"{np.mean(x == 0):.1%}"]
    assert all(band.get_paths()[0].vertices[:, 0].min() > 0 for band in ax.collections)


def test_a_pole_leaves_the_rest_of_the_curve_in_view(rng):
    x = rng.gamma(0.3, size=250)
    density = jb.fit(x, (0, np.inf)).density
    ax = jb.plot(density, x)
    assert density.pdf(0.01) < ax.get_ylim()[1] < 50 * density.pdf(0.1)


def test_counts_and_weights_shape_the_histogram():
    values, counts = np.linspace(0.05, 0.95, 10), np.arange(10)
    for weights in [{"counts": counts}, {"sample_weight": counts / 7}]:
        ax = jb.plot(jb.Bernstein([0, 1]), values, Figure().subplots(), **weights)
        heights, edges, _ = ax.patches[0].get_data()
        assert_allclose(heights, np.histogram(values, edges, weights=counts, density=True)[0])


def test_many_decades_get_a_logarithmic_axis(ax, rng):
    jb.plot(jb.Bernstein([1.0], base=dist.LogNormal(0, 3)), rng.lognormal(0, 3, 500), ax)
    grid, heights = ax.lines[0].get_data()
    assert ax.get_xscale() == "log"
    assert_allclose(heights, stats.norm(0, 3 / np.log(10)).pdf(np.log10(grid)), 1e-3)


def test_percentages_stay_percentages(rng):
    density, y = jb.DirichletMixture([1], [[80, 30, 0.5]]), 100 * rng.dirichlet([80, 30, 0.5], 20)
    ax = jb.plot(density.marginal(0), y[:, 0], Figure().subplots())
    grid, heights = ax.lines[0].get_data()
    assert_allclose(heights, stats.beta(80, 30.5, 0, 100).pdf(grid), 1e-3, 1e-7)
    assert grid[0] > 40
    ticks = [text.get_text() for text in jb.plot(density, y, Figure().subplots()).texts]
    assert ticks.count("80") == 3


def test_a_pair_has_contours_that_hold_their_probability(rng):
    alpha = np.array([30.0, 20, 2, 1])
    axes = jb.plot(dist.Dirichlet(alpha), ax=Figure().subplots(4, 4), probabilities=0.8)
    (path,) = axes[1, 0].collections[0].get_paths()
    inside = Path(path.vertices).contains_points(rng.dirichlet(alpha, 20_000)[:, :2])
    assert_allclose(inside.mean(), 0.8, atol=0.02)


def test_a_check_sets_the_data_among_samples_of_its_size(ax, rng):
    x = rng.random(100)
    data, *replicates = jb.plot(jb.Bernstein([0, 1]), x, ax, kind="check").lines
    medians = [np.median(line.get_xdata()) for line in replicates]
    assert_allclose(np.median(data.get_xdata()), np.median(x))
    assert_allclose(np.mean(medians), 0.5**0.5, atol=0.02)
    assert_allclose(np.std(medians), 0.05 / 2**0.5, 0.35)
