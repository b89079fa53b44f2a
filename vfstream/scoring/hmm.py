"""Ariff et al.'s 5-state left-to-right model of one word. This is the only module that uses hmmlearn."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vfstream.audio.units import Floats
from vfstream.errors import EnrolmentError, ModelError
from vfstream.scoring.mixture import coefficients, expand
from vfstream.scoring.viterbi import Viterbi

STATES = 5
_STEPS = 5
_PRIOR_FRAMES = 10.0
"""Imagined frames, with the whole word's variance, that floor each state's. They keep an empty state finite."""
_MIN_VARIANCE = 1e-5


class Hmm(NamedTuple):
    """One model, or several stacked along leading axes."""

    gaussians: Floats
    """(states, 2d + 1), in the form of `coefficients`."""
    stay: Floats
    """Each state's probability of staying; it moves on otherwise."""


def stretched(token: Floats) -> Floats:
    """A token with a frame for each state at least."""
    return token if len(token) >= STATES else token[np.arange(STATES) * len(token) // STATES]


def train(tokens: Sequence[Floats], *, unit_variance: bool = False) -> Any:
    """hmmlearn's model of the tokens, by Baum-Welch from an even split. With `unit_variance`, none is trained."""
    try:
        from hmmlearn.hmm import GaussianHMM
    except ImportError as error:
        raise ModelError(
            "the crossmatch system needs hmmlearn, which has no wheel for Python 3.14 or later: "
            "with a C++ compiler installed, run `pip install hmmlearn`"
        ) from error

    # It warns of little data and of a likelihood that the priors hold back. Both are expected.
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    tokens = [stretched(token).astype("f8") for token in tokens]
    frames = np.vstack(tokens)
    variance = np.ones(frames.shape[1]) if unit_variance else np.maximum(frames.var(axis=0), _MIN_VARIANCE)
    parts = zip(*(np.array_split(token, STATES) for token in tokens), strict=True)
    means = np.array([np.vstack(part).mean(axis=0) for part in parts])
    model = GaussianHMM(
        STATES,
        covariance_type="diag",
        transmat_prior=2,
        means_prior=means,
        means_weight=0.1,
        covars_prior=_PRIOR_FRAMES * variance,
        covars_weight=_PRIOR_FRAMES + 1,
        n_iter=_STEPS,
        params="tm" if unit_variance else "tmc",
        init_params="",
    )
    allowed = np.eye(STATES) + np.eye(STATES, k=1)
    model.startprob_ = np.eye(STATES)[0]
    model.transmat_ = allowed / allowed.sum(axis=1, keepdims=True)
    model.means_ = means
    model.covars_ = np.tile(variance, (STATES, 1))
    return model.fit(frames, [len(token) for token in tokens])


def checked(model: Any) -> Hmm:
    """The arrays of hmmlearn's model, unless they would give a score that is not a number."""
    variances, stay = np.diagonal(model.covars_, axis1=1, axis2=2), np.diagonal(model.transmat_).copy()
    passable = (stay > 0).all() and (stay[:-1] < 1).all()
    if not (passable and np.isfinite([model.means_, variances]).all() and (variances > 0).all()):
        raise EnrolmentError("a digit's recordings gave no usable model; record them again, a little more slowly")
    return Hmm(coefficients(model.means_, variances), stay)


def fit_hmm(tokens: Sequence[Floats], *, unit_variance: bool = False) -> Hmm:
    return checked(train(tokens, unit_variance=unit_variance))


def stack(models: Sequence[Hmm]) -> Hmm:
    return Hmm(*(np.stack(arrays) for arrays in zip(*models, strict=True)))


class Decoder:
    """Follows one token through a stack of models, in constant memory."""

    def __init__(self, models: Hmm) -> None:
        self._shape = models.stay.shape
        self._matrix = models.gaussians.reshape(-1, models.gaussians.shape[-1]).T
        with np.errstate(divide="ignore"):  # the last state never moves on
            self._viterbi = Viterbi(self._shape, np.log(models.stay), np.log1p(-models.stay))

    def push(self, frames: Floats) -> Floats:
        """(frames, models, states): the log likelihood of the best path to each state."""
        return self._viterbi.push((expand(frames) @ self._matrix).reshape(len(frames), *self._shape))


def hmm_scores(models: Hmm, token: Floats) -> Floats:
    """For each model, the log likelihood for a frame of the best path through all its states."""
    frames = stretched(token)
    scores: Floats = Decoder(models).push(frames)[-1, ..., -1] / len(frames)
    return scores
