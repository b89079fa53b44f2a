"""The first paper's system at a door: `--system cohort`, and with the small network beside its streams, `--model none`.

A score is how well the speech fits the claimed person, less how well it would fit a stranger. The cohort that tells the
second is the site's other people, and the person's own enrolment at other speeds: other voices that say the same words
in the same room, to the same microphone.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vfstream.audio.features import FEATURES
from vfstream.audio.units import STEP_HOPS, Arrays, Floats, Mask
from vfstream.audio.utterance import Utterance, join
from vfstream.errors import EnrolmentError
from vfstream.scoring.calibration import Projection, Scale
from vfstream.scoring.experts import Expert, unit
from vfstream.scoring.neural import ADAPTATION_SHARE, Ensemble, Statistics, at_speed, total
from vfstream.scoring.streams import RunningStatistics, StreamExpert, columns, stream_features
from vfstream.scoring.system import LOOK_SECONDS, MAX_COHORT, Bounds

NETWORK = "small"
FORMAT = 3
"""Of its files. The default system's calibrations have the lower numbers."""

_WEIGHTS = {"macv": 0.5}
"""Against 1 for any other expert."""
_SPEEDS = (0.86, 1.16)
_PIECES = 3
_PIECE_SECONDS = 6

_COHORT_WEIGHT = 0.25
_STEADINESS_WEIGHT = 0.35
_LEAST_STEADINESS = 0.3
_RIVAL_MARGIN = 0.1
_RIVAL_WEIGHT = 0.6
_OPINION_SLOPE = 4
# What healthy audio stays under, and the weight of any excess.
_USUAL_SITE = 0.2
_USUAL_LIKENESS = 0.12
_USUAL_SHIFT, _SHIFT_WEIGHT = 1.5, 0.4
_USUAL_SKEW, _SKEW_WEIGHT = 0.75, 0.6

_QUIET_DB, _MARGIN_A_DB = 25, 0.006
_STREAMS_ALONE = 1.5
"""Times that margin, without the network: it follows a room less than the streams do."""
_SPEECH_BANDS = slice(10, 60)


FUSIONS = ("concatenation", "opinion", "joint")
COMBINATIONS = ("mfcc+macv", "mfcc+cms", "cms+macv", "mfcc+macv+cms")


@dataclass(frozen=True)
class Recipe:
    """Which features, and how they are fused."""

    fusion: str
    """One of `FUSIONS`, or "single" for a feature by itself."""
    features: str

    @property
    def name(self) -> str:
        return f"{self.fusion}:{self.features}"

    @property
    def modalities(self) -> list[str]:
        return [self.features] if self.fusion == "concatenation" else self.features.split("+")


RECIPES = (
    *(Recipe("single", feature) for feature in FEATURES),
    *(Recipe(fusion, features) for fusion in FUSIONS for features in COMBINATIONS),
)
MODALITIES = (*FEATURES, *COMBINATIONS)
BUILT_IN = Recipe("joint", f"mfcc+macv+cms+{NETWORK}")
"""The experts of `--model none`."""


@dataclass(frozen=True)
class CohortCalibration:
    """All that is fitted to data for one recipe. A file holds those of one recipe or of several."""

    recipe: Recipe
    ubms: Mapping[str, Floats]
    projections: list[Projection]
    usual_cepstra: Floats
    """See `channel_penalty`."""
    scale: Scale
    basis: Floats
    """Tells the small network that it was fitted on from any other."""

    def to_arrays(self) -> Arrays:
        arrays = {"format": np.array(FORMAT), "usual_cepstra": self.usual_cepstra, "basis": self.basis}
        arrays |= {f"ubm:{modality}": ubm for modality, ubm in self.ubms.items()}
        for p in self.projections:
            arrays[f"projection:{p.expert}"] = np.vstack([p.mean, p.axes]).astype(np.float16)
            arrays[f"shrink:{p.expert}"] = np.append(p.shrink, p.length).astype(np.float32)
        return arrays | {self._prefix(self.recipe) + name: array for name, array in self.scale.to_arrays().items()}

    @classmethod
    def from_arrays(cls, recipe: Recipe, arrays: Arrays) -> "CohortCalibration":
        def read(name: str) -> Floats:
            return np.asarray_chkfinite(arrays[name], np.float32)

        if arrays["format"] != FORMAT:
            raise ValueError(f"its format is {arrays['format']}, and this system reads {FORMAT}")
        ubms = {name: read(f"ubm:{name}") for name in recipe.modalities if name != NETWORK}
        projections = []
        for name in recipe.modalities:
            rows, shrink = read(f"projection:{name}"), read(f"shrink:{name}")
            projections.append(Projection(name, rows[0], rows[1:], shrink[:-1], float(shrink[-1])))
        prefix = cls._prefix(recipe)
        scale = Scale.from_arrays({k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)})
        return cls(recipe, ubms, projections, read("usual_cepstra"), scale, arrays["basis"])

    @staticmethod
    def _prefix(recipe: Recipe) -> str:
        return "" if recipe == BUILT_IN else f"{recipe.name}:"


def channel_penalty(cepstra: Floats, usual: Floats) -> float:
    """For an enrolment whose MFCC are unlike any voice's through a healthy microphone. All voices are then alike.

    `usual` is the training speech's mean, and then the matrices that whiten its utterances' means and its frames.
    An echo or a notch shifts the mean. Aliasing or a muffled microphone takes the variance out of some directions.
    """
    between, within = np.split(usual[1:], 2)
    shift = np.sqrt(np.mean(np.square((cepstra.mean(axis=0) - usual[0]) @ between)))
    skew = np.log(np.linalg.eigvalsh(np.cov((cepstra @ within).T)).clip(min=1e-6)).std()
    return float(_SHIFT_WEIGHT * max(shift - _USUAL_SHIFT, 0) + _SKEW_WEIGHT * max(skew - _USUAL_SKEW, 0))


def room_margin(enrolment: Sequence[Utterance]) -> float:
    """For an enrolment whose pauses are filled with noise or echoes, which every voice in that room shares.

    Real rooms make voices more alike than simulated ones do, so the thresholds are fitted without this margin.
    """
    levels = [take.energies[:, _SPEECH_BANDS].sum(axis=1) + 1e-20 for take in enrolment]
    ratios = [own[take.speech].mean() / np.quantile(own, 0.1) for own, take in zip(levels, enrolment, strict=True)]
    return float(_MARGIN_A_DB * np.maximum(_QUIET_DB - 10 * np.log10(ratios), 0).mean())


class Evidence(NamedTuple):
    """Cosines, as (experts, candidates, ...). The first four are the sample's."""

    versions: Floats
    """To the centre of the enrolment and its augmentations, and then to each of those."""
    other_speeds: Floats
    cohort: Floats
    """(experts, 1, cohort), to the site's people."""
    site: Floats
    """The mean of the sample's and the candidate's cosines to the candidate's cohort."""
    steadiness: Floats
    """Between pieces of the enrolment. What a language or a channel adds to all voices raises it too."""
    likeness: Floats
    """Between the slow enrolment and the fast one, which a healthy channel keeps well apart."""


def normalised(e: Evidence, in_cohort: Mask) -> Floats:
    """For each row of the evidence, the claim's similarity less what a stranger would have of it."""
    centre = e.versions[..., 0]
    rival = np.where(in_cohort, e.cohort, -1).max(axis=-1)
    scores: Floats = (
        (centre + e.versions[..., 1:].max(axis=-1)) / 2
        - _COHORT_WEIGHT * e.other_speeds
        - _STEADINESS_WEIGHT * np.maximum(e.steadiness, _LEAST_STEADINESS)
        - _RIVAL_WEIGHT * np.maximum(rival - centre + _RIVAL_MARGIN, 0)
        - np.maximum(e.site - _USUAL_SITE, 0)
        - np.maximum(e.likeness - _USUAL_LIKENESS, 0)
    )
    return scores


def fuse(recipe: Recipe, evidence: Evidence, in_cohort: Mask, penalties: Floats) -> Floats:
    """Joint fusion weighs the experts' evidence before the cohort normalises it, and opinion fusion after."""
    weights = np.array([_WEIGHTS.get(name, 1) for name in recipe.modalities], np.float32)
    weights /= weights.sum()
    if recipe.fusion == "opinion":
        return weights @ np.tanh(_OPINION_SLOPE * normalised(evidence, in_cohort)) / _OPINION_SLOPE - penalties
    joint = Evidence(*((weights @ term.reshape(len(term), -1)).reshape(term.shape[1:]) for term in evidence))
    return normalised(joint, in_cohort) - penalties


class CohortStack:
    """The candidates' voiceprints and their cohort's, stacked for a matrix product with each expert."""

    def __init__(self, experts: Sequence[str], candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> None:
        """Fellow candidates fill up a cohort that is too small."""
        people, first = [*candidates, *cohort], max(len(candidates) + len(cohort) - MAX_COHORT - 1, 0)
        self.in_cohort: Mask = np.arange(first, len(people)) != np.arange(len(candidates))[:, None]
        self.penalties = np.array([person["penalty"] for person in candidates])
        self.margins = np.array([person["margin"] for person in candidates])
        # The extra one shrinks the cohort's mean towards zero: one person says less about a site than nine.
        self._shares = (self.in_cohort / (self.in_cohort.sum(axis=1, keepdims=True) + 1)).astype(np.float32)
        self._own = [np.array([person[name] for person in candidates]) for name in experts]
        self._cohort = [np.array([person[name][1] for person in people[first:]]) for name in experts]
        self._steadiness, self._likeness = np.array([[p[f"{name}:own"] for p in candidates] for name in experts]).T
        self._to_cohort = np.array(
            [np.vecdot(own[:, 1], self._shares @ rest) for own, rest in zip(self._own, self._cohort, strict=True)]
        )

    def compare(self, vectors: Sequence[Floats]) -> Evidence:
        own, cohort = (
            np.array([rows @ vector for rows, vector in zip(stack, vectors, strict=True)])
            for stack in (self._own, self._cohort)
        )
        site = (cohort @ self._shares.T + self._to_cohort) / 2
        return Evidence(own[..., 1:], own[..., 0], cohort[:, None], site, self._steadiness.T, self._likeness.T)


def split(ensemble: Ensemble, parts: Sequence[Statistics]) -> list[Floats]:
    """Each expert's unit vector for several utterances."""
    ends = np.cumsum([len(ensemble.projections[name].mean) for name in ensemble.experts])
    return np.split(ensemble.embed(parts) * np.float32(np.sqrt(len(ends))), ends[:-1])


def voiceprint(
    ensemble: Ensemble, usual_cepstra: Floats, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance] = ()
) -> Arrays:
    """Each expert's rows are the mean of the other speeds, the centre, and then the enrolment and each augmentation."""

    def vectors(parts: Sequence[Statistics]) -> list[Floats]:
        return list(map(np.array, zip(*(split(ensemble, [part]) for part in parts), strict=True)))

    versions = vectors(ensemble.versions(enrolment))
    if adaptation:
        later = zip(versions, vectors(ensemble.versions(adaptation)), strict=True)
        versions = [unit(own + len(adaptation) * ADAPTATION_SHARE * learnt) for own, learnt in later]
    speeds = vectors([total([ensemble.statistics(at_speed(take, speed)) for take in enrolment]) for speed in _SPEEDS])
    pieces = vectors(list(map(ensemble.statistics, _pieces(enrolment))))
    cepstra = np.vstack([take.once(stream_features) for take in enrolment])[:, columns("mfcc")]
    if len(cepstra) <= 2 * cepstra.shape[1]:
        raise EnrolmentError("too little of the speech stands out from the noise: record it in a quieter place")
    arrays = {"penalty": np.array(channel_penalty(cepstra, usual_cepstra), np.float32)}
    margin = room_margin(enrolment) * (1 if NETWORK in ensemble.experts else _STREAMS_ALONE)
    arrays["margin"] = np.array(margin, np.float32)
    for name, own, (slow, fast), parts in zip(ensemble.experts, versions, speeds, pieces, strict=True):
        count = len(parts)
        steadiness = max(((parts @ parts.T).sum() - count) / (count * (count - 1)), 0)
        # More pieces leave less chance in the enrolment, which would raise strangers' cosines with the owner's.
        gain = np.sqrt(_PIECES * (1 + (count - 1) * steadiness) / (count * (1 + (_PIECES - 1) * steadiness)))
        arrays[name] = np.vstack([(slow + fast) / 2, unit(own[0] + own.sum(axis=0)), own]) * np.float32(gain)
        arrays[f"{name}:own"] = np.array([steadiness, slow @ fast], np.float32)
    return arrays


def _pieces(takes: Sequence[Utterance]) -> Sequence[Utterance]:
    """The lines of digits, or else the speech in equal pieces of about a line's length."""
    if len(takes) >= _PIECES and all(take.spans for take in takes):
        return takes
    whole = join(takes)
    count = max(_PIECES, round(whole.speech_seconds / _PIECE_SECONDS))
    spoken = np.cumsum(whole.speech[::STEP_HOPS])
    cuts = np.searchsorted(spoken, spoken[-1] * np.arange(1, count) / count)
    return [whole.steps(steps) for steps in np.split(np.arange(len(spoken)), cuts)]


@dataclass(frozen=True)
class CohortSystem:
    ensemble: Ensemble
    calibration: CohortCalibration
    fingerprint: str
    follows: bool = True
    """Whether an answer's likelihoods are summed as its blocks come. Recordings can be scored whole instead."""
    min_speech_seconds = LOOK_SECONDS
    needs_digits = False

    @classmethod
    def of(cls, calibration: CohortCalibration, network: Expert | None = None) -> "CohortSystem":
        """The scale is not in the fingerprint, so new thresholds alone rebuild no voiceprint."""
        experts: dict[str, Expert] = {name: StreamExpert(name, ubm) for name, ubm in calibration.ubms.items()}
        ensemble = Ensemble(experts | ({NETWORK: network} if network else {}), calibration.projections)
        digest = hashlib.sha256(b"".join(projection.mean.tobytes() for projection in calibration.projections))
        return cls(ensemble, calibration, f"cohort-4:{digest.hexdigest()}")

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        return voiceprint(self.ensemble, self.calibration.usual_cepstra, enrolment, adaptation)

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> "CohortAccumulator":
        return CohortAccumulator(self, CohortStack(list(self.ensemble.experts), candidates, cohort))

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.calibration.scale.bounds(false_accept_rate)


class CohortAccumulator:
    """Adds up the experts' statistics, not the scores: answers in one place share their errors."""

    def __init__(self, system: CohortSystem, stack: CohortStack) -> None:
        self._system, self._stack = system, stack
        streams = {name: expert for name, expert in system.ensemble.experts.items() if isinstance(expert, StreamExpert)}
        self._running = RunningStatistics(streams) if system.follows else None
        self._parts: list[Statistics] = []

    def follow(self, parts: Sequence[Utterance]) -> None:
        if self._running:
            self._running.follow(parts)

    def add(self, utterance: Utterance) -> Floats:
        ensemble, calibration, stack = self._system.ensemble, self._system.calibration, self._stack
        if self._running and (streams := self._running.finish(utterance)):
            rest = {name: utterance.once(e.statistics) for name, e in ensemble.experts.items() if name not in streams}
            self._parts.append({**streams, **rest})
        else:
            self._parts.append(ensemble.statistics(utterance))
        evidence = stack.compare(split(ensemble, self._parts))
        raw = fuse(calibration.recipe, evidence, stack.in_cohort, stack.penalties)
        return calibration.scale.apply(raw - stack.margins)
