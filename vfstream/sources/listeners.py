"""Listeners that score nothing: a meter for the door's status, and a tap for enrolment."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from vfstream.audio.units import RATE, Samples
from vfstream.errors import VfstreamError
from vfstream.sources.source import Ear

_EXAMINE_SECONDS = 0.8
_TAP_PATIENCE_SECONDS = 10.0
_TAP_BACKLOG_SECONDS = 120


class Meter:
    def __init__(self, ear: Ear) -> None:
        self._ear = ear
        self._due = 0.0

    @contextmanager
    def attached(self) -> Iterator[Self]:
        with self._ear.heard_by(self) as self._reader:
            yield self

    def hear(self, samples: Samples, now: float) -> None:
        if now >= self._due:
            self._due = now + _EXAMINE_SECONDS
            if problem := self._ear.examine(self._reader):
                self.fault(problem)

    def stopped(self) -> None:
        """Many senders are quiet between visits."""

    def fault(self, problem: str) -> None:
        """The ear has reported it."""


class Tap(Meter):
    def __init__(self, ear: Ear) -> None:
        super().__init__(ear)
        self._blocks: asyncio.Queue[Samples | str] = asyncio.Queue()
        self._backlog = 0
        self._failed = False

    async def read(self) -> Samples:
        """The next samples, at the engine's rate."""
        try:
            async with asyncio.timeout(_TAP_PATIENCE_SECONDS):
                block = await self._blocks.get()
        except TimeoutError:
            block = self._ear.problem or "no audio arrives from this door; check that its microphone is sending"
        if isinstance(block, str):
            raise VfstreamError(block)
        self._backlog -= len(block)
        return block

    def hear(self, samples: Samples, now: float) -> None:
        super().hear(samples, now)
        self._backlog += len(samples)
        if self._backlog > _TAP_BACKLOG_SECONDS * RATE:
            self.fault("the door sends audio faster than it can be recorded")
        if not self._failed:
            self._blocks.put_nowait(samples)

    def fault(self, problem: str) -> None:
        if not self._failed:
            self._failed = True
            self._blocks.put_nowait(problem)
