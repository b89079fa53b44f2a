"""The tablet at a door. It learns the digits and yes or no: never a score, a reason, or anything of another door."""

import asyncio
import secrets
from typing import Any

from aiohttp import web

from vfstream.door.door import Door
from vfstream.door.events import Decided, Event, Listening, Prompted
from vfstream.door.rules import Claim
from vfstream.store import StoreError
from vfstream.web.auth import AUTH, DAEMON
from vfstream.web.messages import PanelClaim
from vfstream.web.sockets import Socket, run_until_first_ends

REPLACED = 4001
"""The close code for a screen whose place a newer one has taken."""

_REFRESH_SECONDS = 1.0


async def describe(request: web.Request) -> web.Response:
    return web.json_response({"door": request.app[AUTH].door(request)})


class Panels:
    """A door has one screen at a time: two microphones would garble its audio."""

    def __init__(self) -> None:
        self._open: dict[str, Socket] = {}

    async def handle(self, socket: Socket) -> None:
        name = socket.request.app[AUTH].door(socket.request)
        if name in self._open:
            self._open[name].end(REPLACED)
        self._open[name] = socket
        panel = _Panel(socket, name)
        try:
            with socket.request.app[DAEMON].events() as events:
                await run_until_first_ends(panel.read_messages(), panel.forward_events(events), panel.refresh())
        finally:
            if self._open.get(name) is socket:
                del self._open[name]


class _Panel:
    def __init__(self, socket: Socket, name: str) -> None:
        self._socket = socket
        self._name = name
        self._daemon = socket.request.app[DAEMON]
        self._own_claim: str | None = None
        self._visit: str | None = None
        self._prompts: list[str] = []

    @property
    def _door(self) -> Door:
        """A reload may replace it, or give the token to another door."""
        request = self._socket.request
        auth = request.app[AUTH]
        if not auth.admits(request) or auth.door(request) != self._name or self._name not in self._daemon.doors:
            raise ConnectionAbortedError
        return self._daemon.doors[self._name]

    async def read_messages(self) -> None:
        while True:
            message, door = await self._socket.receive(PanelClaim), self._door
            if isinstance(message, PanelClaim):
                if self._own_claim is None:
                    self._own_claim = f"panel-{secrets.token_hex(8)}"
                    door.session.claims.put(Claim(self._own_claim, message.speaker))
            elif door.config.audio.source == "panel":
                door.source.feed(message)

    async def forward_events(self, events: asyncio.Queue[Event]) -> None:
        """Also the visits that a card reader or another controller starts."""
        while True:
            event = await events.get()
            if event.door == self._name and isinstance(event, Prompted | Listening):
                await self._show_visit(event)
            elif event.door == self._name and isinstance(event, Decided):
                if event.id == self._own_claim:
                    self._own_claim = None
                # A claim that is turned down in the middle of another's visit leaves the digits on the screen.
                if self._visit in (None, event.id):
                    self._visit, self._prompts = None, []
                    await self._socket.send("result", accepted=event.accepted)

    async def refresh(self) -> None:
        sent: dict[str, Any] = {}
        names: list[str] = []
        known: tuple[int, Door] | None = None
        while True:
            door, working = self._door, True
            try:
                revision = await asyncio.to_thread(self._daemon.people.store.roster.revision)
                if known != (revision, door):
                    names, known = await asyncio.to_thread(self._names, door), (revision, door)
            except StoreError:
                working = False
            state = {
                "name": self._name,
                "online": working and self._daemon.connected,
                "microphone": door.config.audio.source == "panel",
                "card": "card" in door.config.claim_kinds,
                "anyone": "anyone" in door.config.claim_kinds,
                "names": names,
            }
            if state != sent:
                await self._socket.send("door", **(sent := state))
            await asyncio.sleep(_REFRESH_SECONDS)

    async def _show_visit(self, event: Prompted | Listening) -> None:
        if self._visit != event.id:
            self._visit, self._prompts = event.id, []
        config = self._door.config
        if isinstance(event, Prompted):
            self._prompts.append(event.digits)
        elif config.challenge == "digits" and not config.say:
            return  # this door listens first, and its digits follow at once
        await self._socket.send(
            "visit",
            digits=self._prompts[-1] if self._prompts else "",
            listening=isinstance(event, Listening) or not config.say,
            again=len(self._prompts) > 1,
        )

    def _names(self, door: Door) -> list[str]:
        if "name" not in door.config.claim_kinds:
            return []
        stamps = self._daemon.people.store.roster.stamps(among=door.config.allow)
        return sorted((stamp.name for stamp in stamps), key=str.casefold)
