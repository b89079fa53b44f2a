"""The live view's socket: what each door is doing, a few times a second."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace

from vfstream.access.events import Decided, DoorEvent, DoorView, PresenceChanged
from vfstream.door.door import Door
from vfstream.web.auth import DAEMON
from vfstream.web.messages import Show
from vfstream.web.sockets import Socket, run_until_first_ends

_REFRESH_SECONDS = 0.15
_REFRESH_SECONDS_PER_DOOR = 0.0002


async def handle(socket: Socket) -> None:
    view = _LiveView(socket)
    with socket.request.app[DAEMON].events() as events, view.monitors:
        await run_until_first_ends(view.read_messages(), view.forward_events(events), view.refresh())


class _LiveView:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._daemon = socket.request.app[DAEMON]
        self.monitors = ExitStack()

    async def read_messages(self) -> None:
        """A level costs the door's whole audio stream, so only the doors on the screen get one."""
        while True:
            if isinstance(show := await self._socket.receive(Show), Show):
                with self.monitors.pop_all():
                    for name in self._daemon.doors.keys() & show.doors:
                        self.monitors.enter_context(self._daemon.doors[name].monitor())

    async def forward_events(self, events: asyncio.Queue[DoorEvent]) -> None:
        while True:
            match await events.get():
                case Decided(door=door, score=score, speech_seconds=seconds):
                    await self._socket.send("decided", door=door, score=score, speech_seconds=seconds)
                case PresenceChanged(door=door, presence=presence):
                    await self._socket.send("presence", door=door, presence=presence)

    async def refresh(self) -> None:
        doors: dict[str, Door] = {}
        sent: dict[str, DoorView] = {}
        connected = None
        while True:
            if doors != self._daemon.doors:
                doors, sent = dict(self._daemon.doors), {}
                await self._socket.send("names", names=list(doors))
            views = {name: _rounded(door.view()) for name, door in doors.items()}
            changed = [(name, view) for name, view in views.items() if view != sent.get(name)]
            if changed or connected != self._daemon.connected:
                sent, connected = views, self._daemon.connected
                await self._socket.send("views", views=changed, connected=connected)
            await asyncio.sleep(_REFRESH_SECONDS + _REFRESH_SECONDS_PER_DOOR * len(doors))


def _rounded(view: DoorView) -> DoorView:
    return view if view.level_db is None else replace(view, level_db=round(view.level_db))
