"""A door's audio: shared between its subscribers, cut into blocks for each, and watched for faults."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from vfstream.audio.faults import OVERLOADS, WINDOW_SECONDS, SignalCheck
from vfstream.audio.floor import BLOCK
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
WRONG_RATE_SECONDS = 600.0
"""A wrong rate stands for this long, unless a stream shows the right one: it does not show in every answer."""

_MUTED = "the audio is digital silence; check that the microphone is connected and not muted"
_SILENT_POWER = 2.0**-30  # one step of 16 bits, which covers dither
_SILENT_GAPS = 4
_PACE_WAIT_SECONDS = 1.5
_PACE_STOPPED_SECONDS = 0.3
_FAULT_SECONDS = 2.0  # a fault shows for this long at least, so that the status cannot flap
_CHUNK_OVERHEAD_BYTES = 100


class Subscriber(Protocol):
    """Called in the event loop."""

    def on_audio(self, samples: Samples, now: float) -> None:
        """Whole blocks of `block_size` at the engine's rate, or the end of a stream. `now` is monotonic."""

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
        """What the door's status shows."""
        self._signal_fault: str | None = None
        self._wrong_rate: str | None = None
        self._wrong_rate_until = self._playback_until = 0.0
        self._answer: AudioSubscription | None = None
        self._observer = observer
        self._subscriptions: tuple[AudioSubscription, ...] = ()
        self._history: deque[tuple[float, bytes]] | None = None
        self._history_bytes = 0
        self._lost_at = self._fault_at = self._second_ends = self._chunk_at = self._sound_at = 0.0
        self._messages = self._bytes = self._users = 0
        self._flooded = False

    async def run(self) -> None:
        """Keeps the source open, until it is cancelled. A source that needs no task returns."""

    async def expect_sound(self) -> None:
        """Reports a silence that lasts, until it is cancelled. Somebody has to be subscribed meanwhile."""
        seconds = _SILENT_GAPS * self.audio.gap_seconds
        await asyncio.sleep(seconds)
        while True:
            # Other sources than a topic know better why they have failed.
            if (problem := self.silence(time.monotonic() - seconds)) and (self.topic or not self.problem):
                self.report(problem)
            await asyncio.sleep(self.audio.gap_seconds)

    def silence(self, since: float) -> str | None:
        """The problem, if no subscriber has had any sound since then. A working microphone has at least its noise."""
        if self._sound_at >= since:
            return None
        return _MUTED if self._chunk_at >= since else f"no audio arrives{self.silence_hint}"

    def note_level(self, samples: Samples) -> None:
        """Any sound ends digital silence at once, since a device may gate its noise."""
        if samples @ samples > _SILENT_POWER * len(samples):
            self._sound_at = time.monotonic()
            if self.problem == _MUTED:
                self.report(None, at_once=True)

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

    @property
    def subscribers(self) -> list[Subscriber]:
        return [subscription.subscriber for subscription in self._subscriptions]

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

    def report(self, problem: str | None, *, at_once: bool = False) -> None:
        """Sets the problem that the door's status shows."""
        now = time.monotonic()
        if self.problem is None or now - self._fault_at > _FAULT_SECONDS or (at_once and problem != self.problem):
            self.problem, self._fault_at = problem, now
            self._observer.audio_problem(problem)
        elif problem == self.problem:
            self._fault_at = now

    @contextmanager
    def answer(
        self, subscriber: Subscriber, since: float | None, playback_seconds: float
    ) -> Iterator["AudioSubscription"]:
        """Subscribes for one answer. Earlier sounds do not count against it, and a fault in its samples stands.

        The door's own loudspeaker may overload its microphone, so after playback only the engine judges overload,
        on the answer's own samples.
        """
        self._check_rate(final=False)
        for subscription in self._subscriptions:
            subscription.restart_pace()
        self._signal_fault = None
        self._playback_until = time.monotonic() + playback_seconds + WINDOW_SECONDS if playback_seconds else 0.0
        with self.subscribe(subscriber, since=since) as self._answer:
            try:
                yield self._answer
            finally:
                self._answer = None
                if not self._signal_fault:  # the others need not measure the same audio again
                    for subscription in self._subscriptions:
                        subscription.restart_signal_check()

    @property
    def fault(self) -> str | None:
        """What the last `check` found. A wrong width also makes the rate wrong, and is the better thing to name."""
        return self._signal_fault or self._wrong_rate

    def check(self, *, final: bool = False, otherwise: str | None = None) -> str | None:
        """Why the audio must not be trusted, if it must not. The status shows it, or else the problem `otherwise`.

        A `final` check comes before a result, and makes do with less of a stream that is too fast.
        """
        self._check_rate(final=final)
        if not (self._answer and self._signal_fault):
            ignored = (None, *OVERLOADS) if time.monotonic() < self._playback_until else (None,)
            faults = (each.signal_fault() for each in ([self._answer] if self._answer else self._subscriptions))
            self._signal_fault = next((fault for fault in faults if fault not in ignored), None)
        problem = self.fault or otherwise
        if problem or (self.problem != _MUTED and any(each.received for each in self._subscriptions)):
            self.report(problem, at_once=final)
        return problem

    async def confirm(self) -> str | None:
        """The check before an accept. An answer can end before a wrong rate shows, so it waits for a fast stream."""
        deadline = time.monotonic() + _PACE_WAIT_SECONDS
        while time.monotonic() < min(deadline, self._chunk_at + _PACE_STOPPED_SECONDS):
            if not any(subscription.pace.is_suspect(subscription.rate) for subscription in self._subscriptions):
                break
            await asyncio.sleep(0.05)
        return self.check(final=True)

    def _check_rate(self, *, final: bool) -> None:
        now, right, wrong = time.monotonic(), False, None
        for subscription in self._subscriptions:
            declared = subscription.rate
            seen = subscription.pace.rate(declared, final=final)
            right |= seen == declared or (final and subscription.pace.is_burst(declared))
            if seen not in (None, declared):
                wrong = f"audio arrives at about {seen} samples a second, not {declared}; check audio.rate and channels"
        if wrong:
            self._wrong_rate, self._wrong_rate_until = wrong, now + WRONG_RATE_SECONDS
        elif right or now > self._wrong_rate_until:
            self._wrong_rate = None

    @property
    def silence_hint(self) -> str:
        """Completes a message that no audio came."""
        if self.topic is None:
            return ""
        return (
            f" on {self.topic}; check the device, and the broker's ACL, since forbidden messages are dropped silently"
        )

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
        self.block_size = BLOCK
        """The subscriber may ask for parts of blocks, from any thread."""
        self.received = False
        self.rate = source.audio.rate
        self.pace = Pace()
        """Like `rate`, that of the running stream, or else of the last one."""
        self._check: SignalCheck | None = None
        self._source = source
        self._gap_seconds = source.audio.gap_seconds
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._chunk_at = 0.0
        self._stream = Stream(source.audio.pcm_format)

    def feed(self, chunk: bytes, now: float) -> None:
        self._chunk_at = now
        if self._timer is None:
            self._timer = self._loop.call_later(self._gap_seconds, self._check_gap)
        try:
            samples = self._stream.push(chunk, self.block_size)
        except VfstreamError as error:
            self._source.fail(str(error))
            return
        if samples is not None and (pcm_format := self._stream.pcm_format):
            if self.newest is None:
                self.rate, self.pace = pcm_format.rate, Pace()
            self.newest, self.received, self._check = samples, True, self._stream.check
            self.pace.record(self._stream.frames, now)
            self._source.note_level(samples)
            self.subscriber.on_audio(samples, now)

    def signal_fault(self) -> str | None:
        """What is wrong with the samples of the running stream, or else was with those of the last one."""
        return self._check.fault() if self._check else None

    def restart_pace(self) -> None:
        self.pace = Pace(self._stream.frames)

    def restart_signal_check(self) -> None:
        if self._check:
            self._check.restart()

    def flush(self) -> None:
        """Hands over the last part of a block. What comes after it is a new stream."""
        try:
            if len(samples := self._stream.end()):
                self._source.note_level(samples)
                self.subscriber.on_audio(samples, self._loop.time())
        except VfstreamError as error:
            self._source.fail(str(error))
        self.reset()

    def reset(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.newest = None
        self._stream = Stream(self._source.audio.pcm_format)

    def _check_gap(self) -> None:
        # One timer for each gap_seconds is far cheaper than one for each chunk.
        if (due := self._chunk_at + self._gap_seconds) > self._loop.time():
            self._timer = self._loop.call_at(due, self._check_gap)
        else:
            self.flush()
            self.subscriber.on_stop()
