"""Input past a stated limit is refused before any large array is made."""

import subprocess
import sys

PROGRAM = """
import re, resource
import jax, numpy as np, numpyro.distributions as dist
import jaxbern as jb

key, x, y = jax.random.key(0), [0.2, 0.5, 0.7], np.full((4, 8), 1 / 8)
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for limit, call in [
    ("20,000", lambda: jb.basis(0.5, 10**9)),
    ("20,000", lambda: jb.elevate([1, 2], 10**9)),
    ("1,000,000", lambda: jb.lattice(1000, 50)),
    ("1,000,000", lambda: jb.simplex_basis(y, 1000)),
    ("100", lambda: jb.Simplex(10**6)),
    ("20,000", lambda: jb.Bernstein(np.ones(20_001))),
    ("1,000,000", lambda: jb.SimplexBernstein(np.ones(3), 3).elevate(10_000)),
    ("20,000", lambda: jb.fit(x, (0, 1), 10**9)),
    ("500", lambda: jb.fit(x, (0, 1), 501, "wls")),
    ("500", lambda: jb.fit(x, (0, 1), 501, constraints=jb.Convex())),
    ("4,096", lambda: jb.fit(x, max_order=10**4)),
    ("1,000,000", lambda: jb.fit(y, order=10**7)),
    ("1,000,000", lambda: jb.fit(y, order=500, method="histogram")),
    ("100", lambda: jb.fit(np.full((3, 101), 1 / 101))),
    ("1,000", lambda: jb.fit_path(x, range(1, 10**12), (0, 1))),
    ("500", lambda: jb.wls_objective(np.ones(501), x, (0, 1))),
    ("5,000", lambda: jb.project_weights(np.ones(10**4), (0, 1))),
    ("20,000", lambda: jb.softmax_weights(np.ones(10**5), (0, 1))),
    ("2,000", lambda: jb.minimize(lambda d: d.mean, 10**4, (0, 1))),
    ("1,000,000", lambda: jb.bootstrap(key, x, 10**9)),
    ("1,024", lambda: jb.Prior(atoms=10**6)),
    ("500,000,000", lambda: jb.sample_posterior(key, x, (0, 1), chains=1000, draws=10**7)),
    ("500,000,000", lambda: jb.sample_posterior(key, x, (0, 1), 900, chains=1000, draws=10**7)),
    ("100,000,000", lambda: jb.simulate(key, dist.Normal(), lambda key, x: jb.fit(x), 10**10)),
]:
    try:
        call()
    except ValueError as error:
        assert limit in re.findall(r"\\d+(?:,\\d+)*", str(error)), (limit, error)
    else:
        raise SystemExit(f"Line {call.__code__.co_firstlineno} was not refused.")
"""


def test_each_limit_is_refused_under_a_memory_cap():
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
