"""Runs one visit's attempt: takes its audio in the event loop, and scores it on the worker threads."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from vfstream.access.visit import (
    NEXT_DIGIT_SECONDS,
    Failed,
    Listen,
    RightSoFar,
    Scored,
    SpeechStarted,
    StreamStopped,
    VisitEvent,
)
from vfstream.audio.floor import BLOCK
from vfstream.audio.units import RATE, Samples
from vfstream.door.threads import MAX_UNSCORED_SECONDS, SerialQueue, WorkerPool, split_into_jobs
from vfstream.engine.frontend import LOOK
from vfstream.engine.outcome import Again, Progress, Reason, Verdict
from vfstream.errors import explain
from vfstream.people import Attempt
from vfstream.sources.source import AudioSource, AudioSubscription

_DISPLAY_SECONDS = 1.0
_GAP_SECONDS = 1.0
"""Audio that lags this far behind the clock during playback has had a gap."""


@dataclass
class _Answer:
    """The audio of one Listen, on its way through the queue."""

    digits: str | None
    until: float
    reached: float = 0.0
    """The time up to which the attempt has had audio, or has been told of a gap."""
    playback_ends: float = 0.0
    samples: int = 0
    speech_before: float | None = 0.0
    """The attempt's seconds of speech at its start; None once more has been reported."""
    speech_checked: float = 0.0
    """The attempt's seconds of speech that can no longer extend the deadline."""
    ending: bool = False
    """Whether the attempt has asked for a part of a block, as it does during the last digit."""
    scored: bool = False


class AttemptWorker:
    """It decides nothing, and tells the state machine through `report`, in the event loop."""

    def __init__(
        self, attempt: Attempt, source: AudioSource, pool: WorkerPool, report: Callable[[VisitEvent], None]
    ) -> None:
        self.attempt = attempt
        self._progress = attempt.progress
        self._source = source
        self._report = report
        self._queue = SerialQueue(pool)
        self._loop = asyncio.get_running_loop()
        self._listening = ExitStack()
        self._subscription: AudioSubscription | None = None
        self._answer = _Answer(None, 0.0)
        self._began = math.inf
        """When the first answer did."""
        self._displayed_until = 0.0
        self._closed = False

    def progress(self) -> Progress:
        """While somebody keeps asking, the score moves during an answer too, which costs CPU."""
        self._displayed_until = time.monotonic() + _DISPLAY_SECONDS
        return self._progress

    def listen(self, action: Listen) -> None:
        self._listening.close()
        self._answer = _Answer(action.digits, action.until)
        self._began = min(self._began, action.since or time.monotonic())
        if self._subscription and action.digits:
            self._put(partial(self._next_prompt, self._answer, action.digits), time.monotonic())
        if action.playback_seconds and action.since is not None:
            self._answer.reached, self._answer.playback_ends = action.since, action.since + action.playback_seconds
            self._put(partial(self.attempt.expect_playback, action.playback_seconds), time.monotonic())
        self._subscription = self._listening.enter_context(
            self._source.answer(self, action.since, action.playback_seconds)
        )

    def extend(self, until: float) -> None:
        if self._answer.until:
            self._answer.until = until

    def end_answer(self, *, last: bool) -> None:
        if self._subscription:
            self._answer.until = math.inf
            self._subscription.flush()
            self._answer.until = 0.0
            self._source.check()  # before a new stream replaces this one
        self._put(self.attempt.finish if last else self.attempt.pause, time.monotonic(), always=last)

    def close(self) -> None:
        """Also breaks the reference cycles that would keep the visit's audio until the next garbage collection."""
        self._closed = True
        self._listening.close()
        self._subscription = None
        self._queue.put(partial(self.attempt.fail, "the visit has ended"))

    def on_audio(self, samples: Samples, now: float) -> None:
        room = MAX_UNSCORED_SECONDS * RATE - self._answer.samples
        if now > self._answer.until or self._answer.scored or room < 0:
            return
        lag = now - len(samples) / RATE - self._answer.reached
        if self._answer.reached < self._answer.playback_ends and lag > _GAP_SECONDS:
            self._skip(lag)
        self._answer.reached += len(samples) / RATE
        self._answer.samples += len(samples)
        for part in split_into_jobs(samples[:room]):
            self._put(partial(self.attempt.feed, part), now)
        if len(samples) < BLOCK and self._subscription and not self._answer.ending:
            self._answer.ending = True
            self._subscription.signal_fault()  # it keeps what it measures, so the check of an accept has little left
        if len(samples) > room:
            self.on_fault(f"an answer holds more than {MAX_UNSCORED_SECONDS} s of audio")

    def on_stop(self) -> None:
        self._source.check()  # before a new stream replaces this one
        digits = self._answer.digits
        if digits:
            self._skip(self._source.audio.gap_seconds)
        self._put(lambda: StreamStopped(digits, self.attempt.right_so_far()), time.monotonic())

    def on_fault(self, problem: str) -> None:
        self._answer.until = 0.0
        self._put(partial(Failed, Reason.AUDIO_FAULT, problem), time.monotonic())

    def _skip(self, seconds: float) -> None:
        self._answer.reached += seconds
        self._put(partial(self.attempt.skip, seconds), time.monotonic())

    def _put(
        self, step: Callable[[], VisitEvent | Verdict | Again | None], arrived: float, *, always: bool = False
    ) -> None:
        self._queue.put(partial(self._run, self._answer, step, arrived, always))

    def _next_prompt(self, answer: _Answer, digits: str) -> None:
        answer.speech_before = self._progress.speech_seconds
        self.attempt.prompt(digits)

    def _run(
        self, answer: _Answer, step: Callable[[], VisitEvent | Verdict | Again | None], arrived: float, always: bool
    ) -> None:
        """On a worker thread. Most blocks bring no event, and do not wake the event loop."""
        if self._closed or (answer.scored and not always):
            return
        try:
            result = step()
            if subscription := self._subscription:  # the end of an answer shows sooner in parts of blocks
                subscription.block_size = LOOK if self.attempt.wanted < BLOCK else BLOCK
            displayed = result is None and time.monotonic() < self._displayed_until
            self._progress = self.attempt.glance() if displayed else self.attempt.progress
            if result is None and self._earns_time(answer, arrived):
                self._loop.call_soon_threadsafe(self._deliver, RightSoFar(answer.digits))
        except Exception as error:
            result = Failed(Reason.ERROR, explain(error))
        if answer.speech_before is not None and self._progress.speech_seconds > answer.speech_before:
            answer.speech_before = None
            self._loop.call_soon_threadsafe(self._deliver, SpeechStarted(answer.digits))
        if result is not None:
            answer.scored = not isinstance(result, StreamStopped)
            event = Scored(answer.digits, result, arrived) if isinstance(result, Verdict | Again) else result
            self._loop.call_soon_threadsafe(self._deliver, event)

    def _earns_time(self, answer: _Answer, arrived: float) -> bool:
        """Checked only near the deadline, so that an ordinary answer does not pay for it."""
        speech = self._progress.speech_seconds
        if answer.until - arrived > NEXT_DIGIT_SECONDS or speech <= answer.speech_checked:
            answer.speech_checked = speech
        elif self.attempt.right_so_far():
            answer.speech_checked = speech
            return True
        return False

    def _fault(self, outcome: Verdict | Again) -> str | None:
        """What to blame a failed answer on, in place of the person. `commit.py` checks the audio of a match."""
        if isinstance(outcome, Again):
            return self._source.check()
        problem: str | None = outcome.detail
        if outcome.reason is Reason.NO_SPEECH:  # without any sound, that becomes an audio fault
            problem = self._source.silence(self._began)
        if outcome.score is None and self._subscription:  # the engine has had no speech to judge an overload on
            problem = problem or self._subscription.signal_fault()
        return self._source.check(final=True, otherwise=problem)

    def _deliver(self, event: VisitEvent) -> None:
        if self._closed:
            return
        if isinstance(event, Scored) and not event.outcome and (fault := self._fault(event.outcome)):
            event = Failed(Reason.AUDIO_FAULT, fault)
        self._report(event)
