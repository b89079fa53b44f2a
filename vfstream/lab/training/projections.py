"""Fits the universal background model and each expert's projection, on augmented training speech."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.extmath import randomized_svd

from vfstream.audio.augmentation import Rng
from vfstream.audio.units import RATE, Arrays, Floats, Indices, Samples
from vfstream.engine.calibration import Projection
from vfstream.engine.digits import unit
from vfstream.engine.experts import Expert, cepstra
from vfstream.engine.frontend import Tdnn, Utterance, extract_utterance
from vfstream.lab.training.data import EnvironmentSampler, excerpt

_COMPONENTS = 128
_NUISANCE_AXES = 60
_WHOLE_WIDTH = 1024
"""Wider vectors have too few examples for a whole covariance, and only lose their main nuisance axes."""
_BETWEEN_SHARE = {"onnx": 0.3, "small": 0.0}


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


def sample_utterances(
    tdnn: Tdnn, voices: Sequence[Samples], sampler: EnvironmentSampler, rng: Rng
) -> tuple[list[Utterance], Indices]:
    """The `augmented_excerpts` without their samples, and their speakers."""
    utterances, speakers = [], []
    for speaker, utterance in augmented_excerpts(tdnn, voices, sampler, rng):
        utterances.append(replace(utterance, samples=utterance.samples[:0].copy()))
        speakers.append(speaker)
    return utterances, np.array(speakers)


def fit_ubm(utterances: Sequence[Utterance]) -> Arrays:
    mixture = GaussianMixture(_COMPONENTS, covariance_type="diag", max_iter=15, random_state=0, reg_covar=1e-4)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(np.concatenate([cepstra(utterance) for utterance in utterances[::8]]))
    fitted = {"weights": mixture.weights_, "means": mixture.means_, "variances": mixture.covariances_}
    return {name: array.astype(np.float32) for name, array in fitted.items()}


def vectors_of(experts: Mapping[str, Expert], utterances: Sequence[Utterance]) -> dict[str, Floats]:
    return {name: np.array([e.vector(e.statistics(u)) for u in utterances]) for name, e in experts.items()}


def fit_projections(vectors: Mapping[str, Floats], speakers: Indices) -> list[Projection]:
    """Plays down how one speaker's vectors vary, and in part how speakers' differ: the largest of those differences
    are sex and accent, which a stranger at the door may well share."""
    member = (speakers == np.unique(speakers)[:, None]).astype(np.float32)
    projections = []
    for name, raw in vectors.items():
        rows = unit(raw)
        mean = rows.mean(axis=0)
        between = member.T @ (member @ rows / member.sum(axis=1, keepdims=True)) - mean
        within = rows - mean - between
        if rows.shape[1] > _WHOLE_WIDTH:
            axes = randomized_svd(within, _NUISANCE_AXES, n_iter=3, random_state=0)[2]
            projection = Projection(name, mean, axes, np.ones(len(axes), np.float32))
        else:
            variances, axes = np.linalg.eigh(within.T @ within + _BETWEEN_SHARE[name] * between.T @ between)
            projection = Projection(name, mean, axes.T, 1 - (1 + 2 * variances / variances.mean()) ** -0.5)
        projections.append(replace(projection, length=float(np.median(list(map(projection.novelty, raw))))))
    return projections
