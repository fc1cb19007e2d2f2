import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

import planish

PACKAGE = Path(planish.__file__).parent
LAYERS = [
    "capacity",
    *("memory", "errors", "progress", "compute", "numerics", "mesh", "io", "topology", "domain", "geometry"),
    *("fields", "metric", "problem", "smoothing", "adaptation", "cutting", "motion"),
    *("report", "distributed", "bridges", "cli", "__main__"),
]
MOST_FILES = 18
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(source):
    """Those inside functions, for type checkers and by `import_module` count too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (name.value for name in node.args if isinstance(name, ast.Constant))


IMPORTS = {name: set(imports_of(path.read_text("utf-8"))) for name, path in MODULES.items()}


def layer_of(module):
    return module.split(".")[1] if module.startswith("planish.") else None


def test_every_part_of_the_package_has_a_place():
    assert set(map(layer_of, MODULES)) == {*LAYERS, None}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    found = [(module, name) for module in MODULES if layer_of(module) == layer for name in IMPORTS[module]]
    assert [(module, name) for module, name in found if layer_of(name) in later] == []


def test_no_module_imports_itself_through_others():
    graphlib.TopologicalSorter(
        {module: names & MODULES.keys() for module, names in IMPORTS.items()}
    ).prepare()


def test_an_import_in_a_function_is_seen():
    source = "def late():\n    from planish.mesh import mesh\n    import_module('planish.io')"
    assert set(imports_of(source)) == {"planish.mesh.mesh", "planish.io"}


def test_no_folder_is_crowded():
    assert max(Counter(path.parent for path in MODULES.values()).values()) <= MOST_FILES


@pytest.mark.parametrize(
    ("library", "others"),
    [
        ("numba", set()),
        ("llvmlite", {"planish.memory.transfer.copy_loops", "planish.memory.transfer.strided_kernel"}),
    ],
)
def test_only_the_compiler_knows_numba_and_llvm(library, others):
    users = {
        module for module, names in IMPORTS.items() if any(name.split(".")[0] == library for name in names)
    }
    assert {module for module in users if not module.startswith("planish.compute.jit.")} == others


@pytest.mark.parametrize(
    ("library", "user"),
    [("mpi4py", "planish.distributed.exchange.team"), ("dolfinx", "planish.bridges.dolfinx")],
)
def test_one_module_knows_mpi_and_one_dolfinx(library, user):
    assert {
        module for module, names in IMPORTS.items() if any(name.startswith(library) for name in names)
    } == {user}


def test_one_module_knows_opencascade():
    users = {module for module, names in IMPORTS.items() if any(name.startswith("OCP") for name in names)}
    assert users == {"planish.io.cad.opencascade"}


def test_the_product_patches_nothing_with_mock():
    assert not [
        module for module, names in IMPORTS.items() if any(name.startswith("unittest") for name in names)
    ]


def test_only_marked_functions_return_scratch_tables():
    """LLVM may drop writes to them otherwise, and whether it does depends on the processor."""
    trees = (ast.parse(path.read_text("utf-8")) for path in MODULES.values())
    functions = [node for tree in trees for node in tree.body if isinstance(node, ast.FunctionDef)]
    marked = {f.name for f in functions if "returns_scratch" in map(ast.unparse, f.decorator_list)}
    makers = marked | {"scratch", "team_scratch"}
    returning = {
        f.name
        for f in functions
        if f.decorator_list and f.returns and re.search(r"\b(Link|Orbit|Table)\b", ast.unparse(f.returns))
        for call in ast.walk(f)
        if isinstance(call, ast.Call) and ast.unparse(call.func) in makers
    }
    assert returning - marked == {
        "_team_link",
        "_private_link",
    }  # these return the tables that they are given
