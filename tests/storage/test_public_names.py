"""The names that load on first use are the names that type checkers see."""

import ast
from importlib import import_module
from pathlib import Path

import hotprop


def test_the_stub_lists_every_public_name():
    stub = ast.parse(Path(hotprop.__file__).with_suffix(".pyi").read_text())
    declared = {
        alias.asname: getattr(import_module(statement.module), alias.name)
        for statement in stub.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
    assert declared.pop("plots") is hotprop.plots
    assert declared == {name: getattr(hotprop, name) for name in hotprop.__all__}
