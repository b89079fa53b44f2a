"""One visit: takes audio, looks at the evidence, and stops as soon as it suffices.

- Only answers that held the right digits count towards an accept. Otherwise a recording of the owner could
  supply the voice, and a stranger the digits.
- Of free speech, only the loudest talker's counts. Faint speech decides nothing until a louder talker has had time.
- Every look is at a fixed point of the stream, so chunk size cannot change a verdict.
- Whatever goes wrong ends in a rejection, and a verdict is final.
"""

import logging
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, compress, pairwise

import numpy as np

from vfstream.audio.faults import SignalCheck
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOPS_PER_SECOND, STEP_HOPS, Floats, Samples
from vfstream.audio.utterance import Utterance, join
from vfstream.engine.answers import MIN_SPEECH_SECONDS, DigitAnswer, FreeSpeech, Segment
from vfstream.engine.digits import DigitModel
from vfstream.engine.foreground import foreground, is_faint
from vfstream.engine.frontend import BLOCK_SECONDS, HELD, BadSamplesError, FrontEnd
from vfstream.engine.outcome import Again, Progress, Reason, Take, Verdict
from vfstream.engine.playback import AnswerAfterPlayback
from vfstream.engine.voiceprint import Voiceprint
from vfstream.errors import VfstreamError
from vfstream.scoring.system import LOOK_SECONDS, MAX_FALSE_ACCEPT_RATE, System, bounds_among

MAX_PROMPTS = 4
"""The last is given only while the evidence favours the owner and is still rising."""
PROMPT_LENGTHS = range(4, 11)
MAX_SPEECH_SECONDS = 9.0
"""Of free speech. Still unsure by then is a rejection."""

_FAINT_SPEECH_SECONDS, _FAINT_PAUSE_SECONDS = 4.5, 1.5
"""Faint speech has no verdict before there is so much of it, or such a pause after it."""
_NOISE_SECONDS = 0.1
_MIN_COMMAND_SECONDS = 0.4
_BRIEF_SECONDS, _BRIEF_RATE_FACTORS = (0.75, LOOK_SECONDS), (3, 1)
"""Strangers score lower on less speech than a look, so the bound for a higher rate holds them to the one asked for."""
_GLANCE_SECONDS = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordedAnswer:
    """What the prompt check makes of a whole recording. Attempts on one claim can share it."""

    segment: Segment | None
    """None if it holds too little speech."""
    blocks: int
    speech_seconds: float

    @classmethod
    def read(cls, prompt: str, digits: DigitModel, blocks: Sequence[Utterance | None]) -> "RecordedAnswer":
        answer = DigitAnswer(prompt, lambda _: digits)
        for count, frames in enumerate(blocks, 1):
            if segment := answer.feed(frames):
                return cls(segment, count, answer.speech_seconds)
        return cls(answer.end(), len(blocks), answer.speech_seconds)


class AttemptScorer:
    """Made by `Engine.attempt`. Not for several threads at once."""

    def __init__(
        self,
        tdnn: Tdnn,
        system: System,
        candidates: Mapping[str, Voiceprint],
        cohort: Sequence[Voiceprint],
        prompt: str | None,
        rate: int,
        false_accept_rate: float,
        speech_check: SignalCheck,
    ) -> None:
        able = {name: person for name, person in candidates.items() if prompt is None or person.has_digits}
        self._names, self._needs_digits = list(able), system.needs_digits
        self._bounds = bounds_among(system, false_accept_rate, len(able))
        self._false_accept_rate = false_accept_rate
        self._bounds_at = partial(bounds_among, system, candidates=len(able))
        self._new_front_end = partial(FrontEnd, tdnn, rate, prompted=prompt is not None)
        self._front_end = self._new_front_end()
        self._input_check, self._speech_check = SignalCheck(rate), speech_check
        """Of all that is fed, to explain an answer in which no speech was found; and of the speech that is scored."""
        self._new_accumulator = partial(
            system.accumulator, [p.arrays for p in able.values()], [p.arrays for p in cohort]
        )
        self._digits = cache(lambda index: DigitModel.from_arrays(able[self._names[index]].arrays))
        self._answer: FreeSpeech | DigitAnswer | None = None
        self._prompts: list[str] = []
        self._passed: list[bool] = []
        self._right_answers: list[Samples] = []
        self._stretches: list[Utterance] = []
        """Of free speech, in the current recording. The levels of two recordings cannot be compared."""
        self._earlier: list[Utterance] = []
        """What counts of earlier recordings."""
        self._counted: list[Utterance] = []
        self._looks: list[tuple[int, float]] = []
        """What the accumulator holds, and the leader and score after each piece of it."""
        self._waiting = False
        """Whether the last look at free speech left its verdict for later."""
        self._leader = 0
        self._score: float | None = None
        self._rising = False
        self._speech_seconds = 0.0
        self._blocks = 0
        self._glanced: Progress | None = None
        self._verdict: Verdict | None = None
        if not able:
            self._verdict = Verdict(Reason.NO_DIGITS if candidates else Reason.UNKNOWN_SPEAKER)
            return
        self._accumulator = self._new_accumulator()
        if prompt is None:
            self._answer = FreeSpeech(system.min_speech_seconds, LOOK_SECONDS)
        else:
            self.prompt(prompt)

    @property
    def progress(self) -> Progress:
        return Progress(self._score, self._bounds, self._total_speech_seconds())

    def glance(self) -> Progress:
        """For a display: `progress`, with the voice of the unfinished answer scored by itself. It decides nothing.

        Each half second of new speech costs one more pass through the experts.
        """
        answer, now = self._answer, self.progress
        if not isinstance(answer, DigitAnswer) or self._needs_digits or answer.speech_seconds < MIN_SPEECH_SECONDS:
            return now
        if self._glanced is None or now.speech_seconds >= self._glanced.speech_seconds + _GLANCE_SECONDS:
            self._glanced = replace(now, score=_best(self._new_accumulator().add(answer.so_far()))[1])
        return replace(now, score=self._glanced.score)

    def prompt(self, digits: str) -> None:
        """Expect the answer to the next prompt, after an `Again`."""
        if not (digits.isascii() and digits.isdigit() and len(digits) in PROMPT_LENGTHS):
            raise VfstreamError(f"a prompt is {PROMPT_LENGTHS[0]} to {PROMPT_LENGTHS[-1]} digits, not {digits!r}")
        if self._verdict is not None:
            return
        if self._answer:
            raise VfstreamError("a further prompt can only follow an Again from a prompted attempt")
        self._prompts.append(digits)
        self._speech_check.restart()
        self._answer, self._front_end = DigitAnswer(digits, self._likeliest), self._new_front_end()

    def expect_playback(self, seconds: float) -> None:
        """Before an answer's audio: its first `seconds` may hold the prompt, spoken by the door."""

        def score(utterance: Utterance) -> float:
            return _best(self._new_accumulator().add(utterance))[1]

        if isinstance(self._answer, DigitAnswer):
            self._answer = AnswerAfterPlayback(self._prompts[-1], self._likeliest, seconds, score, self._bounds)

    def right_so_far(self) -> bool:
        """Whether the unfinished answer is the prompt's first digits, so that the rest is worth waiting for."""
        return isinstance(self._answer, DigitAnswer) and self._answer.right_so_far()

    def skip(self, seconds: float) -> Verdict | Again | None:
        """No audio has come for this long, which counts as silence. The answer may go on."""
        ended, self._front_end = self._front_end, self._new_front_end()
        return self.feed_frames(chain(ended.drain(), [None] * round(seconds / BLOCK_SECONDS)))

    def feed(self, samples: Samples) -> Verdict | Again | None:
        """The next mono samples, any number. Audio between an `Again` and the next prompt is ignored."""
        if self._answer is None:
            return self._verdict
        self._input_check.push(np.array(samples, np.float32))
        blocks = self._front_end.push(samples)
        return self.feed_frames(blocks) if blocks else None

    def feed_frames(self, blocks: Iterable[Utterance | None]) -> Verdict | Again | None:
        """Like `feed`, for audio that a `FrontEnd` has been through, so that one recording can serve many claims."""
        return self._guarded(lambda: self._feed_frames(blocks))

    def feed_answer(self, answer: RecordedAnswer) -> Verdict | Again | None:
        """Like `feed` and then `pause`, for the whole answer of one candidate to the current prompt."""
        if self._answer is None:
            return self._verdict
        self._blocks += answer.blocks
        return self._guarded(lambda: self._end_answer(answer.segment, answer.speech_seconds))

    def pause(self) -> Verdict | Again:
        """This answer's recording has ended. Without a prompt, `Again` asks for more speech."""
        outcome = self._guarded(self._pause)
        return Again(prompt_ok=self._passed[-1:] == [True]) if outcome is None else outcome

    def finish(self) -> Verdict:
        """Nothing more will come. Still unsure is a rejection."""
        self.pause()
        return self._give_up() if self._verdict is None else self._verdict

    def fail(self, fault: str) -> Verdict:
        """The audio cannot be trusted, for the reason given. A verdict that has been reached stands."""
        if self._verdict is None:
            self._verdict = replace(self._decide(Reason.AUDIO_FAULT), detail=fault)
        return self._verdict

    def identify_command(self, samples: Samples) -> Verdict:
        """In place of `feed` and `finish`, for a whole spoken command. It may be brief, so it must open nothing."""
        self._guarded(partial(self._look_at_command, samples))
        return self._give_up() if self._verdict is None else self._verdict

    def _look_at_command(self, samples: Samples) -> Verdict | None:
        self._answer, blocks = None, [*self._front_end.push(samples), *self._front_end.drain()]
        self._blocks, parts = len(blocks), [frames for frames in blocks if frames is not None and frames is not HELD]
        if not parts or not (pieces := foreground([join(parts)])):
            return None
        command = pieces[0]
        if (fault := self._check(command)) is not None or command.speech_seconds < _MIN_COMMAND_SECONDS:
            return fault
        factor = float(np.interp(command.speech_seconds, _BRIEF_SECONDS, _BRIEF_RATE_FACTORS))
        self._bounds = self._bounds_at(min(factor * self._false_accept_rate, MAX_FALSE_ACCEPT_RATE))
        self._count(_in_looks(command))
        return self._first_verdict()

    def _likeliest(self, parts: Sequence[Utterance]) -> DigitModel:
        if len(self._names) == 1:
            return self._digits(0)
        if not self._needs_digits:
            return self._digits(_best(self._new_accumulator().add(join(parts)))[0])
        phonetic_features, models = join(parts).phonetic_features, map(self._digits, range(len(self._names)))
        return max(models, key=lambda model: model.likeness(phonetic_features))

    def _guarded(self, step: Callable[[], Verdict | Again | None]) -> Verdict | Again | None:
        try:
            return step() if self._verdict is None else self._verdict
        except BadSamplesError as error:
            return self.fail(str(error))
        except Exception:
            log.exception("scoring failed")
            return self._decide(Reason.ERROR)

    def _feed_frames(self, blocks: Iterable[Utterance | None]) -> Verdict | Again | None:
        if answer := self._answer:
            for frames in blocks:
                self._blocks += 1
                outcome = None
                if segment := answer.feed(frames):
                    outcome = self._look(segment)
                elif self._waiting and isinstance(answer, FreeSpeech) and answer.silence_seconds > _FAINT_PAUSE_SECONDS:
                    outcome = self._look_at_speech(patient=False)
                else:
                    self._accumulator.follow(answer.parts)
                if outcome is not None:
                    return outcome
        return None

    def _pause(self) -> Verdict | Again | None:
        if self._answer is None:
            return None
        if (outcome := self._feed_frames(self._front_end.drain())) is not None:
            return outcome
        self._front_end = self._new_front_end()
        return self._end_answer(self._answer.end(), self._answer.speech_seconds)

    def _end_answer(self, segment: Segment | None, speech_seconds: float) -> Verdict | Again | None:
        if segment and self._prompts:
            return self._look(segment)
        if not segment and not self._waiting and (fault := self._input_check.fault()):
            return self.fail(fault)
        if not self._prompts:
            outcome = self._look(segment) if segment else None
            outcome = self._look_at_speech(patient=False) if outcome is None else outcome
            self._earlier, self._stretches = self._counted, []
            return outcome
        self._speech_seconds += speech_seconds
        self._passed.append(False)
        return self._ask_again()

    def _check(self, speech: Utterance) -> Verdict | None:
        self._speech_check.push(speech.samples)
        if fault := self._speech_check.fault():
            return self.fail(fault)
        self._speech_seconds += speech.speech_seconds
        return None

    def _look(self, segment: Segment) -> Verdict | Again | None:
        if (fault := self._check(segment.utterance)) is not None:
            return fault
        if not self._prompts:
            self._stretches.append(segment.utterance)
            return self._look_at_speech(patient=True)
        self._answer = None
        self._passed.append(segment.prompt_ok)
        if not segment.prompt_ok:
            # Scored apart, only to reject a clear impostor without two more prompts.
            if not any(self._passed):
                self._score = _best(self._new_accumulator().add(segment.utterance))[1]
                if self._score < self._bounds.reject:
                    return self._decide(Reason.NO_MATCH)
            return self._ask_again()
        before = self._score if self._score is not None and any(self._passed[:-1]) else 0
        self._leader, self._score = _best(self._accumulator.add(segment.utterance))
        self._rising = self._score > max(before, 0)
        self._right_answers.append(segment.utterance.samples)
        return self._ask_again() if (verdict := self._verdict_on_score()) is None else verdict

    def _look_at_speech(self, *, patient: bool) -> Verdict | None:
        """Speech that has been scored stops counting if a louder talker follows it."""
        pieces = [*self._earlier, *foreground(self._stretches)]
        if len(pieces) < len(self._counted) or not all(map(operator.is_, pieces, self._counted)):
            self._accumulator, self._counted, self._looks, self._score = self._new_accumulator(), [], [], None
        enough = LOOK_SECONDS if patient else MIN_SPEECH_SECONDS
        scarce = sum(piece.speech_seconds for piece in pieces) < enough
        self._waiting = patient and (scarce or (self._speech_seconds < _FAINT_SPEECH_SECONDS and is_faint(pieces)))
        if not scarce:
            self._count(pieces)
            if not self._waiting and (verdict := self._first_verdict()) is not None:
                return verdict
        return self._give_up() if self._speech_seconds >= MAX_SPEECH_SECONDS else None

    def _count(self, pieces: list[Utterance]) -> None:
        self._looks += [_best(self._accumulator.add(piece)) for piece in pieces[len(self._counted) :]]
        self._counted, self._score = pieces, self._looks[-1][1]

    def _first_verdict(self) -> Verdict | None:
        """The one that the speech that counts would have brought with no wait."""
        seconds = np.cumsum([piece.speech_seconds for piece in self._counted])
        for look in compress(self._looks, seconds >= min(LOOK_SECONDS, seconds[-1])):
            self._leader, self._score = look
            if (verdict := self._verdict_on_score()) is not None:
                return verdict
        return None

    def _verdict_on_score(self) -> Verdict | None:
        assert self._score is not None
        if self._score < self._bounds.accept:
            return self._decide(Reason.NO_MATCH) if self._score < self._bounds.reject else None
        digits = "".join(compress(self._prompts, self._passed))
        take = Take(np.concatenate(self._right_answers), digits, "an accepted visit") if digits else None
        return self._decide(Reason.MATCH, self._names[self._leader], take)

    def _ask_again(self) -> Verdict | Again:
        self._answer = None
        allowed = MAX_PROMPTS if self._rising and self._passed[-1] else MAX_PROMPTS - 1
        return Again(self._passed[-1]) if len(self._prompts) < allowed else self._give_up()

    def _give_up(self) -> Verdict:
        if self._score is None:
            return self._decide(Reason.TOO_SHORT if self._total_speech_seconds() > _NOISE_SECONDS else Reason.NO_SPEECH)
        return self._decide(Reason.WRONG_PROMPT if self._prompts and not any(self._passed) else Reason.NO_MATCH)

    def _total_speech_seconds(self) -> float:
        return self._speech_seconds + (self._answer.speech_seconds if self._answer else 0)

    def _decide(self, reason: Reason, speaker: str | None = None, adaptation: Take | None = None) -> Verdict:
        prompt_ok = self._passed[:1] == [True] if self._prompts else None
        seconds = round(self._total_speech_seconds(), 2), round(self._blocks * BLOCK_SECONDS, 2)
        self._verdict = Verdict(reason, speaker, self._score, *seconds, prompt_ok, adaptation)
        self._speech_seconds, self._answer = self._total_speech_seconds(), None
        return self._verdict


def _in_looks(command: Utterance) -> list[Utterance]:
    """Pieces as long as those of a door, up to its limit. The last takes what is left over."""
    spoken = np.cumsum(command.speech[::STEP_HOPS]) * STEP_HOPS / HOPS_PER_SECOND
    seconds = min(spoken[-1], MAX_SPEECH_SECONDS)
    cuts = np.searchsorted(spoken, [*np.arange(LOOK_SECONDS, seconds - _MIN_COMMAND_SECONDS, LOOK_SECONDS)]) + 1
    edges = [0, *cuts, np.searchsorted(spoken, seconds, "right")]
    return [command.steps(range(*each)) for each in pairwise(edges)]


def _best(scores: Floats) -> tuple[int, float]:
    if not np.isfinite(scores).all():
        raise FloatingPointError("an expert gave a score that is not finite")
    leader = int(scores.argmax())
    return leader, float(scores[leader])
