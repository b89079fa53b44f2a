"""The first paper's system at a door: `--system cohort`, and with the small network beside its streams, `--model none`.

A score is how well the speech fits the claimed person, less how well it would fit a stranger. The cohort that tells the
second is the site's other people, and the person's own enrolment at other speeds: other voices that say the same words
in the same room, to the same microphone. `--model none` also matches prompted digits with the person's barcodes.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vfstream.audio.features import FEATURES
from vfstream.audio.units import Arrays, Floats, Mask
from vfstream.audio.utterance import Utterance, join
from vfstream.errors import EnrolmentError
from vfstream.scoring.accumulator import Accumulator
from vfstream.scoring.calibration import Projection, Scale
from vfstream.scoring.digit_barcodes import (
    at_other_speeds,
    barcode_arrays,
    barcode_score,
    cohort_scorer,
    enrolled_digits,
    has_barcodes,
)
from vfstream.scoring.ensemble import Ensemble, Sample
from vfstream.scoring.experts import Expert
from vfstream.scoring.stack import Evidence, VoiceprintStack, cohort_mask
from vfstream.scoring.streams import StreamExpert, columns, stream_features
from vfstream.scoring.system import LOOK_SECONDS, Bounds

NETWORK = "small"
COHORT_FORMAT = 3
"""Of its files. `NEURAL_FORMAT` never has the same number."""

_WEIGHTS = {"macv": 0.5}
"""Against 1 for any other expert."""
_MEASURES = ("steadiness", "likeness")
"""Cosines between pieces of the enrolment, which anything that all voices share raises; and between its slow and its
fast version, which a healthy channel keeps well apart."""
_FUSION_WORDS = {"joint": ", jointly normalised", "opinion": ", with their opinions fused"}
_PIECES = 3
_PIECE_SECONDS = 6

_COHORT_WEIGHT = 0.25
_STEADINESS_WEIGHT = 0.35
_LEAST_STEADINESS = 0.3
_RIVAL_MARGIN = 0.1
_RIVAL_WEIGHT = 0.6
_OPINION_SLOPE = 4
_BARCODE_SHARE = 0.6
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
    barcode_line: Floats | None = None
    """The slope and offset that give `with_barcodes` the thresholds of `fuse`. Without it, barcodes are not used."""

    def to_arrays(self) -> Arrays:
        arrays = {"format": np.array(COHORT_FORMAT), "usual_cepstra": self.usual_cepstra, "basis": self.basis}
        arrays |= {f"ubm:{modality}": ubm for modality, ubm in self.ubms.items()}
        for p in self.projections:
            arrays[f"projection:{p.expert}"] = np.vstack([p.mean, p.axes]).astype(np.float16)
            arrays[f"shrink:{p.expert}"] = p.shrink.astype(np.float32)
        if self.barcode_line is not None:
            arrays["barcode_line"] = self.barcode_line
        return arrays | dict(self.scale.to_arrays(self._prefix(self.recipe)))

    @classmethod
    def from_arrays(cls, recipe: Recipe, arrays: Arrays) -> "CohortCalibration":
        def read(name: str) -> Floats:
            return np.asarray_chkfinite(arrays[name], np.float32)

        if arrays["format"] != COHORT_FORMAT:
            raise ValueError(f"its format is {arrays['format']}, and this system reads {COHORT_FORMAT}")
        ubms = {name: read(f"ubm:{name}") for name in recipe.modalities if name != NETWORK}
        projections = []
        for name in recipe.modalities:
            rows, shrink = read(f"projection:{name}"), read(f"shrink:{name}")
            projections.append(Projection(name, rows[0], rows[1:], shrink[: len(rows) - 1]))
        scale = Scale.from_arrays(arrays, cls._prefix(recipe))
        line = read("barcode_line") if "barcode_line" in arrays else None
        return cls(recipe, ubms, projections, read("usual_cepstra"), scale, arrays["basis"], line)

    @staticmethod
    def _prefix(recipe: Recipe) -> str:
        return "" if recipe == BUILT_IN else f"{recipe.name}:"


def channel_penalty(enrolment: Sequence[Utterance], usual: Floats) -> float:
    """For an enrolment whose MFCC are unlike any voice's through a healthy microphone. All voices are then alike.

    `usual` is the training speech's mean, and then the matrices that whiten its utterances' means and its frames.
    An echo or a notch shifts the mean. Aliasing or a muffled microphone takes the variance out of some directions.
    """
    cepstra = np.vstack([take.once(stream_features) for take in enrolment])[:, columns("mfcc")]
    if len(cepstra) <= 2 * cepstra.shape[1]:
        raise EnrolmentError("too little of the speech stands out from the noise: record it in a quieter place")
    between, within = np.split(usual[1:], 2)
    shift = np.sqrt(np.mean(np.square((cepstra.mean(axis=0) - usual[0]) @ between)))
    skew = np.log(np.linalg.eigvalsh(np.cov((cepstra @ within).T)).clip(min=1e-6)).std()
    return float(_SHIFT_WEIGHT * max(shift - _USUAL_SHIFT, 0) + _SKEW_WEIGHT * max(skew - _USUAL_SKEW, 0))


def room_margin(enrolment: Sequence[Utterance]) -> float:
    """For an enrolment whose pauses are filled with noise or echoes, which every voice in that room shares.

    Real rooms make voices more alike to the streams than simulated ones do, so the thresholds of `fuse` are fitted
    without this margin. The barcodes' share of a score has none.
    """
    levels = [take.energies[:, _SPEECH_BANDS].sum(axis=1) + 1e-20 for take in enrolment]
    ratios = [own[take.speech].mean() / np.quantile(own, 0.1) for own, take in zip(levels, enrolment, strict=True)]
    return float(_MARGIN_A_DB * np.maximum(_QUIET_DB - 10 * np.log10(ratios), 0).mean())


def _normalised(e: Evidence) -> Floats:
    """The claim's similarity less what a stranger would have of it."""
    versions, other_speeds = e.versions[:, :-1], e.versions[:, -1]
    scores: Floats = (
        (e.centre + versions.max(axis=1)) / 2
        - _COHORT_WEIGHT * other_speeds
        - _STEADINESS_WEIGHT * np.maximum(e.quality["steadiness"], _LEAST_STEADINESS)
        - _RIVAL_WEIGHT * e.rival_excess(_RIVAL_MARGIN)
        - np.maximum(e.cohort - _USUAL_SITE, 0)
        - np.maximum(e.quality["likeness"] - _USUAL_LIKENESS, 0)
    )
    return scores


def fuse(recipe: Recipe, evidence: Mapping[str, Evidence]) -> Floats:
    """Joint fusion weighs the experts' evidence before the cohort normalises it, and opinion fusion after."""
    experts = [evidence[name] for name in recipe.modalities]
    weights = np.array([_WEIGHTS.get(name, 1) for name in recipe.modalities], np.float32)
    weights /= weights.sum()
    if recipe.fusion == "opinion":
        opinions: Floats = np.tanh(_OPINION_SLOPE * np.array(list(map(_normalised, experts)))) / _OPINION_SLOPE
        return weights @ opinions
    return _normalised(Evidence.merged(experts, lambda terms: np.einsum("i,i...", weights, terms)))


def with_barcodes(fused: Floats, barcodes: Floats) -> Floats:
    """A barcode compares a word with the same word, so it outweighs all the experts that do not know the text."""
    return (1 - _BARCODE_SHARE) * fused + _BARCODE_SHARE * barcodes


def comparer(
    ensemble: Ensemble, people: Sequence[Arrays], in_cohort: Mask
) -> Callable[[Sequence[Utterance]], dict[str, Evidence]]:
    """From speech to each expert's evidence. The last two arguments are those of `VoiceprintStack`."""
    stacks = {name: VoiceprintStack(people, in_cohort, _MEASURES, f"{name}:") for name in ensemble.experts}
    return lambda speech: {name: stacks[name].compare(Sample(v, {})) for name, v in ensemble.vectors(speech).items()}


def voiceprint(
    ensemble: Ensemble, usual_cepstra: Floats, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance] = ()
) -> Arrays:
    """The last version in each expert's embeddings is the mean of the other speeds."""
    enrolled = ensemble.enrol(enrolment, adaptation)
    other_speeds = at_other_speeds(enrolment)
    speeds = ensemble.rows(other_speeds)
    pieces = ensemble.rows([[piece] for piece in _lines(enrolment)])
    arrays = {"penalty": np.array(channel_penalty(enrolment, usual_cepstra), np.float32)}
    margin = room_margin(enrolment) * (1 if NETWORK in ensemble.experts else _STREAMS_ALONE)
    arrays["margin"] = np.array(margin, np.float32)
    for name, parts in pieces.items():
        count, (slow, fast) = len(parts), speeds[name]
        steadiness = max(((parts @ parts.T).sum() - count) / (count * (count - 1)), 0)
        # More pieces leave less chance in the enrolment, which would raise strangers' cosines with the owner's.
        gain = np.sqrt(_PIECES * (1 + (count - 1) * steadiness) / (count * (1 + (_PIECES - 1) * steadiness)))
        arrays[f"{name}:embeddings"] = np.vstack([enrolled[name], (slow + fast) / 2]) * np.float32(gain)
        arrays[f"{name}:steadiness"], arrays[f"{name}:likeness"] = np.asarray(steadiness, "f4"), np.asarray(slow @ fast)
    if NETWORK in ensemble.experts and (digits := enrolled_digits(enrolment, other_speeds)):
        arrays |= barcode_arrays(digits, adaptation)
    return arrays


def _lines(takes: Sequence[Utterance]) -> Sequence[Utterance]:
    """The lines of digits, or else the speech in equal pieces of about a line's length."""
    if len(takes) >= _PIECES and all(take.spans for take in takes):
        return takes
    whole = join(takes)
    return whole.pieces(max(_PIECES, round(whole.speech_seconds / _PIECE_SECONDS)))


@dataclass(frozen=True)
class CohortSystem:
    ensemble: Ensemble
    calibration: CohortCalibration
    fingerprint: str
    min_speech_seconds = LOOK_SECONDS
    needs_digits = False

    @classmethod
    def of(cls, calibration: CohortCalibration, network: Expert | None = None) -> "CohortSystem":
        """The scale is not in the fingerprint, so new thresholds alone rebuild no voiceprint."""
        experts: dict[str, Expert] = {name: StreamExpert(name, ubm) for name, ubm in calibration.ubms.items()}
        ensemble = Ensemble(experts | ({NETWORK: network} if network else {}), calibration.projections)
        digest = hashlib.sha256(b"".join(projection.mean.tobytes() for projection in calibration.projections))
        return cls(ensemble, calibration, f"cohort-6:{digest.hexdigest()}")

    @property
    def description(self) -> str:
        experts = self.ensemble.experts
        *names, last = ("the small built-in network" if n == NETWORK else f"a GMM of {n.upper()}" for n in experts)
        return (
            f"{', '.join(names)} and {last}{_FUSION_WORDS.get(self.calibration.recipe.fusion, '')}" if names else last
        )

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        return voiceprint(self.ensemble, self.calibration.usual_cepstra, enrolment, adaptation)

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> Accumulator:
        compare = comparer(self.ensemble, [*candidates, *cohort], cohort_mask(len(candidates), len(cohort)))
        penalties, margins = np.array([(person["penalty"], person["margin"]) for person in candidates]).T
        recipe, scale, line = self.calibration.recipe, self.calibration.scale, self.calibration.barcode_line
        barcodes = cohort_scorer(barcode_score, candidates, cohort)

        def score(speech: Sequence[Utterance]) -> Floats:
            fused = fuse(recipe, compare(speech)) - margins
            if line is None or not all(one.spans for one in speech) or not all(map(has_barcodes, candidates)):
                return scale.apply(fused - penalties)
            return scale.apply(np.polyval(line, with_barcodes(fused, barcodes(speech)) - penalties))

        return Accumulator(self.ensemble, score)

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.calibration.scale.bounds(false_accept_rate)
