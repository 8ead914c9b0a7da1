"""The source that the exports are made from: templates, and copies of our own functions."""

from __future__ import annotations

import ast
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from importlib import resources
from typing import Any


def from_template(name: str, **parts: str) -> str:
    """A template with each @name@ replaced. One pass, so that users' text is never a marker."""
    text = resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
    return re.sub(r"@(\w+)@", lambda marker: parts[marker[1]], text)


def copied(functions: Iterable[Callable[..., Any]]) -> tuple[set[str], list[str]]:
    """The imports and the definitions that make these functions run outside this package.

    A copy cannot drift from the library, as a second reader of values would. The functions, and
    whatever they use, must need only the standard library.
    """
    imports: set[str] = set()
    definitions: dict[ast.stmt, str] = {}
    modules: dict[str, tuple[list[str], dict[str, ast.stmt]]] = {}
    seen: set[tuple[str, str]] = set()

    def follow(module: str, name: str) -> None:
        if module not in modules:
            modules[module] = _top_level(module)
        lines, statements = modules[module]
        if name not in statements or (module, name) in seen:
            return
        seen.add((module, name))
        statement = statements[name]
        if isinstance(statement, ast.Import | ast.ImportFrom):
            home = getattr(statement, "module", None) or statement.names[0].name
            if (home, name) == ("typing", "Any"):
                definitions[statement] = "Any = object  # Importing typing would slow the start."
            elif home.partition(".")[0] in sys.stdlib_module_names:
                imports.add(f"import {name}" if home == name else f"from {home} import {name}")
            else:
                assert home.startswith("privfair_cvx."), f"A device has no {home}."
                follow(home, name)
            return
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                follow(module, node.id)
        definitions[statement] = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])

    for function in functions:
        follow(function.__module__, function.__name__)
    return imports, list(dict.fromkeys(definitions.values()))


def _top_level(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    """A module's lines, and the statement that binds each of its names."""
    text = inspect.getsource(importlib.import_module(module))
    statements: dict[str, ast.stmt] = {}
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statements |= {alias.asname or alias.name: statement for alias in statement.names}
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            statements[statement.name] = statement
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            names = (node.id for node in ast.walk(target) if isinstance(node, ast.Name))
            statements |= dict.fromkeys(names, statement)
    return text.split("\n"), statements
