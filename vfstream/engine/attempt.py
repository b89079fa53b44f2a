"""One visit: takes audio, looks at the evidence, and stops as soon as it suffices.

This is what every attempt shares. `prompted.py` looks at answers to prompts, and `free_speech.py` at any other speech.

- Every look is at a fixed point of the stream, so chunk size cannot change a verdict.
- Whatever goes wrong ends in a rejection, and a verdict is final.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import Floats, Samples
from vfstream.audio.utterance import Utterance
from vfstream.engine.answers import DigitAnswer, FreeSpeech
from vfstream.engine.frontend import BATCH_STEPS, BLOCK_SECONDS, BadSamplesError, FrontEnd, duration
from vfstream.engine.outcome import NEAR_MISS_RATE, Again, NearMiss, Progress, Reason, Take, Verdict
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import VfstreamError
from vfstream.scoring.system import Bounds, ScoreAccumulator, System, bounds_among

_NOISE_SECONDS = 0.1
_NEAR_MISS_RATES = [NEAR_MISS_RATE / 2**halvings for halvings in range(12)]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """Whose voices the speech is compared with, and how strictly."""

    system: System
    candidates: Mapping[str, Voiceprint]
    cohort: Sequence[Voiceprint]
    false_accept_rate: float
    uniform: bool = False
    """Whether every voice that fails is listened to for as long, so that nothing shows how near it was."""

    def bounds(self) -> Bounds:
        return bounds_among(self.system, self.false_accept_rate, len(self.candidates))

    def accumulator(self) -> ScoreAccumulator:
        return self.system.accumulator([p.arrays for p in self.candidates.values()], [p.arrays for p in self.cohort])

    def scores(self, pieces: Sequence[Utterance]) -> Floats:
        """Each candidate's, on all this speech."""
        *_, scores = map(self.accumulator().add, pieces)
        return scores

    def best(self, scores: Floats) -> tuple[str, float]:
        """The leading candidate, and their score."""
        if not np.isfinite(scores).all():
            raise FloatingPointError("an expert gave a score that is not finite")
        return list(self.candidates)[scores.argmax()], float(scores.max())


class AttemptScorer(ABC):
    """Made by `Engine.attempt`. Not for several threads at once."""

    def __init__(self, tdnn: Tdnn, comparison: Comparison, rate: int) -> None:
        self._comparison, self._bounds = comparison, comparison.bounds()
        self._new_front_end = partial(FrontEnd, tdnn, rate)
        self._front_end = self._new_front_end()
        self._answer: FreeSpeech | DigitAnswer | None = None
        """None between an `Again` and the next prompt, and after the verdict."""
        self._again = Again(prompt_ok=False)
        self._leader: str | None = None
        self._score: float | None = None
        self._looks: list[tuple[float, Take | None]] = []
        """Each score that could have been an accept, and the speech behind it."""
        self._speech_seconds = 0.0
        self._audio_seconds = 0.0
        self._verdict = None if comparison.candidates else Verdict(Reason.UNKNOWN_SPEAKER)

    @property
    def progress(self) -> Progress:
        return Progress(self._score, self._bounds, self._total_speech_seconds())

    @property
    def wanted(self) -> int:
        """Nothing can happen before so many more samples have come, counted at the engine's rate."""
        return self._front_end.wanted

    def feed(self, samples: Samples) -> Verdict | Again | None:
        """The next mono samples, any number. Audio between an `Again` and the next prompt is ignored."""
        if self._answer is None:
            return self._verdict
        blocks = self._front_end.push(samples, self._patience)
        return self._guarded(partial(self._feed, blocks)) if blocks else None

    def feed_frames(self, blocks: Iterable[Utterance | None]) -> Verdict | Again | None:
        """Like `feed`, for a recording that a `FrontEnd` has been through, so that it can serve many claims."""
        return self._guarded(partial(self._feed, blocks))

    def skip(self, seconds: float) -> Verdict | Again | None:
        """No audio has come for this long, which counts as silence. The answer may go on."""
        ended, self._front_end = self._front_end, self._new_front_end()
        return self.feed_frames(chain(ended.drain(self._patience), [None] * round(seconds / BLOCK_SECONDS)))

    def pause(self) -> Verdict | Again:
        """This answer's recording has ended. Without a prompt, `Again` asks for more speech."""
        outcome = self._guarded(self._pause)
        return self._again if outcome is None else outcome

    def finish(self) -> Verdict:
        """Nothing more will come. Still unsure is a rejection."""
        self.pause()
        return self._give_up() if self._verdict is None else self._verdict

    def fail(self, fault: str) -> Verdict:
        """The audio cannot be trusted, for the reason given. A verdict that has been reached stands."""
        if self._verdict is None:
            self._verdict = replace(self._decide(Reason.AUDIO_FAULT), detail=fault)
        return self._verdict

    def near_miss(self) -> NearMiss | None:
        """If any look would have passed at NEAR_MISS_RATE. Its take is that of the last such look."""
        needed = {rate: replace(self._comparison, false_accept_rate=rate).bounds().accept for rate in _NEAR_MISS_RATES}
        near = [(score, take) for score, take in self._looks if take and score >= needed[NEAR_MISS_RATE]]
        rates = [rate for rate in needed if any(score >= needed[rate] for score, _ in near)]
        return NearMiss(min(rates), near[-1][1]) if near else None

    def prompt(self, digits: str) -> None:
        """Expect the answer to the next prompt, after an `Again`."""
        if self._verdict is None:
            raise VfstreamError("a further prompt can only follow an Again from a prompted attempt")

    def expect_playback(self, seconds: float) -> None:  # noqa: B027
        """Before an answer's audio: its first `seconds` may hold the prompt, spoken by the door."""

    def right_so_far(self) -> bool:
        """Whether the unfinished answer is the prompt's first digits, so that the rest is worth waiting for."""
        return False

    def glance(self) -> Progress:
        """For a display: `progress`, with a provisional score for an unfinished answer. It decides nothing."""
        return self.progress

    def identify_command(self, samples: Samples) -> Verdict:
        """In place of `feed` and `finish`, for a whole spoken command. It may be brief, so it must open nothing."""
        raise VfstreamError("a command is identified by an attempt without a prompt")

    @abstractmethod
    def _feed_block(self, frames: Utterance | None) -> Verdict | Again | None:
        """Adds a block to the answer, and looks at the evidence if that is due."""

    @abstractmethod
    def _end_recording(self) -> Verdict | Again | None:
        """Looks at what is left of the answer."""

    @abstractmethod
    def _counted(self) -> Take | None:
        """The speech behind the score, for a voiceprint to learn from."""

    @abstractmethod
    def _signal_fault(self, speech: Utterance) -> str | None:
        """In the speech that is scored next. Audio that is too garbled to hold any is for its source to explain."""

    def _patience(self) -> int:
        return self._answer.patience() if self._answer else BATCH_STEPS

    def _guarded(self, step: Callable[[], Verdict | Again | None]) -> Verdict | Again | None:
        try:
            return step() if self._verdict is None else self._verdict
        except BadSamplesError as error:
            return self.fail(str(error))
        except Exception:
            log.exception("scoring failed")
            return self._decide(Reason.ERROR)

    def _feed(self, blocks: Iterable[Utterance | None]) -> Verdict | Again | None:
        for frames in blocks if self._answer else ():
            self._audio_seconds += duration(frames)
            if (outcome := self._feed_block(frames)) is not None:
                return outcome
        return None

    def _pause(self) -> Verdict | Again | None:
        if self._answer is None:
            return None
        if (outcome := self._feed(self._front_end.drain(self._patience))) is not None:
            return outcome
        self._front_end = self._new_front_end()
        return self._end_recording()

    def _check(self, speech: Utterance) -> Verdict | None:
        if fault := self._signal_fault(speech):
            return self.fail(fault)
        self._speech_seconds += speech.speech_seconds
        return None

    def _verdict_on_score(self) -> Verdict | None:
        assert self._score is not None
        self._looks.append((self._score, self._counted()))
        if self._score >= self._bounds.accept:
            return self._decide(Reason.MATCH)
        return self._decide(Reason.NO_MATCH) if self._rejects_early(self._score) else None

    def _rejects_early(self, score: float) -> bool:
        return score < self._bounds.reject and not self._comparison.uniform

    def _give_up(self) -> Verdict:
        if self._score is not None:
            return self._decide(Reason.NO_MATCH)
        return self._decide(Reason.TOO_SHORT if self._total_speech_seconds() > _NOISE_SECONDS else Reason.NO_SPEECH)

    def _total_speech_seconds(self) -> float:
        return self._speech_seconds + (self._answer.speech_seconds if self._answer else 0)

    def _decide(self, reason: Reason) -> Verdict:
        self._speech_seconds, self._answer = self._total_speech_seconds(), None
        seconds = round(self._speech_seconds, 2), round(self._audio_seconds, 2)
        speaker, take = (self._leader, self._looks[-1][1]) if reason is Reason.MATCH else (None, None)
        self._verdict = Verdict(reason, speaker, self._score, *seconds, adaptation=take)
        return self._verdict
