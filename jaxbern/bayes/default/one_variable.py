"""The default posterior of one variable: from the fit, through the `process`, to densities."""

import dataclasses
import functools
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbern.bayes.chains import Run
from jaxbern.bayes.default.incomplete import set_spans
from jaxbern.bayes.default.process import MAX_ORDER, Setting, sample_process
from jaxbern.bayes.default.terms import make_terms
from jaxbern.bayes.effort import require_memory
from jaxbern.bayes.posterior import Posterior
from jaxbern.data.observed.spans import Incomplete
from jaxbern.distributions.point_masses import PointMasses
from jaxbern.distributions.spline import Spline
from jaxbern.distributions.spline_bernstein import SplineBernstein
from jaxbern.fitting.draws import of_each
from jaxbern.methods.result import Fit
from jaxbern.methods.smooth import cells
from jaxbern.methods.smooth.estimator import DefaultFit
from jaxbern.methods.smooth.mesh import CELLS
from jaxbern.methods.smooth.solution import Inputs, Solution, log_likelihood_of_spans
from jaxbern.methods.smooth.steps import gather
from jaxbern.numerics.arrays import is_traced, without_derivative
from jaxbern.numerics.derivatives import constant
from jaxbern.numerics.lanes import numpy_or_lanes
from jaxbern.numerics.precision import cast_floats, widen
from jaxbern.polynomials.gammas import draw_gamma

_MOMENT_MARGIN = 0.95
"""A draw's tail index stays below this share of that at which the fit would lose a moment."""


def sample_one_variable(key: Array, estimator: DefaultFit, run: Run) -> Posterior:
    require_memory(run.chains * run.draws * 2 * CELLS)
    inputs, solution, fit = estimator.unconstrained()
    if not is_traced(fit.status) and not fit.ok:
        raise ValueError(f"The fit that is the prior's base failed: {fit.message}.")
    inputs, base = constant((inputs, fit.density))
    setting, rows = _make_setting(base.base, inputs, without_derivative(solution.freedom))
    first, second = jax.random.split(key)
    samples, diverging, state = sample_process(first, setting, run)
    draws, status = _densities(second, base, setting, samples, rows), fit.status
    if estimator.problem.constraints:
        solution, fit = constant((solution, fit))
        draws, status = _constrained(estimator, inputs, solution, fit, draws)
    return Posterior(
        draws=draws._replace(_known_open=estimator.problem.domain.opened),
        order=samples["order"].round().astype(int),
        concentration=samples["concentration"],
        log_likelihood=_log_likelihoods(draws, rows),
        diverging=diverging,
        unresolved=jnp.zeros(()),
        rows=None,
        status=status,
        max_order=MAX_ORDER,
        _state=state,
    )


def _constrained(
    estimator: DefaultFit, inputs: Inputs, free: Solution, fit: Fit, draws: SplineBernstein
) -> tuple[SplineBernstein, Array]:
    """Each draw, moved as the fit would be; and the worst status."""
    # This raises, and says why, if the fit itself cannot meet the constraints.
    estimator.constrained(inputs, free, fit)

    def move(draw: Any) -> Fit:
        solution = free._replace(continuous=draw.base, masses=draw._masses)
        return estimator.constrained(inputs, solution, dataclasses.replace(fit, density=draw))

    moved = of_each(draws, move)
    return moved.density, moved.status.max()


class _Rows(NamedTuple):
    """The sample, in the result's precision."""

    centres: Array
    mass: Array
    on_masses: Array
    """The numbers of rows on each point mass, and then on none."""
    incomplete: Incomplete | None


@numpy_or_lanes
def _make_setting(
    xp: ModuleType, spline: Spline, inputs: Inputs, freedom: Array
) -> tuple[Setting, _Rows]:
    dtype = spline.knots.dtype
    spline, inputs, freedom = cast_floats((spline, inputs, freedom), np.float64)
    data = gather(inputs.summary, inputs.incomplete, widen(inputs.support))
    (layout, exact), (_, atoms, rest, _) = data[:2], inputs.summary
    pieces, ends = spline.pieces(spline.weights())
    inner, scale = pieces.sum(axis=1), layout.size / layout.mass.sum()
    counts = cells.expected_counts(exact, cells.locate(exact, spline.knots), inner + 1e-12)[0]
    shares = xp.concatenate([ends[:1], inner, ends[1:]]) / (inner.sum() + ends.sum())
    terms, spans = make_terms(spline, shares, layout.size), set_spans(data, spline.knots, shares)
    spans = spans and spans._replace(mass=spans.mass * scale)
    setting = Setting.of(shares, terms, xp.pad(counts, 1) * scale, layout.size, freedom, spans)
    on_masses = xp.append(atoms.mass, rest)
    rows = _Rows(exact.centres, exact.mass * (rest > 0), on_masses, inputs.incomplete)
    return cast_floats((setting, rows), dtype)


@jax.jit
def _densities(
    key: Array, base: SplineBernstein, setting: Setting, samples: dict[str, Array], rows: _Rows
) -> SplineBernstein:
    shape, fitted = samples["order"].shape, base._masses
    assert fitted is not None
    counts = rows.on_masses
    if rows.incomplete is not None:
        counts = counts.at[-1].add(jnp.maximum(rows.incomplete.spans.mass, 0).sum())
    counts = jnp.broadcast_to(jnp.maximum(counts, 1), (*shape, len(counts)))
    held = jnp.append(fitted.probabilities, fitted.rest) * draw_gamma(key, counts) / counts
    held /= held.sum(axis=-1, keepdims=True)
    draws = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape + leaf.shape), base)
    splines = jnp.vectorize(functools.partial(_tilted, base.base), signature="(c),(2)->(c),(2)")
    logs = jnp.matmul(samples["coefficients"], setting.terms, precision="highest")
    if setting.spans is not None:
        logs = setting.spans.surprised(jax.random.fold_in(key, 1), setting.shares, logs)
    log_heights, tail_index = splines(logs, samples["power"])
    return draws._replace(
        base=draws.base._replace(log_heights=log_heights, tail_index=tail_index),
        _masses=PointMasses(draws._masses.values, held[..., :-1], held[..., -1]),
    )


@jax.jit
def _log_likelihoods(draws: Any, rows: _Rows) -> Array:
    def of_others(each: Any) -> Array:
        total = jnp.sum(rows.mass * each._log_prob(rows.centres))
        if rows.incomplete is None:
            return total
        return total + log_likelihood_of_spans(each.base, each._masses, rows.incomplete)

    held = jnp.append(draws._masses.probabilities, draws._masses.rest[..., None], axis=-1)
    return of_each(draws, of_others) + jnp.sum(
        jax.scipy.special.xlogy(rows.on_masses, held), axis=-1
    )


def _tilted(spline: Spline, logs: Array, power: Array) -> tuple[Array, Array]:
    """The heights and tail indices of the spline times exp(logs)."""
    index = spline.tail_index
    most = jnp.where(index < 1, _MOMENT_MARGIN * jnp.where(index < 0.5, 0.5, 1), np.inf)
    spline = spline._replace(tail_index=jnp.minimum(index / power, jnp.maximum(most, index)))
    heights = spline.log_heights + logs
    return heights - jax.nn.logsumexp(heights + spline.log_areas()), spline.tail_index
