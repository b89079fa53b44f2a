"""From speech to each candidate's score: the `System` interface, and the default system behind it.

The default system projects each expert's vector, compares it with the candidates and their cohort, and calibrates
those cosines into one log likelihood ratio. The front end, the prompt check and stopping are the same for all systems.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np

from vfstream.audio.units import Arrays, Floats, Mask
from vfstream.engine.digits import unit
from vfstream.engine.experts import MEASURES, Expert, Quality
from vfstream.engine.frontend import Utterance
from vfstream.engine.outcome import Bounds, check_false_accept_rate

MAX_COHORT = 32
"""People of the site that a claim is compared with, so that its cost does not grow with the store."""
LOOK_SECONDS = 1.5
"""Free speech between two looks at the evidence."""

CALIBRATION_FORMAT = 1
REJECT_BELOW = -7.0
"""Odds of a thousand to one against. More speech all but never brings an owner back from there."""

_PROJECTION_ARRAYS = ("mean", "axes", "shrink")

Statistics = Mapping[str, Floats]
"""By expert."""

EVIDENCE = ("enrolled", "augmented", "sample_to_cohort", "person_to_cohort", "rival")
"""What each expert says of a sample and a person, all of it cosines. See `Ensemble.compare`."""
SETTING = ("digits", "cohort_weight")
"""Whether the person enrolled with digits, which every stranger then says too, and how large their cohort is."""
CONDITIONS = (*MEASURES, *(f"enrolled_{measure}" for measure in MEASURES[:2]), *SETTING)

_QUALITY = "quality"
_RIVAL_MARGIN = 0.15
_ADAPTATION_SHARE = 1 / 12
"""Of one take, against the enrolment's 1. Six takes hold a third of a voiceprint."""


class ScoreAccumulator(Protocol):
    """The evidence of one attempt."""

    def add(self, utterance: Utterance) -> Floats:
        """Count the next answer, or the next segment of free speech. Returns each candidate's score so far."""
        ...


class System(Protocol):
    """Experts, their fusion and their thresholds. Read-only, and shared between threads."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever voiceprints have to be rebuilt."""
        ...

    @property
    def min_speech_seconds(self) -> float:
        """Free speech to gather before the first look at the evidence."""
        ...

    @property
    def needs_digits(self) -> bool:
        """Whether it can score prompted digits only."""
        ...

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        """A voiceprint's arrays. The enrolment must outweigh the adaptation takes, however many those are."""
        ...

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> ScoreAccumulator:
        """Start an attempt. The `cohort` is people enrolled at the same site who are not candidates."""
        ...

    def bounds(self, false_accept_rate: float) -> Bounds:
        """Bounds that hold a whole visit to that rate, for one candidate. Equal bounds decide at the first look."""
        ...


def bounds_among(system: System, false_accept_rate: float, candidates: int) -> Bounds:
    """A stranger has one chance with each candidate, so the candidates share the rate."""
    return system.bounds(check_false_accept_rate(false_accept_rate) / max(candidates, 1))


@dataclass(frozen=True)
class Projection:
    """Where an expert's vectors are compared: centred, with the directions of rooms and microphones played down."""

    expert: str
    mean: Floats
    axes: Floats
    """Orthonormal rows."""
    shrink: Floats
    """The share of each axis that is taken out."""

    def apply(self, vector: Floats) -> Floats:
        centred = unit(vector) - self.mean
        return unit(centred - (self.axes @ centred * self.shrink) @ self.axes)


@dataclass(frozen=True)
class Calibration:
    """From the experts' evidence to one log likelihood ratio, and from a false accept rate to its threshold."""

    projections: list[Projection]
    weights: Floats
    """(evidence + 1, conditions + 1): each weight, and the offset, is linear in the conditions."""
    rates: Floats
    """False accept rates of a whole visit, rising."""
    thresholds: Floats
    signature: Floats
    """The ONNX model's embedding of a fixed signal; empty for the built-in experts alone."""
    basis: Floats
    """Tells the built-in models that it was fitted on from any others."""

    @classmethod
    def blank(cls, projections: list[Projection], signature: Floats, basis: Floats) -> "Calibration":
        """Without weights or thresholds yet."""
        return cls(projections, np.zeros(0), np.zeros(0), np.zeros(0), signature, basis)

    def score(self, evidence: Floats, conditions: Floats) -> Floats:
        """For each row, the natural log of how much likelier the owner makes this evidence than a stranger."""
        weights = conditions @ self.weights[:, 1:].T + self.weights[:, 0]
        scores: Floats = np.vecdot(evidence.reshape(len(evidence), -1), weights[:, 1:]) + weights[:, 0]
        return scores

    def bounds(self, false_accept_rate: float) -> Bounds:
        """Below the rates that were measured, the odds needed grow as fast as the rate falls."""
        wanted, known = np.log(false_accept_rate), np.log(self.rates)
        accept = float(np.interp(wanted, known, self.thresholds) + max(0, known[0] - wanted))
        return Bounds(min(REJECT_BELOW, accept), accept)

    def to_arrays(self) -> Arrays:
        arrays = {
            "format": np.array(CALIBRATION_FORMAT),
            "experts": np.array([projection.expert for projection in self.projections]),
        }
        for index, projection in enumerate(self.projections):
            arrays |= {f"{name}{index}": getattr(projection, name).astype(np.float16) for name in _PROJECTION_ARRAYS}
        return arrays | {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Calibration":
        if arrays["format"] != CALIBRATION_FORMAT:
            raise ValueError(f"its format is {arrays['format']}, and this release reads {CALIBRATION_FORMAT}")
        projections = [
            Projection(expert, *(arrays[f"{name}{index}"].astype(np.float32) for name in _PROJECTION_ARRAYS))
            for index, expert in enumerate(arrays["experts"].tolist())
        ]
        return cls(projections, *(np.asarray_chkfinite(arrays[field.name]) for field in fields(cls)[1:]))


@dataclass(frozen=True)
class Sample:
    """All of an attempt's speech, in constant size. It does not depend on the claim."""

    statistics: Statistics
    projected: Mapping[str, Floats]
    quality: Floats


class VoiceprintStack:
    """Voiceprints stacked for one matrix product. The first are the candidates, each scored against its cohort."""

    def __init__(self, people: Sequence[Arrays], in_cohort: Mask, experts: Sequence[str]) -> None:
        """`in_cohort` has a row for each candidate, and a column for each of the last people."""
        candidates, self.in_cohort, self.cohort_start = len(in_cohort), in_cohort, len(people) - in_cohort.shape[1]
        # The extra one shrinks the cohort's mean towards zero: one person says less about a site than nine.
        self.weights = (in_cohort / (in_cohort.sum(axis=1, keepdims=True) + 1)).astype(np.float32)
        enrolled = np.array([person["conditions"] for person in people[:candidates]])
        self.conditions = np.column_stack([enrolled, self.weights.sum(axis=1)])
        self.projected = {name: np.array([person[name] for person in people]) for name in experts}
        self.to_cohort = {
            name: np.vecdot(projected[:candidates, 1], self.weights @ projected[self.cohort_start :, 1])
            for name, projected in self.projected.items()
        }


class Ensemble:
    """The default system's experts together: the vectors of a sample and of an enrolment, and their comparison."""

    def __init__(self, experts: Mapping[str, Expert], projections: Sequence[Projection]) -> None:
        self.experts: dict[str, Expert] = {**experts, _QUALITY: Quality()}
        self.projections = {projection.expert: projection for projection in projections}

    def statistics(self, utterance: Utterance) -> Statistics:
        return {name: expert.statistics(utterance) for name, expert in self.experts.items()}

    def extend(self, sample: Sample | None, utterance: Utterance) -> Sample:
        return self.sample(total([self.statistics(utterance), *([sample.statistics] if sample else [])]))

    def sample(self, statistics: Statistics) -> Sample:
        vectors = {name: expert.vector(statistics[name]) for name, expert in self.experts.items()}
        projected = {name: projection.apply(vectors[name]) for name, projection in self.projections.items()}
        return Sample(statistics, projected, vectors[_QUALITY])

    def person(
        self, takes: Sequence[Sequence[Statistics]], learnt: Sequence[Sequence[Statistics]] = (), *, digits: bool
    ) -> Arrays:
        """From the statistics of each take and then of its augmentations. Each expert keeps two directions."""
        versions = [self.sample(total(version)) for version in zip(*takes, strict=True)]
        later = [self.sample(total(version)) for version in zip(*learnt, strict=True)]
        arrays = {"conditions": np.array([*versions[0].quality[:2], digits], np.float32)}
        for name in self.projections:
            projected = np.array([version.projected[name] for version in versions])
            if later:
                weight = len(learnt) * _ADAPTATION_SHARE
                projected += weight * np.array([version.projected[name] for version in later])
            arrays[name] = unit(np.array([projected[0], projected[0] + projected.sum(axis=0)]))
        return arrays

    def stack(self, people: Sequence[Arrays], in_cohort: Mask) -> VoiceprintStack:
        return VoiceprintStack(people, in_cohort, list(self.projections))

    def compare(self, sample: Sample, stack: VoiceprintStack) -> tuple[Floats, Floats]:
        """For each candidate: each expert's `EVIDENCE`, and the `CONDITIONS` that it was gathered in.

        The sample is compared with the enrolment as recorded, and with its augmentations. The cohort, the site's other
        people, shares its room, microphone and language, so it tells how much of that any stranger would score.
        A member who comes close to the claimed person is a rival.
        """
        count = len(stack.in_cohort)
        evidence = np.empty((count, len(self.projections), len(EVIDENCE)), np.float32)
        for index, (name, projected) in enumerate(stack.projected.items()):
            cosines, own = projected @ sample.projected[name], evidence[:, index]
            cohort = cosines[stack.cohort_start :, 1]
            own[:, :2] = cosines[:count]
            own[:, 2], own[:, 3] = stack.weights @ cohort, stack.to_cohort[name]
            own[:, 4] = ((cohort - own[:, 1:2] + _RIVAL_MARGIN) * stack.in_cohort).max(axis=1, initial=0)
        return evidence, np.concatenate([sample.quality[None].repeat(count, axis=0), stack.conditions], axis=1)


def total(parts: Sequence[Statistics]) -> Statistics:
    return {name: sum((part[name] for part in parts[1:]), first) for name, first in parts[0].items()}


@dataclass(frozen=True)
class FusedSystem:
    """The default system: every expert, fused into one calibrated score."""

    ensemble: Ensemble
    calibration: Calibration
    fingerprint: str
    min_speech_seconds = LOOK_SECONDS
    needs_digits = False

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        digits = any(take.spans for take in enrolment)
        return self.ensemble.person(self._versions(enrolment), self._versions(adaptation), digits=digits)

    def _versions(self, takes: Sequence[Utterance]) -> list[list[Statistics]]:
        return [[self.ensemble.statistics(version) for version in (take, *take.augmentations)] for take in takes]

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> "FusedAccumulator":
        """Fellow candidates fill up a cohort that is too small."""
        people = np.arange(len(candidates) + len(cohort))
        in_cohort = people[-MAX_COHORT - 1 :] != people[: len(candidates), None]
        return FusedAccumulator(self, self.ensemble.stack([*candidates, *cohort], in_cohort))

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.calibration.bounds(false_accept_rate)


class FusedAccumulator:
    """Adds up the experts' statistics, not the scores: answers in one place share their errors."""

    def __init__(self, system: FusedSystem, stack: VoiceprintStack) -> None:
        self._system, self._stack = system, stack
        self._sample: Sample | None = None

    def add(self, utterance: Utterance) -> Floats:
        ensemble = self._system.ensemble
        self._sample = ensemble.extend(self._sample, utterance)
        return self._system.calibration.score(*ensemble.compare(self._sample, self._stack))
