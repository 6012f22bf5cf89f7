"""A folder imports only from those before it."""

import ast
from pathlib import Path

import pytest

import tercet

ORDER = ["inputs", "models", "engines", "answers", "present", "analyses", "cli"]


@pytest.mark.parametrize("folder", ORDER)
def test_imports_point_one_way(folder):
    imported = {
        node.module.split(".")[1]
        for path in (Path(tercet.__file__).parent / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tercet.")
    }
    assert imported and imported.isdisjoint(ORDER[ORDER.index(folder) + 1 :])
