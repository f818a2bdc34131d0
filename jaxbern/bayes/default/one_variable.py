"""The default posterior of one variable: f = f0 g(F0), where f0 is the default fit.

log g is a Gaussian process, written in Legendre polynomials. The first two shift and scale the fit,
and have a variance of 1 / M, as under the paper's prior. As in a Bernstein polynomial of order k,
those of degree up to about sqrt(k) are free to follow the rows, and the rest are ever more damped.
The least order grows with the fit's number of parameters, so the draws carry the fit's own
uncertainty. A power of each open tail's probability carries that of the tail. Cosines in any
valley carry that of its depth: it holds too little probability for the polynomials to resolve.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array, lax
from numpyro.infer import NUTS

from jaxbern.bayes.chains import Chains, Run
from jaxbern.bayes.default.incomplete import SpanSetting, set_spans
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
from jaxbern.numerics.arrays import is_traced
from jaxbern.numerics.derivatives import constant
from jaxbern.numerics.lanes import each_lane
from jaxbern.numerics.precision import TINY, cast_floats, widen
from jaxbern.polynomials.gammas import draw_gamma

MAX_ORDER = 1000

_DEGREES = np.arange(1, 41)

_IN_LOGARITHM = np.sqrt(2 * _DEGREES + 1) / (_DEGREES * (_DEGREES + 1))
_IN_LOGARITHM = -np.stack([(-1.0) ** _DEGREES, np.ones(len(_DEGREES))]) * _IN_LOGARITHM
"""The orthonormal polynomials' coefficients in log u and in log(1 - u)."""

_WAVES = np.arange(1, 21)
"""The valleys' cosines, in half-turns across the bulk of the fit. Each has the variance of a
polynomial of half its degree. With that of its whole degree, simultaneous bands covered two modes
0.75 of the time."""

_BULK = 0.01
"""That bulk leaves out this share on each side."""

_FREED = 0.3
"""The least order is this times p (p + 1), for a fit with p parameters. More widens the bands, and
adds noise to their middle."""

_ORDER_DECAY = 3.0
"""Above its least, the order has a Pareto prior of this index."""

_ROUGHNESS = 0.75
"""The variance of degree j falls as this power of k / (j (j + 1)). A slow fall gives the bands room
for the fit's bias, while each degree moves the mean very little."""

_TAIL_DEVIATION = 0.35
"""Of the logarithm of a tail's power, under the prior."""

_MOMENT_MARGIN = 0.95
"""A draw's tail index stays below this share of that at which the fit would lose a moment."""


class Setting(NamedTuple):
    """On the spline's components."""

    shares: Array
    terms: Array
    """The polynomials, the valleys' cosines, and the two tails' logarithms. Their means are 0."""
    residuals: Array
    """Their sums over the exact rows."""
    size: Array
    least_order: Array
    exact_size: Array
    spans: SpanSetting | None


def sample_one_variable(key: Array, estimator: DefaultFit, run: Run) -> Posterior:
    require_memory(run.chains * run.draws * 2 * CELLS)
    inputs, solution, fit = estimator.unconstrained()
    if not is_traced(fit.status) and not fit.ok:
        raise ValueError(f"The fit that is the prior's base failed: {fit.message}.")
    inputs, base = constant((inputs, fit.density))
    with jax.enable_x64():
        setting, rows = _make_setting(base.base, inputs, lax.stop_gradient(solution.freedom))
    first, second = jax.random.split(key)
    samples, diverging, state = _sample(first, setting, run)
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


@jax.jit
def _make_setting(spline: Spline, inputs: Inputs, freedom: Array) -> tuple[Setting, _Rows]:
    dtype = spline.knots.dtype

    def one_lane(*arrays: Any) -> Any:
        spline, inputs, freedom = cast_floats(arrays, np.float64)
        data = gather(inputs.summary, inputs.incomplete, widen(inputs.support))
        (layout, exact), (_, atoms, rest, _) = data[:2], inputs.summary
        pieces, ends = spline.pieces(spline.weights())
        inner = pieces.sum(axis=1)
        counts = cells.expected_counts(exact, cells.locate(exact, spline.knots), inner + 1e-12)[0]
        shares = jnp.concatenate([ends[:1], inner, ends[1:]]) / (inner.sum() + ends.sum())
        below, above = (lax.cumsum(shares, reverse=side) - shares / 2 for side in (False, True))
        tails = jnp.log(jnp.stack([below, above]) + 1e-30) * (spline.tail_scale > 0)[:, None]
        valleys = _valley_terms(inner / inner.sum(), jnp.diff(spline.knots), layout.size)
        spans = set_spans(data, spline.knots, shares)
        terms = jnp.concatenate([_legendre(below - above), valleys, tails])
        terms -= (terms @ shares)[:, None]
        scale = layout.size / layout.mass.sum()
        setting = Setting(
            shares,
            terms,
            terms @ jnp.pad(counts, 1) * scale,
            layout.size,
            _FREED * freedom * (freedom + 1),
            counts.sum() * scale,
            spans and spans._replace(mass=spans.mass * scale),
        )
        # A failed lane samples from a stand-in.
        setting = jax.tree.map(lambda each: jnp.where(jnp.isfinite(each), each, False), setting)
        setting = setting._replace(
            size=jnp.maximum(setting.size, 1), least_order=jnp.maximum(setting.least_order, 1)
        )
        on_masses = jnp.append(atoms.mass, rest)
        rows = _Rows(exact.centres, exact.mass * (rest > 0), on_masses, inputs.incomplete)
        return cast_floats((setting, rows), dtype)

    return each_lane(one_lane, CELLS * len(_DEGREES))(spline, inputs, freedom)


def _legendre(x: Array) -> Array:
    """Orthonormal on a uniform x in (-1, 1)."""

    def advance(pair: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
        following = ((2 * j + 1) * x * pair[1] - j * pair[0]) / (j + 1)
        return (pair[1], following), jnp.sqrt(2 * j + 1) * pair[1]

    return lax.scan(advance, (jnp.ones_like(x), x), jnp.asarray(_DEGREES, float))[1]


def _valley_terms(shares: Array, widths: Array, size: Array) -> Array:
    """Cosines on a scale halfway between x and the cdf, times the depth below the peaks each side.

    They are 0 for a fit with one mode. In a deep valley, they are nearly orthonormal.
    """
    in_bulk = abs(jnp.cumsum(shares) - shares / 2 - 0.5) < 0.5 - _BULK
    heights = in_bulk * shares / (widths + TINY)
    rim = jnp.minimum(lax.cummax(heights), lax.cummax(heights, reverse=True))
    depth = (rim - heights) / (rim + TINY)
    steps = in_bulk * jnp.sqrt(shares * widths)
    steps /= steps.sum()
    cosines = 2**0.5 * jnp.cos(np.pi * _WAVES[:, None] * (jnp.cumsum(steps) - steps / 2))
    # Where no row is expected, the floor keeps a draw within a few times the fit.
    crowding = shares / (steps + TINY) + len(_WAVES) / size
    return jnp.pad(cosines * jnp.sqrt(depth / crowding), [(0, 0), (1, 1)])


def _model(setting: Setting) -> None:
    """The coordinates are scaled so that the posterior is nearly a standard normal."""
    dtype = setting.size.dtype
    zero, degrees = jnp.zeros((), dtype), np.append(_DEGREES, _WAVES / 2).astype(dtype)
    concentration = numpyro.sample("concentration", dist.Gamma(zero + 2, zero + 1))
    growth = numpyro.sample("growth", dist.Exponential(zero + _ORDER_DECAY))
    order = jnp.minimum(setting.least_order * jnp.exp(growth), MAX_ORDER)
    numpyro.deterministic("order", order)
    power = numpyro.sample("power", dist.LogNormal(zero, zero + _TAIL_DEVIATION).expand([2]))
    # What the data know of each coefficient, over what the prior does.
    ratio = (order / (degrees * (degrees + 1))) ** _ROUGHNESS
    ratio = ratio.at[:2].add(setting.size / concentration)
    share = ratio / (1 + ratio)
    own = numpyro.sample("scaled", dist.Normal(zero, jnp.sqrt(1 + ratio)))
    own *= jnp.sqrt(share / setting.size)
    # The free polynomials take back what a tail's power would do to the bulk of the data.
    is_open = setting.terms[-2:, 0] != 0
    own -= share * jnp.pad(((power - 1) * is_open) @ _IN_LOGARITHM.astype(dtype), (0, len(_WAVES)))
    coefficients = numpyro.deterministic("coefficients", jnp.append(own, power - 1))
    logs = coefficients @ setting.terms
    excess = setting.shares @ (jnp.expm1(jnp.minimum(logs, 60)) - logs)
    numpyro.factor(
        "rows", coefficients @ setting.residuals - setting.exact_size * jnp.log1p(excess)
    )
    if setting.spans is not None:
        numpyro.factor("spans", setting.spans.log_likelihood(logs - jnp.log1p(excess)))


@jax.jit
def _sample(key: Array, setting: Setting, run: Run) -> Chains:
    start = numpyro.infer.init_to_uniform(radius=0.5)
    kernel = NUTS(_model, adapt_mass_matrix=False, target_accept_prob=0.9, init_strategy=start)
    return run(kernel, key, setting)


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
