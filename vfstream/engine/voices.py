"""Whether the takes of an enrolment hold one voice.

Each take is cut into pieces, which the experts turn into vectors. Two groups of pieces are compared by their mean
cosine across the groups, over the mean cosine within them. That ratio is near 1 for one voice however noisy the audio
and however short the pieces, so its thresholds depend little on the experts' scale.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vfstream.audio.units import STEP_HOPS, Floats, Indices, Mask
from vfstream.audio.utterance import Utterance
from vfstream.engine.enrolment import MixedVoicesError, labels
from vfstream.engine.outcome import Take
from vfstream.scoring.ensemble import Ensemble

_PIECE_STEPS = 65
"""Of speech."""
_MIN_PIECES = 3
"""Of a second voice within a take."""
_PRIOR_PAIRS = 6
"""A group with few pieces is taken to be about as steady as both groups together."""


class Thresholds(NamedTuple):
    """The ratios below which there are two voices."""

    line: float
    """A line of digits against the other lines. They hold the same words, which makes any two voices more alike."""
    take: float
    """Any other take against the rest. The two may be from different days and microphones."""
    speech_pieces: float
    """The two groups of pieces that differ most, in free speech."""
    digit_pieces: float
    """The same in digits, where one voice's pieces may group by their words."""


NEURAL_THRESHOLDS = Thresholds(0.62, 0.54, 0.52, 0.42)
BUILT_IN_THRESHOLDS = Thresholds(0.62, 0.52, 0.47, 0.32)


def refuse_mixed_voices(
    ensemble: Ensemble, thresholds: Thresholds, takes: Sequence[Take], utterances: Sequence[Utterance]
) -> None:
    """Blames a take if the others agree without it."""
    counts = [max(2, round(np.count_nonzero(whole.speech[::STEP_HOPS]) / _PIECE_STEPS)) for whole in utterances]
    pieces = [piece for whole, count in zip(utterances, counts, strict=True) for piece in whole.pieces(count)]
    owners = np.repeat(range(len(takes)), counts)
    every = np.array([ensemble.embed([piece]) for piece in pieces])
    only_digits = all(take.digits for take in takes)
    by_take, by_piece = (
        (thresholds.line, thresholds.digit_pieces) if only_digits else (thresholds.take, thresholds.speech_pieces)
    )

    def odd_pieces(among: Mask) -> Mask | None:
        odd = _odd_take(every[among], owners[among], by_take)
        return _odd_group(every[among], by_piece) if odd is None else odd

    if (odd := odd_pieces(np.full(len(owners), True))) is None:
        return
    index = int(np.bincount(owners[odd]).argmax())
    take, whole = takes[index], odd[owners == index].all()
    if (len(takes) > 2 or not whole) and (len(takes) == 1 or odd_pieces(owners != index) is None):
        why = "sounds like another voice or another microphone than the rest" if whole else "holds a second voice"
        raise MixedVoicesError(f"{take.label}: {why}: record it again, with nobody else talking", take)
    raise MixedVoicesError(f"{labels(takes)}: these sound like different voices; one person has to record them all")


def _odd_take(vectors: Floats, owners: Indices, threshold: float) -> Mask | None:
    distinct = np.unique(owners)
    return _odd(vectors, [owners == owner for owner in distinct if len(distinct) > 1], threshold)


def _odd_group(vectors: Floats, threshold: float) -> Mask | None:
    """Tries each cut along the direction in which the pieces differ most. Returns the smaller group."""
    if not np.isfinite(centred := vectors - vectors.mean(axis=0)).all():
        return None  # building the voiceprint refuses it
    rank = np.linalg.eigh(centred @ centred.T)[1][:, -1].argsort().argsort()
    cuts = range(_MIN_PIECES, len(rank) - _MIN_PIECES + 1)
    return _odd(vectors, [rank < cut if 2 * cut < len(rank) else rank >= cut for cut in cuts], threshold)


def _odd(vectors: Floats, groups: Sequence[Mask], threshold: float) -> Mask | None:
    cosines = vectors @ vectors.T
    ratios = [_ratio(cosines, group) for group in groups]
    return groups[int(np.argmin(ratios))] if ratios and min(ratios) < threshold else None


def _ratio(cosines: Floats, group: Mask) -> float:
    sides = np.array([group, ~group], np.float32)
    sums, counts = sides @ cosines @ sides.T, sides.sum(axis=1)
    within, pairs = sums.diagonal() - counts, counts * (counts - 1)
    means = (within + _PRIOR_PAIRS * within.sum() / pairs.sum()) / (pairs + _PRIOR_PAIRS)
    return float(sums[0, 1] / counts.prod() / np.sqrt(np.maximum(means, 0.05).prod()))
