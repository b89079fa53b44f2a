"""When an enrolment take has ended, judged by the time in the audio and not by a clock."""

import numpy as np

from vfstream.audio.detector import SpeechDetector
from vfstream.audio.floor import BLOCK
from vfstream.audio.units import HOPS_PER_SECOND, RATE, Samples

MAX_RECORDING_SECONDS = 30.0

_DIGIT_SECONDS = 0.2  # of speech, at the least: with less, the person has only paused
_FREE_SECONDS = 8.0
_STARTED_SECONDS = 0.5  # less speech than this is a cough or a bump
_END_PAUSE_SECONDS = 2.8  # a line may hold a pause of 2 s, and the soft ends of the words around it
_GIVE_UP_PAUSE_SECONDS = 5.0
_SILENCE = 1e-5


class Recorder:
    """Gathers one take, until the person has said enough and pauses, or has stopped for good."""

    def __init__(self, digits: str = "") -> None:
        self._digits = digits
        self._wanted = _DIGIT_SECONDS * len(digits) or _FREE_SECONDS
        self._end_pause = _END_PAUSE_SECONDS if digits else BLOCK / RATE
        self._detector = SpeechDetector()
        self._blocks: list[Samples] = []
        self._speech = self._pause = 0.0
        self.rest: Samples = np.zeros(0, np.float32)
        """What was pushed and is no part of the take."""

    def push(self, samples: Samples) -> bool:
        """The next samples at 16 kHz. Returns whether the take has ended.

        No samples at all mark the end of a burst, from a voice satellite that sends one utterance at a time.
        """
        if not len(samples) and (self._digits or self._speech >= self._wanted):
            self._pause = np.inf
        self.rest = np.concatenate([self.rest, samples])
        while len(self.rest) >= BLOCK and not self.done:
            block, self.rest = self.rest[:BLOCK], self.rest[BLOCK:]
            self._blocks.append(block)
            speech = int(self._detector.push(block).sum()) / HOPS_PER_SECOND
            self._speech += speech
            self._pause = 0 if speech else self._pause + BLOCK / RATE
        return self.done

    @property
    def done(self) -> bool:
        pause_limit = self._end_pause if self._speech >= self._wanted else _GIVE_UP_PAUSE_SECONDS
        stopped = self._speech > _STARTED_SECONDS and self._pause >= pause_limit
        return stopped or len(self._blocks) * BLOCK >= MAX_RECORDING_SECONDS * RATE

    @property
    def progress(self) -> float:
        """From 0 to 1."""
        return min(self._speech / self._wanted, 1.0)

    @property
    def level_db(self) -> float:
        """The newest peak, below full scale."""
        peak = float(np.abs(self._blocks[-1]).max()) if self._blocks else 0.0
        return float(20 * np.log10(max(_SILENCE, peak)))

    @property
    def samples(self) -> Samples:
        return np.concatenate([np.zeros(0, np.float32), *self._blocks])
