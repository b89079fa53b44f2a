"""One thing for each name. Nested classes are left out, since a library may dictate their names."""

import ast
from collections import defaultdict
from pathlib import Path

import vfstream

ROOT = Path(vfstream.__file__).parent


def test_no_class_name_is_defined_twice():
    files = defaultdict(list)
    for path in sorted(ROOT.rglob("*.py")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(path.relative_to(ROOT)))
    assert files["Attempt"] == ["people/attempts.py"]
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
