"""Makes the add-on's config from its options and the Supervisor's services, and runs the daemon with it."""

import asyncio
import json
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from yarl import URL

from vfstream.addon.ingress import IngressAuth, IngressConfig
from vfstream.addon.supervisor import Supervisor
from vfstream.config import Config, load_config
from vfstream.config.door import DoorConfig
from vfstream.config.load import parse_config
from vfstream.config.wyoming import WYOMING_PORT
from vfstream.daemon import Daemon
from vfstream.errors import VfstreamError
from vfstream.models import hub
from vfstream.service import AfterReload, serve
from vfstream.web import server

log = logging.getLogger(__name__)

ASSIST = "assist"
"""The door that the options describe."""


@dataclass(frozen=True)
class Container:
    """What the Supervisor gives an add-on, and what `config.yml` tells it of this one."""

    token: str = field(repr=False)
    data: Path = Path("/data")
    config_file: Path = Path("/config/vfstream.yaml")
    supervisor_url: URL = field(default=URL("http://supervisor"))
    home_assistant: str = "homeassistant"
    hostname: str = field(default_factory=socket.gethostname)
    listen_host: str = "0.0.0.0"
    ingress_port: int = 8099
    wyoming_port: int = WYOMING_PORT

    @property
    def supervisor(self) -> Supervisor:
        return Supervisor(self.supervisor_url, self.token)


def run(container: Container) -> None:
    config = read_config(container)
    if config.model is None and not hub.fetched_path().is_file():
        log.info("downloading the neural model")
        hub.fetch()
    serve(lambda: config, partial(console, container))


def read_config(container: Container) -> Config:
    """It waits for a broker."""
    path, complete = container.config_file, partial(_complete, container)
    return load_config(path, complete) if path.exists() else parse_config(b"", path, complete)


def _complete(container: Container, fields: dict[str, Any]) -> dict[str, Any]:
    """Adds the add-on's settings to those of the user's own file, if there is one."""
    if "web" in fields:
        raise VfstreamError(f"{container.config_file}: web: the add-on's console is in Home Assistant; remove this key")
    listening = {"host": container.listen_host, "allow_from": [_address(container.home_assistant)]}
    if isinstance(doors := fields.get("doors", {}), dict):
        for door in doors.values():
            match door:
                case {"audio": {"source": "wyoming"} as audio}:
                    door["audio"] = listening | dict(audio)
        doors = {ASSIST: _assist_door(container, listening)} | doors
    defaults = {
        "mqtt": None if "mqtt" in fields else _broker(container),
        "store": str(container.data / "store.db"),
        "timezone": os.environ.get("TZ"),
        "home_assistant": True,
        "web": IngressConfig(host=container.listen_host, port=container.ingress_port),
    }
    return defaults | fields | {"doors": doors}


def _assist_door(container: Container, listening: dict[str, Any]) -> DoorConfig:
    options = json.loads((container.data / "options.json").read_bytes())
    audio = {"source": "wyoming", "port": container.wyoming_port} | listening
    try:
        return DoorConfig.model_validate(options | {"mode": "assist", "audio": audio, "allow": "all"})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise VfstreamError(f"the option {error['loc'][0]}: {error['msg'].removeprefix('Value error, ')}") from None


def _broker(container: Container) -> dict[str, Any]:
    advice = "; install and start the Mosquitto broker add-on"
    service = asyncio.run(container.supervisor.insist("services/mqtt", advice=advice))
    # Its `protocol` is left out, since it cannot name MQTT 5, which Mosquitto speaks.
    mqtt = {key: service.get(key) for key in ("host", "port", "username")} | {"tls": service["ssl"]}
    if password := service.get("password"):
        mqtt["password_file"] = file = container.data / "mqtt.password"
        file.touch(0o600)
        file.write_text(password, encoding="utf-8")
    return mqtt


def _address(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except OSError as error:
        raise VfstreamError(f"cannot find the address of {host}: {error.strerror}") from None


@asynccontextmanager
async def console(container: Container, daemon: Daemon) -> AsyncIterator[AfterReload]:
    address = await asyncio.to_thread(_address, container.supervisor_url.host or "")
    auth = IngressAuth(daemon, container.supervisor, address)
    async with server.serve(daemon, auth, framed=True):
        tasks = [asyncio.create_task(auth.run()), asyncio.create_task(_announce(container, daemon.config))]
        try:
            yield lambda _: None
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def _announce(container: Container, config: Config) -> None:
    """The Supervisor keeps one announcement for each add-on and service, so other doors' ports are added by hand."""
    if port := config.doors[ASSIST].audio.port:
        wyoming = {"service": "wyoming", "config": {"uri": f"tcp://{container.hostname}:{port}"}}
        await container.supervisor.insist("discovery", wyoming)
    if not (shown := container.data / "shown-in-sidebar").exists():  # once, since the user may hide it again
        await container.supervisor.insist("addons/self/options", {"ingress_panel": True})
        shown.touch()
