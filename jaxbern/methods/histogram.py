"""The histogram estimator: Definition 2 of Barrientos, Jara & Quintana on the empirical cdf.

Each weight is the share of the data in the cell prod_l ((j_l - 1) / k, j_l / k], over all the parts
but the last. The first cell of each part is closed, so that zeros count.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbern.data.sample import Sample
from jaxbern.data.shares import Shares, to_shares
from jaxbern.data.weights import pad_sample
from jaxbern.distributions.mixture import Mixture
from jaxbern.methods.problem import Problem
from jaxbern.methods.result import Fit, Plan, assemble_fit, make_fit
from jaxbern.numerics.arrays import as_order, is_traced
from jaxbern.numerics.lanes import each_lane
from jaxbern.polynomials.binomials import MAX_ORDER
from jaxbern.polynomials.lattice_elevation import onto_lattice
from jaxbern.polynomials.lattices import require_listable


def fit_histogram(problem: Problem, plan: Plan) -> Fit:
    require_listable(plan.top, problem.domain.parts)
    as_order(plan.top, MAX_ORDER)
    sample, template = problem.unit_sample, problem.domain.template(listed=True)
    sample = sample if is_traced(sample) else pad_sample(sample)
    # The objective is that of the unit sample, and so is scored without the base.
    bare = template
    if isinstance(sample, Sample):
        bare = template._replace(low=sample.low, high=sample.high, base=None)
    with jax.enable_x64():
        fit = _count(to_shares(sample), sample.values, bare, sample.status, plan)
        if problem.unit_sample is problem.sample:
            return fit
        weights, objective = fit.density.weights.reshape(-1, plan.top), fit.objective.ravel()
        return assemble_fit(template, {"_values": weights}, objective, fit.status, plan)


@functools.partial(jax.jit, static_argnums=4)
def _count(shares: Shares, values: Array, template: Mixture, status: Array, plan: Plan) -> Fit:
    def one_lane(shares: Shares) -> Array:
        def at_order(order: Array) -> Array:
            mass = shares.mass / shares.mass.sum()
            return onto_lattice(mass, _cells(shares, order), min(plan.orders), plan.top)

        return lax.map(at_order, np.array(plan.orders)).astype(jax.tree.leaves(template)[0].dtype)

    weights = each_lane(one_lane, shares.values.size)(shares)
    fit = assemble_fit(template, {"_values": weights}, jnp.zeros(len(weights)), status, plan)

    def log_likelihood(density: Mixture, values: Array, mass: Array) -> Array:
        def of_one(density: Mixture) -> Array:
            logs = jnp.where(mass > 0, density.log_prob(values.astype(weights.dtype)), 0.0)
            return (mass @ logs).astype(weights.dtype)

        return lax.map(of_one, density) if plan.shape else of_one(density)

    objective = each_lane(log_likelihood, values.size)(fit.density, values, shares.mass)
    return make_fit(fit.density, fit.order, objective, fit.status)


def _cells(shares: Shares, order: Array) -> Array:
    """The exponents of each row's component."""
    # A share within rounding of an edge is on it: in floating point, 25 * (7 / 25) exceeds 7.
    first = jnp.maximum(jnp.ceil(order * (shares.values[:, :-1] - 2 * shares.resolution)) - 1, 0)
    return jnp.concatenate([first, order - 1 - first.sum(axis=1, keepdims=True)], axis=1)
