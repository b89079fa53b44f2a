"""Background verification of one stream: says who is talking, and opens nothing."""

import asyncio
from collections.abc import Callable
from functools import partial

from vfstream.audio.units import RATE, Samples
from vfstream.door.threads import MAX_UNSCORED_SECONDS, SerialQueue, WorkerPool, split_into_jobs
from vfstream.engine.outcome import Presence, Talker
from vfstream.errors import explain
from vfstream.mqtt.homeassistant import PRESENCE_EXPIRES_SECONDS
from vfstream.people import Watch
from vfstream.sources.source import AudioSource
from vfstream.sources.subscribers import Monitor

REPUBLISH_SECONDS = PRESENCE_EXPIRES_SECONDS / 3
"""The state is sent again this often, so that a subscriber can let it expire."""


class BackgroundVerifier:
    """A subscriber of the source. `new_watch` runs in a scoring thread, and the other callbacks in the event loop."""

    def __init__(
        self,
        source: AudioSource,
        scorers: WorkerPool,
        new_watch: Callable[[], Watch],
        publish: Callable[[Presence], None],
        dropped: Callable[[str, str], None],
        max_unscored_seconds: Callable[[], float] = lambda: MAX_UNSCORED_SECONDS,
    ) -> None:
        self.presence = Presence(Talker.SILENT)
        self._source = source
        self._monitor = Monitor(source)
        self._queue = SerialQueue(scorers)
        self._new_watch = new_watch
        self._publish = publish
        self._dropped = dropped
        self._max_unscored_seconds = max_unscored_seconds
        self._loop = asyncio.get_running_loop()
        self._watch: Watch | None = None
        self._stream = self._watch_stream = 0
        self._queued = self._scored = 0  # samples; each is written by one thread

    async def run(self) -> None:
        """Follows the source until it is cancelled."""
        try:
            with self._source.subscribe(self):
                while True:
                    await asyncio.sleep(REPUBLISH_SECONDS)
                    self._publish(self.presence)
        finally:
            self._restart(Talker.SILENT)

    def on_audio(self, samples: Samples, now: float) -> None:
        self._monitor.on_audio(samples, now)
        if self._source.fault:  # nobody is verified on audio that is reported as wrong
            self._restart(Talker.UNSURE)
            return
        if self._queued - self._scored > self._max_unscored_seconds() * RATE:
            self._dropped("backlog", "dropped audio, which arrives faster than it can be scored")
            self._restart(Talker.UNSURE)
            return
        self._queued += len(samples)
        for part in split_into_jobs(samples):
            self._queue.put(partial(self._score, self._stream, part))

    def on_stop(self) -> None:
        self._queue.put(partial(self._score, self._stream, None))

    def on_fault(self, problem: str) -> None:
        self._restart(Talker.UNSURE if self.presence.state is not Talker.SILENT else Talker.SILENT)

    async def scored(self) -> None:
        """Waits until what the audio so far brings has been published."""
        await self._queue.drained()

    def close(self) -> None:
        """Drops the evidence and the audio that waits, and publishes nothing more."""
        self._stream += 1
        self._watch = None

    def _restart(self, state: Talker) -> None:
        """Whoever was verified before a hole in the audio is not after it."""
        self._stream += 1
        self._update(self._stream, Presence(state))

    def _update(self, stream: int, presence: Presence) -> None:
        changed = (presence.state, presence.speaker) != (self.presence.state, self.presence.speaker)
        if stream != self._stream or not changed:
            return
        if presence.state is Talker.VERIFIED and self._source.check(final=True):
            self._restart(Talker.UNSURE)
        else:
            self.presence = presence
            self._publish(presence)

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
                if self._watch is None or stream != self._watch_stream:
                    # A new watch takes silence for granted, and says nothing until that changes.
                    self._watch, self._watch_stream, changes = self._new_watch(), stream, [Presence(Talker.SILENT)]
                changes += self._watch.feed(samples)
        except Exception as error:
            self._watch, changes = None, [Presence(Talker.UNSURE)]
            self._loop.call_soon_threadsafe(self._dropped, "error", f"cannot score: {explain(error)}")
        for presence in changes:
            self._loop.call_soon_threadsafe(self._update, stream, presence)
