"""Imports run one way, down the layers that docs/architecture.md lists."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import hotprop

PACKAGE = Path(hotprop.__file__).parent
LAYERS = [
    ["__main__"],
    ["cli"],
    ["workflows"],
    ["report", "draw"],
    ["plots", "estimators"],
    ["recipes"],
    ["storage"],
    ["ensemble"],
    ["model"],
    ["data.tables"],  # typed frames for users, under the name that the manual gives them
    ["encoding"],
    ["data"],
    ["grammar"],
    ["training"],
    ["network"],
    ["checks", "saving", "torch_modules"],
    ["engines"],
    ["formulas"],
    ["scores"],
    ["cache", "cores", "extras", "files", "wording"],
    ["errors", "processor"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
MODULES = sorted(
    path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"
)


def imports_of(module):
    for node in ast.walk(ast.parse((PACKAGE / module).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def layer_of(parts):
    return ".".join(parts[:2]) if ".".join(parts[:2]) in DEPTH else parts[0]


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_imports_run_downward(module):
    own = layer_of(module.with_suffix("").parts)
    used = {layer_of(parts[1:]) for parts in imports_of(module) if parts[0] == "hotprop" and len(parts) > 1}
    assert own in DEPTH, "every module has a layer"
    # A public name, such as `from hotprop import load`, has no depth, and might come from any layer.
    assert {name for name in used - {own, "__version__"} if DEPTH.get(name, 0) <= DEPTH[own]} == set()


def test_no_module_imports_anothers_private_name():
    names = [".".join(parts) for module in MODULES for parts in imports_of(module) if parts[0] == "hotprop"]
    assert [name for name in names if re.search(r"\._[^_]", name)] == []


def test_only_the_estimators_and_the_demo_import_scikit_learn():
    users = {
        module.parts[0] for module in MODULES if any(parts[0] == "sklearn" for parts in imports_of(module))
    }
    assert users == {"estimators", "cli"}


def test_no_import_runs_in_a_circle():
    names = {
        ".".join(("hotprop", *module.with_suffix("").parts)).removesuffix(".__init__"): module
        for module in MODULES
    }

    def module_of(parts):
        return next((name for name in (".".join(parts), ".".join(parts[:-1])) if name in names), None)

    graph = {name: set(map(module_of, imports_of(module))) - {None, name} for name, module in names.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(names)
