"""The checks that new takes pass before they are stored (vetting). Stored takes are not vetted again."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np

from vfstream.audio.faults import find_fault
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import HOP, RATE, STEP_HOPS, Arrays, Floats
from vfstream.audio.utterance import Utterance
from vfstream.engine import enrolment
from vfstream.engine.enrolment import LINES, labels, refusal
from vfstream.engine.lines import Line
from vfstream.engine.outcome import Take
from vfstream.engine.voiceprint import Voiceprint
from vfstream.engine.voices import BUILT_IN_THRESHOLDS, Thresholds, refuse_mixed_voices
from vfstream.errors import EnrolAfreshError, EnrolmentError
from vfstream.scoring.channel import ChannelClassifier
from vfstream.scoring.ensemble import Ensemble
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE, MAX_FALSE_ACCEPT_RATE, System

MIN_FREE_SECONDS = 8.0

_MAX_CLIPPED = 0.03
_MIN_KINDS = 6.5
_MIN_ODDS = 1.5
_ONE_TAKE_MARGIN = 4.0
"""One take is refused for its channel only on more evidence than all of them together."""
_ANCHOR_SECONDS = 30
_COMPARED_STEPS = 500
_SAME_VOICE_RATE = 0.0001
_CLOSE_VOICE_RATE = 0.01


class VettingModels(NamedTuple):
    ensemble: Ensemble
    """Compares the takes' voices. The papers' systems borrow the built-in experts for it."""
    load: Callable[[str], Arrays]
    """Gives a shipped model's arrays by name."""
    thresholds: Thresholds = BUILT_IN_THRESHOLDS
    """Those that suit the ensemble."""


class Resemblance(NamedTuple):
    name: str
    same_voice: bool
    """Whether the voice passes as this member's; otherwise it only comes close."""


class Vetter:
    """Read-only, and shared between threads. A refusal is an `EnrolmentError`, with the take to blame if one is."""

    def __init__(self, tdnn: Tdnn, system: System, models: VettingModels) -> None:
        self._tdnn = tdnn
        self._system = system
        self._ensemble, self._thresholds = models.ensemble, models.thresholds
        self._channel = ChannelClassifier(models.load("channel"))

    def check(self, take: Take) -> Utterance:
        """What one take can show by itself."""
        return self._check(take)[0]

    def vet(self, takes: Sequence[Take]) -> tuple[list[Utterance], dict[int, Line]]:
        """Every check of a new enrolment. Returns each take's frames, and the lines of digits by their index."""
        enrolment.check_count(takes)
        utterances = self._check_together(takes, 0 if any(take.digits for take in takes) else MIN_FREE_SECONDS)
        lines = enrolment.find_digits(takes, utterances)
        _refuse_misread(takes, lines)
        return utterances, lines

    def prepare(self, takes: Sequence[Take]) -> list[Utterance]:
        """A new enrolment, vetted and ready to build a voiceprint from."""
        return enrolment.augmented(self._tdnn, *self.vet(takes))

    def anchor_takes(self, stored: Sequence[Take]) -> list[Take]:
        """The first of a person's takes, with which added ones are compared."""
        if stored[0].digits or self._system.needs_digits:
            return [take for take in stored if take.digits][:LINES]
        free = list(takewhile(lambda take: not take.digits, stored))
        ends = accumulate(len(take.samples) for take in free)
        return [take for take, end in zip(free, ends, strict=True) if end <= _ANCHOR_SECONDS * RATE] or free[:1]

    def check_addition(
        self, takes: Sequence[Take], stored: Sequence[Take], anchor: Voiceprint, cohort: Sequence[Voiceprint]
    ) -> None:
        """Takes to be added to the `stored` ones. Together they have to pass as `anchor`, as they would at a door."""
        enrolment.check_count([*takes, *stored])
        if self._system.needs_digits and not all(take.digits for take in takes):
            raise EnrolmentError("this system scores digits only, so it cannot check free speech: add lines of digits")
        utterances = self._check_together(takes, 0)
        stored, known = enrolment.usable(self._tdnn, stored)
        every = [*takes, *stored]
        lines = {i: line for i, line in enrolment.find_digits(every, utterances + known).items() if i < len(takes)}
        said = [lines[index].utterance if index in lines else whole for index, whole in enumerate(utterances)]

        def passes(parts: Sequence[Utterance], rate: float) -> bool:
            accumulator = self._system.accumulator([anchor.arrays], [other.arrays for other in cohort])
            return bool([accumulator.add(part)[0] for part in parts][-1] >= self._system.bounds(rate).accept)

        why = "not like the enrolled voice, so nothing was added; try closer to the microphone, or enrol afresh"
        if not passes(said, DEFAULT_FALSE_ACCEPT_RATE):
            raise EnrolAfreshError(f"{labels(takes)}: {why}")
        for take, utterance in zip(takes, said, strict=True):
            if not passes([utterance], MAX_FALSE_ACCEPT_RATE):
                raise refusal(take, "does not sound like the enrolled voice: record it again")
        _refuse_misread(every, lines)

    def resemblances(self, takes: Sequence[Take], members: Mapping[str, Voiceprint]) -> list[Resemblance]:
        """The members whom a door might take this voice for, the closest first."""
        digits_only = self._system.needs_digits
        if not (names := [name for name, member in members.items() if member.has_digits or not digits_only]):
            return []
        if digits_only:
            utterances = [enrolment.check(self._tdnn, take, vetted=True) for take in takes]
            sample = next(iter(enrolment.find_digits(takes, utterances).values())).utterance
        else:
            whole = enrolment.check(self._tdnn, max(takes, key=lambda take: len(take.samples)), vetted=True)
            sample = whole.steps(range(np.searchsorted(np.cumsum(whole.speech[::STEP_HOPS]), _COMPARED_STEPS)))
        scores = self._system.accumulator([members[name].arrays for name in names], []).add(sample)
        # The more members there are, the closer the closest is by chance.
        close_rate = max(_CLOSE_VOICE_RATE / np.sqrt(len(names)), DEFAULT_FALSE_ACCEPT_RATE)
        same, close = (self._system.bounds(rate).accept for rate in (_SAME_VOICE_RATE, close_rate))
        return [Resemblance(names[i], bool(scores[i] >= same)) for i in np.argsort(-scores) if scores[i] >= close]

    def _check(self, take: Take) -> tuple[Utterance, Floats]:
        """The channel comes before the speech, since a broken one can make speech seem too short or absent."""
        enrolment.check_form(take)
        if problem := find_fault(take.samples):
            raise refusal(take, problem)
        log_odds = self._channel.log_odds(take.samples)
        if cause := self._channel.fault(log_odds, _ONE_TAKE_MARGIN):
            raise refusal(take, cause)
        utterance = enrolment.check(self._tdnn, take)
        spoken = np.abs(utterance.samples.reshape(-1, HOP)[utterance.speech])
        if (clipped := np.mean(spoken > 0.98 * spoken.max())) > _MAX_CLIPPED:
            raise refusal(
                take, f"badly clipped ({clipped:.0%} of its speech): lower the microphone's gain or stand back"
            )
        return utterance, log_odds

    def _check_together(self, takes: Sequence[Take], needed_seconds: float) -> list[Utterance]:
        utterances, log_odds = zip(*map(self._check, takes), strict=True)
        seconds = [utterance.speech_seconds for utterance in utterances]
        if cause := self._channel.fault(np.average(log_odds, axis=0, weights=seconds)):
            raise EnrolmentError(f"{labels(takes)}: {cause}")
        if sum(seconds) < needed_seconds:
            raise EnrolmentError(
                f"{labels(takes)}: too short, with {sum(seconds):.1f} s of speech. "
                f"Enrolment needs {needed_seconds:.0f} s, and 24 s is best: speak for longer or add recordings"
            )
        _refuse_noise(takes, utterances)
        refuse_mixed_voices(self._ensemble, self._thresholds, takes, utterances)
        return list(utterances)


def _refuse_noise(takes: Sequence[Take], utterances: Sequence[Utterance]) -> None:
    """A bark or a motor can pass for speech for a moment, but speech moves through many more kinds of sound."""
    phonetic_features = np.concatenate(
        [utterance.phonetic_features[utterance.speech[::STEP_HOPS]] for utterance in utterances]
    )
    spread = np.cov(phonetic_features[:, 1:].T)
    if np.trace(spread) ** 2 / np.square(spread).sum() < _MIN_KINDS or np.median(phonetic_features[:, 0]) < _MIN_ODDS:
        raise EnrolmentError(
            f"{labels(takes)}: more noise than speech; record in a quieter place, close to the microphone"
        )


def _refuse_misread(takes: Sequence[Take], lines: Mapping[int, Line]) -> None:
    for index, line in sorted(lines.items(), key=lambda item: -item[1].misread_score):
        if line.is_misread:
            digits = takes[index].digits
            raise refusal(
                takes[index],
                f"disagrees with the other lines, most at the digit {digits[line.place]}: "
                f"record it again, saying exactly {' '.join(digits)}",
            )
