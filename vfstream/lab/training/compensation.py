"""Fits a speaker network's noise compensation, on training speech recorded both in quiet and in simulated rooms."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from vfstream.audio.augmentation import Environment, Rng
from vfstream.audio.tdnn import Tdnn
from vfstream.audio.units import RATE, Floats, Indices, Samples
from vfstream.engine.frontend import extract_utterance
from vfstream.lab.training.data import EnvironmentSampler, excerpt
from vfstream.lab.training.variety import any_voice
from vfstream.scoring.experts import NeuralExpert

_QUIET = Environment(snr_db=50)
_MIN_SPEECH_SECONDS = 0.8
_RIDGE = 1000


class ParallelSpeech(NamedTuple):
    """A row for each version of each excerpt."""

    statistics: Floats
    quiet: Indices
    """The row of the same excerpt in quiet."""
    speakers: Indices


def record(
    tdnn: Tdnn, expert: NeuralExpert, voices: Sequence[Samples], sampler: EnvironmentSampler, rng: Rng
) -> ParallelSpeech:
    """Excerpts as long as answers: each in quiet, in two noisy rooms, and in one environment of any kind.

    Each speaker is used again with changed voices, as a further speaker, so that children and deep voices are covered.
    """
    rows: list[tuple[Floats, int, int]] = []
    for speaker, (voice, changed) in enumerate(product(voices, (False, True))):
        for _ in range(2 if len(voice) < 10 * RATE else 6):
            samples, quiet = excerpt(voice, int(rng.uniform(2.5, 4.5) * RATE), rng), len(rows)
            samples = np.pad(any_voice(rng).apply(samples) if changed else samples, RATE // 4)
            rooms = [sampler.noisy_room(rng, (2, 20)) for _ in range(2)]
            for environment in _QUIET, *rooms, sampler.any_kind(rng):
                utterance = extract_utterance(tdnn, environment.augment(samples, rng))
                if utterance and utterance.speech_seconds > _MIN_SPEECH_SECONDS:
                    rows.append((expert.statistics(utterance), quiet, speaker))
                elif environment is _QUIET:
                    break
    return ParallelSpeech(*map(np.array, zip(*rows, strict=True)))


def fit(expert: NeuralExpert, speech: ParallelSpeech) -> Floats:
    """A ridge regression from the pooled activations to the step from each embedding to the one made in quiet.

    The activations still show the room and the noise, which the network's last layer mostly drops.
    """
    pooled, vectors = (np.array(list(map(read, speech.statistics)), float) for read in (expert.pooled, expert.vector))
    mean, spread = pooled.mean(axis=0), pooled.std(axis=0) + 1e-3
    inputs, steps = (pooled - mean) / spread, vectors[speech.quiet] - vectors
    weights = np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(len(mean)), inputs.T @ steps) / spread[:, None]
    return np.vstack([weights, -mean @ weights]).astype(np.float32)
