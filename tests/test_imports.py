"""Holds the architecture: imports run one way, and the core touches nothing outside the process."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import vfstream

ROOT = Path(vfstream.__file__).parent
CORE = ("audio", "scoring", "engine", "access")
OUTSIDE = {
    *("asyncio", "os", "pathlib", "shutil", "socket", "sqlite3", "subprocess", "tempfile", "time"),
    *("aiohttp", "aiomqtt", "av", "sounddevice", "soundfile", "sqlalchemy"),
}


def imports():
    """(file, its package, the parts of a name that it imports), also from inside functions."""
    for path in sorted(ROOT.rglob("*.py")):
        file = path.relative_to(ROOT)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                base = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    yield str(file), file.with_suffix("").parts[0], base + alias.name.split(".")


def own_imports():
    """The packages and top-level modules that each one imports."""
    graph = defaultdict(set)
    for _, package, name in imports():
        if name[0] == "vfstream" and name[1:] and name[1] != package:
            graph[package].add(name[1])
    return graph


def test_no_packages_import_each_other():
    order = list(TopologicalSorter(own_imports()).static_order())  # raises CycleError, which names the cycle
    assert [package for package in order if package in CORE] == list(CORE)


def test_the_core_imports_only_itself():
    assert set().union(*map(own_imports().get, CORE)) <= {*CORE, "errors", "text"}


def test_the_daemon_imports_neither_the_papers_nor_the_lab():
    graph, reached = own_imports(), ["service", "web"]
    for package in reached:
        reached += graph[package] - set(reached)
    assert "scoring" in reached
    assert {"papers", "lab"} & set(reached) == set()


def test_the_core_has_no_socket_file_or_clock():
    assert [(file, name) for file, package, name in imports() if package in CORE and name[0] in OUTSIDE] == []


def test_nothing_is_pickled_and_only_training_needs_pytorch():
    found = [(file, name[0]) for file, _, name in imports() if name[0] in ("pickle", "torch")]
    found.remove(("parallel.py", "pickle"))  # only on the way to its own worker processes, never from a file
    assert [(file, name) for file, name in found if name == "pickle" or not file.startswith("lab/training/")] == []


def test_the_command_starts_without_heavy_libraries():
    script = "import sys, vfstream.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded & {"numpy", "sqlalchemy", "pydantic", "aiohttp", "sounddevice", "onnxruntime"} == set()


def test_only_the_commit_module_can_build_an_accept_or_an_unlock():
    def users(name):
        paths = [path for path in sorted(ROOT.rglob("*.py")) if re.search(name, path.read_text(encoding="utf-8"))]
        return [str(path.relative_to(ROOT)) for path in paths]

    assert users(r"\bAccept\(") == ["door/commit.py"]
    assert users(r"\bunlock_message\(") == ["door/commit.py", "mqtt/presets.py"]
    assert users(r"\bmessages\.decision\(") == ["door/commit.py", "door/publisher.py"]  # which takes only a Reject
