"""The README's figure: Old Faithful with posterior bands, and Skye's lavas on the simplex."""

import argparse
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxbern as jb
from experiments.figures import parse, save


def read(name):
    table = np.genfromtxt(Path(__file__).parent / "data" / name, delimiter=",", names=True)
    return {column: table[column] for column in table.dtype.names}


def main():
    arguments = parse(argparse.ArgumentParser(description=__doc__), "overview")
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(9, 3.3), width_ratios=[3, 2], layout="constrained"
    )
    x, lavas = read("faithful.csv")["eruptions"], read("skye_afm.csv")
    jb.plot(jb.sample_posterior(jax.random.key(0), x, (1, 6), progress=False), x, left)
    left.set_xlabel("eruption (minutes)")
    jb.plot(jb.fit(lavas), lavas, right, probabilities=[0.5, 0.95])
    save(figure, arguments)


if __name__ == "__main__":
    main()
