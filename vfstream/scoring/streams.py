"""The MFCC, CMS and MACV streams of a door, from samples to each stream's likelihood statistics.

A person's mixture is the stream's universal background model (UBM) with its means adapted. So each frame is scored
under the UBM's components once, and the sums give its log likelihood ratio under every person's mixture.
"""

import numpy as np

from vfstream.audio.detector import detect
from vfstream.audio.features import LongMacv, RunningMean, Spectra, mfcc
from vfstream.audio.units import HOP, STEP_HOPS, Floats
from vfstream.audio.utterance import Utterance
from vfstream.scoring.mixture import coefficients, expand

_WIDTH = 16
_ORDER = ("mfcc", "cms", "macv")
_RELEVANCE = 3
_SHRINKAGE = 0.7
"""At 0.5 a component counts by its frames, and at 1 all count alike. Between, the words said matter least."""


def columns(modality: str) -> list[int]:
    """Where a modality lies in a frame of `stream_features`."""
    return [_ORDER.index(name) * _WIDTH + index for name in modality.split("+") for index in range(_WIDTH)]


def stream_features(utterance: Utterance) -> Floats:
    """A frame of all three features for each 20 ms that the noise-floor detector takes for speech.

    The front end must agree. The detector alone passes a room's noises, which make all voices there alike.
    """
    samples = utterance.samples[: len(utterance.speech) * HOP]
    wanted = detect(samples) & utterance.speech
    wanted[1::STEP_HOPS] = False
    cepstra = mfcc(Spectra().push(samples, wanted))
    return np.hstack([cepstra, RunningMean(STEP_HOPS).subtract(cepstra), LongMacv().push(samples, wanted)])


class StreamExpert:
    """One modality's expert. Each row of `ubm` is a component: its weight, means and variances."""

    def __init__(self, modality: str, ubm: Floats) -> None:
        self._columns = columns(modality)
        self._means, variances = np.hsplit(ubm[:, 1:], 2)
        self._scales = variances**-0.5
        self._coefficients = coefficients(self._means, variances, np.log(ubm[:, 0])).T.copy()

    def statistics(self, utterance: Utterance) -> Floats:
        return self.accumulate(utterance.once(stream_features))

    def accumulate(self, features: Floats) -> Floats:
        """For each component, its share of the frames' likelihood, and the sum of those frames about its mean."""
        frames = features[:, self._columns]
        shares = expand(frames) @ self._coefficients
        # The floor keeps out denormal numbers, which are a hundred times slower.
        shares = np.exp(np.maximum(shares - shares.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        counts = shares.sum(axis=0)[:, None]
        return np.hstack([counts, shares.T @ frames - counts * self._means])

    def vector(self, statistics: Floats) -> Floats:
        """The shifts of the adapted means. The product of two is, to first order, a log likelihood ratio."""
        shifts: Floats = statistics[:, 1:] * self._scales / (statistics[:, :1] + _RELEVANCE) ** _SHRINKAGE
        return shifts.ravel()
