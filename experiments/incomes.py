"""Gini coefficients from income brackets and each county's known mean.

python -m experiments.incomes county_incomes.csv

The file has a row for each county and bracket: fips, households, bin_min, mean_true and gini_true.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import interpolate, optimize

import jaxbern as jb


def gini(edges, households, mean):
    """It is E[X (2 F(X) - 1)] / E[X]."""
    density = jb.fit(jb.Binned(edges, households), (0, np.inf), constraints=jb.Mean(mean)).density
    return density.expect(lambda x: x * (2 * density.cdf(x) - 1)) / mean


def spline_gini(edges, households, mean):
    """A monotone cubic through the cdf, whose top end is set to match the mean."""
    levels = np.r_[0, np.cumsum(households)] / households.sum()

    def integral(top, power):
        x = np.linspace(0, top, 20_001)
        cdf = interpolate.PchipInterpolator(np.r_[edges[:-1], top], levels)(x)
        return np.trapezoid((1 - cdf) ** power, x)

    top = optimize.minimize_scalar(
        lambda top: abs(integral(top, 1) - mean), bounds=edges[-2] * np.array([1.001, 100])
    ).x
    return 1 - integral(top, 2) / integral(top, 1)


def read_counties(table):
    """The brackets' edges; and each county's households, mean and Gini coefficient."""
    households = table.pivot(index="fips", columns="bin_min", values="households")
    known = table.groupby("fips")[["mean_true", "gini_true"]].first()
    return np.r_[households.columns, np.inf], households.to_numpy(), *known.to_numpy().T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    edges, households, means, truth = read_counties(pd.read_csv(parser.parse_args().file))
    estimates = {
        "jaxbern": jax.jit(jax.vmap(lambda *each: gini(edges, *each)))(
            households, jnp.array(means)
        ),
        "monotone spline": [spline_gini(edges, *a) for a in zip(households, means, strict=True)],
    }
    for name, each in estimates.items():
        errors = np.asarray(each) / truth - 1
        print(f"{name}: relative error {np.sqrt(np.mean(errors**2)):.2%}, bias {errors.mean():.2%}")


if __name__ == "__main__":
    main()
