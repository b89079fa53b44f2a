"""Sanderson and Paliwal's three features, frame by frame: MFCC, CMS and MACV."""

import numpy as np
import scipy  # it loads `fft` on first use, which keeps that out of the memory of the default system

from vfstream.audio.units import HOP, RATE, Floats, Mask, Samples

FEATURES = ("mfcc", "macv", "cms")

_WINDOW = np.hamming(2 * HOP).astype("f4")
_FFT = 4 * HOP  # padded, so that the autocorrelation does not wrap round
_TINY = 1e-20

_CENTRES_HZ = (300, 400, 500, 600, 700, 800, 900, 1000, 1149, 1320, 1516, 1741, 2000, 2297, 2639, 3031, 3482)
_EDGES_HZ = (200, *_CENTRES_HZ, 4000)
_PRE_EMPHASIS = 0.97
_LAGS = slice(2 * RATE // 1000, 16 * RATE // 1000)
"""Pitch periods of 2 to 16 ms. Shorter lags describe the vocal tract, which the cepstra already do."""
_DIVISIONS = 8
_PRIOR_FRAMES = 30
"""Frames of a flat spectrum that the running mean starts from. Without them it would cancel the first syllable."""

_LONG_WINDOW = np.hanning(4 * HOP).astype("f4")
_LONG_FFT = 1024
_LONG_LAGS = np.geomspace(16, 128, 17).round().astype(np.intp)
"""The edges of 16 ranges from 2 to 16 ms, at 8 kHz. Each spans about two semitones."""


def _filters() -> Floats:
    hertz = np.fft.rfftfreq(_FFT, 1 / RATE)
    triangles = np.array([np.interp(hertz, _EDGES_HZ[n : n + 3], (0, 1, 0)) for n in range(len(_CENTRES_HZ))])
    emphasis = np.abs(1 - _PRE_EMPHASIS * np.exp(-2j * np.pi * hertz / RATE)) ** 2
    filters: Floats = (triangles * emphasis).T.astype("f4")
    return filters


def _cosines() -> Floats:
    """Equation 1, without c0."""
    count = len(_CENTRES_HZ)
    return (np.cos(np.pi / count * np.outer(np.arange(count) + 0.5, np.arange(1, count))) / count).astype("f4")


_FILTERS = _filters()
_COSINES = _cosines()


class Spectra:
    """The power spectrum of a frame for each hop of a stream. A frame ends with its hop, and is 20 ms by default."""

    def __init__(self, window: Floats = _WINDOW, size: int = _FFT) -> None:
        self._window, self._size = window, size
        self._previous = np.zeros((len(window) // HOP - 1, HOP), "f4")

    def push(self, samples: Samples, wanted: Mask) -> Floats:
        """`wanted` says of each hop whether to analyse it. Samples past its last hop are left out."""
        hops = np.concatenate([self._previous, samples[: len(wanted) * HOP].reshape(-1, HOP)])
        self._previous = hops[len(wanted) :].copy()
        rows = np.flatnonzero(wanted)[:, None] + np.arange(len(self._previous) + 1)
        frames = hops[rows].reshape(-1, len(self._window))
        spectra = scipy.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * self._window, self._size)
        power: Floats = spectra.real**2 + spectra.imag**2
        return power


def mfcc(spectra: Floats) -> Floats:
    """16 cepstra for each frame, from 17 filters that cover the telephone band."""
    cepstra: Floats = np.log(spectra @ _FILTERS + _TINY) @ _COSINES
    return cepstra


def macv(spectra: Floats) -> Floats:
    """The highest normalised autocorrelation in each of 8 ranges of lags: voicing and pitch."""
    correlation = scipy.fft.irfft(spectra, _FFT)
    ranges = correlation[:, _LAGS].reshape(len(spectra), _DIVISIONS, (_LAGS.stop - _LAGS.start) // _DIVISIONS)
    maxima: Floats = ranges.max(axis=2) / (correlation[:, :1] + _TINY)
    return maxima


class LongMacv:
    """MACV on 40 ms frames, for pitches from 63 to 500 Hz. The paper's 20 ms hold too few periods under 100 Hz."""

    def __init__(self) -> None:
        self._spectra = Spectra(_LONG_WINDOW, _LONG_FFT)

    def push(self, samples: Samples, wanted: Mask) -> Floats:
        """From the magnitudes under 4 kHz: in the powers, a strong first formant would hide the pitch."""
        correlation = scipy.fft.irfft(np.sqrt(self._spectra.push(samples, wanted)[:, : _LONG_FFT // 4 + 1]))
        maxima: Floats = np.maximum.reduceat(correlation[:, : _LONG_LAGS[-1]], _LONG_LAGS[:-1], axis=1)
        maxima /= correlation[:, :1] + _TINY
        return maxima


class RunningMean:
    """Cepstral mean subtraction with the mean of the frames so far, since a stream has no whole utterance yet."""

    def __init__(self, step_hops: int = 1) -> None:
        self._total = np.zeros(_COSINES.shape[1])
        self._count = _PRIOR_FRAMES // step_hops

    def subtract(self, cepstra: Floats) -> Floats:
        totals = self._total + np.cumsum(cepstra, axis=0, dtype="f8")
        counts = self._count + 1 + np.arange(len(cepstra))
        if len(cepstra):
            self._total, self._count = totals[-1].copy(), counts[-1]
        centred: Floats = (cepstra - totals / counts[:, None]).astype("f4")
        return centred


class FeatureStream:
    """All three features of one stream's speech. How the stream is cut into pieces makes no difference."""

    def __init__(self) -> None:
        self._spectra = Spectra()
        self._mean = RunningMean()

    def push(self, samples: Samples, speech: Mask) -> dict[str, Floats]:
        """One row of each feature for every hop that `speech` marks."""
        spectra = self._spectra.push(samples, speech)
        cepstra = mfcc(spectra)
        return {"mfcc": cepstra, "macv": macv(spectra), "cms": self._mean.subtract(cepstra)}
