"""How well the default fit recovers compositions from small counts, and from below a limit.

python -m experiments.latent_parts
"""

import jax
import numpy as np
from scipy import stats

import jaxbern as jb

TRUTH, ROWS, SAMPLES = stats.dirichlet([12, 6, 2]), 300, 50
LIMITS = np.array([0, 0, stats.beta(2, 18).ppf(1 / 3)])


def main():
    rng = np.random.default_rng(0)
    shares = TRUTH.rvs((SAMPLES, ROWS), rng)
    tables = rng.multinomial(rng.integers(5, 31, (SAMPLES, ROWS)), shares)
    counted = jax.vmap(lambda table: jb.fit(jb.Counts(table)).density.variance)(tables)
    raw = (tables / tables.sum(axis=2, keepdims=True)).var(axis=1)
    for name, variances in [("Counts", counted), ("the raw shares", raw)]:
        ratios = np.sqrt(variances / TRUTH.var())
        print(f"{name}: deviations over the truth's {ratios.mean(0)}, +- {ratios.std(0)}")
    rows = np.where(shares < LIMITS, 0, shares)
    means = jax.vmap(lambda rows: jb.fit(jb.BelowLimit(rows, LIMITS)).density.mean)(rows)
    for name, each in [("BelowLimit", means), ("the zeros as they are", rows.mean(axis=1))]:
        print(f"{name}: means over the truth's {each.mean(axis=0) / TRUTH.mean()}")


if __name__ == "__main__":
    main()
