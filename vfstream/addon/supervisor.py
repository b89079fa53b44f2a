"""The Supervisor's API, and Home Assistant's list of users behind it."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from yarl import URL

from vfstream.errors import VfstreamError

log = logging.getLogger(__name__)

REPLY_SECONDS = 10
RETRY_SECONDS = 5.0
POLL_SECONDS = 5.0

_ADMINISTRATORS = "system-admin"


class Supervisor:
    def __init__(self, url: URL, token: str) -> None:
        self.url = url
        self._token = token

    async def insist(self, path: str, body: dict[str, Any] | None = None, *, advice: str = "") -> Any:
        """The data of a request, which is repeated until it succeeds. With a body it is a POST."""
        logged = None
        while True:
            try:
                return await self._request(path, body)
            except (aiohttp.ClientError, TimeoutError, ValueError, VfstreamError) as error:
                if (cause := str(error) or "no reply came") != logged:
                    log.warning("waiting for the Supervisor's /%s: %s%s", path, logged := cause, advice)
            await asyncio.sleep(RETRY_SECONDS)

    async def _request(self, path: str, body: dict[str, Any] | None) -> Any:
        method, timeout = "POST" if body else "GET", aiohttp.ClientTimeout(REPLY_SECONDS)
        headers = {"Authorization": f"Bearer {self._token}"}
        async with aiohttp.request(method, self.url / path, json=body, headers=headers, timeout=timeout) as response:
            reply = await response.json()
        if not response.ok:
            raise VfstreamError(reply.get("message") or response.reason)
        return reply.get("data")

    async def administrators(self) -> AsyncIterator[dict[str, str]]:
        """The names of Home Assistant's administrators by their ids, every few seconds. It ends in a VfstreamError."""
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REPLY_SECONDS)) as session,
                session.ws_connect(self.url / "core/websocket") as socket,
            ):
                await socket.receive_json(timeout=REPLY_SECONDS)
                await socket.send_json({"type": "auth", "access_token": self._token})
                if (await socket.receive_json(timeout=REPLY_SECONDS))["type"] != "auth_ok":
                    raise VfstreamError("the Supervisor refuses this add-on's token")
                for number in itertools.count(1):
                    await socket.send_json({"id": number, "type": "config/auth/list"})
                    if not (reply := await socket.receive_json(timeout=REPLY_SECONDS))["success"]:
                        raise VfstreamError(reply["error"]["message"])
                    users = filter(_is_administrator, reply["result"])
                    yield {user["id"]: user["username"] or user["name"] or user["id"] for user in users}
                    await asyncio.sleep(POLL_SECONDS)
        except (aiohttp.ClientError, OSError, TypeError, ValueError, LookupError):  # a close is a TypeError
            raise VfstreamError("it does not answer") from None


def _is_administrator(user: dict[str, Any]) -> bool:
    return bool(user["is_active"] and (user["is_owner"] or _ADMINISTRATORS in user["group_ids"]))
