"""Cuts the front end's frames into the segments that are scored: stretches of free speech, or answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vfstream.audio.units import HOPS_PER_SECOND, STEP_HOPS
from vfstream.audio.utterance import Utterance, join
from vfstream.engine.alignment import spans
from vfstream.engine.digits import DigitModel
from vfstream.engine.frontend import BATCH_STEPS, BLOCK_SECONDS, BLOCK_STEPS, LOOK_STEPS, duration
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
_MAX_STEPS = 1500
_END_STEPS = 2

_END_SHORTFALL = 3.0
"""See `PromptCheck.shortfall`. Within it, a last digit that is fading has ended."""
_FADING_LOG_ODDS = 2.0
"""Of speech. They fall as a word ends, but an echo keeps them above 0."""
_SLACK = ((0, 4, 10, 22), (0, 6, 22, 33))
"""Steps of silence, and the shortfall within which the last digit has ended: its last sounds may be lost in noise.

The first steps allow for little, since they may be the closure of a stop.
"""
_NEAR_IN_SPEECH, _NEAR_IN_SILENCE = 7.0, 14.0
"""With so much more shortfall than the slack, the last digit is about to end."""
_SHORTFALL_PER_STEP = 9.0
"""It falls no faster, which tells when to look again."""
_DRAFT_SECONDS = 0.105
"""The speech that an answer may have beyond its draft."""


@dataclass(frozen=True)
class Segment:
    utterance: Utterance
    prompt_ok: bool = True
    draft: Utterance | None = None
    """The same speech but for its last moment, which may have been embedded already and is scored in its place."""


class _SpeechBuffer:
    """The blocks since the last look, less the long silences."""

    def __init__(self) -> None:
        self.parts: list[Utterance] = []
        self.steps = 0
        self.speech_seconds = 0.0
        self.silence_seconds = 0.0
        self._dropped: Utterance | None = None
        """The newest block of a long silence, which may hold the soft start of a word."""

    def add(self, frames: Utterance | None) -> None:
        seconds = 0.0 if frames is None else frames.speech_seconds
        self.speech_seconds += seconds
        self.silence_seconds = 0.0 if seconds else self.silence_seconds + duration(frames)
        if frames and self.silence_seconds <= _PAUSE_SECONDS:
            kept = [self._dropped, frames] if self._dropped else [frames]
            self.parts += kept
            self.steps += sum(len(part.phonetic_features) for part in kept)
        self._dropped = frames if self.silence_seconds > _PAUSE_SECONDS else None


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

    def patience(self) -> int:
        """The steps until a look can be due, for `FrontEnd`. A pause is followed block by block."""
        missing = 0 if self.silence_seconds else (self._due - self.speech_seconds) * HOPS_PER_SECOND / STEP_HOPS
        return max(round(missing), 1) + BLOCK_STEPS - 1

    def feed(self, frames: Utterance | None) -> Segment | None:
        buffer = self._buffer
        buffer.add(frames)
        paused = self._started and buffer.silence_seconds > _PAUSE_SECONDS
        if buffer.speech_seconds >= self._due or paused:
            return self.end()
        if buffer.steps > _MAX_STEPS:  # Scraps of speech-like noise, over minutes.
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
        self._look_steps = BLOCK_STEPS
        """Until the next look for the end."""
        self.draft: Utterance | None = None
        """The answer's speech when its last digit was about to end. It can be embedded while the end is awaited."""
        self._drafted_seconds = -np.inf
        self._failed = False
        """Whether it has been read as wrong. Further looks are further chances to pass, so they are few and strict."""

    @property
    def speech_seconds(self) -> float:
        """Of this try, or else of the last one, which was too short."""
        return self._buffer.speech_seconds or self._dropped_seconds

    @property
    def parts(self) -> Sequence[Utterance]:
        """The buffered blocks."""
        return self._buffer.parts

    def patience(self) -> int:
        """The steps until the answer can end, for `FrontEnd`. A pause is followed block by block."""
        return BLOCK_STEPS if self._buffer.silence_seconds > _PAUSE_SECONDS else self._look_steps

    def feed(self, frames: Utterance | None) -> Segment | None:
        """The answer, once it is over: at once if the last digit has ended, or else after a silence.

        A whole block is looked at in the same parts as a live stream brings it in.
        """
        while frames and (due := self.patience()) < min(BLOCK_STEPS, steps := len(frames.phonetic_features)):
            if segment := self._add(frames.between(0, due)):
                return segment
            frames = frames.between(due, steps)
        return self._add(frames)

    def _add(self, frames: Utterance | None) -> Segment | None:
        buffer, steps = self._buffer, len(frames.phonetic_features) if frames else BLOCK_STEPS
        buffer.add(frames)
        spoken = np.flatnonzero(frames.speech[::-STEP_HOPS] if frames else [])
        self._silent_steps = int(spoken[0]) if len(spoken) else self._silent_steps + steps
        self._look_steps -= steps
        due = self._look_steps < BLOCK_STEPS or self._silent_steps >= 2 * BLOCK_STEPS
        if due and (segment := self._look()):
            return segment
        if buffer.parts and self._is_over():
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

    def _look(self) -> Segment | None:
        """Drafts the answer when its last digit is about to end, and reads it at a later look, once that has ended."""
        buffer, silent = self._buffer, self._silent_steps
        missing = max(MIN_SPEECH_SECONDS - buffer.speech_seconds, 0)
        self._look_steps = BLOCK_STEPS * (1 + int(missing / BLOCK_SECONDS))
        if missing or buffer.silence_seconds > _PAUSE_SECONDS:
            return None
        check, slack = self._caught_up(), float(np.interp(silent, *_SLACK))
        shortfall, near = check.shortfall(), slack + (_NEAR_IN_SILENCE if silent else _NEAR_IN_SPEECH)
        fading = not self._failed and buffer.parts[-1].phonetic_features[-1, 0] < _FADING_LOG_ODDS
        ended = shortfall <= (max(slack, _END_SHORTFALL) if fading else slack)
        drafted = buffer.speech_seconds < self._drafted_seconds + _DRAFT_SECONDS
        # After a block of silence the noise gate may close, and the next look would be a whole block later.
        if ended and (drafted or self._failed or silent >= BLOCK_STEPS):
            reading = self._read(len(self._prompt))
            if reading.ok and (reading.ends_clearly or silent >= _END_STEPS):
                return self._conclude(reading)
            self._failed |= not reading.ok
        if self._failed:
            return None
        if not drafted and (ended or (fading and shortfall <= near)):
            self.draft = _digits_alone(replace(self.so_far(), spans=spans(check.align(len(self._prompt)))))
            self._drafted_seconds = buffer.speech_seconds
        steps = max((shortfall - near) / _SHORTFALL_PER_STEP, check.steps_left()) if shortfall > near else 0
        self._look_steps = LOOK_STEPS * max(int(min(steps, BATCH_STEPS) / LOOK_STEPS), 1)
        return None

    def _is_over(self) -> bool:
        buffer = self._buffer
        if buffer.speech_seconds > _MAX_ANSWER_SECONDS or buffer.steps > _MAX_STEPS:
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
            said = _digits_alone(said)
        if said.speech_seconds < _MIN_DIGITS_SECONDS:
            return Segment(whole, False)
        return Segment(said, reading.ok, self.draft if not reading.left_out and _is_draft(self.draft, said) else None)

    def _caught_up(self) -> PromptCheck:
        """Who is talking is asked again whenever the speech has grown by half."""
        seconds = self._buffer.speech_seconds
        if self._check is None or seconds >= 1.5 * self._picked_seconds:
            model, self._picked_seconds = self._pick(self._buffer.parts), seconds
            if self._check is None or model is not self._check.model:
                self._check = PromptCheck(model, self._prompt)
        self._check.catch_up(self._buffer.parts)
        return self._check


def _digits_alone(said: Utterance) -> Utterance:
    stray = said.speech.copy()
    for _, start, stop in said.spans:
        stray[start:stop] = False
    return replace(said, speech=said.speech & ~with_surround(stray))


def _is_draft(draft: Utterance | None, said: Utterance) -> bool:
    """Whether it holds nearly all the speech of the digits, and none other."""
    if not draft or len(draft.speech) > len(said.speech) or (draft.speech > said.speech[: len(draft.speech)]).any():
        return False
    return said.speech_seconds < draft.speech_seconds + _DRAFT_SECONDS
