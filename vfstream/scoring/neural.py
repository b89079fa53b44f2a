"""The default system, `--system fused`: a speaker model's cosines, calibrated by quality measures.

The score is linear. Its weights were set on ten sets of speakers in five languages. The three sets that training has
are too few to fit them, so it fits only the scale and the thresholds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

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
NEURAL_FORMAT = 4
"""Of those files."""
MEASURES = ("length", "contrast", "telephone", "self_similarity", "fault_odds")

_SPEEDS = (0.8, 1.25)
_PROJECTION_ARRAYS = ("mean", "axes", "shrink")
_ALONE = 0.24
"""Stands in for the cohort that a small home lacks. It is more than strangers' mean cosine, as a margin."""


def voiceprint(
    ensemble: Ensemble, channel: ChannelClassifier, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance] = ()
) -> Arrays:
    """Adaptation moves the embeddings. The quality measures are the enrolment's.

    `telephone` is its cosine to its own telephone augmentation: about 0.96 for a telephone, and 0.8 otherwise.
    `self_similarity` is its cosine to itself at other speeds, which sound like other voices through its microphone.
    """
    longest = max(enrolment, key=lambda take: take.speech_seconds)
    other_speeds = joined(ensemble.rows([[at_speed(longest, speed)] for speed in _SPEEDS]))
    embeddings = joined(ensemble.enrol(enrolment))
    measures = {
        **ensemble.sample(enrolment).quality,
        "telephone": embeddings[1] @ embeddings[-1],
        "self_similarity": np.mean(other_speeds @ embeddings[0]),
        "fault_odds": channel.fault_odds(enrolment),
    }
    if adaptation:
        embeddings = joined(ensemble.enrol(enrolment, adaptation))
    return {"embeddings": embeddings} | {name: np.asarray(measures[name], np.float32) for name in MEASURES}


def raw_score(e: Evidence) -> Floats:
    """The similarity, less whatever would raise a stranger's as well."""
    q = e.quality
    raw: Floats = (
        (e.centre + e.versions.max(axis=1)) / 2
        # The site's other people share its room, microphone and language.
        - 0.45 * (e.cohort + _ALONE * (1 - e.cohort_weight))
        - e.rival_excess(margin=0.05)
        # Long embeddings of different people lie closer together.
        - 0.4 * ((q["length"] + q["sample_length"]) / 2 - 1.7)
        # Noise that the enrolment lacks lowers the cosines of owners and strangers alike.
        + 0.05 * (q["contrast"] - q["sample_contrast"]).clip(0, 1.5)
        # A narrow or broken channel makes voices alike.
        - 0.5 * np.maximum(q["telephone"] - 0.85, 0)
        - 0.3 * np.maximum(q["self_similarity"] - 0.3, 0)
        - np.interp(q["fault_odds"], (-1, 3), (0, 0.3))
    )
    return raw


@dataclass(frozen=True)
class NeuralCalibration:
    """All that is fitted to data for one speaker model."""

    compensation: Floats
    """See `NeuralExpert.compensation`."""
    projections: list[Projection]
    scale: Scale
    signature: Floats
    """The ONNX model's embedding of a fixed signal."""

    def to_arrays(self) -> Arrays:
        arrays = {
            "format": np.array(NEURAL_FORMAT),
            "experts": np.array([projection.expert for projection in self.projections]),
            "compensation": self.compensation,
            "signature": self.signature,
        }
        for index, projection in enumerate(self.projections):
            arrays |= {f"{name}{index}": getattr(projection, name).astype(np.float16) for name in _PROJECTION_ARRAYS}
        return arrays | dict(self.scale.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "NeuralCalibration":
        if arrays["format"] != NEURAL_FORMAT:
            raise ValueError(f"its format is {arrays['format']}, and this release reads {NEURAL_FORMAT}")
        projections = []
        for index, expert in enumerate(arrays["experts"].tolist()):
            mean, axes, shrink = (arrays[f"{name}{index}"].astype(np.float32) for name in _PROJECTION_ARRAYS)
            projections.append(Projection(expert, mean, axes, shrink))
        compensation = np.asarray_chkfinite(arrays["compensation"], np.float32)
        return cls(compensation, projections, Scale.from_arrays(arrays), arrays["signature"])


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
            return self.calibration.scale.apply(raw_score(stack.compare(self.ensemble.sample(speech))))

        return Accumulator(self.ensemble, score)

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.calibration.scale.bounds(false_accept_rate)
