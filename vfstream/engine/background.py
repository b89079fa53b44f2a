"""How a voice shifts the components of a background mixture of wideband cepstra."""

import numpy as np

from vfstream.audio.context import STEP_HOPS
from vfstream.audio.filterbank import BANDS
from vfstream.audio.units import Arrays, Floats
from vfstream.engine.mixture import coefficients, expand
from vfstream.engine.utterance import Utterance

_CEPSTRA = 40
_SLOPES = 20
_FLOOR = np.float32(10 ** (-22 / 10))
"""Under the mean energy. So high a floor hides most noise, and costs clean speech little."""
_RELEVANCE = 3
_COSINES = np.cos(np.pi * (np.arange(BANDS)[:, None] + 0.5) * np.arange(_CEPSTRA) / BANDS).astype(np.float32) / 6


def cepstra(utterance: Utterance) -> Floats:
    """For each 20 ms of speech: cepstra less their mean, and the slopes of the first twenty."""
    speech = utterance.speech[::STEP_HOPS]
    energies = utterance.energies[::STEP_HOPS] + utterance.energies[1::STEP_HOPS]
    every = np.log(energies + energies[speech].mean() * _FLOOR) @ _COSINES
    spoken = every[speech]
    return np.hstack([spoken - spoken.mean(axis=0), np.gradient(every[:, :_SLOPES], axis=0)[speech]])


class GmmSupervector:
    """The vector is the adapted means, each weighted by how much speech stands behind it."""

    def __init__(self, arrays: Arrays) -> None:
        self._means, variances = arrays["means"], arrays["variances"]
        self._scales = variances**-0.5
        self._coefficients = coefficients(self._means, variances, np.log(arrays["weights"])).T.copy()

    def listen(self, utterance: Utterance) -> Floats:
        frames = cepstra(utterance)
        shares = expand(frames) @ self._coefficients
        # The floor keeps out denormal numbers, which are a hundred times slower.
        shares = np.exp(np.maximum(shares - shares.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        counts = shares.sum(axis=0)[:, None]
        return np.hstack([counts, shares.T @ frames - counts * self._means])

    def vector(self, statistics: Floats) -> Floats:
        shifts: Floats = statistics[:, 1:] * self._scales / np.sqrt(statistics[:, :1] + _RELEVANCE)
        return shifts.ravel()
