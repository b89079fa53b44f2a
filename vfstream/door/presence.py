"""Background verification: publishes who is talking, and opens nothing."""

import asyncio
import logging
import time
from functools import partial

from vfstream.audio.units import RATE, Samples
from vfstream.config import Config
from vfstream.door.events import Noticed
from vfstream.door.publisher import Outlet
from vfstream.door.services import Site, explain
from vfstream.door.threads import Lane
from vfstream.door.worker import MAX_BACKLOG_SECONDS, in_turns
from vfstream.engine.outcome import Presence, Talker
from vfstream.mqtt.homeassistant import PRESENCE_EXPIRES_SECONDS
from vfstream.people import Watch
from vfstream.sources.source import Ear

log = logging.getLogger(__name__)

REPEAT_SECONDS = PRESENCE_EXPIRES_SECONDS / 3
"""The state is sent again this often, so that a subscriber can let it expire."""


class Lookout:
    def __init__(self, name: str, config: Config, site: Site, outlet: Outlet, ear: Ear) -> None:
        door = config.doors[name]
        self._name = name
        self._outlet = outlet
        self._ear = ear
        self._loop = asyncio.get_running_loop()
        self._lane = Lane(site.scorers)
        rate = door.false_accept_rate or config.false_accept_rate
        self._new_watch = partial(site.people.watch, door.allow, false_accept_rate=rate)
        self._watch: Watch | None = None
        self._presence = Presence(Talker.SILENT)
        self._stream = self._watched_stream = 0
        self._queued = self._scored = 0  # samples; each is written by one thread

    async def run(self) -> None:
        try:
            with self._ear.heard_by(self):
                while True:
                    await asyncio.sleep(REPEAT_SECONDS)
                    self._outlet.presence(Noticed(self._name, self._presence, time.time()))
        finally:
            self._restart(Talker.SILENT)

    def hear(self, samples: Samples, now: float) -> None:
        if self._queued - self._scored > MAX_BACKLOG_SECONDS * RATE:
            self._outlet.dropped("backlog", "dropped audio, which arrives faster than it can be scored")
            self._restart(Talker.UNSURE)
            return
        self._queued += len(samples)
        for part in in_turns(samples):
            self._lane.put(partial(self._score, self._stream, part))

    def stopped(self) -> None:
        self._lane.put(partial(self._score, self._stream, None))

    def fault(self, problem: str) -> None:
        self._restart(Talker.UNSURE if self._presence.state is not Talker.SILENT else Talker.SILENT)

    def _restart(self, state: Talker) -> None:
        """Whoever was verified before a hole in the audio is not after it."""
        self._stream += 1
        self._show(self._stream, Presence(state))

    def _show(self, stream: int, presence: Presence) -> None:
        changed = (presence.state, presence.speaker) != (self._presence.state, self._presence.speaker)
        if stream == self._stream and changed:
            self._presence = presence
            self._outlet.presence(Noticed(self._name, presence, time.time()))

    def _score(self, stream: int, samples: Samples | None) -> None:
        """In a scoring thread. None ends the stream."""
        self._scored += 0 if samples is None else len(samples)
        if stream != self._stream:
            return
        changes = []
        try:
            if samples is None:
                self._watch, changes = None, [Presence(Talker.SILENT)]
            else:
                if self._watch is None or stream != self._watched_stream:
                    # A new watch takes silence for granted, and says nothing until that changes.
                    self._watch, self._watched_stream, changes = self._new_watch(), stream, [Presence(Talker.SILENT)]
                changes += self._watch.feed(samples)
        except Exception as error:
            self._watch, changes = None, [Presence(Talker.UNSURE)]
            self._loop.call_soon_threadsafe(self._outlet.dropped, "error", f"cannot score: {explain(error)}")
        for presence in changes:
            self._loop.call_soon_threadsafe(self._show, stream, presence)
