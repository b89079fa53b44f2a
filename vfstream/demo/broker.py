"""An MQTT broker inside this process."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from amqtt.broker import Broker
from amqtt.plugins.base import BaseAuthPlugin
from amqtt.session import Session

HOST = "127.0.0.1"
_SHUTDOWN_SECONDS = 5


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
    server = await asyncio.start_server(partial(broker.stream_connected, listener_name="default"), HOST, 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        # amqtt waits for each client's reader to say that it has stopped, which a cancelled one may never do.
        with suppress(TimeoutError):
            async with asyncio.timeout(_SHUTDOWN_SECONDS):
                await broker.shutdown()
