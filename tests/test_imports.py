"""Holds the architecture: imports run one way, and the core touches nothing outside the process."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import vfstream

ROOT = Path(vfstream.__file__).parent
LAYERS = [
    ("errors", "text", "__version__"),
    ("audio",),
    ("engine",),
    ("papers",),
    ("door.hours", "door.rules", "door.lockout", "door.visit", "door.events"),
    ("models", "store", "systemd", "backoff", "parallel"),
    ("config",),
    ("metrics", "mqtt"),
    ("sources",),
    ("people",),
    ("door",),
    ("api", "daemon", "service", "web", "lab", "papers.experiments"),
    ("demo", "cli"),
    ("__init__", "__main__"),
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
CORE = [part for parts in LAYERS[:5] for part in parts]
OUTSIDE = {
    *("asyncio", "os", "pathlib", "shutil", "socket", "sqlite3", "subprocess", "tempfile", "time"),
    *("aiohttp", "aiomqtt", "av", "sounddevice", "soundfile", "sqlalchemy"),
}


def part_of(module):
    """The entry of LAYERS that a module belongs to, from the parts of its name after `vfstream`."""
    return ".".join(module[:2]) if ".".join(module[:2]) in HEIGHT else module[0]


def imports():
    """(file, its entry of LAYERS, the parts of a name that it imports), also from inside functions."""
    for path in sorted(ROOT.rglob("*.py")):
        file = path.relative_to(ROOT)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{file} has a relative import"
                base = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    yield str(file), part_of(file.with_suffix("").parts), base + alias.name.split(".")


def test_imports_run_down():
    own = [
        (file, package, part_of(name[1:])) for file, package, name in imports() if name[0] == "vfstream" and name[1:]
    ]
    assert own
    assert [(file, target) for file, package, target in own if HEIGHT[target] > HEIGHT[package]] == []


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
