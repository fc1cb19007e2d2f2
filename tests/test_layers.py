import ast
from pathlib import Path

import pytest

import planish

PACKAGE = Path(planish.__file__).parent
LAYERS = [
    "memory",
    "errors",
    "progress",
    "compute",
    "geometry",
    "mesh",
    "surface",
    "fields",
    "metric",
    "smoothing",
    "adaptation",
    "io",
    "report",
    "cli",
    "__main__",
]


def imports_of(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *(PACKAGE / layer).rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path.name, [*node.module.split("."), alias.name]) for alias in node.names)


def test_every_part_of_the_package_has_a_place():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts == {*LAYERS, "__init__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    found = [(name, parts) for name, parts in imports_of(layer) if parts[0] == "planish" and parts[1:]]
    assert [(name, parts[1]) for name, parts in found if parts[1] in later] == []


def test_only_the_compiler_knows_numba():
    users = {name for layer in LAYERS for name, parts in imports_of(layer) if parts[0] == "numba"}
    assert users == {"compiler.py", "lowering.py", "team_lowering.py"}
