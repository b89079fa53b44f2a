"""What is fitted to data in the default system: noise compensation, projections, the score's constants and scale."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.scoring.experts import unit
from vfstream.scoring.system import Bounds

FORMAT = 2
REJECT_BELOW = -7.0
"""Odds of 1,000 to 1 against. An owner's score hardly ever recovers from so low."""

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


@dataclass(frozen=True)
class Projection:
    """Where an expert's vectors are compared: centred, with the directions of rooms and microphones played down."""

    expert: str
    mean: Floats
    axes: Floats
    """Orthonormal rows."""
    shrink: Floats
    """The share of each axis that is taken out."""
    length: float = 1.0
    """The median length of the training speech's vectors, projected."""

    def apply(self, vector: Floats) -> Floats:
        return unit(self._project(vector))

    def novelty(self, vector: Floats) -> float:
        """How much of the vector lies where the training speech has little: 1 for that speech."""
        return float(np.linalg.norm(self._project(vector)) * np.linalg.norm(vector) / self.length)

    def _project(self, vector: Floats) -> Floats:
        centred = unit(vector) - self.mean
        projected: Floats = centred - (self.axes @ centred * self.shrink) @ self.axes
        return projected


class Evidence(NamedTuple):
    """What one sample of speech is scored on, with a row for each candidate. Most of it is the sample's cosines."""

    centre: Floats
    """To the enrolment together with its augmentations."""
    versions: Floats
    """To the enrolment as recorded, and to each augmentation of it."""
    cohort: Floats
    """The mean of the sample's and the candidate's cosines to the site's other people, times `cohort_weight`."""
    cohort_weight: Floats
    """n / (n + 1) for n other people."""
    rival: Floats
    """To the closest of those people."""
    self_similarity: Floats
    """The candidate's cosine to their own enrolment at other speeds."""
    novelty: Floats
    """Of the candidate's enrolment: see `Projection.novelty`."""
    fault_odds: Floats
    """Of the candidate's enrolment: see `ChannelClassifier.fault_odds`."""
    sample_novelty: Floats
    lost_contrast: Floats
    """The enrolment's spectral contrast less the sample's."""


class Constants(NamedTuple):
    """The fitted weights in `raw_score`, each of the `Evidence` that it is named after."""

    self_similarity: float
    novelty: float
    lost_contrast: float


def raw_score(evidence: Evidence, constants: Constants) -> Floats:
    """How far the speech has come from what any stranger would score here (0) to the enrolment itself (1).

    One cosine is weaker evidence in speech that the experts tell apart less well, and stronger evidence in a sample
    that is noisier than the enrolment, since that lowers the cosines of owners and strangers alike.
    """
    e = evidence
    similarity, stranger = (e.centre + e.versions.max(axis=1)) / 2, _stranger(e)
    novelty = np.maximum((e.novelty + e.sample_novelty) / 2, _LOWEST_NOVELTY)
    raw: Floats = (
        (similarity - stranger) / (1 - stranger)
        - constants.self_similarity * (e.self_similarity - _USUAL_SELF_SIMILARITY)
        - constants.novelty * (novelty - _USUAL_NOVELTY)
        + constants.lost_contrast * e.lost_contrast.clip(0, _MAX_LOST_CONTRAST)
        - np.interp(e.fault_odds, _FAULT_ODDS, _FAULT_PENALTIES)
        - _RIVAL_WEIGHT * np.maximum(e.rival - e.centre + _RIVAL_MARGIN, 0)
    )
    return np.minimum(raw, _ceiling(e, similarity))


def _stranger(e: Evidence) -> Floats:
    """The cosine to expect of a stranger.

    The site's other people share its room, microphone and language, so they show it. Where they are few, it is told
    from the enrolment: voices are more alike where the experts cannot tell a person from the same recording at another
    speed, and in speech unlike any that they know.
    """
    self_similarity, novelty = e.self_similarity - _USUAL_SELF_SIMILARITY, e.novelty - _USUAL_NOVELTY
    alone = _ALONE + _ALONE_SELF_SIMILARITY * self_similarity + _ALONE_NOVELTY * novelty
    stranger: Floats = (_COHORT_SHARE * e.cohort + (1 - e.cohort_weight) * alone).clip(max=_HIGHEST_STRANGER)
    return stranger


def _ceiling(e: Evidence, similarity: Floats) -> Floats:
    """Far more self-similarity and novelty than usual means a broken channel, also of a kind that has no name.

    It takes more similarity to reach the same score then. A few real voices look like that too, so an owner who falls
    short is not rejected, and gets further prompts.
    """
    excess = e.self_similarity - _USUAL_SELF_SIMILARITY + _BROKEN_NOVELTY * (e.novelty - _USUAL_NOVELTY) - _BROKEN_FROM
    ceiling: Floats = np.where(excess > 0, similarity - _BROKEN_SLOPE * excess, np.inf)
    return ceiling


@dataclass(frozen=True)
class Scale:
    """From a raw score to a log likelihood ratio, and from a false accept rate to its threshold."""

    slope: float
    offset: float
    rates: Floats
    """False accept rates of a whole visit, rising."""
    thresholds: Floats

    def apply(self, raw: Floats) -> Floats:
        """The natural log of how much likelier the owner makes each score than a stranger does."""
        return raw * self.slope + self.offset

    def bounds(self, false_accept_rate: float) -> Bounds:
        """Below the rates that were measured, the odds needed grow as fast as the rate falls."""
        wanted, known = np.log(false_accept_rate), np.log(self.rates)
        accept = float(np.interp(wanted, known, self.thresholds) + max(0, known[0] - wanted))
        return Bounds(min(REJECT_BELOW, accept), accept)

    def after(self, first: "Scale") -> "Scale":
        """This scale was fitted on the output of `first`. The result takes the raw scores of `first`."""
        return replace(self, slope=self.slope * first.slope, offset=self.slope * first.offset + self.offset)

    def to_arrays(self) -> Arrays:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Scale":
        slope, offset, rates, thresholds = (np.asarray_chkfinite(arrays[field.name]) for field in fields(cls))
        return cls(float(slope), float(offset), rates, thresholds)


@dataclass(frozen=True)
class Calibration:
    compensation: Floats
    """See `NeuralExpert.compensation`."""
    projections: list[Projection]
    constants: Constants
    scale: Scale
    signature: Floats
    """The ONNX model's embedding of a fixed signal."""

    def score(self, evidence: Evidence) -> Floats:
        return self.scale.apply(raw_score(evidence, self.constants))

    def to_arrays(self) -> Arrays:
        arrays = {
            "format": np.array(FORMAT),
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
    def from_arrays(cls, arrays: Arrays) -> "Calibration":
        if arrays["format"] != FORMAT:
            raise ValueError(f"its format is {arrays['format']}, and this release reads {FORMAT}")
        projections = []
        for index, expert in enumerate(arrays["experts"].tolist()):
            mean, axes, shrink = (arrays[f"{name}{index}"].astype(np.float32) for name in _PROJECTION_ARRAYS)
            projections.append(Projection(expert, mean, axes, shrink, float(arrays["lengths"][index])))
        constants = Constants(*np.asarray_chkfinite(arrays["constants"]).tolist())
        compensation = np.asarray_chkfinite(arrays["compensation"], np.float32)
        return cls(compensation, projections, constants, Scale.from_arrays(arrays), arrays["signature"])
