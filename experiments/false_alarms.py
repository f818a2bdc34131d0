"""Failed fits and false point masses, among many vmapped default fits of ordinary truths."""

import argparse

import jax
import numpyro.distributions as dist

import jaxbern as jb

HALF = (0, float("inf"))
STUDIES = {
    "normal, 10": (dist.Normal(), None, 10),
    "normal, 200": (dist.Normal(), None, 200),
    "Cauchy, 200": (dist.Cauchy(), None, 200),
    "exponential on the line, 200": (dist.Exponential(), None, 200),
    "uniform, 50": (dist.Uniform(), (0, 1), 50),
    "Beta(2, 5), 200": (dist.Beta(2.0, 5.0), (0, 1), 200),
    "arcsine, 200": (dist.Beta(0.5, 0.5), (0, 1), 200),
    "Gamma(0.5), 30": (dist.Gamma(0.5), HALF, 30),
    "lognormal, 200": (dist.LogNormal(), HALF, 200),
    "normal about 100, 1,000": (dist.Normal(100.0), None, 1000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=10_000, help="for each truth")
    repetitions = parser.parse_args().repetitions
    print(f"{'truth and n':<32}{'failed':>8}{'with a mass':>13}")
    for name, (truth, support, n) in STUDIES.items():
        study = jb.simulate(
            jax.random.key(0),
            truth,
            lambda key, x, support=support: jb.fit(x, support),
            n,
            repetitions,
            record=lambda fit, x: {"held": fit.density.point_masses[1].sum()},
            progress=False,
        )
        print(f"{name:<32}{study.failures:8d}{(study.recorded['held'] > 0).sum():13d}", flush=True)


if __name__ == "__main__":
    main()
