"""The data and the prior as the arrays that the sampler reads, and the defaults that they set."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.spatial import KDTree
from scipy.special import gammaln

from jaxbern.bayes.base import Base
from jaxbern.bayes.effort import first_atoms
from jaxbern.bayes.gibbs.fitted_base import FittedBase
from jaxbern.bayes.prior import Prior
from jaxbern.data.shares import Shares, merge_ties
from jaxbern.numerics.arrays import Numbers, as_numbers, is_traced, namespace

TRACED_MAX_ORDER = {"interval": 200, "simplex": 1000}
_LEAST_MAX_ORDER = 20
_LARGEST_MAX_ORDER = {"interval": 20_000, "simplex": 100_000}
_MOST_ROWS_FOR_SPACING = 2000
_CONCENTRATIONS = np.geomspace(1e-3, 1e3, 256)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Setting:
    points: Array
    """Shape (n, parts), closed."""
    base: Base | FittedBase
    log_orders: Array
    """The normalised log-mass of each order from 0, padded with -inf."""
    below: Array
    """The mass of the orders up to each."""
    top: Numbers
    """The largest order."""
    concentrations: Array
    """The values that M may take, and their log-masses."""
    log_concentrations: Array
    shared: bool = dataclasses.field(metadata={"static": True})
    atoms: int = dataclasses.field(metadata={"static": True})

    @property
    def parts(self) -> int:
        return self.points.shape[-1]

    def log_order(self, order: Array) -> Array:
        return self.log_orders.at[order.astype(jnp.int32)].get(
            mode="clip", wrap_negative_indices=False
        )

    def log_factorial(self, whole: Array) -> Array:
        """+inf at a negative number, which rules out a component with such an exponent."""
        table = jnp.asarray(gammaln(np.arange(len(self.log_orders) + self.parts + 1)))
        return table.at[whole.astype(jnp.int32) + 1].get(mode="clip", wrap_negative_indices=False)


def make_setting(
    points: Numbers, base: Base | FittedBase, prior: Prior, order: int | None, top: int
) -> Setting:
    orders = np.arange(1, top + 1)
    logs: Numbers
    if order is not None:
        logs = np.where(orders == order, 0.0, -np.inf)
    elif prior.order_prior is None:
        logs = -np.log(orders) / (2 if isinstance(base, FittedBase) else 1)
    elif isinstance(prior.order_prior, str):
        logs = -np.log(orders) * (prior.order_prior == "log-uniform")
    else:
        logs = getattr(prior.order_prior, "log_prob", prior.order_prior)(orders)
    # Padding to a power of two lets nearby largest orders share a compilation.
    logs = _normalised(logs, orders.shape, "order_prior")
    padding = 1, 2 ** max(11, (top + 1).bit_length()) - top - 1
    log_orders = namespace(logs).pad(logs, padding, constant_values=-np.inf)

    values: Numbers = _CONCENTRATIONS
    if prior.learns_concentration:
        learned = prior.concentration_prior
        inside = learned.support(values)
        logs = learned.log_prob(jnp.where(inside, values, learned.support.feasible_like(values)))
        logs = jnp.where(inside, logs + np.log(values), -np.inf)
        logs = _normalised(logs, values.shape, "concentration")
    else:
        values, logs = as_numbers(prior.concentration, "concentration")[None] * 1.0, np.zeros(1)
    is_free = isinstance(base, FittedBase) and prior.concentration is None
    atoms = prior.atoms or first_atoms(values, logs, points.shape, is_free)
    shared = prior.shared_order or order is not None
    below = namespace(log_orders).exp(log_orders).cumsum()
    return Setting(
        points, base, log_orders, below, np.asarray(float(top)), values, logs, shared, atoms
    )


def choose_max_order(shares: Shares, kind: str) -> int:
    """An order whose components are narrower than the tightest tenth of the distinct rows.

    On the square-root scale every component of order k has deviation 1 / (2 sqrt(k)). Rows on a
    face are left out, and a tied row counts once.
    """
    if is_traced(shares):
        return TRACED_MAX_ORDER[kind]
    rows, repeats = merge_ties(shares)[:2]
    inside = np.all(rows[:, rows.max(axis=0) > 0] > 0, axis=1)
    rows, untied = rows[inside], np.sum(repeats[inside] == 1) / max(repeats[inside].sum(), 1)
    if len(rows) < 4:
        return _LEAST_MAX_ORDER
    rows = rows[np.argsort(np.sum(rows**2, axis=1), kind="stable")]
    roots = np.sqrt(rows[:: -(-len(rows) // _MOST_ROWS_FOR_SPACING)])
    reach = np.quantile(KDTree(roots).query(roots, [1 + max(3, len(roots) // 10)])[0], 0.1)
    order = (rows.shape[1] - 1) ** 1.5 / (4 * reach**2 + 1e-300)
    # Without ties there is no grid to turn into a comb, and so more room is safe.
    order *= 1 + 3 * untied * (rows.shape[1] > 2)
    return int(np.clip(order, _LEAST_MAX_ORDER, _LARGEST_MAX_ORDER[kind]))


def _normalised(logs: Any, shape: tuple[int, ...], name: str) -> Numbers:
    logs = as_numbers(logs, name)
    xp = namespace(logs)
    logs = xp.asarray(logs, float)
    if logs.shape != shape or (xp is np and not np.isfinite(logs.max())):
        raise ValueError(f"{name} must give one log-mass for each value, and some a finite one.")
    logs = logs - logs.max()
    return logs - xp.log(xp.exp(logs).sum())
