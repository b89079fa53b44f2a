"""A store, a broker and the daemon that last as long as the demo."""

import secrets
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from vfstream.config import Config
from vfstream.daemon import Daemon
from vfstream.demo.broker import HOST, embedded_broker
from vfstream.engine.engine import DEFAULT_FALSE_ACCEPT_RATE, Engine
from vfstream.people import People
from vfstream.store import Store

DOOR = "front"

_STORE = "store.db"
_KEY = "store.key"


class DemoEnvironment:
    def __init__(self, engine: Engine, folder: Path, false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE) -> None:
        self._false_accept_rate = false_accept_rate
        self._engine = engine
        self.folder = folder
        self.secrets = {name: secrets.token_urlsafe(24) for name in ("password", "hmac", "console", "panel")}
        """Each is also in a file of its name, for the config to refer to."""
        for name, secret in self.secrets.items():
            (folder / name).write_text(secret)

    def people(self) -> People:
        return People(Store(self.folder / _STORE, key_file=self.folder / _KEY), self._engine, actor="demo")

    def config(self, port: int, door: Mapping[str, Any], **settings: Any) -> Config:
        """`door` and `settings` are as in a config file."""
        fields = {
            "mqtt": {"host": HOST, "port": port, "protocol": "3.1.1", "username": "demo", "password_file": "password"},
            "node": "demo",
            "store": _STORE,
            "key_file": _KEY,
            "adapt": False,
            "false_accept_rate": self._false_accept_rate,
            "doors": {DOOR: {"allow": "all", **door}},
        }
        return Config.model_validate(fields | settings, context={"folder": self.folder})

    @asynccontextmanager
    async def running(self, door: Mapping[str, Any], **settings: Any) -> AsyncIterator[Daemon]:
        async with (
            embedded_broker(self.secrets["password"]) as port,
            Daemon(self.config(port, door, **settings), self._engine) as daemon,
        ):
            await daemon.online()
            yield daemon


@contextmanager
def temporary_environment(engine: Engine, false_accept_rate: float) -> Iterator[DemoEnvironment]:
    with tempfile.TemporaryDirectory(prefix="vfstream-demo-") as folder:
        yield DemoEnvironment(engine, Path(folder), false_accept_rate)
