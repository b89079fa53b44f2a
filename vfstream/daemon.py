"""The service as an object: `async with Daemon(config) as daemon`."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from types import TracebackType
from typing import Self

from vfstream.config import Config
from vfstream.door.door import Door
from vfstream.door.events import Event
from vfstream.door.services import Site
from vfstream.door.threads import Lane, Scorers
from vfstream.engine.engine import Engine
from vfstream.errors import VfstreamError
from vfstream.metrics import Metrics
from vfstream.models.loading import load_engine
from vfstream.mqtt.broker import Broker
from vfstream.mqtt.homeassistant import discovery
from vfstream.people import People
from vfstream.store import Store

log = logging.getLogger(__name__)

RELOADED = frozenset({"doors", "false_accept_rate", "adapt", "lockout", "audit", "insecure_unlock_without_login"})
"""The keys that a reload applies. The others need a restart."""

_MAX_EVENTS = 1000
_MAX_SCORERS = 4
_STORE_THREADS = 4
_PRUNE_SECONDS = 600


class Daemon:
    """Entering it raises VfstreamError for a bad model, store or key file. It does not wait for the broker."""

    def __init__(self, config: Config, engine: Engine | None = None) -> None:
        self.config = config
        self.engine = engine or load_engine(config.model, system=config.system, calibration=config.calibration)
        self.doors: dict[str, Door] = {}
        self.metrics = Metrics()
        self._discovered: dict[str, str] = {}
        self._life = self._live()

    async def __aenter__(self) -> Self:
        await self._life.__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # The caller's own error passes by the task group, which would wrap it.
        cancelled = isinstance(error, asyncio.CancelledError)
        await self._life.__aexit__(*((kind, error, trace) if cancelled else (None, None, None)))

    @property
    def connected(self) -> bool:
        return self.broker.online.is_set()

    async def online(self) -> None:
        """Returns when the daemon is subscribed and takes claims."""
        await self.broker.online.wait()

    @contextmanager
    def events(self) -> Iterator[asyncio.Queue[Event]]:
        queue: asyncio.Queue[Event] = asyncio.Queue(_MAX_EVENTS)
        self._site.watchers.append(queue)
        try:
            yield queue
        finally:
            self._site.watchers.remove(queue)

    async def reload(self, new: Config) -> None:
        """Doors whose settings are unchanged go on undisturbed. After a VfstreamError nothing has changed."""
        config = self.config.model_copy(update={key: getattr(new, key) for key in RELOADED})
        if (old := config.web) and (web := new.web) and (old.host, old.port, old.tls) == (web.host, web.port, web.tls):
            config = config.model_copy(update={"web": web})
        if conflicts := config.conflicts():
            key, problem = conflicts[0]
            raise VfstreamError(f"{'.'.join(map(str, key))}: until a restart, {problem}")
        await self._set_doors(config)
        if waiting := [key for key in Config.model_fields if getattr(new, key) != getattr(config, key)]:
            log.warning("changes to %s need a restart", ", ".join(waiting))

    @asynccontextmanager
    async def _live(self) -> AsyncIterator[None]:
        config = self.config
        with ExitStack() as stack:
            store = stack.enter_context(Store(config.store, key_file=config.key_file))
            self.people = People(store, self.engine, actor=config.node)
            self.broker = Broker(config, self._broker_changed)
            self.scorers = stack.enter_context(Scorers(min(_MAX_SCORERS, os.cpu_count() or 1)))
            threads = stack.enter_context(ThreadPoolExecutor(_STORE_THREADS, "store"))
            adaptation = Lane(stack.enter_context(Scorers(1)))
            self._site = Site(self.people, self.broker, self.scorers, threads, adaptation, self.metrics)
            doors = self._build(config)
            orphans = store.claims.left_open(config.node)
            self.metrics.set("broker_connected", value=False)
            if config.metrics:
                stack.enter_context(self.metrics.served(config.metrics))
            if config.home_assistant:
                stack.enter_context(self.broker.subscribed(f"{config.home_assistant.prefix}/status", self._ha_status))
            stack.enter_context(self.people.rebuilding())
            async with asyncio.TaskGroup() as self._tasks, AsyncExitStack() as running:
                for job in (self.broker.run(), self._prune()):
                    running.callback(self._tasks.create_task(job).cancel)
                running.push_async_callback(self._stop_doors)
                self._start(doors)
                for name, claim_id in orphans:
                    if name in doors:
                        doors[name].orphan(claim_id)
                yield

    def _build(self, config: Config) -> dict[str, Door]:
        return {name: Door(name, config, self._site) for name in config.doors}

    def _start(self, doors: dict[str, Door]) -> None:
        for door in doors.values():
            if door is not self.doors.get(door.name):
                door.start(self._tasks)
        self.doors = doors

    async def _set_doors(self, config: Config) -> None:
        doors = self._build(config)
        doors |= {
            name: old for name, old in self.doors.items() if name in doors and old.settings == doors[name].settings
        }
        await asyncio.gather(*(old.stop() for name, old in self.doors.items() if doors.get(name) is not old))
        for name in self.doors.keys() - doors.keys():
            self.broker.send(f"{config.door_topic(name)}/status", "", retain=True)
            self.metrics.series["door_healthy"].pop((name,), None)
        self.config = config
        self._start(doors)
        self._discover()
        await self.broker.settled()

    async def _stop_doors(self) -> None:
        await asyncio.gather(*(door.stop() for door in self.doors.values()))

    async def _prune(self) -> None:
        while True:
            try:
                retention = self.config.audit
                await asyncio.to_thread(self.people.store.prune, time.time(), retention.days, retention.rows)
            except VfstreamError as error:
                log.warning("cannot trim the audit log: %s", error)
            await asyncio.sleep(_PRUNE_SECONDS)

    def _broker_changed(self, online: bool) -> None:
        self.metrics.set("broker_connected", value=online)
        self.metrics.add("broker_connections_total", amount=online)
        for door in self.doors.values():
            door.broker_changed(online)
        if online:
            self._discover()

    def _ha_status(self, payload: bytes) -> None:
        if payload == b"online":
            self._discover()

    def _discover(self) -> None:
        messages = discovery(self.config)
        for topic, payload in (dict.fromkeys(self._discovered, "") | messages).items():  # an empty one removes a door
            self.broker.send(topic, payload, retain=True)
        self._discovered = messages
