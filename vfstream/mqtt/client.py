"""One connection to the broker."""

import asyncio
import logging
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiomqtt
from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from vfstream.config.broker import MqttConfig, TlsConfig
from vfstream.config.section import read_secret
from vfstream.errors import VfstreamError
from vfstream.mqtt.intake import Intake

_MAX_UNSENT = 20000
_UNACKNOWLEDGED_MS = 5000


class Connection(aiomqtt.Client):
    """Takes messages from paho's callback: aiomqtt's own queue costs a task and two futures for each."""

    missing_bytes: Callable[[], int] | None = None
    """How much more must arrive before any of it is of use."""

    def __init__(self, config: MqttConfig, *, name: str, will: aiomqtt.Will | None) -> None:
        self.deliver: Callable[[str, bytes], None] = lambda _topic, _payload: None
        """Gets every message but retained ones: those are old, and nothing old may open a door."""
        self._version5 = config.protocol == "5"
        options: list[Any] = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Otherwise the kernel keeps an unlock through an outage of minutes, and delivers it afterwards.
            options.append((socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS))
        super().__init__(
            *config.address,
            username=config.username,
            password=read_secret(config.password_file) if config.password_file else None,
            # With a fixed id, two daemons of one name would throw each other off the broker for ever.
            identifier=f"{name}-{secrets.token_hex(4)}",
            protocol=aiomqtt.ProtocolVersion.V5 if self._version5 else aiomqtt.ProtocolVersion.V311,
            will=will,
            keepalive=config.keepalive_seconds,
            max_queued_outgoing_messages=_MAX_UNSENT,
            tls_context=_tls_context(config.tls) if config.tls else None,
            socket_options=options,
            logger=logging.getLogger(__name__),
        )
        self._client.disable_logger()
        self.intake = Intake(self._client, self)

    def send(self, topic: str, payload: str, *, qos: int = 0, retain: bool = False, expiry: int | None = None) -> bool:
        """Hands a message to the socket without waiting. `expiry` is in seconds, and needs MQTT 5."""
        properties = None
        if expiry and self._version5:
            properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
            properties.MessageExpiryInterval = expiry
        return self._client.publish(topic, payload, qos, retain, properties).rc == 0 and not self.lost.done()

    async def listen(self, topics: Sequence[tuple[str, int]]) -> list[str]:
        """Subscribes to each (topic, QoS). Returns those that the broker refused."""
        self.intake.wake_at_once()
        codes: Sequence[Any] = await self.subscribe(list(topics))
        return [topic for (topic, _), code in zip(topics, codes, strict=False) if code.is_failure]

    async def ignore(self, topics: list[str], seconds: float | None = None) -> None:
        self.intake.wake_at_once()
        await self.unsubscribe(topics, timeout=seconds)

    @property
    def lost(self) -> asyncio.Future[None]:
        return self._disconnected

    def can_wait_for(self) -> int:
        replies_due = self._pending_subscribes or self._pending_unsubscribes or self._pending_publishes
        return self.missing_bytes() if self.missing_bytes and not replies_due else 1

    def failed(self, error: Exception) -> None:
        if not self.lost.done():
            self.lost.set_exception(error)

    def _on_message(self, client: Any, userdata: Any, message: MQTTMessage) -> None:
        if not message.retain:
            self.deliver(message.topic, bytes(message.payload))


@asynccontextmanager
async def connect(
    config: MqttConfig, *, name: str = "vfstream", will: aiomqtt.Will | None = None
) -> AsyncIterator[Connection]:
    """A clean session: nothing that an earlier connection left unsent is sent on this one."""
    connection = Connection(config, name=name, will=will)
    host, port = config.address
    try:
        async with connection:
            connection.intake.start()
            yield connection
    except (aiomqtt.MqttError, UnicodeError) as error:
        raise VfstreamError(f"the broker at {host}:{port}: {error}{_hint(str(error).lower())}") from error
    finally:
        connection._client._sock_close()  # aiomqtt leaves the socket open when no CONNACK comes
        if connection.lost.done() and not connection.lost.cancelled():
            connection.lost.exception()  # marks it as seen


def _hint(error: str) -> str:
    hints = {
        "authori": "check mqtt.username and mqtt.password_file",
        "password": "check mqtt.username and mqtt.password_file",
        "certificate": "check mqtt.tls.ca_file, and that the certificate names mqtt.host",
        "protocol version": "check mqtt.protocol",
        "refused": "check that it runs, and mqtt.host and mqtt.port",
        "timed out": "check mqtt.host and mqtt.port, and whether that port needs mqtt.tls",
    }
    return next((f"; {hint}" for word, hint in hints.items() if word in error), "")


def _tls_context(tls: TlsConfig) -> ssl.SSLContext:
    file = tls.ca_file
    try:
        context = ssl.create_default_context(cafile=file)
        if file := tls.cert_file:
            context.load_cert_chain(file, tls.key_file, password="")
    except OSError as error:
        raise VfstreamError(f"mqtt.tls: cannot load {file}: {error.strerror}") from error
    return context
