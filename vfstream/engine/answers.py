"""Cuts the front end's frames into the segments that are scored: stretches of free speech, or answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vfstream.audio.units import STEP_HOPS
from vfstream.audio.utterance import Utterance, join
from vfstream.engine.alignment import spans
from vfstream.engine.digits import DigitModel
from vfstream.engine.frontend import BLOCK_SECONDS, BLOCK_STEPS, HELD
from vfstream.engine.prompt_check import PromptCheck, Reading
from vfstream.scoring.experts import with_surround

MIN_SPEECH_SECONDS = 0.7
"""Less than this is no answer."""

_PAUSE_SECONDS = 0.45
_MIN_STRETCH_SECONDS = 0.3
_GIVE_UP_SECONDS = 2.0
"""Silence that ends an answer, unless its digits so far are right."""
_LONGEST_PAUSE_SECONDS = 6.0
_MIN_DIGIT_SECONDS = 0.15
_MIN_DIGITS_SECONDS = 0.5
"""Of the speech that counts in an answer."""
_MAX_ANSWER_SECONDS = 10.0
_MAX_BLOCKS = 120
_END_STEPS = 2


@dataclass(frozen=True)
class Segment:
    utterance: Utterance
    prompt_ok: bool = True


class _SpeechBuffer:
    """The blocks since the last look, less the long silences."""

    def __init__(self) -> None:
        self.parts: list[Utterance] = []
        self.speech_seconds = 0.0
        self.silence_seconds = 0.0

    def add(self, frames: Utterance | None) -> Utterance | None:
        """Returns the block if it is kept."""
        seconds = 0.0 if frames is None else frames.speech_seconds
        self.speech_seconds += seconds
        self.silence_seconds = 0.0 if seconds else self.silence_seconds + BLOCK_SECONDS
        if frames is None or frames is HELD or self.silence_seconds > _PAUSE_SECONDS:
            return None
        self.parts.append(frames)
        return frames


class FreeSpeech:
    """A look after `first` seconds of speech, then after every `step` more, and whenever the talker stops."""

    def __init__(self, first: float, step: float) -> None:
        self._due, self._step = first, step
        self._started = False
        self._buffer = _SpeechBuffer()

    @property
    def speech_seconds(self) -> float:
        """Buffered and not yet handed on."""
        return self._buffer.speech_seconds

    @property
    def silence_seconds(self) -> float:
        """Since the last speech, or the last look."""
        return self._buffer.silence_seconds

    @property
    def parts(self) -> Sequence[Utterance]:
        """The buffered blocks."""
        return self._buffer.parts

    def feed(self, frames: Utterance | None) -> Segment | None:
        buffer = self._buffer
        buffer.add(frames)
        if frames is HELD:
            return None
        paused = self._started and buffer.silence_seconds > _PAUSE_SECONDS
        if buffer.speech_seconds >= self._due or paused:
            return self.end()
        if len(buffer.parts) > _MAX_BLOCKS:  # Scraps of speech-like noise, over minutes.
            self._buffer = _SpeechBuffer()
        return None

    def end(self) -> Segment | None:
        if self.speech_seconds < (_MIN_STRETCH_SECONDS if self._started else MIN_SPEECH_SECONDS):
            return None
        segment = Segment(join(self._buffer.parts))
        self._buffer, self._due, self._started = _SpeechBuffer(), self._step, True
        return segment


class DigitAnswer:
    """One answer to one prompt. `pick` gives the digits of whoever, among the candidates, seems to be talking."""

    def __init__(self, prompt: str, pick: Callable[[Sequence[Utterance]], DigitModel]) -> None:
        self._prompt, self._pick = prompt, pick
        self._dropped_seconds = 0.0
        self._playback_steps = 0
        self._restart()

    def _restart(self) -> None:
        self._buffer = _SpeechBuffer()
        self._check: PromptCheck | None = None
        self._picked_seconds = 0.0
        self._silent_steps = 0
        self._right = (0, False)

    @property
    def speech_seconds(self) -> float:
        """Of this try, or else of the last one, which was too short."""
        return self._buffer.speech_seconds or self._dropped_seconds

    @property
    def parts(self) -> Sequence[Utterance]:
        """The buffered blocks."""
        return self._buffer.parts

    def feed(self, frames: Utterance | None) -> Segment | None:
        """The answer, once it is over: at once if the last digit has ended, or else after a silence."""
        buffer = self._buffer
        buffer.add(frames)
        if frames is not HELD:
            spoken = np.flatnonzero(frames.speech[::-STEP_HOPS] if frames else [])
            self._silent_steps = int(spoken[0]) if len(spoken) else self._silent_steps + BLOCK_STEPS
            due = buffer.speech_seconds >= MIN_SPEECH_SECONDS and buffer.silence_seconds <= _PAUSE_SECONDS
            if due and self._caught_up().at_end(self._silent_steps):
                reading = self._read(len(self._prompt))
                if reading.ok and (reading.ends_clearly or self._silent_steps >= _END_STEPS):
                    return self._conclude(reading)
        if buffer.parts and frames is not HELD and self._is_over():
            if buffer.speech_seconds >= MIN_SPEECH_SECONDS:
                return self.end()
            self._dropped_seconds = min(self.speech_seconds, MIN_SPEECH_SECONDS / 2)
            self._restart()  # A cough or a knock: the answer is still to come.
        return None

    def end(self) -> Segment | None:
        if self._buffer.speech_seconds < MIN_SPEECH_SECONDS:
            return None
        return self._conclude(self._read(len(self._prompt)))

    def right_so_far(self) -> bool:
        """Whether the speech is the prompt's first digits and not yet its last, after one correction at most."""
        if self._right[0] != len(self.parts):
            readings = map(self._read, range(len(self._prompt) - 1, 0, -1))
            enough = self._buffer.speech_seconds >= _MIN_DIGIT_SECONDS
            self._right = len(self.parts), enough and any(r.ok and r.ends_with_digit for r in readings)
        return self._right[1]

    def so_far(self) -> Utterance:
        return join(self._buffer.parts)

    def _is_over(self) -> bool:
        buffer = self._buffer
        if buffer.speech_seconds > _MAX_ANSWER_SECONDS or len(buffer.parts) > _MAX_BLOCKS:
            return True
        if buffer.silence_seconds < _GIVE_UP_SECONDS:
            return False
        return buffer.silence_seconds >= _LONGEST_PAUSE_SECONDS or not self.right_so_far()

    def _read(self, count: int) -> Reading:
        return self._caught_up().read(count, self._playback_steps)

    def _conclude(self, reading: Reading) -> Segment | None:
        """Only the digits of a right answer count as speech, or a recording played beside them would be scored."""
        whole = self.so_far()
        kept = np.delete(np.arange(len(whole.phonetic_features)), reading.left_out)
        if reading.ok and not reading.ends_with_digit:  # Adaptation reads the samples again.
            kept = kept[: reading.aligned.bounds()[1][-1]]
        said = replace(whole.steps(kept), spans=spans(reading.aligned))
        if reading.ok:
            stray = said.speech.copy()
            for _, start, stop in said.spans:
                stray[start:stop] = False
            said = replace(said, speech=said.speech & ~with_surround(stray))
        return Segment(said, reading.ok) if said.speech_seconds >= _MIN_DIGITS_SECONDS else Segment(whole, False)

    def _caught_up(self) -> PromptCheck:
        """Who is talking is asked again whenever the speech has grown by half."""
        seconds = self._buffer.speech_seconds
        if self._check is None or seconds >= 1.5 * self._picked_seconds:
            model, self._picked_seconds = self._pick(self._buffer.parts), seconds
            if self._check is None or model is not self._check.model:
                self._check = PromptCheck(model, self._prompt)
        self._check.catch_up(self._buffer.parts)
        return self._check
