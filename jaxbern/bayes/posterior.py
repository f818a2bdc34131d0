"""The result of `sample_posterior`."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.bayes.averages import average
from jaxbern.bayes.diagnostics import LARGEST_R_HAT, effective_size, r_hat
from jaxbern.bayes.effort import require_memory
from jaxbern.data.observed.observations import Observations
from jaxbern.fitting.draws import Draws, at_points, of_each
from jaxbern.numerics.arrays import Numbers, as_key, is_traced
from jaxbern.numerics.entry import entry_point
from jaxbern.numerics.status import Status

MOST_UNRESOLVED = 0.05
_PROBES = 7
_ROWS_AT_ONCE = 2000


@entry_point
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Posterior(Draws):
    """Draws of a density. A batch from `vmap` must be indexed before its methods are used.

    Attributes:
        draws: the densities, as one distribution with batch shape `(chains, draws)`.
        order: each draw's order; where its atoms differ, a typical one.
        concentration: each draw's M.
        log_likelihood: each draw's, summed over the rows.
        diverging: whether NUTS diverged at each draw.
        unresolved: a bound on the share of draws that the truncation of G could have changed.
        rows: the data, or typical values of rows that were not exact; compositions are closed.
        status: an integer from `Status`.
        max_order: the largest order that the prior allowed.
        counts: how many times each row was observed, or None if each was once.
        observations: the rows, if they were not exact.
    """

    draws: Any
    order: Array
    concentration: Array
    log_likelihood: Array
    diverging: Array
    unresolved: Array
    rows: Numbers
    status: Array
    max_order: int = dataclasses.field(metadata={"static": True})
    counts: Array | None = None
    observations: Observations | None = None
    _state: Any = None

    @functools.cached_property
    def density(self) -> Any:
        """The posterior mean, which is also the density of a new observation."""
        if is_traced(self):
            return average(self._single().draws, self.max_order)
        # The result is kept, so it must be concrete even if it is first asked for inside `jit`.
        with jax.ensure_compile_time_eval():
            return average(self._single().draws, self.max_order)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Independent draws from the predictive distribution."""
        return self.density.sample(key, sample_shape)

    def order_probabilities(self) -> Array:
        """The share of draws at each order, indexed by the order."""
        return (
            jnp.bincount(self._single().order.ravel(), length=self.max_order + 1) / self.order.size
        )

    def pointwise_log_likelihood(self) -> Array:
        """Shape `(chains, draws, n)`. For a row with a count, that of one observation."""
        return self._of_rows(np.arange(len(self._single().rows)))

    def lpml(self) -> Array:
        """The log pseudo-marginal likelihood: the sum of the rows' leave-one-out log-densities."""
        rows, total = np.arange(len(self._single().rows)), jnp.zeros((), self.rows.dtype)
        for places in np.split(rows, rows[_ROWS_AT_ONCE::_ROWS_AT_ONCE]):
            logs = jnp.log(self.order.size) - jax.nn.logsumexp(-self._of_rows(places), axis=(0, 1))
            counts = 1 if self.counts is None else self.counts[places]
            total += jnp.sum(jnp.where(counts > 0, counts * logs, 0))
        return total

    def _of_rows(self, places: np.ndarray) -> Array:
        if self.observations is None:
            return at_points(self.draws, "log_prob", self.rows[places])
        return of_each(self.draws, self.observations.take(places)._score)

    @property
    def divergences(self) -> Array:
        return self.diverging.sum(axis=(-2, -1))

    @property
    def r_hat(self) -> dict[str, float]:
        """Of the log-likelihood, the order, M, and the density at a few of the rows."""
        return {name: r_hat(values) for name, values in self._traces.items()}

    @property
    def ess(self) -> dict[str, float]:
        """The effective sample sizes of the same."""
        return {name: effective_size(values) for name, values in self._traces.items()}

    def problems(self) -> list[str]:
        """Reasons to distrust the draws, each with its remedy."""
        if not self._single().ok:
            return [f"The data are not valid: {Status(int(self.status)).message}."]
        judged = {k: v for k, v in self.r_hat.items() if k not in ("order", "concentration")}
        worst = max(judged, key=judged.__getitem__)
        found = []
        if judged[worst] > LARGEST_R_HAT:
            found.append(
                f"The chains disagree: R-hat is {judged[worst]:.2f} for the {worst}. Raise warmup, "
                "draws or sweeps."
            )
        if self.divergences:
            found.append(
                f"NUTS diverged at {self.divergences} draws. Raise warmup or, without constraints, "
                'use sampler="gibbs".'
            )
        if self.unresolved > MOST_UNRESOLVED:
            found.append(
                f"Too few atoms: {self.unresolved:.0%} of the draws may be affected. Raise "
                "Prior.atoms."
            )
        return found

    def summary(self) -> str:
        """A table of the monitored quantities, and any problems."""
        lines = [repr(self), f"{'':<24}{'mean':>11}{'sd':>11}{'R-hat':>8}{'ESS':>8}"]
        for name, values in self._traces.items():
            numbers = f"{values.mean():11.4g}{values.std():11.3g}"
            lines.append(f"{name:<24}{numbers}{r_hat(values):8.3f}{effective_size(values):8.0f}")
        return "\n".join([*lines, f"divergences: {self.divergences}", *self.problems()])

    def to_arviz(self, key: Array | None = None, prior: Draws | None = None) -> Any:
        """The draws for ArviZ, with the pointwise log-likelihood and predictive samples.

        Args:
            key: for the predictive samples. The default is fixed.
            prior: from `sample_prior`, to add the groups of the prior.
        """
        import arviz

        keys = jax.random.split(jax.random.key(0) if key is None else as_key(key))
        each, places = self._single().draws, np.arange(len(self.rows))
        if self.counts is not None:
            places = np.repeat(places, np.asarray(self.counts).round().astype(int))
        require_memory(self.rows[:1].size * len(places) * self.order.size)

        def predictive(key: Array, draws: Any) -> dict[str, Array]:
            return {"x": jnp.moveaxis(draws.sample(key, places.shape), 0, 2)}

        groups = {
            "posterior": {
                "order": self.order,
                "concentration": self.concentration,
                "mean": each.mean,
            },
            "posterior_predictive": predictive(keys[0], each),
            "log_likelihood": {"x": self.pointwise_log_likelihood()[..., places]},
            "sample_stats": {"diverging": self.diverging},
            "observed_data": {"x": self.rows[places]},
        }
        if prior is not None:
            draws = prior.draws[None] if len(prior.draws.batch_shape) == 1 else prior.draws
            groups |= {
                "prior": {"mean": draws.mean},
                "prior_predictive": predictive(keys[1], draws),
            }
        groups, parts = jax.tree.map(np.asarray, groups), ["part"] * len(each.event_shape)
        labels = getattr(each, "labels", None)
        named = {"coords": {"part": list(labels)} if labels else {}}
        # A row's log-likelihood has no axis over the parts, so that group is named apart.
        scores = {"log_likelihood": groups.pop("log_likelihood")}
        tree = arviz.from_dict(groups, dims={"mean": parts, "x": ["row", *parts]}, **named)
        tree["log_likelihood"] = arviz.from_dict(scores, dims={"x": ["row"]})["log_likelihood"]
        return tree

    def __repr__(self) -> str:
        if not hasattr(self.order, "shape") or is_traced(self) or self.status.ndim:
            return f"Posterior(shape={getattr(self.status, 'shape', None)})"
        chains, count = self.order.shape
        support = jax.tree.map(lambda leaf: leaf[0, 0], self.draws)._describe_support()
        size = f"{chains} chains of {count:,} draws"
        return f"Posterior({size}, {support}, max_order={self.max_order:,})"

    @functools.cached_property
    def _traces(self) -> dict[str, np.ndarray]:
        rows = np.asarray(self._single().rows)
        ranked = np.argsort(rows.reshape(len(rows), -1)[:, 0], kind="stable")
        probes = ranked[(len(rows) * (np.arange(_PROBES) + 0.5) / _PROBES).astype(int)]
        heights = np.moveaxis(np.asarray(self.pdf(rows[probes])), -1, 0)
        traces = {"log-likelihood": self.log_likelihood, "order": self.order}
        traces |= {"concentration": self.concentration}
        traces |= {f"density at row {row}": each for row, each in zip(probes, heights, strict=True)}
        return {name: np.asarray(values, float) for name, values in traces.items()}
