"""An attempt on answers to prompts, with one look after each answer.

Only answers that held the right digits count towards an accept. Otherwise a recording of the owner could supply the
voice, and a stranger the digits.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import compress

import numpy as np

from vfstream.audio.faults import find_fault
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import Samples
from vfstream.audio.utterance import Utterance, join
from vfstream.engine.answers import MIN_SPEECH_SECONDS, DigitAnswer, Segment
from vfstream.engine.attempt import AttemptScorer, Comparison
from vfstream.engine.digits import DigitModel
from vfstream.engine.outcome import Again, Progress, Reason, Take, Verdict
from vfstream.engine.playback import AnswerAfterPlayback
from vfstream.errors import VfstreamError
from vfstream.scoring.digit_barcodes import has_barcodes
from vfstream.scoring.system import ScoreAccumulator

MAX_PROMPTS = 4
"""The last is given only while the evidence favours the owner and is still rising, and in no uniform attempt."""
PROMPT_LENGTHS = range(4, 11)

_GLANCE_SECONDS = 0.5
"""Of new speech, for which a provisional score costs one more pass through the experts."""


class PromptedScorer(AttemptScorer):
    _answer: DigitAnswer | None

    def __init__(self, tdnn: Tdnn, comparison: Comparison, rate: int, prompt: str) -> None:
        able = {name: person for name, person in comparison.candidates.items() if person.has_digits}
        super().__init__(tdnn, replace(comparison, candidates=able), rate)
        self._digits = cache(lambda name: DigitModel.from_arrays(able[name].arrays))
        self._scores_drafts = not any(has_barcodes(person.arrays) for person in able.values())
        """A barcode needs the whole of the last digit."""
        self._prompts: list[str] = []
        self._passed: list[bool] = []
        self._right_answers: list[Samples] = []
        self._glanced: Progress | None = None
        if able:
            self.prompt(prompt)
        elif comparison.candidates:
            self._verdict = Verdict(Reason.NO_DIGITS)

    def prompt(self, digits: str) -> None:
        if not (digits.isascii() and digits.isdigit() and len(digits) in PROMPT_LENGTHS):
            raise VfstreamError(f"a prompt is {PROMPT_LENGTHS[0]} to {PROMPT_LENGTHS[-1]} digits, not {digits!r}")
        if self._answer or self._verdict is not None:
            super().prompt(digits)
            return
        self._prompts.append(digits)
        self._answer, self._front_end = DigitAnswer(digits, self._likeliest), self._new_front_end()

    def expect_playback(self, seconds: float) -> None:
        if self._answer:
            self._answer = AnswerAfterPlayback(self._prompts[-1], self._likeliest, seconds, self._alone, self._bounds)

    def right_so_far(self) -> bool:
        return self._answer is not None and self._answer.right_so_far()

    def glance(self) -> Progress:
        answer, now = self._answer, self.progress
        if not answer or self._comparison.system.needs_digits or answer.speech_seconds < MIN_SPEECH_SECONDS:
            return now
        if self._glanced is None or now.speech_seconds >= self._glanced.speech_seconds + _GLANCE_SECONDS:
            self._glanced = replace(now, score=self._alone(answer.so_far()))
        return replace(now, score=self._glanced.score)

    def _alone(self, speech: Utterance) -> float:
        """The best score of this speech by itself. It does not count."""
        return self._comparison.best(self._comparison.accumulator().add(speech))[1]

    def _likeliest(self, parts: Sequence[Utterance]) -> DigitModel:
        comparison = self._comparison
        if len(comparison.candidates) == 1:
            return self._digits(*comparison.candidates)
        speech = join(parts)
        if not comparison.system.needs_digits:
            return self._digits(comparison.best(comparison.accumulator().add(speech))[0])
        return max(map(self._digits, comparison.candidates), key=lambda model: model.likeness(speech.phonetic_features))

    def _feed_block(self, frames: Utterance | None) -> Verdict | Again | None:
        assert self._answer
        drafted = self._answer.draft
        if segment := self._answer.feed(frames):
            return self._look(segment)
        if (draft := self._answer.draft) and draft is not drafted and self._scores_drafts:
            # Both stay with the draft, so that little is left to do when the answer has ended.
            self._signal_fault(draft)
            self._accumulator.prepare(draft)
        return None

    @cached_property
    def _accumulator(self) -> ScoreAccumulator:
        return self._comparison.accumulator()

    def _signal_fault(self, speech: Utterance) -> str | None:
        return speech.once(_find_fault)

    def _end_recording(self) -> Verdict | Again:
        assert self._answer
        if segment := self._answer.end():
            return self._look(segment)
        self._speech_seconds, self._answer = self._total_speech_seconds(), None
        self._passed.append(False)
        return self._ask_again()

    def _look(self, segment: Segment) -> Verdict | Again:
        speech = segment.draft if segment.draft and self._scores_drafts else segment.utterance
        if (fault := self._check(speech)) is not None:
            return fault
        self._answer = None
        self._passed.append(segment.prompt_ok)
        if segment.prompt_ok:
            return self._count(speech, segment.utterance.samples)
        if not self._right_answers:  # Scored only to turn a plain stranger away without two more prompts.
            self._score = self._alone(speech)
            if self._rejects_early(self._score):
                return self._decide(Reason.NO_MATCH)
        return self._ask_again()

    def _count(self, speech: Utterance, samples: Samples) -> Verdict | Again:
        before = max(self._score or 0, 0) if self._right_answers else 0
        self._right_answers.append(samples)
        self._leader, self._score = self._comparison.best(self._accumulator.add(speech))
        verdict, rising = self._verdict_on_score(), self._score > before and not self._comparison.uniform
        return self._ask_again(rising=rising) if verdict is None else verdict

    def _ask_again(self, *, rising: bool = False) -> Verdict | Again:
        self._again = Again(self._passed[-1])
        return self._again if len(self._prompts) < (MAX_PROMPTS if rising else MAX_PROMPTS - 1) else self._give_up()

    def _give_up(self) -> Verdict:
        if self._score is not None and not self._right_answers:
            return self._decide(Reason.WRONG_PROMPT)
        return super()._give_up()

    def _counted(self) -> Take:
        return Take(np.concatenate(self._right_answers), "".join(compress(self._prompts, self._passed)), "a visit")

    def _decide(self, reason: Reason) -> Verdict:
        self._verdict = replace(super()._decide(reason), prompt_ok=self._passed[:1] == [True])
        return self._verdict


def _find_fault(speech: Utterance) -> str | None:
    return find_fault(speech.samples)
