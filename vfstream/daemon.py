"""The service as an object: `async with Daemon(config) as daemon`."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from types import TracebackType
from typing import Self

from vfstream.access.events import DoorEvent
from vfstream.config import Config
from vfstream.door.door import Door
from vfstream.door.services import Services
from vfstream.door.store_calls import DoorStore
from vfstream.door.threads import SerialQueue, WorkerPool
from vfstream.engine.engine import Engine
from vfstream.errors import VfstreamError
from vfstream.metrics import Metrics
from vfstream.models.loading import load_engine
from vfstream.mqtt.client import MqttClient
from vfstream.mqtt.discovery import Discovery
from vfstream.people import People
from vfstream.store import Store

log = logging.getLogger(__name__)

RELOADED = frozenset(
    {"doors", "false_accept_rate", "adapt", "lockout", "timezone", "audit", "insecure_unlock_without_login"}
)
"""The keys that a reload applies. The others need a restart."""

_MAX_EVENTS = 1000
_MAX_SCORERS = 4
_PRUNE_SECONDS = 600


class Daemon:
    """Entering it raises VfstreamError for a bad model, store or key file. It does not wait for the broker."""

    def __init__(self, config: Config, engine: Engine | None = None) -> None:
        self.config = config
        self.engine = engine or load_engine(config.model, system=config.system, calibration=config.calibration)
        self.doors: dict[str, Door] = {}
        self.metrics = Metrics()
        self._was_connected = False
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
        return self.client.connected

    async def online(self) -> None:
        """Returns when the daemon is subscribed and takes claims."""
        await self.client.online.wait()

    @contextmanager
    def events(self) -> Iterator[asyncio.Queue[DoorEvent]]:
        queue: asyncio.Queue[DoorEvent] = asyncio.Queue(_MAX_EVENTS)
        self.services.observers.append(queue)
        try:
            yield queue
        finally:
            self.services.observers.remove(queue)

    async def reload(self, new: Config) -> None:
        """Doors whose settings are unchanged go on undisturbed. After a VfstreamError nothing has changed."""
        config = self.config.model_copy(update={key: getattr(new, key) for key in RELOADED})
        if (old := config.web) and (web := new.web) and (old.host, old.port, old.tls) == (web.host, web.port, web.tls):
            config = config.model_copy(update={"web": web})
        if conflicts := config.conflicts():
            key, problem = conflicts[0]
            raise VfstreamError(f"{'.'.join(map(str, key))}: until a restart, {problem}")
        await self._set_doors(config)
        with suppress(VfstreamError):  # the status reports it
            await self.client.settle()
        if waiting := [key for key in Config.model_fields if getattr(new, key) != getattr(config, key)]:
            log.warning("changes to %s need a restart", ", ".join(waiting))

    @asynccontextmanager
    async def _live(self) -> AsyncIterator[None]:
        config = self.config
        with ExitStack() as stack:
            store = stack.enter_context(Store(config.store, key_file=config.key_file))
            self.store_last_used = store.clock.stored().latest
            """When a daemon last had the store, before this one, to within a minute. 0 if none has."""
            self.people = People(store, self.engine, actor=config.node)
            self.client = MqttClient(
                config.mqtt,
                name=f"vfstream-{config.node}",
                status_topic=config.status_topic,
                on_change=self._connection_changed,
                on_stall=lambda: self._interrupt_doors("messages from the broker were held up"),
            )
            self.services = Services(
                self.people,
                stack.enter_context(DoorStore(self.people, config.node, self._update_statuses)),
                self.client,
                stack.enter_context(WorkerPool(min(_MAX_SCORERS, os.cpu_count() or 1), "scorer")),
                SerialQueue(stack.enter_context(WorkerPool(1, "adaptation"))),
                self.metrics,
            )
            doors = self._build(config)
            for name, claim_id in store.claims.left_open(config.node):
                if name in doors:
                    doors[name].session.claims.put_undecided(claim_id)
            if config.metrics:
                stack.enter_context(self.metrics.served(config.metrics))
            self._discovery = Discovery(
                lambda: self.config, self.client, store, self.services.store.call, self._update_statuses
            )
            stack.enter_context(self.people.rebuilding())
            async with asyncio.TaskGroup() as self._tasks, AsyncExitStack() as running:
                for job in (self.client.run(), self.services.store.run(), self._prune(), self._discovery.run()):
                    running.callback(self._tasks.create_task(job).cancel)
                running.push_async_callback(self._stop)
                await self._replace_doors(doors)
                yield

    def _build(self, config: Config) -> dict[str, Door]:
        return {name: Door(name, config, self.services) for name in config.doors}

    async def _replace_doors(self, doors: dict[str, Door]) -> None:
        """The new doors subscribe in the same step in which the old ones unsubscribe, so that no claim falls between.

        They start once the old ones have given their last decisions and let go of their microphones.
        """
        old = [door for name, door in self.doors.items() if doors.get(name) is not door]
        new = [door for name, door in doors.items() if self.doors.get(name) is not door]
        for door in old:
            door.unsubscribe()
        for door in new:
            door.subscribe()
        self.doors = doors
        await asyncio.gather(*(door.stop() for door in old))
        for door in new:
            door.start(self._tasks)

    async def _set_doors(self, config: Config) -> None:
        doors = self._build(config)
        doors |= {
            name: old for name, old in self.doors.items() if name in doors and old.settings == doors[name].settings
        }
        removed = self.doors.keys() - doors.keys()
        self.config = config
        await self._replace_doors(doors)
        for name in removed:
            for leaf in ("status", "lockout"):
                self.client.send(f"{config.door_topic(name)}/{leaf}", "", retain=True)
            self.metrics.door_healthy.remove(name)
        self._discovery.refresh()

    async def _stop(self) -> None:
        await self._replace_doors({})
        await self.client.close()
        with suppress(VfstreamError):
            await self.services.store.record_backlog()

    async def _prune(self) -> None:
        while True:
            try:
                retention = self.config.audit
                await asyncio.to_thread(self.people.store.prune, time.time(), retention.days, retention.rows)
            except VfstreamError as error:
                log.warning("cannot trim the audit log: %s", error)
            await asyncio.sleep(_PRUNE_SECONDS)

    def _connection_changed(self) -> None:
        if self.connected and not self._was_connected:
            self.metrics.broker_connections.inc()
            self._discovery.refresh()
        self._was_connected = self.connected
        self.metrics.broker_connected.set(self.connected)
        if self.connected:
            self._update_statuses()
        else:
            self._interrupt_doors("the connection to the broker was lost")

    def _interrupt_doors(self, problem: str) -> None:
        for door in self.doors.values():
            door.interrupt(problem)

    def _update_statuses(self) -> None:
        for door in self.doors.values():
            door.update_status()
