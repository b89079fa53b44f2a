"""WebSockets with limits, which end when their token does."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from aiohttp import WSCloseCode, WSMsgType, hdrs, web
from aiohttp.typedefs import Handler
from pydantic_core import to_json

from vfstream.errors import VfstreamError
from vfstream.web.auth import AUTH
from vfstream.web.messages import PageMessage, read

log = logging.getLogger(__name__)

SUBPROTOCOL = "vfstream"
MAX_PAGE_MESSAGE_BYTES = 256 << 10

_HEARTBEAT_SECONDS = 20.0
_TICK_SECONDS = 1.0
_CLOSING_SECONDS = 2.0

M = TypeVar("M", bound=PageMessage)


class Socket:
    """Once the page has gone, sending and receiving raise ConnectionError."""

    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.response = web.WebSocketResponse(
            protocols=[SUBPROTOCOL],
            max_msg_size=MAX_PAGE_MESSAGE_BYTES,
            heartbeat=_HEARTBEAT_SECONDS,
            timeout=_CLOSING_SECONDS,
            compress=False,
        )
        self._ended: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def send(self, kind: str, **fields: Any) -> None:
        await self.response.send_str(to_json({"type": kind, **fields}, inf_nan_mode="null").decode())

    async def receive(self, kind: type[M]) -> M | bytes:
        """A message, or a chunk of audio."""
        frame = await self.response.receive()
        if frame.type is WSMsgType.BINARY:
            return bytes(frame.data)
        if frame.type is WSMsgType.TEXT and self.request.app[AUTH].admits(self.request):
            return read(kind, frame.data)
        raise ConnectionResetError

    def end(self, code: int = WSCloseCode.GOING_AWAY) -> None:
        if not self._ended.done():
            self._ended.set_result(code)

    async def run(self, serve: "SocketHandler") -> None:
        await self.response.prepare(self.request)
        task = asyncio.create_task(self._serve(serve))
        try:
            while not self._ended.done():
                await asyncio.wait([self._ended], timeout=_TICK_SECONDS)
                if not self.request.app[AUTH].admits(self.request):
                    self.end(WSCloseCode.POLICY_VIOLATION)
                with suppress(ConnectionError):
                    await self.send("tick")  # a page cannot see pings, and must notice when its Wi-Fi has dropped
        finally:
            task.cancel()
            await asyncio.wait([task])
        await self.response.close(code=self._ended.result(), drain=False)

    async def _serve(self, serve: "SocketHandler") -> None:
        try:
            with suppress(ConnectionError):
                try:
                    await serve(self)
                except VfstreamError as error:
                    await self.send("error", message=str(error))
        except Exception:
            log.exception("a fault in the console")
            with suppress(ConnectionError):
                await self.send("error", message="something went wrong in the daemon; its log says what")
        finally:
            admitted = self.request.app[AUTH].admits(self.request)
            self.end(WSCloseCode.OK if admitted else WSCloseCode.POLICY_VIOLATION)


SocketHandler = Callable[[Socket], Awaitable[None]]


def route(app: web.Application, serve: SocketHandler, *, limit: int, what: str) -> Handler:
    """Serves `limit` pages at a time. `what` is their plural."""
    sockets: set[Socket] = set()

    async def refuse(_: Socket) -> None:
        """Over the socket, since a browser hides the reason for a failed handshake."""
        raise VfstreamError(f"{limit} {what} are open already, which is the limit; close one, and try again")

    async def handle(request: web.Request) -> web.StreamResponse:
        # aiohttp would log the protocols of a client that lacks ours, and the token is among them.
        offered = request.headers.get(hdrs.SEC_WEBSOCKET_PROTOCOL, SUBPROTOCOL)
        if SUBPROTOCOL not in map(str.strip, offered.split(",")):
            raise web.HTTPBadRequest(text=f"the subprotocol is {SUBPROTOCOL}")
        socket = Socket(request)
        if len(sockets) >= limit:
            await socket.run(refuse)
            return socket.response
        sockets.add(socket)
        try:
            await socket.run(serve)
        finally:
            sockets.remove(socket)
        return socket.response

    async def shut_down(_: web.Application) -> None:
        for socket in sockets:
            socket.end()

    app.on_shutdown.append(shut_down)
    return handle


async def run_until_first_ends(*jobs: Awaitable[None]) -> None:
    """Cancels the other jobs then. The first one's error, if any, is raised as it is."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()
