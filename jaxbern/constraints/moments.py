"""Known moments, expectations and quantiles. Each is an equality, or one or two bounds."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbern.constraints.constraint import Constraint, Context, Limits, RowMaker, growth
from jaxbern.numerics.arrays import Numbers, as_numbers, as_scalar, namespace
from jaxbern.numerics.records import static
from jaxbern.solvers.simplex_qp import Rows


class Statistic(Constraint):
    """Give a `value`, or one or both of `at_least` and `at_most`. All may be traced."""

    at_least: ArrayLike | None = dataclasses.field(default=None, kw_only=True)
    at_most: ArrayLike | None = dataclasses.field(default=None, kw_only=True)

    rule = "a target must be a finite number, at_least must not exceed at_most"

    def limits(self, read: Callable[[ArrayLike, str], Numbers] = as_scalar) -> Limits:
        given = Limits(self.value, self.at_least, self.at_most)  # type: ignore[attr-defined]
        if (given.value is None) == (given.at_least is None and given.at_most is None):
            raise ValueError(f"{self} needs either a value, or at_least and/or at_most.")
        name = f"The target of {type(self).__name__}"
        return Limits(*(None if each is None else read(each, name) for each in given))


class Mean(Statistic):
    """E[X] = value, or between `at_least` and `at_most`. For compositions, each has every part.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> jb.fit(x, (0, 1), 4, constraints=jb.Mean(0.4)).density.mean
        Array(0.4, dtype=float32)
    """

    value: ArrayLike | None = None

    def read(self, context: Context) -> Constraint:
        return _moment(None, self.limits(), context)

    def named_values(self) -> list[ArrayLike | None]:
        return list(self.limits())

    def tail_power(self, far: Numbers) -> Numbers:
        return np.float64(1)


class Variance(Statistic):
    """Var[X] = value, or between `at_least` and `at_most`. It needs a `Mean(value)` beside it.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> known = [jb.Mean(0.4), jb.Variance(at_least=0.06)]
        >>> jb.fit(x, (0, 1), 4, constraints=known).density.variance
        Array(0.06, dtype=float32)
    """

    value: ArrayLike | None = None

    fits_compositions = False

    def read(self, context: Context) -> Constraint:
        limits, means = self.limits(), known_means(context.constraints)
        if not means:
            raise ValueError(
                "Variance without a known mean is not linear in the weights. Add Mean(value), or "
                "constrain a second moment about a centre c with "
                "Expectation(lambda x: (x - c) ** 2, ...)."
            )
        return _moment(as_scalar(means[0], "The target of Mean"), limits, context)

    def tail_power(self, far: Numbers) -> Numbers:
        return np.float64(2)


class Expectation(Statistic):
    """E[function(X)] = value, or between `at_least` and `at_most`.

    `function` maps a vector of points in the data's units to one value each. It is integrated by a
    fixed Gauss-Legendre rule of 1,440 nodes: to rounding if it is smooth, or has a logarithm at a
    bound, but only to about 1e-3 across a jump. For a probability, `Quantile` is exact.

    For compositions, `function` maps one vector of shares to one value, with `jax.numpy`.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> known = jb.Expectation(jax.numpy.log, -1.2)
        >>> jb.fit(x, (0, 1), 4, constraints=known).density.expect(jax.numpy.log)
        Array(-1.2, dtype=float32)
    """

    function: Callable[[Array], ArrayLike] = static()
    value: ArrayLike | None = None

    def read(self, context: Context) -> Constraint:
        return _Integral(self.limits(), self._at(context.nodes))

    def tail_power(self, far: Numbers) -> Numbers:
        return growth(self._at(far))

    def _at(self, points: Numbers) -> Numbers:
        if not callable(self.function):
            raise ValueError(f"The first argument of {self} must be a function of x.")
        values = as_numbers(self.function(points), f"The function of {self}")
        if values.shape != points.shape:
            raise ValueError(
                f"The function of {self} must return one value for each point, "
                f"but turned shape {points.shape} into {values.shape}."
            )
        return values


class Quantile(Statistic):
    """The quantile at `probability` is `value`, or lies between `at_least` and `at_most`.

    Example:
        >>> x = [0.1, 0.2, 0.25, 0.3, 0.45, 0.7]
        >>> median = jb.Quantile(0.5, 0.35)
        >>> jb.fit(x, (0, 1), 4, constraints=median).density.cdf(0.35)
        Array(0.5, dtype=float32)
    """

    probability: ArrayLike
    value: ArrayLike | None = None

    fits_compositions = False
    rule = (
        f"{Statistic.rule}, and the probability must be strictly between 0 and 1 "
        "(and at least 1e-20)"
    )

    def read(self, context: Context) -> Constraint:
        value, least, most = map(context.to_unit, self.limits())
        return Quantile(self._probability(), value, at_least=least, at_most=most)

    def rows(self, components: RowMaker) -> list[Rows]:
        return components.quantile_rows(self._probability(), self.limits())

    def named_values(self) -> list[ArrayLike | None]:
        return list(self.limits())

    def tail_power(self, far: Numbers) -> None:
        return None

    def tail_quantile(self) -> tuple[Numbers, Numbers]:
        probability, (least, most) = self._probability(), self.limits().given_ends()
        return probability, namespace(self).where(probability > 0.5, least, most)

    def _probability(self) -> Numbers:
        return as_scalar(self.probability, "The probability of Quantile")


def known_means(constraints: list[Constraint]) -> list[ArrayLike]:
    return [each.value for each in constraints if isinstance(each, Mean) and each.value is not None]


def _moment(centre: Numbers | None, limits: Limits, context: Context) -> Constraint:
    """Over a base the components' moments have no closed form, and need its nodes."""
    if context.domain.base is None or context.own_nodes is not None:
        return _Moment(limits, centre)
    return _Integral(limits, context.nodes if centre is None else (context.nodes - centre) ** 2)


class _Moment(Constraint):
    limits: Limits
    centre: Numbers | None

    rule = f"{Statistic.rule}, and a variance must be positive"

    def rows(self, components: RowMaker) -> list[Rows]:
        return components.moment_rows(self.centre, self.limits)


class _Integral(Constraint):
    limits: Limits
    values: Numbers
    """The function, at the nodes."""

    rule = (
        f"{Statistic.rule}, and the function must be finite inside the support and stay within "
        "1e20 times the target (narrow the support, or give a base with lighter tails; if float32 "
        "overflows, set jax_enable_x64)"
    )

    def rows(self, components: RowMaker) -> list[Rows]:
        return components.expectation_rows(self.values, self.limits)
