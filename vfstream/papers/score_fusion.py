"""Ariff et al.'s five score normalisations and five fusions. The last axis holds the HMM's score and cross match's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from vfstream.audio.units import Floats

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
