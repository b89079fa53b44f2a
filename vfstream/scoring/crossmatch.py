"""Ariff et al.'s system: an HMM and a barcode for each of a person's digits, and the fusion of their scores.

Cross match averages a word's tokens, at their most similar positions, into a barcode. There are five score
normalisations and five fusions, in which the last axis holds the HMM's score and cross match's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vfstream.audio.detector import detect
from vfstream.audio.features import Spectra, mfcc
from vfstream.audio.units import Arrays, Floats
from vfstream.audio.utterance import Utterance
from vfstream.errors import EnrolmentError
from vfstream.scoring.hmm import Hmm, fit_hmm, hmm_scores, stack, stretched
from vfstream.scoring.system import Bounds

SIMILARITIES = ("correlation", "t-value")
BUILDS = ("pairwise", "all-at-once")
CEPSTRA = 12
NORMALISATIONS = ("minmax", "zscore", "tanh", "mad", "piecewise")
READINGS = ("genuine", "overlap")
"""Equation 5's ramp spans the genuine scores, as printed, or the range that they share with the impostors'."""

FUSIONS: Mapping[str, Callable[[Floats, Floats], Floats]] = {
    "sum": lambda scores, _: scores.sum(axis=-1),
    "weighted": lambda scores, weights: scores @ weights,
    "product": lambda scores, _: scores.prod(axis=-1),
    "min": lambda scores, _: scores.min(axis=-1),
    "max": lambda scores, _: scores.max(axis=-1),
}
BEST = ("piecewise", "weighted")
"""The paper's best normalisation and fusion."""

_MIN_OVERLAP = 3
"""Frames: equation 7 needs more than two."""
_MAX_CORRELATION = 0.9999
"""Keeps the t-value of identical frames finite."""
_SIMILARITY, _BUILD = "t-value", "all-at-once"
_MIN_SPEECH_HOPS = 10
"""A digit with less that stands out of the noise is not trimmed to it."""
_ADAPTATION_SHARE = 0.5
"""The weight of all adaptation tokens together, at most, for each token of the enrolment."""
_ANCHORS = (0.1, 0.001)
"""The false accept rates at which the scale is pinned to strangers' scores."""


class Barcode(NamedTuple):
    frames: Floats
    weights: Floats
    """How many tokens each frame is the mean of."""


def similarities(references: Sequence[Floats], token: Floats, similarity: str) -> Floats:
    """Equation 6 or 7 as (references, positions). At position p, the token starts on frame p + 1 - len(token).

    Positions with too little overlap hold minus infinity.
    """
    longest, width = max(map(len, references)), token.shape[1]
    padded, present = np.zeros((len(references), longest, width)), np.zeros((len(references), longest))
    for index, reference in enumerate(references):
        padded[index, : len(reference)], present[index, : len(reference)] = reference, 1
    # A frame's sum, sum of squares and count come along as three more columns, to be slid with it.
    margin = longest - 1
    columns = np.zeros((len(token) + 2 * margin, width + 3))
    columns[margin : margin + len(token)] = np.column_stack(
        [token, token.sum(axis=1), (token**2).sum(axis=1), np.ones(len(token))]
    )
    slid = sliding_window_view(columns, longest, axis=0)[::-1].transpose(1, 2, 0)  # (column, frame, position)
    products = np.tensordot(padded, slid[:width], axes=([2, 1], [0, 1]))
    token_sum, token_squares, overlap = present @ np.ascontiguousarray(slid[width:])
    own_sum, own_squares = np.stack([padded.sum(axis=2), (padded**2).sum(axis=2)]) @ slid[-1].copy()

    values = np.maximum(overlap, 1) * width
    spread = (own_squares - own_sum**2 / values) * (token_squares - token_sum**2 / values)
    score = (products - own_sum * token_sum / values) / np.sqrt(np.maximum(spread, 1e-20))
    score = np.clip(score, -_MAX_CORRELATION, _MAX_CORRELATION)
    if similarity == "t-value":
        score *= np.sqrt(np.maximum(overlap - 2, 0) / (1 - score**2))
    return np.where(overlap >= _MIN_OVERLAP, score, -np.inf)


def match(barcodes: Sequence[Floats], token: Floats, similarity: str) -> Floats:
    """The token's similarity to each barcode's frames, at its best position."""
    best: Floats = similarities(barcodes, token, similarity).max(axis=1)
    return best


def build_barcode(tokens: Sequence[Floats], similarity: str, build: str) -> Barcode:
    """Pairwise, each token is averaged with the result so far. All at once, each is placed against the longest."""
    if build == "all-at-once":
        longest = max(tokens, key=len)
        return _average([(_offset(longest, token, similarity), token, 1.0) for token in tokens])
    barcode = _average([(0, tokens[0], 1.0)])
    for token in tokens[1:]:
        barcode = _average([(0, barcode.frames, 1.0), (_offset(barcode.frames, token, similarity), token, 1.0)])
    return barcode


def update_barcode(barcode: Barcode, tokens: Sequence[Floats], similarity: str, weight: float = 1.0) -> Barcode:
    """Averages in new tokens, each with that weight. What sticks out is dropped, so a barcode never grows."""
    projected = [(_offset(barcode.frames, token, similarity), token, weight) for token in tokens]
    merged = _average([(0, barcode.frames, barcode.weights), *projected])
    start = -min([0, *(offset for offset, _, _ in projected)])
    own = slice(start, start + len(barcode.frames))
    return Barcode(merged.frames[own], merged.weights[own])


def _offset(reference: Floats, token: Floats, similarity: str) -> int:
    return int(similarities([reference], token, similarity).argmax()) + 1 - len(token)


def _average(projected: Sequence[tuple[int, Floats, Floats | float]]) -> Barcode:
    """Of sequences, each with its first frame's position and its weight."""
    first = min(offset for offset, _, _ in projected)
    length = max(offset + len(frames) for offset, frames, _ in projected) - first
    total, weights = np.zeros((length, projected[0][1].shape[1])), np.zeros(length)
    for offset, frames, weight in projected:
        where = slice(offset - first, offset - first + len(frames))
        total[where] += frames * np.reshape(weight, (-1, 1))
        weights[where] += weight
    return Barcode(total / weights[:, None], weights)


@dataclass(frozen=True)
class Normaliser:
    kind: str
    offsets: Floats
    scales: Floats

    def __call__(self, scores: Floats) -> Floats:
        scaled: Floats = (scores - self.offsets) / self.scales
        if self.kind == "tanh":
            scaled = (np.tanh(0.01 * scaled) + 1) / 2
        return np.clip(scaled, 0, 1) if self.kind == "piecewise" else scaled


def fit_normaliser(kind: str, genuine: Floats, impostors: Floats, reading: str) -> Normaliser:
    """Equations 1 to 5, from scores (trials, experts)."""
    scores = np.vstack([genuine, impostors])
    if kind == "minmax":
        offsets, scales = scores.min(axis=0), np.ptp(scores, axis=0)
    elif kind == "mad":
        offsets = np.median(scores, axis=0)
        scales = np.median(np.abs(scores - offsets), axis=0)
    elif kind == "piecewise":
        # Where the two kinds of score do not overlap, the ramp spans the gap between them.
        ends = np.array([genuine.min(axis=0), (genuine if reading == "genuine" else impostors).max(axis=0)])
        offsets, scales = ends.min(axis=0), np.ptp(ends, axis=0)
    else:
        offsets, scales = scores.mean(axis=0), scores.std(axis=0)
    return Normaliser(kind, offsets, np.maximum(scales, 1e-9))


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
            raise EnrolmentError("the crossmatch system needs all ten digits: enrol with three lines of them")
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


def _deviate(false_accept_rate: float) -> float:
    return -NormalDist().inv_cdf(false_accept_rate)


def fit_scale(sites: Sequence[Floats]) -> Floats:
    """The scores that strangers reach at each anchor, at whichever site they score highest."""
    shares = [1 - rate for rate in _ANCHORS]
    low, high = np.max([np.quantile(strangers, shares, method="higher") for strangers in sites], axis=0)
    return np.array([low, high + 1e-6])  # just over, so that a fusion which saturates lets no tie in


def scaled(opinions: Floats, scale: Floats) -> Floats:
    """As standard deviations above the strangers of the worst site, if their scores were normal."""
    low, high = map(_deviate, _ANCHORS)
    deviates: Floats = low + (opinions - scale[0]) / (scale[1] - scale[0]) * (high - low)
    return deviates


def bounds(false_accept_rate: float) -> Bounds:
    """The paper decides at one look."""
    threshold = _deviate(false_accept_rate)
    return Bounds(threshold, threshold)


class CrossmatchSystem:
    """`models` holds each normalisation's numbers and weights, and each combination's scale."""

    fingerprint = "crossmatch-1"
    description = "an HMM and a cross match of each digit, fused"
    min_speech_seconds = 0.0
    needs_digits = True
    enrol = staticmethod(enrol)
    bounds = staticmethod(bounds)

    def __init__(self, normalisation: str, fusion: str, models: Arrays) -> None:
        offsets, scales, self._weights = models[normalisation]
        self._normaliser = Normaliser(normalisation, offsets, scales)
        self._fusion = fusion
        self._scale = models[f"scale:{normalisation}:{fusion}"]

    def accumulator(self, candidates: Sequence[Arrays], cohort: Sequence[Arrays]) -> "CrossmatchAccumulator":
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

    def follow(self, parts: Sequence[Utterance]) -> None:
        """Nothing can be scored before the digits have been aligned."""

    def add(self, utterance: Utterance) -> Floats:
        self._total += self._system.score(self._candidates, utterance).sum(axis=0)
        self._digits += len(utterance.spans)
        return self._total / max(self._digits, 1)
