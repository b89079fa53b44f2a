"""Ariff et al.'s system: an HMM and a barcode for each of a person's digits."""

from collections.abc import Sequence

import numpy as np

from vfstream.audio.detector import detect
from vfstream.audio.features import Spectra, mfcc
from vfstream.audio.units import Arrays, Floats
from vfstream.engine.utterance import Utterance
from vfstream.errors import EnrolmentError
from vfstream.papers.crossmatch import CEPSTRA, build_barcode, match, update_barcode
from vfstream.papers.hmm import Hmm, fit_hmm, hmm_scores, stack, stretched
from vfstream.papers.scale import bounds, scaled
from vfstream.papers.score_fusion import FUSIONS, Normaliser

_SIMILARITY, _BUILD = "t-value", "all-at-once"
_MIN_SPEECH_HOPS = 10
"""A digit with less that stands out of the noise is not trimmed to it."""
_ADAPTATION_SHARE = 0.5
"""The weight of all adaptation tokens together, at most, for each token of the enrolment."""


def tokens_of(utterance: Utterance) -> list[tuple[int, Floats]]:
    """Each digit with its cepstra, less the silence at its ends."""
    loud = detect(utterance.samples)
    cepstra = mfcc(Spectra().push(utterance.samples, np.ones_like(loud)))[:, :CEPSTRA]
    tokens = []
    for digit, start, stop in utterance.spans:
        speech = start + np.flatnonzero(loud[start:stop])
        word = slice(speech[0], speech[-1] + 1) if len(speech) >= _MIN_SPEECH_HOPS else slice(start, stop)
        tokens.append((digit, stretched(cepstra[word])))
    return tokens


def enrol(enrolment: Sequence[Utterance], adaptation: Sequence[Utterance]) -> Arrays:
    """As in the paper, adaptation updates the barcodes and leaves the HMMs alone."""
    enrolled, later = ([token for take in takes for token in tokens_of(take)] for takes in (enrolment, adaptation))
    hmms, own, barcodes = [], [], {}
    for digit in range(10):
        tokens, new = ([frames for said, frames in pairs if said == digit] for pairs in (enrolled, later))
        if not tokens:
            raise EnrolmentError("the crossmatch system needs all ten digits: enrol with three strings of them")
        hmm, barcode = fit_hmm(tokens), build_barcode(tokens, _SIMILARITY, _BUILD)
        hmms.append(hmm)
        own.append(np.mean([_raw(stack([hmm]), [barcode.frames], token)[0] for token in tokens], axis=0))
        weight = min(1, _ADAPTATION_SHARE * len(tokens) / max(len(new), 1))
        barcodes[f"barcode{digit}"] = update_barcode(barcode, new, _SIMILARITY, weight).frames.astype("f4")
    gaussians, stay = stack(hmms)
    return {"gaussians": gaussians, "stay": stay, "own": np.array(own), **barcodes}


def _raw(hmms: Hmm, barcodes: Sequence[Floats], token: Floats) -> Floats:
    return np.column_stack([hmm_scores(hmms, token), match(barcodes, token, _SIMILARITY)])


def expert_scores(people: Sequence[Arrays], utterance: Utterance) -> Floats:
    """(digits, people, 2): the HMM's score and cross match's, relative to what each person's enrolment scores.

    The paper sets each client's threshold from impostors on the same microphone. A door has none, and noise or a
    narrow band lifts everyone's raw scores, the enrolment's included.
    """
    rows = []
    for digit, token in tokens_of(utterance):
        hmms = stack([Hmm(person["gaussians"][digit], person["stay"][digit]) for person in people])
        raw = _raw(hmms, [person[f"barcode{digit}"] for person in people], token)
        own = np.array([person["own"][digit] for person in people])
        rows.append(np.column_stack([raw[:, 0] - own[:, 0], raw[:, 1] / np.maximum(own[:, 1], 1)]))
    return np.reshape(rows, (len(rows), len(people), 2))


def fuse(scores: Floats, normaliser: Normaliser, fusion: str, weights: Floats) -> Floats:
    normalised = normaliser(scores)
    # Two scores far below average would multiply into a high one, and open the door.
    return FUSIONS[fusion](np.maximum(normalised, 0) if fusion == "product" else normalised, weights)


class CrossmatchSystem:
    """`models` holds each normalisation's numbers and weights, and each combination's scale."""

    fingerprint = "crossmatch-1"
    min_speech_seconds = 0.0
    needs_digits = True
    enrol = staticmethod(enrol)
    bounds = staticmethod(bounds)

    def __init__(self, normalisation: str, fusion: str, models: Arrays) -> None:
        offsets, scales, self._weights = models[normalisation]
        self._normaliser = Normaliser(normalisation, offsets, scales)
        self._fusion = fusion
        self._scale = models[f"scale:{normalisation}:{fusion}"]

    def tally(self, candidates: Sequence[Arrays], others: Sequence[Arrays]) -> "CrossmatchAccumulator":
        return CrossmatchAccumulator(self, candidates)

    def score(self, candidates: Sequence[Arrays], utterance: Utterance) -> Floats:
        """(digits, candidates)"""
        fused = fuse(expert_scores(candidates, utterance), self._normaliser, self._fusion, self._weights)
        return scaled(fused, self._scale)


class CrossmatchAccumulator:
    """The mean score of the digits so far."""

    def __init__(self, system: CrossmatchSystem, candidates: Sequence[Arrays]) -> None:
        self._system = system
        self._candidates = candidates
        self._total = np.zeros(len(candidates))
        self._digits = 0

    def add(self, utterance: Utterance) -> Floats:
        self._total += self._system.score(self._candidates, utterance).sum(axis=0)
        self._digits += len(utterance.spans)
        return self._total / max(self._digits, 1)
