"""Points of the unit interval, held so that both ends keep full precision."""

from typing import NamedTuple

import jax.numpy as jnp

from jaxbern.numerics.arrays import Numbers

_LARGEST_DIRECT_POWER = 64


class Folded(NamedTuple):
    """t = min(u, 1 - u) / max(u, 1 - u), and max(u, 1 - u)^degree = factor exp(log_factor)."""

    ratio: Numbers
    log_ratio: Numbers
    factor: Numbers | float
    log_factor: Numbers | float


class Point(NamedTuple):
    """u and 1 - u, each computed from its own end."""

    lower: Numbers
    upper: Numbers

    def logs(self) -> tuple[Numbers, Numbers]:
        """log u and log(1 - u). A point that rounding put past an end counts as on it."""
        near, first_half = self._near(), self.lower <= self.upper
        log_near, log_far = jnp.log(near), jnp.log(1 - near)
        return jnp.where(first_half, log_near, log_far), jnp.where(first_half, log_far, log_near)

    def fold(self, degree: int) -> Folded:
        near = self._near()
        ratio = near / (1 - near)
        # A float64 logarithm does not vectorise on a CPU, and costs as much as 30 Horner steps.
        if near.dtype == jnp.float64 and degree <= _LARGEST_DIRECT_POWER:
            return Folded(ratio, jnp.log(ratio), (1 - near) ** degree, 0.0)
        return Folded(ratio, jnp.log(ratio), 1.0, degree * jnp.log(1 - near))

    def motion(self, tangent: "Point") -> tuple[Numbers, Numbers | float]:
        """(a, b) such that du = a exp(b)."""
        return tangent.lower, 0.0

    def _near(self) -> Numbers:
        """The smaller of the two. The larger is taken as 1 minus this, which is more precise."""
        return jnp.maximum(jnp.minimum(self.lower, self.upper), 0)


class LogPoint(NamedTuple):
    """log u and log(1 - u), for points so near an end that u or 1 - u underflows."""

    lower: Numbers
    upper: Numbers

    def logs(self) -> tuple[Numbers, Numbers]:
        """log u and log(1 - u)."""
        return self.lower, self.upper

    def fold(self, degree: int) -> Folded:
        log_ratio = -jnp.abs(self.lower - self.upper)
        log_far = jnp.maximum(self.lower, self.upper)
        return Folded(jnp.exp(log_ratio), log_ratio, 1.0, degree * log_far)

    def motion(self, tangent: "LogPoint") -> tuple[Numbers, Numbers | float]:
        """(a, b) such that du = a exp(b), taken from the nearer end."""
        first_half = self.lower <= self.upper
        return (
            jnp.where(first_half, tangent.lower, -tangent.upper),
            jnp.where(first_half, self.lower, self.upper),
        )


type AnyPoint = Point | LogPoint
