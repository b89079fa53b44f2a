"""Puts one door together: its audio source, its status and its session, and any background verification."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from vfstream.access.events import DoorState, DoorView
from vfstream.access.visit import Failed, Phase
from vfstream.config import Config
from vfstream.door.assist import AssistProxy
from vfstream.door.background import BackgroundVerifier
from vfstream.door.calls import Calls
from vfstream.door.publisher import DoorPublisher
from vfstream.door.reader import CardReader
from vfstream.door.services import Services
from vfstream.door.session import DoorSession
from vfstream.door.store_calls import CHECK_SECONDS
from vfstream.engine.outcome import Reason
from vfstream.mqtt.client import refusal
from vfstream.sources.opening import open_source
from vfstream.sources.subscribers import monitor
from vfstream.sources.wyoming import WyomingSource
from vfstream.store import Store, StoreError

NO_WAY_IN = (
    "nobody who has a right to this door has a card or a PIN; give them one, or add `claims: [name, card, pin]` to "
    "let the voice alone open it"
)


class Door:
    """Making one has no effect until `subscribe` and `start`. All of it belongs to the event loop's thread."""

    def __init__(self, name: str, config: Config, services: Services) -> None:
        self.name = name
        self.config = door = config.doors[name]
        self.rules = rules = config.rules(name)
        self.publisher = DoorPublisher(name, config, services)
        self.source = open_source(config, name, services.client, self.publisher)
        self.session = DoorSession(rules, door, services, self.publisher, self.source)
        self.settings = (door, rules, self.publisher.key)
        """A reload leaves the door alone while these stay the same."""
        self._background = None
        if door.mode == "background":
            admitted = partial(services.store.admitted, rules)
            new_watch = partial(services.people.watch, admitted, false_accept_rate=rules.false_accept_rate)
            self._background = BackgroundVerifier(
                self.source, services.scorers, new_watch, self.publisher.presence, self.publisher.dropped
            )
        self._calls = Calls(rules, door.audio, services, self.publisher) if door.mode == "calls" else None
        self._assist = None
        if door.mode == "assist" and isinstance(self.source, WyomingSource):
            self._assist = AssistProxy(door, services, self.publisher, self.source, rules)
        self._services = services
        self._subscriptions = ExitStack()
        self._topics: list[str | None] = []
        self._monitor = ExitStack()
        self._monitor_users = 0
        self._tasks: list[asyncio.Task[None]] = []

    def view(self) -> DoorView:
        phase = self.session.machine.phase
        state: DoorState = "idle" if phase is None else "speaking" if phase is Phase.SPEAKING else "listening"
        state = state if self.config.mode == "door" else "watching"
        return DoorView(state, self.publisher.problem, self.source.level_db, self.session.progress)

    @contextmanager
    def monitor(self) -> Iterator[None]:
        """Keeps the level and the status fresh between visits. All who ask share one subscription."""
        if not self._monitor_users:
            self._monitor.enter_context(monitor(self.source))
        self._monitor_users += 1
        try:
            yield
        finally:
            self._monitor_users -= 1
            if not self._monitor_users:
                self._monitor.close()

    def subscribe(self) -> None:
        """Claims queue up from now on."""
        if not self._background and (self.source.continuous or self.config.expects_sound):
            self._subscriptions.enter_context(self.monitor())
        self._topics = [*self.session.subscribe(self._subscriptions), self.source.topic]
        if self._calls:
            self._topics += self._calls.subscribe(self._subscriptions)
        if reader := self.config.reader:
            self._topics += CardReader(self.name, reader, self.session, self.publisher, self._services).subscribe(
                self._subscriptions
            )

    def start(self, tasks: asyncio.TaskGroup) -> None:
        jobs = [
            self.session.run(),
            self.source.run(),
            *(part.run() for part in (self._background, self._assist) if part),
        ]
        if self.config.expects_sound:
            jobs.append(self.source.expect_sound())
        if self.config.claims is None and self.rules.claims == {"card", "pin"}:
            jobs.append(self._check_way_in())
        self._tasks = [tasks.create_task(job, name=f"door {self.name}") for job in jobs]
        self.update_status()

    async def _check_way_in(self) -> None:
        """For a door that takes only cards and PINs by default. The config cannot tell whether anybody has one."""
        store, call, checked = self._services.people.store, self._services.store.call, None
        while True:
            with suppress(StoreError):
                if (revision := await call(store.roster.revision)) != checked:
                    shut = await call(partial(_all_lack_credentials, store, self.name))
                    self.publisher.set_problem("claims", NO_WAY_IN if shut else None)
                    checked = revision
            await asyncio.sleep(CHECK_SECONDS)

    def update_status(self) -> None:
        """After a change in what the doors share."""
        refused = [topic for topic in self._topics if topic and topic in self._services.client.refused]
        self.publisher.set_problem("broker", refusal(refused[0]) if refused else None)
        self.publisher.set_problem("store", self._services.store.problem)
        self.publisher.status()

    def interrupt(self, problem: str) -> None:
        """The broker has stalled or gone. That ends the visit, so that no answer counts that waited meanwhile."""
        self.session.put(Failed(Reason.AUDIO_FAULT if self.source.topic else Reason.ERROR, problem))
        if self.source.topic:
            self.source.interrupt(problem)
        if self._calls:
            self._calls.interrupt(problem)

    def unsubscribe(self) -> None:
        """No further claim reaches it. A visit in progress and the claims that wait will be rejected."""
        self._subscriptions.close()
        self.session.close()

    async def stop(self) -> None:
        """After `unsubscribe`. Each step of the session has a deadline, so this ends."""
        if self._calls:
            await self._calls.close()
        if self._tasks:
            await asyncio.wait(self._tasks[:1])
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        if self.publisher.loudspeaker:
            await self.publisher.loudspeaker.stop()


def _all_lack_credentials(store: Store, door: str) -> bool:
    """Blocks. Whether people have a right to the door, at whatever hours, and none of them has a card or a PIN."""
    entitled = [member for member in store.rights.members(door=door) if member.has_voice and member.grants]
    cards = store.rights.cards()
    return bool(entitled) and not any(member.has_pin or member.name in cards for member in entitled)
