"""Each part of the package imports only from those above it."""

import ast
import graphlib
from pathlib import Path

import jaxbern

LAYERS = [
    "numerics",
    "solvers",
    "polynomials",
    "distributions",
    "domains",
    "data",
    "constraints",
    "methods",
    "fitting",
    "bayes",
    "regression",
    "studies",
    "plotting",
    "sklearn",
]
ROOT = Path(jaxbern.__file__).parent


def imports():
    """From each module's dotted name to all the names that it imports, wherever it does so."""
    found = {}
    for path in ROOT.rglob("*.py"):
        if path.name != "__init__.py":
            nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
            names = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
            for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
                names += [node.module, *(f"{node.module}.{a.name}" for a in node.names)]
            found[".".join(path.relative_to(ROOT.parent).with_suffix("").parts)] = names
    return found


def test_imports_go_one_way():
    def depth(name):
        return LAYERS.index(name.split(".")[1])

    graph = imports()
    own = [(m, name) for m in graph for name in graph[m] if name.startswith("jaxbern.")]
    assert len(own) > 500
    assert [(module, name) for module, name in own if depth(name) > depth(module)] == []
    graphlib.TopologicalSorter(graph).prepare()


def test_optional_libraries_stay_in_their_own_part():
    users = {
        (name.split(".")[0], module.split(".")[1])
        for module, names in imports().items()
        for name in names
        if name.startswith(("matplotlib", "sklearn", "jax._src"))
    }
    assert users == {("matplotlib", "plotting"), ("sklearn", "sklearn")}
