"""The engine: shared models, from which voiceprints, attempts and watches are made."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import RATE, Arrays
from vfstream.engine import enrolment
from vfstream.engine.alignment import digit_model
from vfstream.engine.answers import DigitAnswer
from vfstream.engine.attempt import Attempt
from vfstream.engine.digits import DigitModel
from vfstream.engine.frontend import hear_whole
from vfstream.engine.outcome import DEFAULT_FALSE_ACCEPT_RATE, Take
from vfstream.engine.system import MAX_COHORT, System
from vfstream.engine.utterance import Utterance
from vfstream.engine.voiceprint import Voiceprint
from vfstream.engine.watch import Watch
from vfstream.errors import EnrolmentError, VfstreamError

__all__ = ["DEFAULT_FALSE_ACCEPT_RATE", "MAX_ADAPTATION_TAKES", "MAX_COHORT", "Engine"]

MAX_ADAPTATION_TAKES = 6

_RECIPE = 1
"""Raise it when a change of code gives the same recordings another voiceprint."""


class Engine:
    """Read-only, and shared between threads."""

    def __init__(self, sounds: Arrays, system: System) -> None:
        self.sounds = Tdnn(sounds)
        self.system = system
        digest = hashlib.sha256(f"{_RECIPE} {system.fingerprint}".encode() + sounds["weight_out"].tobytes())
        self.fingerprint = digest.hexdigest()[:32]
        """A voiceprint made under another fingerprint has to be rebuilt."""

    def check(self, take: Take) -> float:
        """The seconds of speech in a take. Raises `EnrolmentError` if it is unfit to enrol."""
        return enrolment.check(self.sounds, take).speech_seconds

    def enrol(self, takes: Sequence[Take], adaptation: Sequence[Take] = (), *, vetted: bool = False) -> Voiceprint:
        """Raises `EnrolmentError`, naming the take to blame if there is one.

        Takes that were `vetted` before are not compared with each other again, so new models lock nobody out.

        An adaptation take counts only if the enrolment alone would accept it. So no chain of small steps can
        carry the voiceprint away to another voice.
        """
        heard = enrolment.prepare(self.sounds, takes, vetted=vetted)
        if not vetted:
            enrolment.refuse_other_voices(self.system, takes, heard)
            enrolment.refuse_slips(takes, heard)
        anchor = self._build(heard, [])
        learnt = list(self._anchored(anchor, adaptation[-MAX_ADAPTATION_TAKES:]))
        return self._build(heard, learnt) if learnt else anchor

    def attempt(
        self,
        candidates: Mapping[str, Voiceprint],
        others: Sequence[Voiceprint] = (),
        *,
        prompt: str | None = None,
        rate: int = RATE,
        false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE,
    ) -> Attempt:
        """One candidate is a claim, and several an identification. `others` are the site's other people."""
        if prompt is None:
            self._allow_free_speech()
        return Attempt(self.sounds, self.system, candidates, others[:MAX_COHORT], prompt, rate, false_accept_rate)

    def watch(
        self,
        candidates: Mapping[str, Voiceprint],
        others: Sequence[Voiceprint] = (),
        *,
        rate: int = RATE,
        false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE,
    ) -> Watch:
        self._allow_free_speech()
        return Watch(self.sounds, self.system, candidates, others[:MAX_COHORT], rate, false_accept_rate)

    def _allow_free_speech(self) -> None:
        if self.system.needs_digits:
            raise VfstreamError("this system scores prompted digits only: give a prompt, or choose another system")

    def _build(self, heard: Sequence[Utterance], learnt: Sequence[Utterance]) -> Voiceprint:
        arrays = dict(self.system.enrol(heard, learnt))
        if strings := [utterance for utterance in (*heard, *learnt) if utterance.spans]:
            arrays |= digit_model(strings).to_arrays()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise EnrolmentError("a model gave values that are not finite, so nothing was stored")
        return Voiceprint(arrays)

    def _anchored(self, anchor: Voiceprint, takes: Sequence[Take]) -> Iterator[Utterance]:
        needed = self.system.bounds(DEFAULT_FALSE_ACCEPT_RATE).accept
        for seed, take in enumerate(takes if anchor.has_digits else ()):
            answer = DigitAnswer(take.digits, lambda _: DigitModel.from_arrays(anchor.arrays))
            whole = hear_whole(self.sounds, take.samples)
            said = answer.hear(whole) or answer.end()
            if said and said.prompt_ok and self.system.tally([anchor.arrays], []).add(said.utterance)[0] >= needed:
                yield enrolment.with_copies(self.sounds, said.utterance, seed)
