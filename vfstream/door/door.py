"""What every door has, whether it opens or only watches: audio, a status, and a place for claims."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vfstream.config import Config
from vfstream.door.events import DoorView
from vfstream.door.presence import Lookout
from vfstream.door.publisher import Outlet
from vfstream.door.rules import Claim
from vfstream.door.services import Site
from vfstream.door.session import Entrance
from vfstream.sources.listeners import Meter, Tap
from vfstream.sources.source import Ear

_CLOSING_SECONDS = 5.0


class Door:
    """Making one has no effect until `start`. All of it belongs to the event loop's thread."""

    def __init__(self, name: str, config: Config, site: Site) -> None:
        self.name = name
        self.config = config.doors[name]
        self._outlet = Outlet(name, config, site)
        self._ear = Ear(name, config, site, self._outlet)
        self._entrance = Entrance(name, config, site, self._outlet, self._ear)
        background = self.config.mode == "background"
        self._lookout = Lookout(name, config, site, self._outlet, self._ear) if background else None
        self._stack = ExitStack()
        self._meter = ExitStack()
        self._monitors = 0
        self._tasks: list[asyncio.Task[None]] = []
        self.settings = (self.config, config.false_accept_rate, config.adapt, config.lockout, self._outlet.key)
        """A reload leaves the door alone while these stay the same."""

    def claim(self, claim: Claim) -> None:
        """As if it had come over MQTT with a good signature."""
        self._entrance.inbox.claim(claim)

    def feed(self, payload: bytes) -> None:
        """Audio in the door's format, or a WAV chunk."""
        self._ear.feed(payload)

    def orphan(self, claim_id: str) -> None:
        self._entrance.inbox.orphan(claim_id)

    @property
    def problem(self) -> str | None:
        return self._ear.problem

    def view(self) -> DoorView:
        state = "watching" if self._lookout else self._entrance.state
        return DoorView(state, self._ear.problem, self._ear.level_db, self._entrance.progress)

    @contextmanager
    def monitor(self) -> Iterator[None]:
        """Keeps the level and the status fresh between visits."""
        if not self._monitors:
            self._meter.enter_context(Meter(self._ear).attached())
        self._monitors += 1
        try:
            yield
        finally:
            self._monitors -= 1
            if not self._monitors:
                self._meter.close()

    @contextmanager
    def tap(self) -> Iterator[Tap]:
        """The door's audio, for enrolment."""
        with Tap(self._ear).attached() as tap:
            yield tap

    def start(self, tasks: asyncio.TaskGroup) -> None:
        audio = self.config.audio
        if audio.always or audio.source in ("microphone", "pipe") or self._lookout:
            self._stack.enter_context(self.monitor())
        self._entrance.subscribe(self._stack)
        jobs = [self._entrance.run(), self._ear.run(), *([self._lookout.run()] if self._lookout else [])]
        self._tasks = [tasks.create_task(job, name=f"door {self.name}") for job in jobs]
        self._outlet.catch_up()

    def broker_changed(self, online: bool) -> None:
        if online:
            self._outlet.catch_up()
        else:
            self._entrance.broker_lost()
            if self._ear.topic:
                self._ear.interrupt("the connection to the broker was lost")

    async def stop(self) -> None:
        """A visit in progress and the claims that wait are rejected."""
        self._stack.close()
        self._entrance.close()
        await asyncio.wait(self._tasks[:1], timeout=_CLOSING_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
