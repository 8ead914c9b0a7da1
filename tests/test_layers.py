"""Imports point down only."""

import ast
from pathlib import Path

import privfair_cvx

ROOT = Path(privfair_cvx.__file__).parent
LAYERS = [
    ["_core"],
    ["_convex", "_tables"],
    ["_methods", "_certificates"],
    ["_problem"],
    ["_applications", "datasets", "plots"],
    ["_commands", "__main__", "__init__"],
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}


def imports():
    for path in ROOT.rglob("*.py"):
        part = path.relative_to(ROOT).parts[0].removesuffix(".py")
        tree = ast.parse(path.read_text(encoding="utf-8"))
        # A result names its problem's type, which is no dependency at run time.
        tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in names:
                if name.startswith("privfair_cvx.") and not name.endswith("__version__"):
                    yield part, name.removeprefix("privfair_cvx.")


def test_no_module_imports_from_a_higher_layer():
    pairs = [(part, name) for part, name in imports() if part != "_verifier"]
    assert len(pairs) > 100
    upward = [(p, name) for p, name in pairs if HEIGHT.get(name.split(".")[0], 4) > HEIGHT[p]]
    assert upward == []


def test_the_verifier_shares_only_errors_and_the_file_envelope():
    shared = {name.rpartition(".")[0] for part, name in imports() if part == "_verifier"}
    assert {name for name in shared if "_verifier" not in name} == {"_core.errors", "_core.storage"}
