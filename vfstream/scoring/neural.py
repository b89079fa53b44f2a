"""From speech to each candidate's score: the `System` interface, and the default system behind it.

The default system embeds the speech, compares it with the candidates and their cohort, and scales those cosines into
one log likelihood ratio. The front end, the prompt check and stopping are the same for all systems.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vfstream.audio.augmentation import change_speed
from vfstream.audio.filterbank import Filterbank
from vfstream.audio.units import HOP, STEP_HOPS, Arrays, Floats, Mask
from vfstream.audio.utterance import Utterance
from vfstream.scoring.calibration import Calibration, Evidence, Projection
from vfstream.scoring.channel import ChannelClassifier
from vfstream.scoring.experts import Expert, contrast, unit
from vfstream.scoring.system import (
    LOOK_SECONDS,
    MAX_COHORT,
    Bounds,
)

Statistics = Mapping[str, Floats]
"""By expert."""

_SPEEDS = (0.8, 1.25)
"""An enrolment played at these is other voices, with the person's own words, room and microphone."""
_OWN_EVIDENCE = ("self_similarity", "novelty", "fault_odds")
ADAPTATION_SHARE = 1 / 12
"""Of one take, against the enrolment's 1. Six takes hold a third of a voiceprint."""


def total(parts: Sequence[Statistics]) -> Statistics:
    return {name: sum((part[name] for part in parts[1:]), first) for name, first in parts[0].items()}


def at_speed(utterance: Utterance, speed: float) -> Utterance:
    """As another voice, without phonetic features or spans."""
    samples = change_speed(utterance.samples, speed)
    hops = len(samples) // (STEP_HOPS * HOP) * STEP_HOPS
    samples = samples[: hops * HOP]
    return Utterance(samples, utterance.speech[(np.arange(hops) * speed).astype(np.intp)], Filterbank().push(samples))


class Sample(NamedTuple):
    """Speech as the default system compares it."""

    embedding: Floats
    novelty: float
    contrast: float


class Ensemble:
    """The default system's experts together. The cosine of two embeddings is the mean of the experts' cosines."""

    def __init__(self, experts: Mapping[str, Expert], projections: Sequence[Projection]) -> None:
        self.experts = dict(experts)
        self.projections = {projection.expert: projection for projection in projections}

    def statistics(self, utterance: Utterance) -> Statistics:
        return {name: utterance.once(expert.statistics) for name, expert in self.experts.items()}

    def embed(self, parts: Sequence[Statistics]) -> Floats:
        """One unit vector for several utterances."""
        summed = total(parts)
        vectors = [self.projections[name].apply(expert.vector(summed[name])) for name, expert in self.experts.items()]
        return unit(np.concatenate(vectors))

    def sample(self, utterances: Sequence[Utterance]) -> Sample:
        parts = list(map(self.statistics, utterances))
        summed = total(parts)
        novelty = [self.projections[name].novelty(e.vector(summed[name])) for name, e in self.experts.items()]
        contrasts, seconds = zip(*((one.once(contrast), one.speech_seconds) for one in utterances), strict=True)
        return Sample(self.embed(parts), float(np.mean(novelty)), float(np.average(contrasts, weights=seconds)))

    def versions(self, takes: Sequence[Utterance]) -> list[Statistics]:
        """Of the takes as recorded, and of each augmentation."""
        versions = zip(*((take, *take.augmentations) for take in takes), strict=True)
        return [total(list(map(self.statistics, version))) for version in versions]

    def other_voices(self, takes: Sequence[Utterance]) -> list[Statistics]:
        """Of the longest take at other speeds."""
        take = max(takes, key=lambda take: take.speech_seconds)
        return [self.statistics(at_speed(take, speed)) for speed in _SPEEDS]

    def voiceprint(self, takes: Sequence[Utterance], channel: ChannelClassifier, learnt: Floats | float = 0) -> Arrays:
        """`learnt` is added to the versions' embeddings. The rows of `embeddings` are their centre, and then each."""
        enrolled = np.array([self.embed([version]) for version in self.versions(takes)])
        others = np.array([self.embed([voice]) for voice in self.other_voices(takes)])
        adapted, recorded = unit(enrolled + learnt), self.sample(takes)
        return {
            "embeddings": np.vstack([_centre(adapted), adapted]),
            "self_similarity": np.asarray(np.mean(others @ _centre(enrolled))),
            "novelty": np.asarray(recorded.novelty, np.float32),
            "fault_odds": np.asarray(channel.fault_odds(takes), np.float32),
            "contrast": np.asarray(recorded.contrast, np.float32),
        }


def _centre(versions: Floats) -> Floats:
    return unit(versions[0] + versions.sum(axis=0))


class VoiceprintStack:
    """Voiceprints stacked for one matrix product. The first are the candidates, each scored against its cohort."""

    def __init__(self, people: Sequence[Arrays], in_cohort: Mask) -> None:
        """`in_cohort` has a row for each candidate, and a column for each of the last people."""
        candidates, cohort = people[: len(in_cohort)], people[len(people) - in_cohort.shape[1] :]
        self._own = {name: np.array([person[name] for person in candidates]) for name in _OWN_EVIDENCE}
        self._contrast = np.array([person["contrast"] for person in candidates])
        self._embeddings = np.array([person["embeddings"] for person in candidates])
        self._in_cohort, self._cohort = in_cohort, np.array([person["embeddings"][0] for person in cohort])
        # The extra one shrinks the cohort's mean towards zero: one person says less about a site than nine.
        self._weights = (in_cohort / (in_cohort.sum(axis=1, keepdims=True) + 1)).astype(np.float32)
        self._cohort_weight = self._weights.sum(axis=1)
        self._person_to_cohort = np.vecdot(self._embeddings[:, 0], self._weights @ self._cohort)

    def compare(self, sample: Sample) -> Evidence:
        cosines, cohort = self._embeddings @ sample.embedding, self._cohort @ sample.embedding
        return Evidence(
            centre=cosines[:, 0],
            versions=cosines[:, 1:],
            cohort=(self._weights @ cohort + self._person_to_cohort) / 2,
            cohort_weight=self._cohort_weight,
            rival=np.where(self._in_cohort, cohort, -1).max(axis=1),
            sample_novelty=np.full(len(cosines), sample.novelty, np.float32),
            lost_contrast=self._contrast - sample.contrast,
            **self._own,
        )


@dataclass(frozen=True)
class FusedSystem:
    """The default system: every expert, fused into one calibrated score."""

    ensemble: Ensemble
    channel: ChannelClassifier
    calibration: Calibration
    fingerprint: str
    min_speech_seconds = LOOK_SECONDS
    needs_digits = False

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        ensemble = self.ensemble
        learnt: Floats | float = 0
        if adaptation:
            later = np.array([ensemble.embed([version]) for version in ensemble.versions(adaptation)])
            learnt = len(adaptation) * ADAPTATION_SHARE * later
        return ensemble.voiceprint(enrolment, self.channel, learnt)

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> "FusedAccumulator":
        """Fellow candidates fill up a cohort that is too small."""
        people = np.arange(len(candidates) + len(cohort))
        in_cohort = people[-MAX_COHORT - 1 :] != people[: len(candidates), None]
        return FusedAccumulator(self, VoiceprintStack([*candidates, *cohort], in_cohort))

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.calibration.scale.bounds(false_accept_rate)


class FusedAccumulator:
    """Adds up the experts' statistics, not the scores: answers in one place share their errors."""

    def __init__(self, system: FusedSystem, stack: VoiceprintStack) -> None:
        self._system, self._stack = system, stack
        self._utterances: list[Utterance] = []

    def follow(self, parts: Sequence[Utterance]) -> None:
        """The network needs the mean of the whole answer first."""

    def add(self, utterance: Utterance) -> Floats:
        self._utterances.append(utterance)
        return self._system.calibration.score(self._stack.compare(self._system.ensemble.sample(self._utterances)))
