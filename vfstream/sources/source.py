"""A door's audio: shared between its subscribers, cut into blocks for each, and watched for faults."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from vfstream.audio.pace import Pace
from vfstream.audio.stream import Stream
from vfstream.audio.units import Samples
from vfstream.config.door import AudioConfig
from vfstream.errors import VfstreamError

MAX_MESSAGE_BYTES = 2 << 20
MAX_MESSAGES_PER_SECOND = 4000
MAX_BYTES_PER_SECOND = 32 << 20
"""Past either, the source is ignored for FLOOD_SECONDS: all doors share one connection and one event loop."""
FLOOD_SECONDS = 5.0
MAX_HISTORY_BYTES = 4 << 20

_FAULT_SECONDS = 2.0  # a fault shows for this long at least, so that the status cannot flap
_CHUNK_OVERHEAD_BYTES = 100


class Subscriber(Protocol):
    """Called in the event loop."""

    def on_audio(self, samples: Samples, now: float) -> None:
        """Whole blocks at the engine's rate, or the end of a stream. `now` is monotonic."""

    def on_stop(self) -> None:
        """Nothing has come for `gap_seconds`."""

    def on_fault(self, problem: str) -> None:
        """Audio was lost or cannot be read."""


class SourceObserver:
    """What a source reports beside its audio. This one ignores it, which suits a command."""

    def chunk_received(self) -> None: ...

    def audio_problem(self, problem: str | None) -> None: ...

    def dropped(self, cause: str, message: str) -> None: ...


class AudioSource:
    """Takes its chunks through `feed`, as from a panel. Each subclass fetches them from one kind of place."""

    topic: str | None = None
    """Where the audio comes through the broker."""
    continuous = False
    """Whether audio should arrive between visits too."""
    quiet_seconds = 0.0
    """How long a working source may leave a recording waiting."""

    def __init__(self, audio: AudioConfig, observer: SourceObserver) -> None:
        self.audio = audio
        self.problem: str | None = None
        self._observer = observer
        self._subscriptions: tuple[AudioSubscription, ...] = ()
        self._history: deque[tuple[float, bytes]] | None = None
        self._history_bytes = 0
        self._lost_at = self._fault_at = self._second_ends = self._chunk_at = 0.0
        self._messages = self._bytes = self._users = 0
        self._flooded = False

    async def run(self) -> None:
        """Keeps the source open, until it is cancelled. A source that needs no task returns."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        """A source may fetch audio only inside such a block, so that an idle door costs nothing."""
        self._users += 1
        self._second_ends = 0.0  # recordings may be sent in a burst, one visit after another
        self._demand_changed()
        try:
            yield
        finally:
            self._users -= 1
            self._demand_changed()

    @contextmanager
    def subscribe(self, subscriber: Subscriber, *, since: float | None = None) -> Iterator["AudioSubscription"]:
        """`since` goes back into what `keep_history` has kept."""
        subscription = AudioSubscription(self, subscriber)
        self._subscriptions += (subscription,)
        try:
            with self.opened():
                if since is not None:
                    self._replay(subscription, since)
                yield subscription
        finally:
            self._subscriptions = tuple(other for other in self._subscriptions if other is not subscription)
            subscription.reset()

    def keep_history(self, wanted: bool) -> None:
        """Keeps the newest chunks for a subscriber that is still to come."""
        if not wanted or self._history is None:
            self._history, self._history_bytes = deque() if wanted else None, 0

    def feed(self, chunk: bytes) -> None:
        """Raw audio in the configured format, or a WAV chunk."""
        self._chunk_at = now = time.monotonic()
        self._observer.chunk_received()
        if now > self._second_ends:
            self._second_ends, self._messages, self._bytes = now + 1, 0, 0
        self._messages += 1
        self._bytes += len(chunk)
        if self._flooded or self._messages > MAX_MESSAGES_PER_SECOND or self._bytes > MAX_BYTES_PER_SECOND:
            self._drop_flood()
        elif len(chunk) > MAX_MESSAGE_BYTES:
            self._observer.dropped("oversized", "dropped an oversized audio message")
            self.fail(f"an audio message is larger than {MAX_MESSAGE_BYTES >> 20} MB; send smaller chunks")
        elif chunk:
            self._remember(chunk, now)
            for subscription in self._subscriptions:
                subscription.feed(chunk, now)

    def fail(self, problem: str) -> None:
        self.report(problem)
        self.interrupt(problem)

    def interrupt(self, problem: str) -> None:
        """Tells every subscriber that audio was lost."""
        self._lost_at = time.monotonic()
        for subscription in self._subscriptions:
            subscription.reset()
            subscription.subscriber.on_fault(problem)

    def report(self, problem: str | None) -> None:
        """Sets the problem that the door's status shows."""
        now = time.monotonic()
        if self.problem is None or now - self._fault_at > _FAULT_SECONDS:
            self.problem, self._fault_at = problem, now
            self._observer.audio_problem(problem)
        elif problem == self.problem:
            self._fault_at = now

    def check(self) -> str | None:
        """Why the audio that the subscribers get must not be trusted, if it must not. It updates the status."""
        problem = next(filter(None, (subscription.problem() for subscription in self._subscriptions)), None)
        if problem or any(subscription.received for subscription in self._subscriptions):
            self.report(problem)
        return problem

    @property
    def level_db(self) -> float | None:
        for subscription in self._subscriptions:
            if subscription.newest is not None:
                return float(10 * np.log10(subscription.newest.var() + 1e-10))
        return None

    @property
    def _wanted(self) -> bool:
        return self._users > 0 and not self._flooded

    def _demand_changed(self) -> None:
        """`_wanted` may have changed."""

    def _remember(self, chunk: bytes, now: float) -> None:
        if self._history is not None:
            self._history.append((now, chunk))
            self._history_bytes += len(chunk) + _CHUNK_OVERHEAD_BYTES
            while self._history_bytes > MAX_HISTORY_BYTES:
                arrived, oldest = self._history.popleft()
                self._history_bytes -= len(oldest) + _CHUNK_OVERHEAD_BYTES
                self._lost_at = max(self._lost_at, arrived)

    def _replay(self, subscription: "AudioSubscription", since: float) -> None:
        if self._lost_at >= since:
            subscription.subscriber.on_fault(self.problem or "audio was lost before the door could score it")
            return
        for arrived, chunk in tuple(self._history or ()):
            if arrived >= since:
                subscription.feed(chunk, arrived)

    def _drop_flood(self) -> None:
        self._observer.dropped("flood", "dropped audio, which floods this door")
        if not self._flooded:
            self._set_flooded(True)
            self.fail("far more audio arrives than a microphone sends")
            asyncio.get_running_loop().call_later(FLOOD_SECONDS, self._set_flooded, False)

    def _set_flooded(self, flooded: bool) -> None:
        self._flooded = flooded
        self._demand_changed()


class AudioSubscription:
    """Decodes the chunks for one subscriber, so that its blocks start where it subscribed."""

    def __init__(self, source: AudioSource, subscriber: Subscriber) -> None:
        self.subscriber = subscriber
        self.newest: Samples | None = None
        """The last samples of a stream that is running."""
        self.received = False
        self._source = source
        self._gap_seconds = source.audio.gap_seconds
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._chunk_at = 0.0
        self._stream = Stream(source.audio.layout)
        self._pace = Pace()
        self._last_problem: str | None = None

    def feed(self, chunk: bytes, now: float) -> None:
        self._chunk_at = now
        if self._timer is None:
            self._timer = self._loop.call_later(self._gap_seconds, self._check_gap)
        try:
            samples = self._stream.push(chunk)
        except VfstreamError as error:
            self._source.fail(str(error))
            return
        if samples is not None:
            self.newest, self.received = samples, True
            self._pace.mark(self._stream.frames, now)
            self.subscriber.on_audio(samples, now)

    def problem(self) -> str | None:
        """What is wrong with the running stream, or else was with the last one."""
        if (layout := self._stream.layout) is None:
            return self._last_problem
        if seen := self._pace.other_rate(layout.rate):
            return f"audio arrives at about {seen} samples a second, not {layout.rate}; check audio.rate and channels"
        return None

    def flush(self) -> None:
        """Hands over the last part of a block. What comes after it is a new stream."""
        try:
            if len(samples := self._stream.end()):
                self.subscriber.on_audio(samples, self._loop.time())
        except VfstreamError as error:
            self._source.fail(str(error))
        self.reset()

    def reset(self) -> None:
        self._last_problem = self.problem()
        if self._timer:
            self._timer.cancel()
        self._timer = self.newest = None
        self._stream = Stream(self._source.audio.layout)
        self._pace = Pace()

    def _check_gap(self) -> None:
        # One timer for each gap_seconds is far cheaper than one for each chunk.
        if (due := self._chunk_at + self._gap_seconds) > self._loop.time():
            self._timer = self._loop.call_at(due, self._check_gap)
        else:
            self.flush()
            self.subscriber.on_stop()
