"""A lasting link to the broker: it reconnects, and keeps its subscriptions and the node's status up to date."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import aiomqtt

from vfstream.backoff import MAX_BACKOFF_SECONDS, repeat_with_backoff
from vfstream.config.broker import MqttConfig
from vfstream.errors import VfstreamError
from vfstream.mqtt.connection import Connection, connect
from vfstream.mqtt.delays import PROBE_SECONDS, Delays

log = logging.getLogger(__name__)

Handler = Callable[[bytes], None]

MAX_UNSENT = 20_000
"""Messages that wait for a stalled broker, and again those that wait for their acknowledgement."""
NO_CONNECTION = "there is no connection to the broker"

_IN_FLIGHT = 100  # aiomqtt's cost for a call grows with the number of open ones
_GOODBYE_SECONDS = 2.0


class MqttClient:
    """Belongs to the event loop's thread. It does nothing until `run`."""

    def __init__(
        self,
        config: MqttConfig,
        *,
        name: str = "vfstream",
        status_topic: str | None = None,
        on_change: Callable[[], None] = lambda: None,
        on_stall: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_change` is called when `connected` or `refused` has changed, `on_stall` before any delayed message."""
        self._config = config
        self._name = name
        self._status_topic = status_topic
        self._on_change = on_change
        self._on_stall = on_stall
        self._delays = Delays()
        self.topic = ""
        """For a handler: that of its message."""
        self.may_have_waited = False
        """For a handler: whether its message may have waited through a stall or a reconnection."""
        self.connection: Connection | None = None
        self.connected = False
        """Whether the broker has answered this connection's first subscriptions."""
        self.refused: set[str] = set()
        """The topics that the broker does not let this login read. They are tried again every few seconds."""
        self.online = asyncio.Event()
        """Set while it is connected, and no topic is refused."""
        self.tried = asyncio.Event()
        """Set once the first try to connect has ended, either way."""
        self.problem: str | None = None
        self._handlers: dict[str, tuple[Handler, ...]] = {}
        self._qos: dict[str, int] = {}
        self._changed: set[str] = set()
        self._waiting: list[asyncio.Future[None]] = []
        self._wake = asyncio.Event()
        self._sending: set[asyncio.Task[None]] = set()
        self._in_flight = asyncio.Semaphore(_IN_FLIGHT)
        self._unacknowledged: dict[tuple[str, str], None] = {}
        self._closing = False

    @contextmanager
    def subscribed(self, topic: str, handler: Handler, *, qos: int = 0) -> Iterator[None]:
        """For the length of the block, across reconnections. Handlers run in the event loop and must be quick.

        The topic's last level but one may be the wildcard +.
        """
        self._qos[topic] = qos
        self._set_handlers(topic, (*self._handlers.get(topic, ()), handler))
        try:
            yield
        finally:
            handlers = list(self._handlers[topic])
            handlers.remove(handler)
            self._set_handlers(topic, tuple(handlers))

    async def settle(self, topic: str | None = None) -> None:
        """Waits for the broker's answer to the subscriptions so far. VfstreamError if it is gone or refuses `topic`."""
        if self.connection:
            self._waiting.append(answered := asyncio.get_running_loop().create_future())
            self._wake.set()
            await answered
        if not self.connection:
            raise VfstreamError(self.problem or NO_CONNECTION)
        if topic in self.refused:
            raise VfstreamError(refusal(topic))

    def send(self, topic: str, payload: str, *, qos: int = 0, retain: bool = False) -> None:
        """In order, without waiting. Without a connection, the message is dropped."""
        if self.connection:
            self._start(self._publish(self.connection, topic, payload, qos, retain))

    def send_until_acknowledged(self, topic: str, payload: str) -> None:
        """At QoS 1, and again on each new connection until a broker has acknowledged it."""
        self._unacknowledged[topic, payload] = None
        if len(self._unacknowledged) > MAX_UNSENT:
            del self._unacknowledged[next(iter(self._unacknowledged))]
        if self.connected:
            self.send(topic, payload, qos=1)

    async def run(self) -> None:
        """Until it is cancelled. Call `close` first."""
        if self._status_topic:
            self._qos[self._status_topic] = 0
            self._set_handlers(self._status_topic, (self._correct_status,))
        await repeat_with_backoff(self._connect)

    async def close(self) -> None:
        """Sends what is waiting, and then `offline`, since a clean disconnection sends no will."""
        self._closing = True
        self.online.clear()
        self._send_status()
        if self._sending:
            await asyncio.wait(self._sending, timeout=_GOODBYE_SECONDS)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """For a command: connected for the length of the block. VfstreamError if the first try fails."""
        task = asyncio.create_task(self.run())
        try:
            await self.tried.wait()
            await self.settle()
            yield
        finally:
            await self.close()
            task.cancel()
            await asyncio.wait([task])

    async def _connect(self) -> None:
        will = aiomqtt.Will(self._status_topic, "offline", qos=1, retain=True) if self._status_topic else None
        try:
            async with connect(self._config, self._deliver, name=self._name, will=will) as connection:
                self.connection = connection
                connection.lost.add_done_callback(lambda _: self._wake.set())
                if self.tried.is_set():
                    self._delays.interrupted(time.monotonic())
                probing = asyncio.create_task(self._probe(connection))
                try:
                    await self._keep_subscribed(connection)
                finally:
                    probing.cancel()
                    self._disconnected()
        except VfstreamError as error:
            if self._status_topic and str(error) != self.problem and not self._closing:
                log.warning("%s; trying again", error)
            self.problem = str(error)
        self.tried.set()
        if self._closing:  # before Python 3.12, aiomqtt's waits can swallow a cancellation
            raise asyncio.CancelledError

    async def _probe(self, connection: Connection) -> None:
        with suppress(aiomqtt.MqttError):  # the connection has ended, which `_connect` reports
            while True:
                self._delays.answered(time.monotonic())
                await asyncio.sleep(PROBE_SECONDS)
                await connection.round_trip(None)
                self._notice_stall()

    def _notice_stall(self) -> None:
        if self._delays.stalled(time.monotonic()):
            log.warning("messages from the broker have been held up")
            self._on_stall()

    async def _keep_subscribed(self, connection: Connection) -> None:
        subscribed: set[str] = set()
        self._changed = set(self._handlers)
        while not (connection.lost.done() or (self._closing and not self.connected)):
            self._wake.clear()
            changed, waiting, self._changed = self._changed | self.refused, len(self._waiting), set()
            wanted, refused = changed & self._handlers.keys(), set[str]()
            if new := wanted - subscribed:
                refused = await connection.subscribe([(topic, self._qos[topic]) for topic in new])
                subscribed |= new - refused
            if refused != self.refused or not self.connected:
                self._subscriptions_answered(refused)
            self._release(waiting)
            if old := (changed - wanted) & subscribed:
                await connection.unsubscribe(list(old))
                subscribed -= old
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_BACKOFF_SECONDS if refused else None):
                    await self._wake.wait()
        raise aiomqtt.MqttError("the connection was lost")

    def _subscriptions_answered(self, refused: set[str]) -> None:
        for topic in refused - self.refused:
            log.error("%s", refusal(topic))
        first, self.connected, self.refused = not self.connected, True, refused
        self.problem = refusal(min(refused)) if refused else None
        if refused or self._closing:
            self.online.clear()
        else:
            self.online.set()
        self._on_change()
        if first:
            log.info("connected to the broker at %s:%d", *self._config.address)
            for topic, payload in self._unacknowledged:
                self.send(topic, payload, qos=1)
        self._send_status()
        self.tried.set()

    def _disconnected(self) -> None:
        self.connection, self.connected, self.refused = None, False, set()
        self.online.clear()
        for task in self._sending:
            task.cancel()
        self._release(len(self._waiting))
        self._on_change()

    def _send_status(self) -> None:
        if self._status_topic:
            self.send(self._status_topic, "online" if self.online.is_set() else "offline", qos=1, retain=True)

    def _correct_status(self, payload: bytes) -> None:
        """The will of a connection that died unnoticed can arrive after its successor has said that it is online."""
        if payload == b"offline" and self.online.is_set():
            self._send_status()

    def _release(self, count: int) -> None:
        for future in self._waiting[:count]:
            if not future.done():
                future.set_result(None)
        del self._waiting[:count]

    def _start(self, sending: Coroutine[None, None, None]) -> None:
        if len(self._sending) >= MAX_UNSENT:
            sending.close()
            return
        self._sending.add(task := asyncio.create_task(sending))
        task.add_done_callback(self._sending.discard)

    async def _publish(self, connection: Connection, topic: str, payload: str, qos: int, retain: bool) -> None:
        async with self._in_flight:
            with suppress(aiomqtt.MqttError):  # the connection has ended, which `_connect` reports
                await connection.publish(topic, payload, qos=qos, retain=retain)
                self._unacknowledged.pop((topic, payload), None)

    def _set_handlers(self, topic: str, handlers: tuple[Handler, ...]) -> None:
        if handlers:
            self._handlers[topic] = handlers
        else:
            del self._handlers[topic]
        self._changed.add(topic)
        self._wake.set()

    def _deliver(self, topic: str, payload: bytes, qos: int) -> None:
        self.topic = topic
        if topic not in self._handlers:
            levels = topic.split("/")
            if (topic := "/".join([*levels[:-2], "+", levels[-1]])) not in self._handlers:
                return
        self._notice_stall()
        self.may_have_waited = self._delays.may_have_waited(topic, qos, time.monotonic())
        for handler in self._handlers[topic]:
            try:
                handler(payload)
            except Exception:  # it would otherwise end the connection that all doors share
                log.exception("a message on %s could not be handled", topic)


def refusal(topic: str) -> str:
    return f"the broker does not let this login read {topic}; check its ACL"
