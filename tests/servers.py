"""Real servers on loopback, and the helpers that tests of them share."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from vfstream.demo.broker import HOST, embedded_broker


def require(found, what):
    """Returns `found`. Without it the test is skipped, or fails where CI=true."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
    return found


def find_program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders))


def require_program(name):
    return require(find_program(name), f"the program {name}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.02)
    return value


class Mosquitto:
    """A broker that keeps its port when it is killed and started again."""

    host = "127.0.0.1"

    @property
    def settings(self):
        """The `mqtt` section of a config."""
        return {"port": self.port}

    def __init__(self, folder):
        self._program = require_program("mosquitto")
        self._process = None
        self.port = free_port()
        self.folder = folder
        self.log = folder / "mosquitto.log"

    def start(self, settings="allow_anonymous true"):
        """`settings` are lines of mosquitto.conf. A running broker is killed first."""
        self.kill()
        config = self.folder / "mosquitto.conf"
        # As root it would otherwise drop to a user who cannot read the test's files.
        config.write_text(f"user root\nset_tcp_nodelay true\nlistener {self.port} {self.host}\n{settings}\n")
        with self.log.open("a") as log:
            self._process = subprocess.Popen([self._program, "-c", config], stdout=log, stderr=log)
        wait_until(self._listening)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def _listening(self):
        assert self._process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0


class EmbeddedBroker:
    """The demo's broker, in a thread. It speaks only MQTT 3.1.1, and cannot be configured or started again."""

    host = HOST

    def __init__(self):
        started = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)], daemon=True)
        self._thread.start()
        self.port, self._stop = started.result(60)
        self.settings = {"port": self.port, "protocol": "3.1.1"}

    async def _serve(self, started):
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        async with embedded_broker(password="") as port:
            started.set_result((port, lambda: loop.call_soon_threadsafe(stopping.set)))
            await stopping.wait()

    def close(self):
        self._stop()
        self._thread.join(60)


class PostgreSQL:
    """A throwaway cluster."""

    def __init__(self):
        self._pg_ctl = require_program("pg_ctl")
        self._user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="vfstream-postgresql-"))
        self.port = free_port()
        self._url = f"postgresql://vfstream@127.0.0.1:{self.port}"
        if self._user:
            shutil.chown(self.folder, self._user)
        self._control("init", "-o", "--auth=trust --username=vfstream --encoding=UTF8 --locale=C --no-sync")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync=off"
        self._control("start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._control("stop", "--wait", "-m", "immediate")

    def freeze(self):
        """Its connections stay open, and nothing answers on them."""
        self._signal(signal.SIGSTOP)

    def resume(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        server = (self.folder / "data" / "postmaster.pid").read_text().split()[0]
        os.kill(int(server), number)
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{server}\n" in status.read_text():
                    os.kill(int(status.parent.name), number)

    @contextmanager
    def database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        yield f"{self._url}/{name}"
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def _control(self, *args):
        command = [self._pg_ctl, "-D", self.folder / "data", *args]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
