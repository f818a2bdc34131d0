"""A small study in a process of its own: program.py OUTPUT [CHECKPOINT] [PORT PROCESS]."""

import os
import signal
import sys

import jax
import numpy as np
import numpyro.distributions as dist

import jaxbern as jb


def histogram(key, x):
    return jb.fit(x, (0, 1), 6, "histogram")


def study(**options):
    calls = []

    def rival(key, x):
        calls.append(x)
        if len(calls) == int(os.environ.get("KILL_AT", -1)):
            os.kill(os.getpid(), signal.SIGKILL)
        return lambda u: np.where((u > 0) & (u < 1), 1 + (x.mean() - 0.5) * (2 * u - 1), 0)

    estimators = {"ours": histogram, "rival": jb.Untraced(rival)}
    return jb.simulate(jax.random.key(5), TRUTH, estimators, 30, 50, progress=False, **options)


def numbers(result):
    return np.concatenate(
        [getattr(s, name) for s in result.values() for name in ("ise", "kl", "bias")]
    )


if __name__ == "__main__" and len(sys.argv) > 3:
    address = f"127.0.0.1:{sys.argv[3]}"
    jax.distributed.initialize(
        address,
        2,
        int(sys.argv[4]),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
TRUTH = dist.Beta(2.0, 3.0)
if __name__ == "__main__":
    np.save(sys.argv[1], numbers(study(chunk=4, checkpoint=sys.argv[2])))
