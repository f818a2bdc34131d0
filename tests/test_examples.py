import doctest
import inspect
import re
import runpy
import sys
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxbern as jb
from jaxbern.sklearn import DensityRegressor

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks_of(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def examples():
    """Each page's code, and each released page's unless a page still has all its blocks."""
    blocks = {page.name: blocks_of(page.read_text("utf-8")) for page in PAGES}
    for section in (ROOT / "tests" / "released_examples.md").read_text("utf-8").split("\n## ")[1:]:
        if not any(set(blocks_of(section)) <= set(each) for each in blocks.values()):
            blocks[f"released {section.split()[0]}"] = blocks_of(section)
    pages = {name: "\n".join(each) for name, each in blocks.items()}
    return [
        pytest.param(code, id=name, marks=marks_of(name)) for name, code in pages.items() if code
    ]


def marks_of(page):
    samples_for_long = page in ("bayes.md", "tutorial.md")
    return [pytest.mark.slow] * (page != "README.md") + [pytest.mark.optimised] * samples_for_long


@pytest.mark.parametrize("code", examples())
def test_documented_examples_run(code, capsys, request, monkeypatch):
    files, own = re.findall(r'read_csv\("(.*?)"', code), ROOT / "experiments" / "data"
    carried = all((own / name).exists() for name in files)
    monkeypatch.chdir(own if carried else request.getfixturevalue("real_folder"))
    exec(code, {})
    plt.close("all")
    assert "nan" not in capsys.readouterr().out


PUBLIC = {name: getattr(jb, name) for name in jb.__all__} | {"DensityRegressor": DensityRegressor}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [k for k, v in PUBLIC.items() if inspect.isfunction(v) or ">>>" in v.__doc__]
)
def test_each_function_has_an_example_that_holds(name):
    names = {"jax": jax, "jb": jb, "np": np}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, None)
    with np.printoptions(precision=2, suppress=True):
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


def test_the_demo_prints_its_results_and_saves_a_figure(tmp_path, monkeypatch, capsys):
    figure = tmp_path / "demo.png"
    monkeypatch.setattr(sys, "argv", ["demo.py", "--figure", str(figure)])
    runpy.run_path(str(ROOT / "experiments" / "demo.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"no constraint +59\.42 ", printed)
    assert re.search(r"known mean and variance +\S+ +3\.5000 +1\.2500", printed)
    assert re.search(r"the default fit +3\.4[89]\d+ +1\.[23]", printed)
    assert figure.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "pattern"),
    [
        ("network", ["--steps", "100"], r"0\.5 +0\.500000 +0\.500000 +0\.0"),
        ("regression", ["--draws", "60"], r"slope +2 +(1\.9|2\.[01])"),
    ],
)
def test_the_worked_examples(name, options, pattern, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--figure", str(tmp_path / "figure.png"), *options])
    runpy.run_path(str(ROOT / "experiments" / f"{name}.py"), run_name="__main__")
    assert re.search(pattern, capsys.readouterr().out)


def test_only_definition_2_has_area_1_and_both_converge(tmp_path, monkeypatch, capsys):
    figure = tmp_path / "operators.png"
    monkeypatch.setattr(sys, "argv", ["", "--figure", str(figure), "--orders", "3", "9"])
    runpy.run_path(str(ROOT / "experiments" / "operators.py"), run_name="__main__")
    low, high = (
        list(map(float, row.split()[2:])) for row in capsys.readouterr().out.split("\n")[2:4]
    )
    assert low[0] < high[0] < 0.95
    assert low[1] == high[1] == 1
    assert high[2] < low[2]
    assert high[3] < low[3]
    assert figure.read_bytes().startswith(b"\x89PNG")
