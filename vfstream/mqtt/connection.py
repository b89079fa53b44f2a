"""One connection to the broker, through aiomqtt."""

import asyncio
import logging
import math
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from vfstream.config.broker import MqttConfig, TlsConfig
from vfstream.config.section import read_secret
from vfstream.errors import VfstreamError

MAX_PACKET_BYTES = 4 << 20
"""With MQTT 5, the broker is asked to drop anything larger. MQTT 3.1.1 lets a client state no limit."""

_REPLY_SECONDS = 10.0
_UNACKNOWLEDGED_MS = 5000
_CLOSING_SECONDS = 0.5
_UNUSED_TOPIC = "vfstream/round-trip"

# aiomqtt logs a traceback for each reply that comes after its deadline. Every real failure is raised as well.
_library_log = logging.getLogger(f"{__name__}.aiomqtt")
_library_log.disabled = True

Result = TypeVar("Result")
Watcher = Callable[[str, bytes], None]
Deliver = Callable[[str, bytes, int], None]
"""Takes the topic, the payload and the QoS."""


class Connection:
    """Each call raises aiomqtt.MqttError as soon as the connection ends, or when its `seconds` have passed."""

    def __init__(self, client: aiomqtt.Client, watchers: dict[str, Watcher], *, version5: bool) -> None:
        self._client = client
        self._watchers = watchers
        self._version5 = version5
        self.lost = asyncio.create_task(self._until_lost())

    async def publish(
        self,
        topic: str,
        payload: str,
        *,
        qos: int = 0,
        retain: bool = False,
        expiry: int | None = None,
        seconds: float | None = None,
    ) -> None:
        """Returns once the message is in the socket, or at QoS 1 acknowledged. `expiry` needs MQTT 5."""
        properties = None
        if expiry and self._version5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry
        await self._call(self._client.publish(topic, payload, qos, retain, properties, timeout=math.inf), seconds)

    async def subscribe(self, topics: Sequence[tuple[str, int]]) -> set[str]:
        """Subscribes to each (topic, QoS). Returns the topics that the broker refused."""
        codes: Sequence[Any] = await self._call(self._client.subscribe(list(topics), timeout=math.inf), _REPLY_SECONDS)
        return {topic for (topic, _), code in zip(topics, codes, strict=False) if code.is_failure}

    async def watch(self, pattern: str, watcher: Watcher) -> None:
        """Until the connection ends, `watcher` gets the messages under the pattern's first +, retained ones too."""
        self._watchers[pattern.partition("+")[0]] = watcher
        await self.subscribe([(pattern, 0)])

    async def unsubscribe(self, topics: list[str], seconds: float | None = _REPLY_SECONDS) -> None:
        await self._call(self._client.unsubscribe(topics, timeout=math.inf), seconds)

    async def round_trip(self, seconds: float | None) -> None:
        """Shows that the broker is running, and has read all that was sent before. It needs no right in an ACL."""
        await self.unsubscribe([_UNUSED_TOPIC], seconds)

    async def _call(self, call: Awaitable[Result], seconds: float | None) -> Result:
        task = asyncio.ensure_future(call)
        try:
            await asyncio.wait([task, self.lost], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
        finally:
            task.cancel()
        raise aiomqtt.MqttError("the connection was lost" if self.lost.done() else f"no reply came in {seconds:g} s")

    async def _until_lost(self) -> None:
        with suppress(aiomqtt.MqttError):
            await anext(self._client.messages)  # no message reaches that queue, so only a disconnection ends the wait


@asynccontextmanager
async def connect(
    config: MqttConfig, deliver: Deliver, *, name: str, will: aiomqtt.Will | None = None
) -> AsyncIterator[Connection]:
    """A clean session: nothing that an earlier connection left unsent is sent on this one.

    `deliver` gets each message but retained ones: those are old, and nothing old may open a door.
    """

    watchers: dict[str, Watcher] = {}

    class Delivery(asyncio.Queue[aiomqtt.Message]):
        """Passes each message on as it is read, so that none waits in memory.

        `client.messages` yields more slowly than aiomqtt reads, so in a flood a claim would wait there unnoticed.
        """

        def put_nowait(self, message: aiomqtt.Message) -> None:
            for start, watcher in watchers.items():
                if message.topic.value.startswith(start):
                    watcher(message.topic.value, bytes(message.payload))
            if not message.retain:
                deliver(message.topic.value, bytes(message.payload), message.qos)

    client = _new_client(config, name, will, Delivery)
    try:
        try:
            await client.__aenter__()
            connection = Connection(client, watchers, version5=config.protocol == "5")
            try:
                yield connection
            finally:
                connection.lost.cancel()
        finally:
            # Also after a failed start, where aiomqtt would leave the socket open for a CONNACK that may yet come.
            with suppress(TimeoutError, aiomqtt.MqttError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await client.__aexit__(None, None, None)
    except (aiomqtt.MqttError, UnicodeError) as error:
        host, port = config.address
        raise VfstreamError(f"the broker at {host}:{port}: {error}{_hint(str(error).lower())}") from error


def _new_client(
    config: MqttConfig, name: str, will: aiomqtt.Will | None, queue: type[asyncio.Queue[aiomqtt.Message]]
) -> aiomqtt.Client:
    options: list[Any] = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Otherwise the kernel keeps an unlock through an outage of minutes, and delivers it afterwards.
        options.append((socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS))
    limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    limits.MaximumPacketSize = MAX_PACKET_BYTES
    version5 = config.protocol == "5"
    return aiomqtt.Client(
        *config.address,
        username=config.username,
        password=read_secret(config.password_file) if config.password_file else None,
        # With a fixed id, two daemons of one name would throw each other off the broker for ever.
        identifier=f"{name}-{secrets.token_hex(4)}",
        protocol=aiomqtt.ProtocolVersion.V5 if version5 else aiomqtt.ProtocolVersion.V311,
        properties=limits if version5 else None,
        will=will,
        keepalive=config.keepalive_seconds,
        timeout=_REPLY_SECONDS,
        queue_type=queue,
        tls_context=_tls_context(config.tls) if config.tls else None,
        socket_options=options,
        logger=_library_log,
    )


def _hint(error: str) -> str:
    hints = {
        "authori": "check mqtt.username and mqtt.password_file",
        "password": "check mqtt.username and mqtt.password_file",
        "mismatch": "the broker's certificate must name mqtt.host",
        "expired": "renew the certificate, or set this machine's clock",
        "not yet valid": "set this machine's clock",
        "certificate required": "give mqtt.tls.cert_file and key_file",
        "certificate": "check that mqtt.tls.ca_file holds the authority that signed the broker's certificate",
        "protocol version": "set mqtt.protocol to 3.1.1 if the broker lacks MQTT 5",
        "refused": "check that it runs, and mqtt.host and mqtt.port",
        "timed out": "check mqtt.host and mqtt.port, and whether that port needs mqtt.tls or mqtt.protocol 3.1.1",
    }
    return next((f"; {hint}" for word, hint in hints.items() if word in error), "")


def _tls_context(tls: TlsConfig) -> ssl.SSLContext:
    file = tls.ca_file
    try:
        context = ssl.create_default_context(cafile=file)
        # Python 3.13 turns this on, and it refuses an authority made by Mosquitto's own recipe: that has no key usage.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if file := tls.cert_file:
            context.load_cert_chain(file, tls.key_file, password="")
    except OSError as error:
        raise VfstreamError(f"mqtt.tls: cannot load {file}: {error.strerror}") from error
    return context
