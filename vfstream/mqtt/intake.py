"""Reads the broker's socket for paho, with few wake-ups and bounded memory.

This is the one place that relies on paho's private parts.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from paho.mqtt.client import Client, MQTTv5

MAX_MESSAGE_BYTES = 2 << 20
"""A longer message reaches its handler cut short, but still longer than this."""
MAX_WAIT_SECONDS = 0.2
"""The longest that a message waits in the socket for audio to follow it."""

_MAX_TOPIC_BYTES = 1 << 16
_READ_BYTES = 1 << 16  # more than a TLS record, so that none is left half read
_MAX_LOW_WATER = 1 << 15
_PUBLISH = 0x30


class Receiver(Protocol):
    deliver: Callable[[str, bytes], None]

    def can_wait_for(self) -> int:
        """How many more bytes must arrive before any of them is of use."""

    def failed(self, error: Exception) -> None: ...


class Intake:
    """Waking the process costs ten times as much as a message does, and the engine has no use for part of a block.

    So the kernel is asked (SO_RCVLOWAT) not to wake it until enough bytes have come to complete one.
    """

    def __init__(self, client: Client, receiver: Receiver) -> None:
        self._client = client
        self._receiver = receiver
        self._loop = asyncio.get_running_loop()
        self._receive = client._sock_recv
        self._no_properties = b"\0" if client.protocol == MQTTv5 else b""
        self._data = b""
        self._position = 0
        self._low_water = 1
        self._timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        """Takes over from aiomqtt's reader, once connected."""
        if link := self._client.socket():
            self._client._sock_recv = self._take  # type: ignore[method-assign]
            self._loop.add_reader(link.fileno(), self._read)

    def wake_at_once(self) -> None:
        self._wake_at(1)

    def _read(self) -> None:
        self._position = 0
        try:
            self._data = self._receive(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            self._data = b""
        try:
            while (self._plain_message() or self._client.loop_read() == 0) and self._position < len(self._data):
                pass
        except Exception as error:
            self._receiver.failed(error)
        if (packet := self._client._in_packet)["command"] or len(self._data) == _READ_BYTES:
            # MQTT 3.1.1 lets a client state no limit, and paho would keep all 256 MB of the largest message.
            del packet["packet"][MAX_MESSAGE_BYTES + _MAX_TOPIC_BYTES :]
            self._wake_at(1)
        else:
            self._wake_at(self._receiver.can_wait_for())

    def _plain_message(self) -> bool:
        """Delivers the next packet if it is a whole PUBLISH under 16 kB, at QoS 0, with no flags or properties.

        That is what audio looks like, and paho takes ten times as long over it. All else is left to paho.
        """
        data, start = self._data, self._position
        if len(data) < start + 5 or data[start] != _PUBLISH or self._client._in_packet["command"]:
            return False
        if data[start + 1] < 128:
            body, length = start + 2, data[start + 1]
        elif data[start + 2] < 128:
            body, length = start + 3, data[start + 1] - 128 + 128 * data[start + 2]
        else:
            return False
        topic_end, end = body + 2 + 256 * data[body] + data[body + 1], body + length
        if end > len(data) or not data.startswith(self._no_properties, topic_end, end):
            return False
        self._position = end
        self._receiver.deliver(data[body + 2 : topic_end].decode(), data[topic_end + len(self._no_properties) : end])
        return True

    def _take(self, bufsize: int) -> bytes:
        """To paho, no bytes mean that the connection has ended."""
        if self._data and self._position == len(self._data):
            raise BlockingIOError
        part = self._data[self._position : self._position + bufsize]
        self._position += len(part)
        return part

    def _wake_at(self, count: int) -> None:
        count = max(1, min(count, _MAX_LOW_WATER))
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(MAX_WAIT_SECONDS, self.wake_at_once) if count > 1 else None
        if count != self._low_water and isinstance(link := self._client.socket(), socket.socket):
            self._low_water = count
            with suppress(OSError):  # not every system has the option
                link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, count)
