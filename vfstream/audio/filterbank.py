"""Kaldi's 80 mel filterbank energies, as neural speaker models expect them."""

import numpy as np

from vfstream.audio.units import HOP, RATE, Floats, Samples

BANDS = 80
WINDOW = 400
_FFT = 512
_PRE_EMPHASIS = np.float32(0.97)
_OFFSET = np.full(WINDOW, (1 - _PRE_EMPHASIS) / WINDOW, np.float32)
"""From a frame to what the pre-emphasis leaves of its offset."""
_POVEY = np.pad(np.hanning(WINDOW) ** 0.85, (0, _FFT - WINDOW)).astype(np.float32)


def _mel(hertz: Floats) -> Floats:
    return 1127 * np.log1p(hertz / 700)


_LOWEST, _HIGHEST = _mel(np.array([20.0, RATE / 2]))
_EDGES = np.linspace(_LOWEST, _HIGHEST, BANDS + 2)
_DISTANCES = np.abs(_mel(np.fft.rfftfreq(_FFT, 1 / RATE))[:, None] - _EDGES[1:-1])
_TRIANGLES = np.maximum(1 - _DISTANCES / (_EDGES[1] - _EDGES[0]), 0).astype(np.float32)


class Filterbank:
    """One frame for each hop of one stream. A frame's 25 ms window ends where its hop ends."""

    def __init__(self) -> None:
        self._tail = np.zeros(WINDOW - HOP + 1, np.float32)

    def push(self, samples: Samples) -> Floats:
        """(hops, 80) energies of a whole number of hops."""
        stream = np.concatenate([self._tail, samples])
        self._tail = stream[len(samples) :]
        emphasised = stream[1:] - _PRE_EMPHASIS * stream[:-1]
        hops = len(samples) // HOP
        frames = np.zeros((hops, _FFT), np.float32)
        np.subtract(
            _windows(emphasised, hops), np.vecdot(_windows(stream, hops), _OFFSET)[:, None], out=frames[:, :WINDOW]
        )
        frames *= _POVEY
        # With a scale factor, numpy keeps to its single-precision transform.
        magnitude = np.abs(np.fft.rfft(frames, norm="ortho"))
        energies: Floats = (magnitude * magnitude) @ _TRIANGLES * _FFT
        return energies


def _windows(stream: Samples, hops: int) -> Samples:
    return np.ndarray((hops, WINDOW), np.float32, stream.data, strides=(HOP * stream.itemsize, stream.itemsize))


def normalised(energies: Floats, range_db: float) -> Floats:
    """Log energies less their mean over time, floored `range_db` under the mean energy so that level plays no part."""
    logs: Floats = np.log(energies + np.float32(energies.mean() * 10 ** (-range_db / 10) + 1e-30))
    logs -= logs.mean(axis=0)
    return logs
