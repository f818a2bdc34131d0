"""Where an experiment's figure goes."""

from pathlib import Path

import matplotlib.pyplot as plt


def parse(parser, name):
    parser.add_argument("--figure", type=Path, default=Path(f"output/{name}.png"))
    return parser.parse_args()


def save(figure, arguments):
    arguments.figure.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.figure, dpi=110)
    plt.close(figure)
    print(f"\nSaved {arguments.figure}")
