"""The download, by the real hub client in a process whose only endpoint is a server on loopback."""

import hashlib
import os
import pty
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from vfstream.errors import ModelError
from vfstream.models import hub

CONTENT = bytes(range(256)) * 4000
URL_PATH = f"/{hub.CAMPPLUS.repository}/resolve/{hub.CAMPPLUS.revision}/{hub.CAMPPLUS.file}"
EXPECT_CONTENT = f"""
import dataclasses
from vfstream.models import hub
from vfstream.cli.main import main
hub.CAMPPLUS = dataclasses.replace(hub.CAMPPLUS, sha256="{hashlib.sha256(CONTENT).hexdigest()}")
"""


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.status if self.path == URL_PATH else 404)
        self.send_header("X-Repo-Commit", hub.CAMPPLUS.revision)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.downloads += self.path == URL_PATH
        self.wfile.write(self.server.content)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.status, server.downloads = CONTENT, 200, 0
        for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(*args):
    command = [sys.executable, "-c", EXPECT_CONTENT + "main()", "model", "fetch", *args]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)


def test_fetch_downloads_once_and_repairs_a_damaged_copy(server):
    assert Path(fetch().stdout.strip()) == hub.locate(None) == hub.fetched_path()
    assert (fetch().returncode, server.downloads) == (0, 1)
    hub.fetched_path().write_bytes(CONTENT[:100])
    assert (fetch().returncode, server.downloads) == (0, 2)
    assert hub.fetched_path().read_bytes() == CONTENT
    assert list(hub.fetched_path().parent.iterdir()) == [hub.fetched_path()]


def test_fetch_saves_where_it_is_told(server, tmp_path):
    assert fetch("--to", tmp_path / "models" / "speaker.onnx").returncode == 0
    assert (tmp_path / "models" / "speaker.onnx").read_bytes() == CONTENT


@pytest.mark.parametrize(("content", "status", "message"), [(b"a login page", 200, "SHA-256"), (b"", 403, "403")])
def test_a_failed_download_leaves_nothing(server, content, status, message):
    server.content, server.status = content, status
    result = fetch()
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert list(hub.fetched_path().parent.iterdir()) == []


def test_first_use_from_a_terminal_downloads_with_a_progress_bar(server):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 160))
    shown = b""
    command = [sys.executable, "-c", EXPECT_CONTENT + "hub.locate(None)"]
    with subprocess.Popen(command, stdin=terminal, stderr=terminal) as child, suppress(OSError):
        os.close(terminal)
        while output := os.read(screen, 4096):
            shown += output
    os.close(screen)
    assert child.returncode == 0
    assert b"100%" in shown
    assert hub.fetched_path().read_bytes() == CONTENT


def test_a_service_is_told_what_to_run(server):
    command = [sys.executable, "-c", EXPECT_CONTENT + "hub.locate(None)"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert "run `vfstream model fetch`" in result.stderr
    assert server.downloads == 0


def test_locate_takes_a_path_or_none(tmp_path):
    assert hub.locate("none") is None
    assert hub.locate(__file__) == Path(__file__)
    with pytest.raises(ModelError, match="no model file at"):
        hub.locate(str(tmp_path / "absent.onnx"))
