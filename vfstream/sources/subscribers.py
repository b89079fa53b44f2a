"""Subscribers that score nothing: a monitor for a door's status, and a recording for enrolment and `doctor`."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from vfstream.audio.units import RATE, Samples
from vfstream.errors import VfstreamError
from vfstream.sources.source import AudioSource, AudioSubscription

MAX_UNREAD_SECONDS = 120

_CHECK_SECONDS = 0.8
_SOUND_CHECKS = 5
_SOUND_CHECK_SECONDS = 3.2
"""A stream that has passed so many checks in a row is checked less often, to save CPU."""


class Monitor:
    """Keeps a source's status and level up to date while it is subscribed."""

    def __init__(self, source: AudioSource) -> None:
        self.source = source
        self._due = 0.0
        self._passed = 0

    def on_audio(self, samples: Samples, now: float) -> None:
        if now >= self._due:
            problem = self.source.check()
            self._passed = 0 if problem or now > self._due + _CHECK_SECONDS else self._passed + 1
            period = _CHECK_SECONDS if self._passed < _SOUND_CHECKS else _SOUND_CHECK_SECONDS
            # Doors that started together would otherwise be checked together, and hold up the event loop.
            self._due = now + period * random.uniform(0.6, 1)
            if problem:
                self.on_fault(problem)

    def on_stop(self) -> None:
        """Many senders are quiet between visits."""

    def on_fault(self, problem: str) -> None:
        """The source has reported it."""


class Recording(Monitor):
    """Queues a source's audio for a reader. The first fault ends it."""

    def __init__(self, source: AudioSource) -> None:
        super().__init__(source)
        self._blocks: asyncio.Queue[Samples | str] = asyncio.Queue()
        self._backlog = 0
        self._failed = False

    async def read(self, seconds: float = 10.0) -> Samples:
        """The next samples, at the engine's rate. VfstreamError after a fault, or if none come in `seconds`."""
        try:
            async with asyncio.timeout(max(seconds, self.source.quiet_seconds)):
                block = await self._blocks.get()
        except TimeoutError:
            hint = self.source.silence_hint or "; check that its microphone is sending"
            block = self.source.problem or f"no audio arrives from this door{hint}"
        if isinstance(block, str):
            raise VfstreamError(block)
        self._backlog -= len(block)
        return block

    def on_audio(self, samples: Samples, now: float) -> None:
        super().on_audio(samples, now)
        self._backlog += len(samples)
        if self._backlog > MAX_UNREAD_SECONDS * RATE:
            self.on_fault("the door sends audio faster than it can be recorded")
        if not self._failed:
            self._blocks.put_nowait(samples)

    def end_burst(self) -> None:
        """The reader gets no samples at all, which tells it that a take may end here."""
        self._blocks.put_nowait(np.zeros(0, np.float32))

    def on_fault(self, problem: str) -> None:
        if not self._failed:
            self._failed = True
            self._blocks.put_nowait(problem)


def is_recorded(source: AudioSource) -> bool:
    return any(isinstance(subscriber, Recording) for subscriber in source.subscribers)


@contextmanager
def monitor(source: AudioSource) -> Iterator[AudioSubscription]:
    with source.subscribe(Monitor(source)) as subscription:
        yield subscription


@contextmanager
def record(source: AudioSource) -> Iterator[Recording]:
    with source.subscribe(recording := Recording(source)):
        yield recording
