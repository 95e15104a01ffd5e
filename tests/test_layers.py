"""Imports point only downward."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import fastrbf

ROOT = Path(fastrbf.__file__).parent
# Each part may import from the lines below its own.
LAYERS = [
    "io plotting",
    "dynamics",
    "estimators",
    "fitting interpolate",
    "model cuda",
    "gp",
    "priors",
    "network data",
    "selection summation toeplitz",
    "basis",
    "_inputs",
    "_runtime",
]
DEPTH = {part: depth for depth, line in enumerate(LAYERS) for part in line.split()}


def imports():
    """Each part of the package, with each module that it imports, even inside a function."""
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        parts = path.relative_to(ROOT.parent).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                yield from ((parts[1], f"{module}.{alias.name}") for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((parts[1], alias.name) for alias in node.names)


def test_imports_point_downward():
    inner = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("fastrbf.")}
    assert {part for pair in inner for part in pair} == set(DEPTH)
    assert not {(a, b) for a, b in inner if a != b and DEPTH[a] >= DEPTH[b]}


def test_libraries_stay_in_their_parts():
    for library, parts in ("sklearn", "estimators dynamics io"), ("numba", "_runtime cuda"):
        assert {part for part, name in imports() if name.split(".")[0] == library} == set(
            parts.split()
        )


def test_tests_and_scripts_do_not_import_each_other():
    for folder, other in ("tests", "scripts"), ("scripts", "tests"):
        for path in (Path(__file__).parents[1] / folder).rglob("*.py"):
            assert not re.search(rf"^\s*(from|import) {other}\b", path.read_text("utf-8"), re.M), (
                path
            )
