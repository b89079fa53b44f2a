"""Ariff et al.'s system: an HMM and a barcode for each of a person's digits, and the fusion of their scores.

Cross match averages a word's tokens, at their most similar positions, into a barcode. There are five score
normalisations and five fusions, in which the last axis holds the HMM's score and cross match's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vfstream.audio.units import Floats

SIMILARITIES = ("correlation", "t-value")
BUILDS = ("pairwise", "all-at-once")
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


def update_barcode(barcode: Barcode, tokens: Sequence[Floats], similarity: str) -> Barcode:
    """Averages in new tokens. What sticks out is dropped, so a barcode never grows."""
    projected = [(_offset(barcode.frames, token, similarity), token, 1.0) for token in tokens]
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
