"""The Bernstein distribution on an interval."""

import math
from typing import Any, ClassVar

from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from jaxbern.distributions import unit
from jaxbern.distributions.bases import ends_of, read_base
from jaxbern.distributions.on_interval import IntervalMixture, open_uniform, unit_quantile
from jaxbern.distributions.parameters import choose_values, read_parameters
from jaxbern.numerics.entry import entry_point
from jaxbern.polynomials.elevation import elevate
from jaxbern.polynomials.evaluation import evaluate, log_evaluate
from jaxbern.polynomials.points import Point


@entry_point
class Bernstein(IntervalMixture):
    """A mixture of Beta densities on [low, high]. With u = (x - low) / (high - low) and order m,

        pdf(x) = sum_j weights_j Beta(u | j, m - j + 1) / (high - low).

    Args:
        weights: shape `(..., m)`, not negative. They are divided by their sum.
        low, high: the support, broadcast with the weights' leading axes to the batch shape. By
            default (0, 1), or that of the base.
        base: a NumPyro distribution, whose cdf within the support then takes the place of u:
            pdf(x) = base.pdf(x) g(base.cdf(x)). Either end may then be infinite.
        logits: unnormalised log-weights, in place of `weights`. `pdf` and `log_prob` then stay in
            log space, so a weight too small for a float still counts.
        validate_args: accepted for NumPyro's sake. Concrete parameters are always checked, and bad
            traced ones give NaN.

    Points broadcast against the batch shape, as in NumPyro. The distribution is a pytree.

    Example:
        >>> density = jb.Bernstein([1, 2, 3, 4])
        >>> density.pdf([0, 0.5, 1]), density.cdf(0.5)
        (Array([0.4, 1. , 1.6], dtype=float32), Array(0.35, dtype=float32))
    """

    arg_constraints: ClassVar[dict[str, Any]] = {
        "weights": constraints.simplex,
        "low": constraints.dependent(is_discrete=False, event_dim=0),
        "high": constraints.dependent(is_discrete=False, event_dim=0),
    }
    reparametrized_params: ClassVar[list[str]] = ["weights", "low", "high"]

    def __init__(
        self,
        weights: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
        base: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        given, self._in_logs = choose_values(weights, logits)
        base = None if base is None else read_base(base)
        ends = (0.0, 1.0) if base is None else ends_of(base)
        low, high = (
            own if end is None else end for end, own in zip((low, high), ends, strict=True)
        )
        self._values, self.low, self.high, self.base = read_parameters(
            given, low, high, base, logits=self._in_logs
        )

    @property
    def order(self) -> int:
        """The number of components."""
        return self._values.shape[-1]

    def elevate(self, order: int) -> "Bernstein":
        """The same distribution, with `order` weights. Logits become plain weights."""
        return self._replace(_values=elevate(self.weights, order), _in_logs=False)

    def _describe_form(self) -> str:
        return f"order={self.order}"

    def _unit_moments(self) -> tuple[Array, Array]:
        return unit.moments(self.weights)

    def _unit_pdf(self, point: Point, log_width: Array) -> Array:
        return evaluate(self._polynomial(log_width.dtype), point, log_width - math.log(self.order))

    def _unit_log_prob(self, point: Point) -> Array:
        return log_evaluate(self._polynomial(point.lower.dtype), point) + math.log(self.order)

    def _unit_tails(self, point: Point) -> tuple[Array, Array]:
        return unit.tails(self.weights.astype(point.lower.dtype), point)

    def _find_logit(self, log_below: Array, log_above: Array) -> Array:
        return unit.find_logit(self.weights.astype(log_below.dtype), log_below, log_above)

    def _unit_sample(self, key: Array, shape: tuple[int, ...]) -> Point:
        uniform = open_uniform(key, shape + self.batch_shape, self.low.dtype)
        return unit_quantile(self, uniform, 1 - uniform)
