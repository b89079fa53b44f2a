"""The engine: shared models, from which voiceprints, attempts and watches are made."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import RATE, Arrays
from vfstream.audio.utterance import Utterance
from vfstream.engine import enrolment
from vfstream.engine.adaptation import MAX_ADAPTATION_TAKES, learnt
from vfstream.engine.alignment import digit_model
from vfstream.engine.attempt import AttemptScorer, Comparison
from vfstream.engine.free_speech import FreeSpeechScorer
from vfstream.engine.outcome import Take
from vfstream.engine.prompted import PromptedScorer
from vfstream.engine.vetting import Vetter, VettingModels
from vfstream.engine.voiceprint import Voiceprint
from vfstream.engine.watch import WatchScorer
from vfstream.errors import EnrolmentError, VfstreamError
from vfstream.scoring.system import DEFAULT_FALSE_ACCEPT_RATE, MAX_COHORT, System

__all__ = ["DEFAULT_FALSE_ACCEPT_RATE", "MAX_ADAPTATION_TAKES", "MAX_COHORT", "Engine"]

_RECIPE = 7
"""Raise it when a change of code gives the same recordings another voiceprint."""


class Engine:
    """Read-only, and shared between threads."""

    def __init__(self, tdnn: Arrays, system: System, vetting: VettingModels) -> None:
        self.tdnn = Tdnn(tdnn)
        self.system = system
        self.vetter = Vetter(self.tdnn, system, vetting)
        digest = hashlib.sha256(f"{_RECIPE} {system.fingerprint}".encode() + tdnn["weight_out"].tobytes())
        self.fingerprint = digest.hexdigest()[:32]
        """A voiceprint made under another fingerprint has to be rebuilt."""

    def check(self, take: Take) -> float:
        """The seconds of speech in a take. Raises `EnrolmentError` if it is unfit to enrol."""
        return self.vetter.check(take).speech_seconds

    def enrol(self, takes: Sequence[Take], adaptation: Sequence[Take] = (), *, vetted: bool = False) -> Voiceprint:
        """Raises `EnrolmentError`, naming the take to blame if there is one.

        Takes that were `vetted` before are not compared with each other again, so new models lock nobody out.
        `adaptation.py` says which adaptation takes count.
        """
        utterances = enrolment.prepare_stored(self.tdnn, takes) if vetted else self.vetter.prepare(takes)
        anchor = self._build(utterances, [])
        later = learnt(self.tdnn, self.system, utterances, anchor, adaptation[-MAX_ADAPTATION_TAKES:])
        return self._build(utterances, later) if later else anchor

    def attempt(
        self,
        candidates: Mapping[str, Voiceprint],
        cohort: Sequence[Voiceprint] = (),
        *,
        prompt: str | None = None,
        rate: int = RATE,
        false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE,
        uniform: bool = False,
    ) -> AttemptScorer:
        """One candidate is a claim, and several an identification. The `cohort` is the site's other people."""
        comparison = Comparison(self.system, dict(candidates), cohort[:MAX_COHORT], false_accept_rate, uniform)
        if prompt is not None:
            return PromptedScorer(self.tdnn, comparison, rate, prompt)
        self._allow_free_speech()
        return FreeSpeechScorer(self.tdnn, comparison, rate)

    def watch(
        self,
        candidates: Mapping[str, Voiceprint],
        cohort: Sequence[Voiceprint] = (),
        *,
        rate: int = RATE,
        false_accept_rate: float = DEFAULT_FALSE_ACCEPT_RATE,
    ) -> WatchScorer:
        self._allow_free_speech()
        comparison = Comparison(self.system, dict(candidates), cohort[:MAX_COHORT], false_accept_rate)
        return WatchScorer(self.tdnn, comparison, rate)

    def _allow_free_speech(self) -> None:
        if self.system.needs_digits:
            raise VfstreamError("this system scores prompted digits only: give a prompt, or choose another system")

    def _build(self, utterances: Sequence[Utterance], later: Sequence[Utterance]) -> Voiceprint:
        arrays = dict(self.system.enrol(utterances, later))
        if lines := [utterance for utterance in (*utterances, *later) if utterance.spans]:
            arrays |= digit_model(lines).to_arrays()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise EnrolmentError("a model gave values that are not finite, so nothing was stored")
        return Voiceprint(arrays)
