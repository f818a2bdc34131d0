"""A distribution's cdf as a NumPyro transform."""

from typing import Any

from jax import Array, lax
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform

from jaxbern.distributions.foreign import continuous_of
from jaxbern.numerics.entry import entry_point


@entry_point
class CdfTransform(Transform):
    """x -> density.cdf(x), from the support onto the unit interval, for flows and copulas.

    `.inv` is the quantile function. Both are differentiable in the density's parameters. Point
    masses are left out, since a step has no inverse.

    Example:
        >>> to_uniform = jb.CdfTransform(jb.Bernstein([0, 1]))
        >>> to_uniform(0.5), to_uniform.inv(0.25)
        (Array(0.25, dtype=float32), Array(0.5, dtype=float32))
    """

    codomain = constraints.unit_interval
    sign = 1

    def __init__(self, density: Any) -> None:
        if getattr(density, "event_shape", None) != ():
            raise ValueError(
                f"CdfTransform needs the distribution of one variable, not {density!r}. For a "
                "fit, pass fit.density; for a composition, density.marginal(part)."
            )
        self.density = density

    @property
    def domain(self) -> Any:
        return self.density.support

    def __call__(self, x: Array) -> Array:
        return continuous_of(self.density).cdf(x)

    def _inverse(self, y: Array) -> Array:
        return continuous_of(self.density).icdf(y)

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        return continuous_of(self.density).log_prob(x)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return lax.broadcast_shapes(shape, self.density.batch_shape)

    inverse_shape = forward_shape

    def tree_flatten(self) -> tuple[tuple[Any], tuple[tuple[str], dict[str, Any]]]:
        return (self.density,), (("density",), {})

    def eq(self, other: Any, static: bool = False) -> bool:
        return isinstance(other, CdfTransform) and self.density is other.density
