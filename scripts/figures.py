"""Draw the manual's figures again: python -m scripts.figures DATA_FOLDER [page ...]

A page's code runs block by block, in the folder that holds the data. Where an image follows a
block, the current figure is saved as that image.
"""

import argparse
import contextlib
import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"```python\n(.*?)```(?:\s*!\[[^\]]*\]\(([^)]+)\))?", re.DOTALL)


def draw(page):
    names = {}
    for code, image in BLOCK.findall(page.read_text("utf-8")):
        exec(code, names)
        if image:
            plt.savefig(page.parent / image, dpi=100)
            plt.close("all")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("pages", nargs="*", type=lambda name: Path(name).resolve())
    options = parser.parse_args()
    illustrated = [page for page in DOCS.rglob("*.md") if "![" in page.read_text("utf-8")]
    with contextlib.chdir(options.data):
        for page in options.pages or sorted(illustrated):
            draw(page)


if __name__ == "__main__":
    main()
