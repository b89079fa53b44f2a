"""One visit's attempt: fed in the event loop, run in the scoring threads."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

from vfstream.audio.floor import BLOCK
from vfstream.audio.units import RATE, Samples
from vfstream.door.services import explain
from vfstream.door.signals import Event, Failed, Listen, Stopped
from vfstream.door.threads import Lane, Scorers
from vfstream.engine.outcome import Again, Progress, Reason, Verdict
from vfstream.people import Attempt
from vfstream.sources.reader import Reader
from vfstream.sources.source import Ear

MAX_BACKLOG_SECONDS = 90
"""The most audio that one answer may hold, or a watched stream have waiting."""
_SHOWN_SECONDS = 1.0
_TURN = 6 * BLOCK


def in_turns(samples: Samples) -> Iterator[Samples]:
    """Parts short enough that other doors do not wait behind one."""
    return (samples[start : start + _TURN] for start in range(0, len(samples), _TURN))


class Judge:
    """`report` is called in the event loop, once for each answer. Other blocks never wake the loop again."""

    def __init__(self, attempt: Attempt, ear: Ear, scorers: Scorers, report: Callable[[Event], None]) -> None:
        self.attempt = attempt
        self.progress = attempt.progress
        self.judged_at = 0.0
        """When the audio that brought the last outcome arrived."""
        self._ear = ear
        self._report = report
        self._lane = Lane(scorers)
        self._loop = asyncio.get_running_loop()
        self._listening = ExitStack()
        self._reader: Reader | None = None
        self._until = self._speech_before = self._shown_until = 0.0
        self._samples = 0
        self._answered = self._closed = False

    @property
    def heard_speech(self) -> bool:
        """In the current answer."""
        return self.progress.speech_seconds > self._speech_before

    def shown(self) -> Progress:
        """While somebody keeps asking, the score moves during an answer too, which costs CPU."""
        self._shown_until = time.monotonic() + _SHOWN_SECONDS
        return self.progress

    def listen(self, action: Listen, *, since: float | None) -> None:
        if self._reader and action.digits:
            self._lane.put(partial(self._next_answer, action.digits))
        self._until, self._samples = action.until, 0
        self._reader = self._listening.enter_context(self._ear.heard_by(self, since=since))

    def conclude(self, *, last: bool) -> None:
        if self._reader:
            self._until = float("inf")
            self._reader.flush()
        if not self._samples:
            self._ear.report(f"no audio came during a visit{f' on {self._ear.topic}' if self._ear.topic else ''}")
        self._listening.close()
        self._put(self.attempt.finish if last else self.attempt.pause, time.monotonic(), always=last)

    def close(self) -> None:
        self._closed = True
        self._listening.close()

    def hear(self, samples: Samples, now: float) -> None:
        room = MAX_BACKLOG_SECONDS * RATE - self._samples
        if now > self._until or room < 0:
            return
        self._samples += len(samples)
        for part in in_turns(samples[:room]):
            self._put(partial(self.attempt.feed, part), now)
        if len(samples) > room:
            self.fault(f"an answer holds more than {MAX_BACKLOG_SECONDS} s of audio")

    def stopped(self) -> None:
        # A sender that gates its audio may have let a noise through; the person still has until the prompt expires.
        self._put(lambda: Stopped() if self.heard_speech else None, time.monotonic())

    def fault(self, problem: str) -> None:
        self._until = 0.0
        self._put(partial(Failed, Reason.AUDIO_FAULT, problem), time.monotonic())

    def _put(self, step: Callable[[], Event | None], arrived: float, *, always: bool = False) -> None:
        self._lane.put(partial(self._run, step, arrived, always))

    def _next_answer(self, digits: str) -> None:
        self._answered, self._speech_before = False, self.progress.speech_seconds
        self._run(partial(self.attempt.prompt, digits), time.monotonic(), False)

    def _run(self, step: Callable[[], Event | None], arrived: float, always: bool) -> None:
        if self._closed or (self._answered and not always):
            return
        try:
            outcome = step()
            shown = outcome is None and time.monotonic() < self._shown_until
            self.progress = self.attempt.glance() if shown else self.attempt.progress
        except Exception as error:
            outcome = Failed(Reason.ERROR, explain(error))
        if outcome is not None:
            self._answered = not isinstance(outcome, Stopped)
            self._loop.call_soon_threadsafe(self._deliver, outcome, arrived)

    def _deliver(self, outcome: Event, arrived: float) -> None:
        if self._closed:
            return
        if isinstance(outcome, Again | Verdict):
            if self._reader and (problem := self._ear.examine(self._reader)):
                outcome = Failed(Reason.AUDIO_FAULT, problem)
            self.judged_at = arrived
            self._listening.close()
        self._report(outcome)
