"""The default system, `--system fused`: a speaker model's cosines, calibrated by quality measures.

The measures are the enrolment's `self_similarity`, its cosine to itself at other speeds, and those of
`Projection.novelty`, `experts.contrast` and `ChannelClassifier.fault_odds`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.audio.utterance import Utterance
from vfstream.scoring.accumulator import Accumulator
from vfstream.scoring.calibration import Projection, Scale
from vfstream.scoring.channel import ChannelClassifier
from vfstream.scoring.ensemble import Ensemble, at_speed, joined
from vfstream.scoring.stack import Evidence, VoiceprintStack, cohort_mask
from vfstream.scoring.system import LOOK_SECONDS, Bounds

EXPERT = "onnx"
"""The speaker model's name in a calibration file."""
NEURAL_FORMAT = 2
"""Of those files."""
MEASURES = ("self_similarity", "novelty", "contrast", "fault_odds")

_SPEEDS = (0.8, 1.25)
_PROJECTION_ARRAYS = ("mean", "axes", "shrink")
_COHORT_SHARE = 0.9
_ALONE = 0.24
"""Higher than strangers score on average, as a margin for a home of one."""
_USUAL_SELF_SIMILARITY = 0.3
_USUAL_NOVELTY = 1.05
_LOWEST_NOVELTY = 0.75
_ALONE_SELF_SIMILARITY = 0.4
_ALONE_NOVELTY = 0.3
_MAX_LOST_CONTRAST = 1.5
_BROKEN_NOVELTY = 0.1
_BROKEN_FROM = 0.2
_BROKEN_SLOPE = 3
_FAULT_ODDS, _FAULT_PENALTIES = (-3, 3), (0, 0.24)
"""Enrolment refuses a channel from odds of about 0. Stored takes, and those just under that, need a closer match."""
_HIGHEST_STRANGER = 0.9
_RIVAL_MARGIN = 0.15
_RIVAL_WEIGHT = 0.3


def voiceprint(
    ensemble: Ensemble, channel: ChannelClassifier, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance] = ()
) -> Arrays:
    """Adaptation moves the embeddings. The quality measures are the enrolment's."""
    longest = max(enrolment, key=lambda take: take.speech_seconds)
    other_speeds = joined(ensemble.rows([[at_speed(longest, speed)] for speed in _SPEEDS]))
    embeddings = joined(ensemble.enrol(enrolment))
    measures = {
        **ensemble.sample(enrolment).quality,
        "self_similarity": np.mean(other_speeds @ embeddings[0]),
        "fault_odds": channel.fault_odds(enrolment),
    }
    if adaptation:
        embeddings = joined(ensemble.enrol(enrolment, adaptation))
    return {"embeddings": embeddings} | {name: np.asarray(measures[name], np.float32) for name in MEASURES}


class Constants(NamedTuple):
    """The fitted weights in `raw_score`, each of the quality measure that it is named after."""

    self_similarity: float
    novelty: float
    lost_contrast: float


def raw_score(e: Evidence, constants: Constants) -> Floats:
    """How far the speech has come from what any stranger would score here (0) to the enrolment itself (1).

    One cosine is weaker evidence in speech that the experts tell apart less well, and stronger evidence in a sample
    that is noisier than the enrolment, since that lowers the cosines of owners and strangers alike.
    """
    q = e.quality
    similarity, stranger = (e.centre + e.versions.max(axis=1)) / 2, _stranger(e)
    novelty = np.maximum((q["novelty"] + q["sample_novelty"]) / 2, _LOWEST_NOVELTY)
    raw: Floats = (
        (similarity - stranger) / (1 - stranger)
        - constants.self_similarity * (q["self_similarity"] - _USUAL_SELF_SIMILARITY)
        - constants.novelty * (novelty - _USUAL_NOVELTY)
        + constants.lost_contrast * (q["contrast"] - q["sample_contrast"]).clip(0, _MAX_LOST_CONTRAST)
        - np.interp(q["fault_odds"], _FAULT_ODDS, _FAULT_PENALTIES)
        - _RIVAL_WEIGHT * e.rival_excess(_RIVAL_MARGIN)
    )
    return np.minimum(raw, _ceiling(e, similarity))


def _stranger(e: Evidence) -> Floats:
    """The cosine to expect of a stranger.

    The site's other people share its room, microphone and language, so they show it. Where they are few, it is told
    from the enrolment: voices are more alike where the experts cannot tell a person from the same recording at another
    speed, and in speech unlike any that they know.
    """
    self_similarity, novelty = _over_usual(e)
    alone = _ALONE + _ALONE_SELF_SIMILARITY * self_similarity + _ALONE_NOVELTY * novelty
    stranger: Floats = (_COHORT_SHARE * e.cohort + (1 - e.cohort_weight) * alone).clip(max=_HIGHEST_STRANGER)
    return stranger


def _ceiling(e: Evidence, similarity: Floats) -> Floats:
    """Far more self-similarity and novelty than usual means a broken channel, also of a kind that has no name.

    It takes more similarity to reach the same score then. A few real voices look like that too, so an owner who falls
    short is not rejected, and gets further prompts.
    """
    self_similarity, novelty = _over_usual(e)
    excess = self_similarity + _BROKEN_NOVELTY * novelty - _BROKEN_FROM
    ceiling: Floats = np.where(excess > 0, similarity - _BROKEN_SLOPE * excess, np.inf)
    return ceiling


def _over_usual(e: Evidence) -> tuple[Floats, Floats]:
    return e.quality["self_similarity"] - _USUAL_SELF_SIMILARITY, e.quality["novelty"] - _USUAL_NOVELTY


@dataclass(frozen=True)
class NeuralCalibration:
    """All that is fitted to data for one speaker model."""

    compensation: Floats
    """See `NeuralExpert.compensation`."""
    projections: list[Projection]
    constants: Constants
    scale: Scale
    signature: Floats
    """The ONNX model's embedding of a fixed signal."""

    def to_arrays(self) -> Arrays:
        arrays = {
            "format": np.array(NEURAL_FORMAT),
            "experts": np.array([projection.expert for projection in self.projections]),
            "compensation": self.compensation,
            "constants": np.array(self.constants),
            "signature": self.signature,
        }
        for index, projection in enumerate(self.projections):
            arrays |= {f"{name}{index}": getattr(projection, name).astype(np.float16) for name in _PROJECTION_ARRAYS}
        arrays["lengths"] = np.array([projection.length for projection in self.projections])
        return arrays | dict(self.scale.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "NeuralCalibration":
        if arrays["format"] != NEURAL_FORMAT:
            raise ValueError(f"its format is {arrays['format']}, and this release reads {NEURAL_FORMAT}")
        projections = []
        for index, expert in enumerate(arrays["experts"].tolist()):
            mean, axes, shrink = (arrays[f"{name}{index}"].astype(np.float32) for name in _PROJECTION_ARRAYS)
            projections.append(Projection(expert, mean, axes, shrink, float(arrays["lengths"][index])))
        constants = Constants(*np.asarray_chkfinite(arrays["constants"]).tolist())
        compensation = np.asarray_chkfinite(arrays["compensation"], np.float32)
        return cls(compensation, projections, constants, Scale.from_arrays(arrays), arrays["signature"])


@dataclass(frozen=True)
class NeuralSystem:
    ensemble: Ensemble
    channel: ChannelClassifier
    calibration: NeuralCalibration
    fingerprint: str
    description = "the neural speaker model"
    min_speech_seconds = LOOK_SECONDS
    needs_digits = False

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        return voiceprint(self.ensemble, self.channel, enrolment, adaptation)

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> Accumulator:
        stack = VoiceprintStack([*candidates, *cohort], cohort_mask(len(candidates), len(cohort)), MEASURES)

        def score(speech: Sequence[Utterance]) -> Floats:
            evidence = stack.compare(self.ensemble.sample(speech))
            return self.calibration.scale.apply(raw_score(evidence, self.calibration.constants))

        return Accumulator(self.ensemble, score)

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.calibration.scale.bounds(false_accept_rate)
