"""One listener's view of a door's audio: blocks of samples, the end of the stream, and faults."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from vfstream.audio.pace import Pace
from vfstream.audio.stream import Stream
from vfstream.audio.units import Samples
from vfstream.config.door import AudioConfig
from vfstream.errors import VfstreamError


class Listener(Protocol):
    """Called in the event loop."""

    def hear(self, samples: Samples, now: float) -> None:
        """At the engine's rate."""

    def stopped(self) -> None:
        """Nothing has come for `gap_seconds`."""

    def fault(self, problem: str) -> None:
        """Audio was lost or cannot be read."""


class Reader:
    """Each listener has its own, so that its blocks start where it started to listen."""

    def __init__(self, audio: AudioConfig, listener: Listener, on_fault: Callable[[str], None]) -> None:
        self.listener = listener
        self.last: Samples | None = None
        """The newest samples of a stream that is running."""
        self.heard = False
        self._audio = audio
        self._on_fault = on_fault
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._heard_at = 0.0
        self._stream = Stream(audio.layout)
        self._pace = Pace()
        self._ended_rates: tuple[int, int] | None = None

    def push(self, payload: bytes, now: float) -> None:
        self._heard_at = now
        if self._timer is None:
            self._timer = self._loop.call_later(self._audio.gap_seconds, self._check_gap)
        try:
            samples = self._stream.push(payload)
        except VfstreamError as error:
            self._on_fault(str(error))
            return
        if samples is not None:
            self.last, self.heard = samples, True
            self._pace.mark(self._stream.frames, now)
            self.listener.hear(samples, now)

    @property
    def missing_bytes(self) -> int:
        return self._stream.missing_bytes

    def rates(self) -> tuple[int, int] | None:
        """The declared and the apparent sample rate, where they differ."""
        if (layout := self._stream.layout) is None:
            return self._ended_rates
        return (layout.rate, other) if (other := self._pace.other_rate(layout.rate)) else None

    def flush(self) -> None:
        """Hands over the last part of a block. What comes after it is a new stream."""
        try:
            if len(samples := self._stream.end()):
                self.listener.hear(samples, self._loop.time())
        except VfstreamError as error:
            self._on_fault(str(error))
        self.reset()

    def reset(self) -> None:
        self._ended_rates = self.rates()
        if self._timer:
            self._timer.cancel()
        self._timer = self.last = None
        self._stream = Stream(self._audio.layout)
        self._pace = Pace()

    def _check_gap(self) -> None:
        # One timer for each gap_seconds is far cheaper than one for each chunk.
        if (due := self._heard_at + self._audio.gap_seconds) > self._loop.time():
            self._timer = self._loop.call_at(due, self._check_gap)
        else:
            self.flush()
            self.listener.stopped()
