"""An answer at a door whose microphone may hear the prompt being spoken, with no report of when that ends."""

from collections.abc import Callable, Sequence

import numpy as np

from vfstream.audio.units import HOPS_PER_SECOND
from vfstream.audio.utterance import Utterance
from vfstream.engine.answers import DigitAnswer, Segment
from vfstream.engine.digits import DigitModel
from vfstream.engine.frontend import duration
from vfstream.engine.prompt_check import Reading
from vfstream.scoring.system import Bounds

SHORTEST_PLAYBACK_SECONDS = 1.5
"""No prompt is spoken in less, so no answer to one begins sooner."""

_LEAD_IN_SECONDS = 0.4
"""Of words before the digits, such as "please say"."""
_PAUSE_SECONDS = 0.45
_ECHO_SECONDS = 0.5
_OTHER_WORDS = 0.75
_OTHER_DIGITS = 0.5
"""Scores under which it is another voice, from the reject bound (0) to the accept bound (1).

The one for right digits is lower, since those may be the owner's answer.
"""


class AnswerAfterPlayback(DigitAnswer):
    """Discards the door's own voice, which ends within `seconds` and which the microphone may not hear at all.

    The first digits are the door's if they come too soon, or follow a lead-in. Any speech in that time is the door's
    if it is not in a candidate's voice, by `score` and its `bounds`.
    """

    def __init__(
        self,
        prompt: str,
        pick: Callable[[Sequence[Utterance]], DigitModel],
        seconds: float,
        score: Callable[[Utterance], float],
        bounds: Bounds,
    ) -> None:
        super().__init__(prompt, pick)
        self._until, self._score, self._bounds = seconds + _ECHO_SECONDS, score, bounds
        self._now = self._began = self._ended = 0.0
        self._first = self._undecided = True

    @property
    def speech_seconds(self) -> float:
        """None counts while all of it may be the door's."""
        return 0.0 if self._undecided and self._ended <= self._until else super().speech_seconds

    def _add(self, frames: Utterance | None) -> Segment | None:
        self._now += duration(frames)
        if self._undecided and frames and frames.speech.any():
            first, last = self._now - (len(frames.speech) - np.flatnonzero(frames.speech)[[0, -1]]) / HOPS_PER_SECOND
            self._began, self._ended = self._began if self._buffer.speech_seconds else first, last
            self._undecided = self._began < self._until
            if self._undecided and first < self._until:
                self._playback_steps = self._buffer.steps + len(frames.phonetic_features)
        if answer := super()._add(frames):
            return answer
        paused = self._buffer.silence_seconds > _PAUSE_SECONDS
        if self._undecided and paused and self._ended <= self._until and self._buffer.speech_seconds > self._judged:
            self._judge_pause()
        return None

    def _restart(self) -> None:
        super()._restart()
        self._playback_steps, self._judged = 0, 0.0

    def _judge_pause(self) -> None:
        self._judged = self._buffer.speech_seconds
        if self._judged < _LEAD_IN_SECONDS and not self.right_so_far():
            self._restart()  # A beep or a knock.
        elif self._judged >= SHORTEST_PLAYBACK_SECONDS and not self.right_so_far() and self._is_other(self.so_far()):
            self._discard()

    def _conclude(self, reading: Reading) -> Segment | None:
        answer = super()._conclude(reading)
        if not self._undecided or answer is None:
            return answer
        too_soon = self._first and self._began < SHORTEST_PLAYBACK_SECONDS
        if not answer.prompt_ok:
            if self._ended <= self._until and (too_soon or self._is_other(self.so_far())):
                self._discard()
                return None
            self._undecided = False
            return answer
        lead_steps = reading.aligned.bounds()[0][0] + (0 if reading.left_out.start else len(reading.left_out))
        lead = self.so_far().steps(range(lead_steps))
        if lead.speech_seconds >= SHORTEST_PLAYBACK_SECONDS or reading.needs_playback:
            own_voice = (self._first or reading.needs_playback) and not self._is_other(lead)
            own_voice |= self._first and lead.speech_seconds < SHORTEST_PLAYBACK_SECONDS
        else:
            own_voice = too_soon or (self._first and lead.speech_seconds >= _LEAD_IN_SECONDS)
        self._undecided = False
        if own_voice or (self._ended <= self._until and self._is_other(answer.utterance, _OTHER_DIGITS)):
            self._discard()
            return None
        return answer

    def _is_other(self, utterance: Utterance, threshold: float = _OTHER_WORDS) -> bool:
        return self._score(utterance) < self._bounds.reject + threshold * (self._bounds.accept - self._bounds.reject)

    def _discard(self) -> None:
        self._first = False
        self._dropped_seconds = 0.0
        self._restart()
