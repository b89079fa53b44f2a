"""The daemon's lasting link to the broker: reconnects, and keeps its subscriptions and its status up to date."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import aiomqtt

from vfstream.config import Config
from vfstream.errors import VfstreamError
from vfstream.mqtt.client import Connection, connect

log = logging.getLogger(__name__)

Handler = Callable[[bytes], None]

_FIRST_RETRY_SECONDS = 0.2
_MAX_RETRY_SECONDS = 5.0
_RECENT_SECONDS = 0.25
_ANSWER_SECONDS = 3.0
_MAX_GATHERED_STREAMS = 16


class Broker:
    def __init__(self, config: Config, on_change: Callable[[bool], None]) -> None:
        """`on_change` is told of each connection, once it is subscribed, and of each loss."""
        self._config = config
        self._on_change = on_change
        self.connection: Connection | None = None
        self.online = asyncio.Event()
        self.tried = asyncio.Event()
        """Set once the first try to connect has ended, either way."""
        self.problem: str | None = None
        self._handlers: dict[str, tuple[Handler, ...]] = {}
        self._qos: dict[str, int] = {}
        self._changed: set[str] = set()
        self._waiting: list[asyncio.Future[bool]] = []
        self._wake = asyncio.Event()
        self._heard = 0.0
        self.streams: set[Callable[[], int]] = set()
        """For each audio stream that is subscribed: how many bytes it lacks for its next block."""

    @contextmanager
    def subscribed(self, topic: str, handler: Handler, *, qos: int = 0) -> Iterator[None]:
        """For the length of the block, across reconnections. Handlers run in the event loop and must be quick."""
        self._qos[topic] = qos
        self._set_handlers(topic, (*self._handlers.get(topic, ()), handler))
        try:
            yield
        finally:
            handlers = list(self._handlers[topic])
            handlers.remove(handler)
            self._set_handlers(topic, tuple(handlers))

    def settled(self) -> asyncio.Future[bool]:
        """True once the broker has confirmed the subscriptions so far; False without a broker."""
        future: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        if self.connection:
            self._waiting.append(future)
            self._wake.set()
        else:
            future.set_result(False)
        return future

    async def responsive(self) -> Connection | None:
        """The connection, if the broker is passing messages now. A stalled one would hand an unlock on late."""
        connection = self.connection
        if connection and time.monotonic() - self._heard > _RECENT_SECONDS:
            try:
                await connection.ignore([f"{self._config.status_topic}/probe"], _ANSWER_SECONDS)
            except aiomqtt.MqttError:
                return None
        return connection

    def send(self, topic: str, payload: str, **options: Any) -> bool:
        """False without a connection: nothing is kept for later."""
        return self.connection is not None and self.connection.send(topic, payload, **options)

    async def run(self) -> None:
        will = aiomqtt.Will(self._config.status_topic, "offline", qos=1, retain=True)
        retry = _FIRST_RETRY_SECONDS
        # The will of a connection that died unnoticed can arrive after its successor has said that it is online.
        with self.subscribed(will.topic, self._status_seen):
            while True:
                began = time.monotonic()
                try:
                    async with connect(
                        self._config.mqtt, name=f"vfstream-{self._config.node}", will=will
                    ) as connection:
                        await self._serve(connection)
                except VfstreamError as error:
                    if str(error) != self.problem:
                        log.warning("%s; trying again", error)
                    self.problem = str(error)
                self.tried.set()
                if time.monotonic() - began > _MAX_RETRY_SECONDS:
                    retry = _FIRST_RETRY_SECONDS
                await asyncio.sleep(retry * random.uniform(0.5, 1))
                retry = min(2 * retry, _MAX_RETRY_SECONDS)

    async def _serve(self, connection: Connection) -> None:
        connection.deliver, connection.missing_bytes = self._deliver, self._missing_bytes
        self.connection = connection
        self._changed = set(self._handlers)
        following = asyncio.create_task(self._follow(connection))
        try:
            await asyncio.wait([following, connection.lost], return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                following.result()
            raise aiomqtt.MqttError("the connection was lost")
        except asyncio.CancelledError:
            self.online.clear()
            with suppress(aiomqtt.MqttError):  # a clean goodbye sends no will
                await connection.publish(self._config.status_topic, "offline", 1, True, timeout=_ANSWER_SECONDS)
            raise
        finally:
            following.cancel()
            self.connection = None
            self.online.clear()
            self._answer(len(self._waiting), confirmed=False)
            self._on_change(False)

    async def _follow(self, connection: Connection) -> None:
        subscribed: set[str] = set()
        while True:
            self._wake.clear()
            changed, waiting, self._changed = self._changed, len(self._waiting), set()
            wanted = {topic for topic in changed if topic in self._handlers}
            if new := wanted - subscribed:
                for topic in await connection.listen([(topic, self._qos[topic]) for topic in new]):
                    log.error("the broker does not let this login read %s; check its ACL", topic)
                subscribed |= new
            self._answer(waiting, confirmed=True)
            if old := (changed - wanted) & subscribed:
                await connection.ignore(list(old))
                subscribed -= old
            if not self.online.is_set():
                self._announce()
            await self._wake.wait()

    def _announce(self) -> None:
        log.info("connected to the broker at %s:%d", *self._config.mqtt.address)
        self.problem = None
        self._on_change(True)
        self.send(self._config.status_topic, "online", qos=1, retain=True)
        self.online.set()
        self.tried.set()

    def _status_seen(self, payload: bytes) -> None:
        if payload == b"offline" and self.online.is_set():
            self.send(self._config.status_topic, "online", qos=1, retain=True)

    def _answer(self, count: int, *, confirmed: bool) -> None:
        for future in self._waiting[:count]:
            if not future.done():
                future.set_result(confirmed)
        del self._waiting[:count]

    def _set_handlers(self, topic: str, handlers: tuple[Handler, ...]) -> None:
        if handlers:
            self._handlers[topic] = handlers
        else:
            del self._handlers[topic]
        if self.connection:
            self.connection.intake.wake_at_once()
        self._changed.add(topic)
        self._wake.set()

    def _missing_bytes(self) -> int:
        # Among many streams, one always lacks little.
        return min(lacks() for lacks in self.streams) if 0 < len(self.streams) <= _MAX_GATHERED_STREAMS else 1

    def _deliver(self, topic: str, payload: bytes) -> None:
        self._heard = time.monotonic()
        for handler in self._handlers.get(topic, ()):
            handler(payload)
