"""An attempt without a prompt: on a stream of free speech, or on one whole spoken command.

Only the loudest talker's speech counts. Faint speech decides nothing until a louder talker has had time.
Each look embeds the recording so far as one piece, since short pieces make voices more alike.
"""

from functools import partial

import numpy as np

from vfstream.audio.faults import SignalCheck
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOPS_PER_SECOND, STEP_HOPS, Samples
from vfstream.audio.utterance import Utterance, join
from vfstream.engine.answers import MIN_SPEECH_SECONDS, FreeSpeech, Segment
from vfstream.engine.attempt import AttemptScorer, Comparison
from vfstream.engine.foreground import foreground, is_faint
from vfstream.engine.frontend import duration
from vfstream.engine.outcome import Take, Verdict
from vfstream.scoring.system import LOOK_SECONDS, MAX_FALSE_ACCEPT_RATE

MAX_SPEECH_SECONDS = 9.0
"""Still unsure by then is a rejection."""

_FAINT_SPEECH_SECONDS, _FAINT_PAUSE_SECONDS = 4.5, 1.5
"""Faint speech has no verdict before there is so much of it, or such a pause after it."""
_MIN_COMMAND_SECONDS = 0.4
_COMMAND_SECONDS, _COMMAND_RATE_FACTORS = (0.75, 1.5, 2.5, 6), (7, 4, 2.5, 1)
"""Bounds are fitted on whole visits. A stranger's command gets one look and scores lower the briefer it is, so the
bound for a higher rate holds it to the one asked for. The factors were set on simulated commands."""


class FreeSpeechScorer(AttemptScorer):
    _answer: FreeSpeech | None

    def __init__(self, tdnn: Tdnn, comparison: Comparison, rate: int) -> None:
        super().__init__(tdnn, comparison, rate)
        self._signal_check = SignalCheck()
        self._stretches: list[Utterance] = []
        """Of the current recording. The levels of two recordings cannot be compared."""
        self._earlier: list[Utterance] = []
        """What counts of each earlier recording."""
        self._pieces: list[Utterance] = []
        """Those, and what counts of the current one."""
        self._waiting = False
        """Whether the last look left its verdict for later."""
        if comparison.candidates:
            self._answer = FreeSpeech(comparison.system.min_speech_seconds, LOOK_SECONDS)

    def identify_command(self, samples: Samples) -> Verdict:
        self._guarded(partial(self._look_at_command, samples))
        return self._give_up() if self._verdict is None else self._verdict

    def _look_at_command(self, samples: Samples) -> Verdict | None:
        self._answer, blocks = None, [*self._front_end.push(samples), *self._front_end.drain()]
        self._audio_seconds, parts = sum(map(duration, blocks)), [frames for frames in blocks if frames]
        if not parts or not (command := foreground(join(parts))):
            return None
        if (fault := self._check(command)) is not None or command.speech_seconds < _MIN_COMMAND_SECONDS:
            return fault
        comparison, factor = (
            self._comparison,
            np.interp(command.speech_seconds, _COMMAND_SECONDS, _COMMAND_RATE_FACTORS),
        )
        rate = float(factor) * comparison.false_accept_rate / len(comparison.candidates)
        self._bounds = comparison.system.bounds(min(rate, MAX_FALSE_ACCEPT_RATE))
        spoken = np.cumsum(command.speech[::STEP_HOPS]) * STEP_HOPS / HOPS_PER_SECOND
        self._compare([command.steps(np.flatnonzero(spoken <= MAX_SPEECH_SECONDS))])
        return self._verdict_on_score()

    def _feed_block(self, frames: Utterance | None) -> Verdict | None:
        assert self._answer
        if segment := self._answer.feed(frames):
            return self._add(segment)
        paused = self._waiting and self._answer.silence_seconds > _FAINT_PAUSE_SECONDS
        return self._look(patient=False) if paused else None

    def _end_recording(self) -> Verdict | None:
        assert self._answer
        if not (segment := self._answer.end()) or (verdict := self._add(segment)) is None:
            verdict = self._look(patient=False)
        self._earlier, self._stretches = self._pieces, []
        return verdict

    def _add(self, segment: Segment) -> Verdict | None:
        if (fault := self._check(segment.utterance)) is not None:
            return fault
        self._stretches.append(segment.utterance)
        current = foreground(join(self._stretches))
        # Speech that has been scored stops counting if a louder talker follows it.
        self._pieces, self._score = [*self._earlier, current] if current else self._earlier, None
        return self._look(patient=True)

    def _look(self, *, patient: bool) -> Verdict | None:
        pieces = self._pieces
        scarce = sum(piece.speech_seconds for piece in pieces) < (LOOK_SECONDS if patient else MIN_SPEECH_SECONDS)
        self._waiting = patient and (scarce or (self._speech_seconds < _FAINT_SPEECH_SECONDS and is_faint(pieces)))
        if not scarce:
            self._compare(pieces)
            if not self._waiting and (verdict := self._verdict_on_score()) is not None:
                return verdict
        return self._give_up() if self._speech_seconds >= MAX_SPEECH_SECONDS else None

    def _signal_fault(self, speech: Utterance) -> str | None:
        self._signal_check.push(speech.samples)
        return self._signal_check.fault()

    def _counted(self) -> Take | None:
        """A command leaves no pieces, and teaches nothing."""
        return Take(np.concatenate([piece.samples for piece in self._pieces]), "", "a visit") if self._pieces else None

    def _compare(self, pieces: list[Utterance]) -> None:
        self._leader, self._score = self._comparison.best(self._comparison.scores(pieces))
