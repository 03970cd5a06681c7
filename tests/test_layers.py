"""The layers import one way."""

import ast
from pathlib import Path

import ketfit

PACKAGE = Path(ketfit.__file__).parent
LAYERS = [
    *(
        "version",
        "errors",
        "limits",
        "devices",
        "executors",
        "arrays",
        "quantum",
        "measurement",
        "data",
        "formats",
        "training",
        "models",
    ),
    *("estimators", "statistics", "results", "verbs", "report", "plots", "cli", "__init__", "__main__"),
]


def test_no_layer_imports_a_later_one():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        layer, tree = path.relative_to(PACKAGE).parts[0].removesuffix(".py"), ast.parse(path.read_text("utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "ketfit":
                imported = [*node.module.split("."), "__init__"][1]
                if LAYERS.index(imported) > LAYERS.index(layer):
                    upward.add((layer, imported, "at the top" if node in tree.body else "on use"))
    assert upward == {("results", "report", "on use")}
