"""Cuts the front end's frames into the segments that are scored, and checks an answer against its prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vfstream.audio.units import Floats
from vfstream.engine.alignment import spans
from vfstream.engine.digits import Alignment, DigitFit, DigitModel
from vfstream.engine.frontend import BLOCK_SECONDS, HELD, Utterance, join
from vfstream.engine.viterbi import Viterbi

MIN_SPEECH_SECONDS = 0.7
"""Less than this is never scored."""

_PAUSE_SECONDS = 0.45
_MIN_STRETCH_SECONDS = 0.3
_GIVE_UP_SECONDS = 2.0
"""Silence that ends an answer in which the digits were not found."""
_MAX_ANSWER_SECONDS = 8.0
_MAX_BLOCKS = 120
_END_HOPS = 4
_END_SLACK = 3.0

_PASS_MARK = -3.1
_WORST_MEAN_FIT = -1.3
_STRAY_OUTSIDE_STEPS = 45
_STRAY_BETWEEN_STEPS = 22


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
        self._restart()

    def _restart(self) -> None:
        self._buffer = _SpeechBuffer()
        self._decoding: _Decoding | None = None
        self._picked_seconds = self._checked_seconds = 0.0

    @property
    def speech_seconds(self) -> float:
        """Of this try, or else of the last one, which was too short."""
        return self._buffer.speech_seconds or self._dropped_seconds

    def feed(self, frames: Utterance | None) -> Segment | None:
        """The answer, once it is over: at once if the last digit has ended, or else after a silence."""
        buffer = self._buffer
        quiet = buffer.add(frames) and frames and not frames.speech[-_END_HOPS:].any()
        if quiet and self.speech_seconds >= max(MIN_SPEECH_SECONDS, self._checked_seconds + 0.01):
            self._checked_seconds = self.speech_seconds
            if self._decode().at_end and (answer := self.end()) and answer.prompt_ok:
                return answer
        too_long = self.speech_seconds > _MAX_ANSWER_SECONDS or len(buffer.parts) > _MAX_BLOCKS
        if buffer.parts and frames is not HELD and (too_long or buffer.silence_seconds >= _GIVE_UP_SECONDS):
            if answer := self.end():
                return answer
            self._dropped_seconds = min(self.speech_seconds, MIN_SPEECH_SECONDS / 2)
            self._restart()  # A cough or a knock: the answer is still to come.
        return None

    def end(self) -> Segment | None:
        if self.speech_seconds < MIN_SPEECH_SECONDS:
            return None
        aligned, digit_fit = self._decode().read()
        return Segment(join(self._buffer.parts, spans(aligned)), digit_fit is not None and passes(digit_fit))

    def so_far(self) -> Utterance:
        return join(self._buffer.parts)

    def _decode(self) -> "_Decoding":
        """Catches up with the buffered frames. Who is talking is asked again whenever the speech has grown by half."""
        if self._decoding is None or self.speech_seconds >= 1.5 * self._picked_seconds:
            model, self._picked_seconds = self._pick(self._buffer.parts), self.speech_seconds
            if self._decoding is None or model is not self._decoding.model:
                self._decoding = _Decoding(model, self._prompt)
        self._decoding.catch_up(self._buffer.parts)
        return self._decoding


class _Decoding:
    """The paths through a prompt so far, by one person's digits."""

    def __init__(self, model: DigitModel, prompt: str) -> None:
        self.model, self._prompt = model, prompt
        self._chain = model.layout.chain(prompt)
        self._decoder = Viterbi(self._chain.shape)
        self._scores: list[Floats] = []
        self._trellis: list[Floats] = []
        self._parts = 0

    def catch_up(self, parts: Sequence[Utterance]) -> None:
        if fresh := parts[self._parts :]:
            self._scores.append(self.model.emissions(np.concatenate([part.phonetic_features for part in fresh])))
            self._trellis.append(self._decoder.push(self._scores[-1][:, self._chain]))
            self._parts = len(parts)

    @property
    def at_end(self) -> bool:
        """Whether a path that has left the last digit is about as good as any."""
        paths = self._trellis[-1][-1]
        return bool(paths[-1] >= paths.max() - _END_SLACK)

    def read(self) -> tuple[Alignment, DigitFit | None]:
        """No reading if the answer is too short to hold the prompt at all."""
        scores = np.concatenate(self._scores)
        aligned = self.model.align(scores, self._prompt, np.concatenate(self._trellis))
        return aligned, self.model.read(scores, aligned) if len(scores) >= len(self._chain) else None


def passes(digit_fit: DigitFit) -> bool:
    """Whether the digits fit, no other fits clearly better in any one's place, and little else was said.

    The weights are a logistic regression's, rounded, of right answers against prompts with one or two wrong digits.
    One digit that fits far worse than the rest is suspect, where noise makes all fit worse.
    """
    worst, second = np.sort(digit_fit.margins)[:2]
    outside, between = max(digit_fit.stray_steps[[0, -1]]), digit_fit.stray_steps[1:-1].max()
    mean_fit = digit_fit.fits.mean()
    mark = 0.12 * min(worst, 20) + 0.05 * min(second, 30) + 2 * digit_fit.fits.min() - 2.6 * mean_fit
    return bool(
        mark - 0.1 * between - 0.08 * outside > _PASS_MARK
        and mean_fit > _WORST_MEAN_FIT
        and outside < _STRAY_OUTSIDE_STEPS
        and between < _STRAY_BETWEEN_STEPS
    )
