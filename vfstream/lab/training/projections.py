"""Fits each speaker network's projection, on augmented training speech."""

from collections.abc import Iterator, Sequence

import numpy as np

from vfstream.audio.augmentation import Rng
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import RATE, Floats, Indices, Samples
from vfstream.audio.utterance import Utterance
from vfstream.engine.frontend import extract_utterance
from vfstream.lab.training.data import EnvironmentSampler, excerpt
from vfstream.scoring.calibration import Projection
from vfstream.scoring.experts import unit


def augmented_excerpts(
    tdnn: Tdnn, voices: Sequence[Samples], sampler: EnvironmentSampler, rng: Rng
) -> Iterator[tuple[int, Utterance]]:
    """Excerpts of 4 s in random environments, each with its speaker."""
    for speaker, voice in enumerate(voices):
        for _ in range(3 if len(voice) < 10 * RATE else 8):
            utterance = extract_utterance(
                tdnn, sampler.any_kind(rng).augment(np.pad(excerpt(voice, 4 * RATE, rng), RATE // 4), rng)
            )
            if utterance and utterance.speech_seconds > 1:
                yield speaker, utterance


def speaker_means(rows: Floats, speakers: Indices) -> Floats:
    """For each row, the mean of its speaker's."""
    member = (speakers == np.unique(speakers)[:, None]).astype(np.float32)
    means: Floats = member.T @ (member @ rows / member.sum(axis=1, keepdims=True))
    return means


def fit_projection(expert: str, vectors: Floats, speakers: Indices, *, share: float, strength: float) -> Projection:
    """Plays down how one speaker's vectors vary, and a `share` of how speakers' differ: the largest of those
    differences are sex and accent, which a stranger at the door may well share."""
    rows = unit(vectors)
    mean = rows.mean(axis=0)
    between = speaker_means(rows, speakers) - mean
    within = rows - mean - between
    variances, axes = np.linalg.eigh(within.T @ within + share * between.T @ between)
    return Projection(expert, mean, axes.T, 1 - (1 + strength * variances / variances.mean()) ** -0.5)
