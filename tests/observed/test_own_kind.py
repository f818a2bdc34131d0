"""A kind of observation that the package knows nothing of."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxbern as jb
from jaxbern.data.observed.observations import Observations

EDGES, COUNTS = np.linspace(0, 10, 9), np.array([3, 20, 35, 14, 9, 16, 0, 2])


class Brackets(Observations):
    lower: np.ndarray
    upper: np.ndarray

    @property
    def typical_values(self):
        return (self.lower + self.upper) / 2

    def likelihoods(self, components):
        return components.cdf(self.upper) - components.cdf(self.lower)


ROWS = Brackets(EDGES[:-1], EDGES[1:])


def by_em(order):
    """The greatest log-likelihood."""
    j = np.arange(1, order + 1)
    table = np.diff(stats.beta.cdf(EDGES[:, None] / 10, j, j[::-1]), axis=0)
    weights = np.full(order, 1 / order)
    for _ in range(20_000):
        weights *= (COUNTS / (table @ weights)) @ table / COUNTS.sum()
    return COUNTS @ np.log(table @ weights)


def test_a_path_of_fits_matches_em():
    path = jb.fit_path(ROWS, [4, 7], (0, 10), counts=COUNTS)
    assert_allclose(path.objective, [by_em(4), by_em(7)], rtol=1e-6)


def test_constraints_and_a_base_apply():
    fit = jb.fit(ROWS, (0, np.inf), 7, constraints=jb.Mean(4.0), counts=COUNTS)
    assert_allclose(fit.density.mean, 4, rtol=1e-5)
    assert_allclose(fit.objective, COUNTS @ np.log(np.diff(fit.density.cdf(EDGES))), rtol=1e-5)


def test_the_gradient_is_that_of_finite_differences():
    def mean(stretch):
        rows = Brackets(*(stretch * jnp.asarray(each) for each in (ROWS.lower, ROWS.upper)))
        return jb.fit(rows, (0, 12), 5, counts=COUNTS).density.mean

    (behind, _, ahead), slopes = jax.jit(jax.vmap(jax.value_and_grad(mean)))(
        jnp.array([0.999, 1, 1.001])
    )
    assert_allclose(slopes[1], (ahead - behind) / 0.002, rtol=2e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jb.fit(ROWS, (0, 10)),
        lambda: jb.fit(ROWS, (0, 10), 5, "wls"),
        lambda: jb.leave_one_out(ROWS, (0, 10), 5),
        lambda: jb.sample_posterior(jax.random.key(0), ROWS, (0, 10)),
    ],
)
def test_what_cannot_take_it_names_what_can(call):
    with pytest.raises(
        ValueError, match=r"needs exact values, not Brackets. (Use fit\(|Give an order)"
    ):
        call()
