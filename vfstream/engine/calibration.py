"""What is fitted to data in the default system: the projections, the score's constants, and its scale."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.engine.digits import unit
from vfstream.engine.outcome import Bounds

FORMAT = 2
REJECT_BELOW = -7.0
"""Odds of a thousand to one against. More speech all but never brings an owner back from there."""

_PROJECTION_ARRAYS = ("mean", "axes", "shrink")
_COHORT_SHARE = 0.9
_ALONE = 0.24
"""Higher than strangers score on average, as a margin for a home of one."""
_USUAL_SELF_SIMILARITY = 0.3
_USUAL_NOVELTY = 1.05
_BROKEN_NOVELTY = 0.1
_BROKEN_FROM = 0.18
_BROKEN_SLOPE = 3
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
    distances: Floats
    """One less each version's cosine to the enrolment as recorded."""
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


class Constants(NamedTuple):
    """The fitted weights in `raw_score`, each of the `Evidence` that it is named after."""

    distance: float
    self_similarity: float
    novelty: float


def raw_score(evidence: Evidence, constants: Constants) -> Floats:
    """How far the speech has come from what any stranger would score here (0) to the enrolment itself (1).

    The version that matches the door's noise is credited with part of what that noise cost the enrolment.
    """
    e = evidence
    similarity = (e.centre + (e.versions + constants.distance * e.distances).max(axis=1)) / 2
    stranger = _stranger(e, constants)
    rivalry = np.maximum(e.rival - e.centre + _RIVAL_MARGIN, 0)
    raw = (similarity - stranger) / (1 - stranger) - _RIVAL_WEIGHT * rivalry
    return np.minimum(raw, _ceiling(e, similarity))


def _stranger(e: Evidence, constants: Constants) -> Floats:
    """The cosine to expect of a stranger.

    The site's other people share its room, microphone and language, so they show it. Where they are few, it is told
    from the enrolment: voices are more alike where the experts cannot tell a person from the same recording at another
    speed, and in speech unlike any that they know.
    """
    self_similarity, novelty = e.self_similarity - _USUAL_SELF_SIMILARITY, e.novelty - _USUAL_NOVELTY
    alone = _ALONE + constants.self_similarity * self_similarity + constants.novelty * novelty
    stranger: Floats = (_COHORT_SHARE * e.cohort + (1 - e.cohort_weight) * alone).clip(max=_HIGHEST_STRANGER)
    return stranger


def _ceiling(e: Evidence, similarity: Floats) -> Floats:
    """Far more self-similarity and novelty than usual means a broken channel, whoever else is enrolled.

    It takes more similarity to reach the same score then. A few sound voices look like that too, so an owner who falls
    short is left in doubt, and gets further prompts.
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
        return cls(projections, constants, Scale.from_arrays(arrays), arrays["signature"])
