import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_documented_examples_run(page, capsys):
    exec(compile(code_of(page), page.name, "exec"), {})
    assert "nan" not in capsys.readouterr().out


def test_the_demo_prints_its_results_and_saves_a_figure(tmp_path, monkeypatch, capsys):
    figure = tmp_path / "demo.png"
    monkeypatch.setattr(sys, "argv", ["demo.py", "--figure", str(figure)])
    runpy.run_path(str(ROOT / "experiments" / "demo.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"no constraint +59\.42 ", printed)
    assert re.search(r"known mean and variance +\S+ +3\.5000 +1\.2500", printed)
    assert figure.read_bytes().startswith(b"\x89PNG")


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
