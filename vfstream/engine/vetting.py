"""The checks that new takes pass before they are stored. Stored takes are never checked again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import Arrays
from vfstream.engine import enrolment
from vfstream.engine.frontend import Tdnn, Utterance
from vfstream.engine.outcome import DEFAULT_FALSE_ACCEPT_RATE, Take
from vfstream.engine.scoring import Ensemble, System
from vfstream.engine.voiceprint import Voiceprint


class VettingModels(NamedTuple):
    ensemble: Ensemble
    """Compares the takes' voices. The papers' systems borrow the built-in experts for it."""
    load: Callable[[str], Arrays]
    """Gives a shipped model's arrays by name."""


class Resemblance(NamedTuple):
    name: str
    same_voice: bool
    """Whether the voice passes as this member's; otherwise it only comes close."""


class Vetter:
    """Read-only, and shared between threads. A refusal is an `EnrolmentError`, with the take to blame if one is."""

    def __init__(self, tdnn: Tdnn, system: System, models: VettingModels) -> None:
        self._tdnn = tdnn
        self._system = system
        self._models = models

    def check(self, take: Take) -> Utterance:
        """What one take can show by itself."""
        return enrolment.check(self._tdnn, take)

    def prepare(self, takes: Sequence[Take]) -> list[Utterance]:
        """A new enrolment, ready to build a voiceprint from."""
        utterances = enrolment.prepare(self._tdnn, takes, vetted=False)
        enrolment.refuse_other_voices(self._system, takes, utterances)
        enrolment.refuse_slips(takes, utterances)
        return utterances

    def check_addition(
        self, takes: Sequence[Take], stored: Sequence[Take], anchor: Voiceprint, cohort: Sequence[Voiceprint]
    ) -> None:
        """Takes to be added to the `stored` ones, of which `anchor` is the voiceprint."""
        utterances = enrolment.prepare(self._tdnn, [*stored, *takes], vetted=True)[len(stored) :]
        for take, utterance in zip(takes, utterances, strict=True):
            self.check(take)
            score = self._system.accumulator([anchor.arrays], [other.arrays for other in cohort]).add(utterance)[0]
            if not score >= self._system.bounds(DEFAULT_FALSE_ACCEPT_RATE).accept:
                raise enrolment.refusal(take, "does not sound like the voice that is enrolled")

    def resemblances(self, takes: Sequence[Take], members: Mapping[str, Voiceprint]) -> list[Resemblance]:
        """The members whom a door might take this voice for, the closest first."""
        if not members or self._system.needs_digits:
            return []
        utterance = replace(enrolment.check(self._tdnn, takes[0], vetted=True), augmentations=())
        scores = self._system.accumulator([member.arrays for member in members.values()], []).add(utterance)
        accept, names = self._system.bounds(DEFAULT_FALSE_ACCEPT_RATE).accept, list(members)
        return [Resemblance(names[index], True) for index in np.argsort(-scores) if scores[index] >= accept]
