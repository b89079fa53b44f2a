"""The second paper's system at a door: `--system crossmatch`.

Each digit's HMM and barcode are scored against their cohort. The two means are normalised and fused as in the paper,
and a `Scale` makes a log likelihood ratio of the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vfstream.audio.units import Arrays, Floats
from vfstream.audio.utterance import Utterance
from vfstream.errors import EnrolmentError
from vfstream.scoring.accumulator import Accumulator
from vfstream.scoring.calibration import Scale
from vfstream.scoring.cohort import channel_penalty
from vfstream.scoring.crossmatch import FUSIONS, Normaliser
from vfstream.scoring.digit_barcodes import (
    at_other_speeds,
    barcode_arrays,
    barcode_score,
    cohort_scorer,
    enrolled_digits,
    normalised,
)
from vfstream.scoring.ensemble import Ensemble
from vfstream.scoring.hmm import Hmm, fit_hmm, hmm_scores, stack
from vfstream.scoring.system import Bounds

_WEIGHTS = np.array([0.35, 0.65])
"""Of the weighted sum. The HMM does not lower the equal error rate, but it does lower the highest strangers' scores."""
_STEADINESS_WEIGHT = 0.2
_OUTLINE_FRAMES = slice(2, None, 5)


def voiceprint(enrolment: Sequence[Utterance], adaptation: Sequence[Utterance] = ()) -> Arrays:
    """As in the paper, adaptation updates the barcodes and leaves the HMMs alone."""
    if not (digits := enrolled_digits(enrolment, at_other_speeds(enrolment))):
        raise EnrolmentError("the crossmatch system needs all ten digits: enrol with three lines of them")
    hmms = stack([stack([fit_hmm(list(tokens), unit_variance=True) for tokens in digit[1:]]) for digit in digits])
    # It only finds the members who sound most alike, for the cohort.
    outline = np.array([digit.own.mean(axis=0)[_OUTLINE_FRAMES] for digit in digits]).reshape(1, -1)
    return {**hmms._asdict(), **barcode_arrays(digits, adaptation), "embeddings": outline}


def _hmm_score(people: Sequence[Arrays], digit: int, token: Floats) -> Floats:
    hmms = stack([Hmm(person["gaussians"][digit], person["stay"][digit]) for person in people])
    return normalised(hmm_scores(hmms, token) / token.shape[1], people, digit, _STEADINESS_WEIGHT)


EXPERTS = (_hmm_score, barcode_score)


def fuse(scores: Floats, normaliser: Normaliser, fusion: str) -> Floats:
    opinions = normaliser(scores)
    # Two scores far below average would multiply into a high one, and open the door.
    return FUSIONS[fusion](np.maximum(opinions, 0) if fusion == "product" else opinions, _WEIGHTS)


@dataclass(frozen=True)
class CrossmatchSystem:
    """A file holds the fitted numbers of every normalisation and fusion."""

    normaliser: Normaliser
    fusion: str
    scale: Scale
    usual_cepstra: Floats
    """See `channel_penalty`."""
    fingerprint = "crossmatch-4"
    description = "an HMM and a cross match of each digit, fused"
    min_speech_seconds = 0.0
    needs_digits = True

    def to_arrays(self) -> Arrays:
        kind = self.normaliser.kind
        fitted = np.array([self.normaliser.offsets, self.normaliser.scales])
        return {kind: fitted, "usual_cepstra": self.usual_cepstra, **self.scale.to_arrays(f"{kind}:{self.fusion}:")}

    @classmethod
    def from_arrays(cls, kind: str, fusion: str, arrays: Arrays) -> "CrossmatchSystem":
        offsets, scales = np.asarray_chkfinite(arrays[kind])
        scale = Scale.from_arrays(arrays, f"{kind}:{fusion}:")
        return cls(Normaliser(kind, offsets, scales), fusion, scale, np.asarray_chkfinite(arrays["usual_cepstra"]))

    def enrol(self, enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
        arrays = voiceprint(enrolment, adaptation)
        return {**arrays, "penalty": np.array(channel_penalty(enrolment, self.usual_cepstra), np.float32)}

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> Accumulator:
        experts = [cohort_scorer(expert, candidates, cohort) for expert in EXPERTS]
        penalties = np.array([person["penalty"] for person in candidates])

        def score(answers: Sequence[Utterance]) -> Floats:
            scores = np.column_stack([expert(answers) - penalties for expert in experts])
            return self.scale.apply(fuse(scores, self.normaliser, self.fusion))

        return Accumulator(Ensemble({}, []), score)

    def bounds(self, false_accept_rate: float) -> Bounds:
        return self.scale.bounds(false_accept_rate)
