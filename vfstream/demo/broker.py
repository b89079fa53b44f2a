"""An MQTT broker inside this process."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from amqtt.broker import Broker
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

HOST = "127.0.0.1"


class PasswordAuthPlugin(BaseAuthPlugin):  # type: ignore[misc]
    """Other users of this machine reach loopback too, and `--mic` sends a real voice through here."""

    @dataclass
    class Config:
        password: str = ""

    async def authenticate(self, *, session: Session) -> bool:
        return hmac.compare_digest((session.password or "").encode(), self.config.password.encode())


@asynccontextmanager
async def embedded_broker(password: str) -> AsyncIterator[int]:
    """Yields its port."""
    logging.getLogger("amqtt").setLevel(logging.ERROR)
    plugins = {f"{__name__}.{PasswordAuthPlugin.__name__}": {"password": password}}
    # amqtt does not tell which port it got, so the socket is opened here.
    broker = Broker({"listeners": {"default": {"type": "external"}}, "plugins": plugins})
    await broker.start()
    clients: dict[asyncio.Task[None], asyncio.WriteTransport] = {}

    def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if server.is_serving():
            clients[task := asyncio.create_task(broker.stream_connected(reader, writer, "default"))] = writer.transport
            task.add_done_callback(lambda done: clients.pop(done).abort())
        else:
            writer.close()

    server = await asyncio.start_server(serve, HOST, 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        # The connections end first. amqtt would cancel their readers, and wait for ever for one that has not started
        # yet, or that misses the cancellation because a packet has just arrived.
        for transport in clients.values():
            transport.abort()
        await asyncio.gather(*clients, return_exceptions=True)
        await broker.shutdown()
